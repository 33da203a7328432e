"""`audit`, `explain`, `decide` and `flag`."""

import asyncio
import itertools
import os
from dataclasses import replace

from turnback.protocol.audit import (
    AuditParams,
    AuditResult,
    DecideParams,
    DecideResult,
    ExplainParams,
    ExplainResult,
    FlagParams,
    FlagResult,
)
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.calls.verdict import ProposedCall, decide, hits_on
from turnbackd.audit.catalogue import RULES
from turnbackd.audit.findings import FLAGGED, FindingTurn, digest, make_finding
from turnbackd.audit.formats import log_lines, sarif
from turnbackd.audit.policy import Policy
from turnbackd.audit.queries import Filter, Findings
from turnbackd.git.repository import project_root
from turnbackd.history.queries import History
from turnbackd.history.timeline import Timeline
from turnbackd.paths import WorkspacePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import PAGE_ITEMS, position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.shell.effects import effects_of
from turnbackd.shell.places import Places
from turnbackd.workspace.access import catch_up, do, finish_scans
from turnbackd.workspace.health import as_problem
from turnbackd.workspace.writer import WorkspaceWriter

# A finding may hold a path, a message and a command, and a page may hold each finding twice.
_PAGE_FINDINGS = PAGE_ITEMS // 4


@method("audit")
async def audit(request: Request, params: AuditParams) -> AuditResult:
    def list_findings(workspace: WorkspaceView, timeline: Timeline) -> AuditResult:
        known, wanted = Findings(timeline.history.database), _filter(workspace, timeline.history, params)
        matching = known.newest_matching if params.newest_first else known.matching
        found = list(itertools.islice(matching(wanted, position_of(params.cursor)), _PAGE_FINDINGS + 1))
        page = found[:_PAGE_FINDINGS]
        errors = [workspace.settings.error, *workspace.settings.warnings, workspace.auditing.log.error]
        result = AuditResult(
            workspace=workspace.root,
            enabled=workspace.settings.current.audit.enabled,
            revision=known.revision(),
            findings=[each.info for each in workspace.weigh(page, timeline.history)],
            next_cursor=page[-1].finding.id[1:] if len(found) > len(page) else None,
            rules=known.rules(),
            problems=[as_problem(error) for error in errors if error],
        )
        if params.fail_on:
            grave = known.matching(replace(wanted, severity=params.fail_on, decision=None))
            weighed = workspace.weigh((each for each in grave if not each.is_rejected), timeline.history)
            result.failing = sum(not each.harmless for each in weighed)
        if params.format == "sarif":
            # GitHub ignores `suppressions`, and would open an alert for a finding that was rejected.
            shown = [each for each in page if wanted.decision == "reject" or not each.is_rejected]
            result.sarif = sarif(
                shown, workspace.root, workspace.repository.prefix if workspace.repository else ""
            )
        elif params.format == "jsonl":
            result.lines = log_lines(page, known.failed)
        return result

    return await request.read(params.workspace, list_findings, scan_patience_s=None)


def _filter(workspace: WorkspaceView, history: History, params: AuditParams) -> Filter:
    turns = {turn.number for turn in history.turns_in(params.turns)} if params.turns else None
    if params.session is not None:
        of_session = {turn.number for turn in history.turns(session_name=params.session)}
        turns = of_session if turns is None else turns & of_session
    # A misspelt rule must not let a gate pass.
    known = {*RULES, *(rule.id for rule in workspace.settings.current.audit.custom)}
    for rule in set(params.rules) - known:
        if not any(Findings(history.database).matching(Filter(rules=[rule]))):
            hint = f"there are these: {', '.join(sorted(known))}"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, f"there is no rule {rule[:64]!r}", hint)
    return Filter(
        turns=turns,
        rules=params.rules,
        path=workspace.locate([params.path])[0] if params.path else None,
        severity=params.severity,
        decision=params.decision,
        since=params.since,
    )


@method("explain")
async def explain(request: Request, params: ExplainParams) -> ExplainResult:
    shared, worker = request.services.shared, await request.find(params.workspace)
    workspace = await asyncio.wrap_future(worker.opened) if worker else None

    def judge() -> ExplainResult:
        if workspace:
            settings, policy = workspace.settings, workspace.auditing.policy()
        else:
            root = project_root(os.path.realpath(params.workspace))
            settings = shared.settings(root)
            policy = Policy(settings.current.audit, Places(root, os.path.realpath(shared.home)))
        effects = effects_of(
            params.command, params.cwd or params.workspace, policy.places, request.environment
        )
        call = ProposedCall("explain", "shell", (), effects.script)
        verdict = decide(hits_on(call, policy), policy)
        return ExplainResult(
            enabled=policy.settings.enabled,
            decision=verdict.decision,
            findings=verdict.judgements,
            problems=[as_problem(each) for each in (settings.error, *settings.warnings) if each],
        )

    return await asyncio.to_thread(judge)


@method("decide", user_only="decide on findings")
async def decide_on_findings(request: Request, params: DecideParams) -> DecideResult:
    def record(workspace: WorkspaceWriter) -> DecideResult:
        findings = workspace.findings
        decided = findings.decide(params)
        return DecideResult(revision=findings.revision(), findings=[found.info for found in decided])

    worker = await request.require(params.workspace)
    if params.expected_revision is not None or params.seen_revision is not None:
        # Changes on disk that are not scanned yet may make that revision stale.
        await catch_up(worker)
        await finish_scans(worker)
    return await do(worker, record)


@method("flag", user_only="add a finding in the user's name")
async def flag(request: Request, params: FlagParams) -> FlagResult:
    def record(workspace: WorkspaceWriter) -> FlagResult:
        path = workspace.locate([params.path])[0] or WorkspacePath(".") if params.path else None
        with workspace.reading() as timeline:
            history = timeline.history
            latest = itertools.chain(history.turns(path=path), history.turns())
            turn = history.turn(params.turn) if params.turn else next(latest, None)
        subject = FindingTurn(turn.id, turn.began.agent, turn.began.session) if turn else FindingTurn(None)
        hit = FLAGGED.hit(params.text.strip(), params.severity, path=path, line=params.line)
        findings = workspace.findings
        (found,) = findings.add([make_finding(hit, digest(FLAGGED.id, workspace.ledger.next_seq), subject)])
        return FlagResult(revision=findings.revision(), finding=found.info)

    if params.line and not params.path:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "a `line` needs a `path`")
    worker = await request.ready_worker(params.workspace)
    await catch_up(worker)
    return await do(worker, record)
