"""The audit's part in a call's beginning and end. Rules run off the event loop, and off the worker."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.audit import Action, Advice, FindingInfo
from turnbackd.agents.events import CallBegin, CallEnd
from turnbackd.audit.calls import output
from turnbackd.audit.calls.verdict import Call, Verdict, after_saving, verdict_on_call
from turnbackd.audit.findings import FindingTurn, RecordedFinding, clean, digest, make_finding, path_key
from turnbackd.audit.records import FoundIn
from turnbackd.audit.rule import Hit, guarded
from turnbackd.audit.unsaved import Loss
from turnbackd.checks.guard import manifest_writes
from turnbackd.history.attribution import NAMING_KINDS
from turnbackd.history.open_turns import OpenTurn, SessionKey
from turnbackd.history.records import COMMAND_LENGTH
from turnbackd.server.request import Request
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)


class Reading(NamedTuple):
    """What a call's output showed."""

    hits: Sequence[Hit] = ()
    advice: Advice | None = None
    # The command, if it failed and no rule can say why.
    unexplained: str | None = None

    @property
    def context(self) -> str:
        warnings = [
            f"Turnback: {hit.message}. {hit.rule.advice}" for hit in self.hits if hit.rule is output.RULE
        ]
        if advice := self.advice:
            source = f", in the opinion of the model {advice.model}" if advice.model else ""
            warnings.append(f"Turnback ({advice.kind}{source}): {advice.message}")
        return "\n".join(warnings)


async def verdict_on(worker: Worker, call: CallBegin) -> Verdict:
    auditing = (await asyncio.wrap_future(worker.opened)).auditing
    subject = Call(
        call.tool, call.kind or "other", call.paths, call.command or call.url, call.workdir or worker.root
    )

    def decide() -> Verdict:
        # Writes to the checks' manifest are denied even with the audit off, since trust depends on that.
        denied = list(manifest_writes(worker.root, call.paths)) if call.kind in NAMING_KINDS else []
        return (
            Verdict([(hit, "deny") for hit in denied])
            if denied
            else verdict_on_call(subject, auditing.policy())
        )

    return await asyncio.to_thread(decide)


async def verdict_after_saving(
    worker: Worker, verdict: Verdict, losses: Sequence[Loss], saved: Sequence[str], *, can_ask: bool
) -> Verdict:
    auditing = worker.opened.result().auditing
    final = await asyncio.to_thread(lambda: after_saving(verdict, losses, set(saved), auditing.policy()))
    return final if can_ask else final.without_asking()


def record_verdict(
    workspace: WorkspaceWriter, key: SessionKey, call: CallBegin, verdict: Verdict
) -> list[FindingInfo]:
    """Journals a verdict's findings. Runs on the worker, once the call is open."""
    turn = workspace.recorder.activity.sessions.with_call(key, call.call)
    if turn is None or call.call not in turn.calls:
        return []
    opened = turn.calls[call.call]
    found_in = FoundIn(opened.seq, call.call, call.tool, opened.kind, opened.command)
    try:
        found = _record(workspace, turn, found_in, verdict.hits)
    finally:
        if verdict.decision == "deny":
            workspace.calls.end(key, call.call, "denied")
    workspace.ledger.flush()
    return [each.info for each in found]


async def read_output(worker: Worker, key: SessionKey, end: CallEnd) -> Reading:
    workspace = worker.workspace
    if workspace is None or not (end.output or end.exit_code):
        return Reading()
    turn = workspace.open_work.with_call(key, end.call)
    call = turn.calls.get(end.call) if turn else None
    has_failed = (
        call is not None and call.kind == "shell" and (end.outcome == "failed" or bool(end.exit_code))
    )

    def read() -> Reading:
        policy = workspace.auditing.policy()
        if not policy.settings.enabled:
            return Reading()
        hits = [hit for hit in guarded(output.RULE, output.check, end.output) if policy.wants(hit)]
        if not (call and has_failed and policy.settings.advice):
            return Reading(hits)
        advice = output.advise(end.output, end.exit_code)
        return Reading(hits, advice, call.command if end.output.strip() and not advice else None)

    return await asyncio.to_thread(read)


async def with_judges_advice(
    request: Request, worker: Worker, end: CallEnd, reading: Reading, within_s: float
) -> Reading:
    """Whatever goes wrong, or takes longer than `within_s`, the reading stays as it is."""
    if not (command := reading.unexplained) or within_s <= 0:
        return reading
    settings = worker.opened.result().settings.current.judge
    if not (settings.reviews_work and settings.classify_failures):
        return reading

    def classify() -> Advice | None:
        from turnbackd.judge import asking, failures

        if request.services.shared.settings().error:
            return None  # As for a review: the last good settings may be out of date.
        judge = asking.Judge(settings, request.environment())
        return failures.classify(judge, command, end.output, end.exit_code, within_s)

    try:
        return reading._replace(advice=await asyncio.wait_for(asyncio.to_thread(classify), within_s))
    except TimeoutError:
        return reading
    except Exception:
        log.exception("a failed command was not classified")
        return reading


def record_reading(
    workspace: WorkspaceWriter, key: SessionKey, end: CallEnd, reading: Reading
) -> list[FindingInfo]:
    """Journals the findings in a call's output. Runs on the worker, while the call is still open."""
    turn = workspace.recorder.activity.sessions.with_call(key, end.call)
    if turn is None or not reading.hits:
        return []
    # The call's beginning may have been missed.
    found_in = FoundIn(workspace.ledger.next_seq, end.call, "unknown", "other")
    if call := turn.calls.get(end.call):
        found_in = FoundIn(call.seq, call.id, call.tool, call.kind, call.command)
    found = _record(workspace, turn, found_in, [(hit, "record") for hit in reading.hits])
    return [each.info for each in found]


def record_run(workspace: WorkspaceWriter, run_id: str, verdict: Verdict) -> None:
    """Journals the findings in a wrapped command. The user started it, so nothing is asked or denied."""
    run = workspace.recorder.activity.runs.get(run_id)
    if run and run.turn:
        found_in = FoundIn(run.turn.seq, run.id, "run", "shell", run.command)
        _record(workspace, run.turn, found_in, [(hit, "record") for hit, _ in verdict.hits])


def _record(
    workspace: WorkspaceWriter, turn: OpenTurn, call: FoundIn, hits: Sequence[tuple[Hit, Action]]
) -> list[RecordedFinding]:
    began = turn.began
    subject = FindingTurn(began.turn, began.agent, began.session)
    call = replace(call, command=call.command and clean(call.command, COMMAND_LENGTH))
    findings = []
    for hit, action in hits:
        # A write that goes ahead and the change that it makes are one finding.
        is_change = call.kind in NAMING_KINDS and action == "record" and hit.path
        key = (
            path_key(hit, began.turn) if is_change else digest(call.begin, hit.rule.id, hit.message, hit.path)
        )
        findings.append(
            make_finding(hit._replace(content=call.command or ""), key, subject, action, found_in=call)
        )
    return workspace.findings.add(findings) if findings else []
