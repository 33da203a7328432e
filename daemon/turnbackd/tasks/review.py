"""Looks at a task's work as it stands: its changes, findings, approvals and checks. It blocks."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.audit import SEVERITIES
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.evidence import StopReason
from turnback.protocol.tasks import ApprovedFinding, TaskInfo
from turnbackd.audit.changes.disarming import rule as disarming
from turnbackd.audit.edits import text_of
from turnbackd.audit.findings import FindingTurn, RecordedFinding, digest, make_finding
from turnbackd.audit.own_rules import PathGlobs
from turnbackd.audit.queries import Filter, Findings
from turnbackd.audit.rule import Hit
from turnbackd.audit.sensitive import control_kind, secret_kind
from turnbackd.audit.task_rules import FORBIDDEN, OUT_OF_SCOPE
from turnbackd.audit.unverified import blocks
from turnbackd.checks.globs import Globs
from turnbackd.checks.status import AssessedCheck
from turnbackd.history.net import NetChange
from turnbackd.history.queries import History, PastChange
from turnbackd.history.tasks import Task
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.paths import WorkspacePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.tasks.altered_checks import altered_checks
from turnbackd.tasks.work import Bounds, Work, allowing
from turnbackd.text.secrets import find_secrets
from turnbackd.verify.running import Caller, run_until_fresh, survey
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

# Past this many, the rest of a task's breaches are one finding.
_MAX_BREACHES = 100


class Workers(NamedTuple):
    """The user's workspace, and the one that the agent works in. Without a worktree they are the same."""

    origin: Worker
    site: Worker


class Review(NamedTuple):
    work: Work
    # The gravest first.
    findings: list[RecordedFinding]
    # The ids of findings whose confirmation no longer holds.
    lapsed: list[str]
    is_trusted: bool

    @property
    def why_blocked(self) -> StopReason | None:
        for finding in (found.finding for found in self.blockers):
            is_policy = finding.rule in (FORBIDDEN.id, disarming.RULE.id, "protected-path")
            if not is_policy or control_kind(finding.path or "") or secret_kind(finding.path or ""):
                return "high_risk_blocked"
        if self.blockers or not self.is_trusted:
            return "policy_blocked"
        return "user_confirmation_required" if self.lapsed else None

    @property
    def blockers(self) -> list[RecordedFinding]:
        return list(filter(blocks, self.findings))

    @property
    def standing(self) -> list[RecordedFinding]:
        return [found for found in self.findings if not found.is_rejected]


def review(workers: Workers, task: TaskInfo) -> Review:
    """Records what the task may not do as findings, and withdraws those that no longer hold."""
    origin, site = workers.origin.opened.result(), workers.site.opened.result()
    manifest = survey(workers.site).manifest
    workers.site.finish_scans()
    if task.approvals:
        workers.origin.run(WorkspaceWriter.catch_up)
        workers.origin.finish_scans()
    with site.reading() as timeline:
        own, others = _changes_of(task, timeline.history)
    paths = {past.change.path for past in own}
    ignored = workers.site.run(lambda writer: set(filter(writer.capture.coverage.is_ignored, paths)))
    work = Work.of(own, others, task.goal, ignored.__contains__)
    altered = altered_checks(site, manifest.checks, [*work.by_checks, *work.unclaimed, *work.nets])
    where, read = site.auditing.policy().places, partial(text_of, read=site.store.read)
    protected = PathGlobs(origin.auditing.policy().settings.protected_paths, where)
    hits = list(Bounds(task, protected, altered, read).breaches(work))
    hits += [hit._replace(rule=FORBIDDEN) for hit in _disarming(site, work)]
    workers.site.run(lambda site: _record(site, task, work, hits))
    return Review(
        work, findings_of(task, site), lapsed_approvals(task.approvals, origin), not manifest.refusal
    )


def _disarming(site: WorkspaceView, work: Work) -> list[Hit]:
    """What disarms the checks, where the audit does not report it. A task may not, whatever the settings."""
    if site.auditing.policy().wants(disarming.RULE.hit("")):
        return []
    return disarming.hits_in([*work.nets, *work.by_checks, *work.unclaimed], site.store.read, site.root)


def files_of(task: TaskInfo, history: History) -> list[NetChange]:
    """The files that a task has changed so far. Unlike `review`, this records nothing."""
    if not (task.rounds and task.rounds[0].turns):
        return []
    own, others = _changes_of(task, history)
    ignored = {past.change.path for past in own if past.change.ignored}
    return Work.of(own, others, task.goal, ignored.__contains__).files


def files_in_workspace(task: Task, history: History) -> list[NetChange]:
    """The files that a task, or the applying of it, changed in the workspace, even if that was undone."""
    own = history.changes_of(map(turn_number, task.workspace_turns))
    ignored = {past.change.path for past in own if past.change.ignored}
    return Work.of(own, (), task.info.goal, ignored.__contains__).files


def _changes_of(task: TaskInfo, history: History) -> tuple[list[PastChange], list[PastChange]]:
    """The task's own changes, and those made meanwhile by a check or by no agent.

    In a worktree, all are the task's own, even what the user has fixed there since.
    """
    if not task.worktree:
        meanwhile = history.changes_since(history.turn(task.rounds[0].turns[0]).seq)
        return history.changes_of(_turn_numbers(task)), [
            past
            for past in meanwhile
            if all(owner.turn_kind in ("check", "outside") for owner in past.owners)
        ]
    if history.whole_after():
        raise TurnbackError(
            ErrorKind.EXPIRED,
            f"part of the history of {task.id} has been dropped, so its changes are not known",
            f"its files are still in {task.root}",
        )
    return history.changes_since(0), []


def findings_of(task: TaskInfo, site: WorkspaceView) -> list[RecordedFinding]:
    with site.reading_index() as database:
        found = Findings(database).matching(Filter(turns=None if task.worktree else _turn_numbers(task)))
        history, own = History(database), _turn_numbers(task)
        weighed = site.weigh(found, history)
        if own and not task.worktree:
            weighed += site.disarming_beneath(history, own, history.turn(own[-1]).began_at)
        return sorted(weighed, key=lambda each: -SEVERITIES.index(each.finding.severity))


def relevant_checks(worker: Worker, work: Work) -> list[AssessedCheck]:
    return survey(worker).relevant_to([net.path for net in work.files])


def verify(worker: Worker, work: Work, caller: Caller) -> list[AssessedCheck]:
    """Fresh checks run too: the agent may have had them pass with a script that it has since put back."""
    relevant = [each.check.id for each in relevant_checks(worker, work)]
    return run_until_fresh(worker, relevant, relevant, caller).relevant_to([net.path for net in work.files])


def outcomes(task: TaskInfo, seen: Review, site: WorkspaceView) -> list[ApprovedFinding]:
    """What became of each approved finding, now that the task has its final status."""
    scope, outcomes = Globs(task.scope), []
    for approved in task.approvals:
        changed = [net for net in seen.work.files if approved in allowing(task, net.path, scope)]
        # A change elsewhere in the scope may help, but does not touch what was found.
        own = [net for net in changed if approved in allowing(replace(task, scope=[]), net.path, Globs(()))]
        if approved.finding in seen.lapsed:
            outcomes.append(replace(approved, outcome="blocked", reason="its confirmation has lapsed"))
        elif not own:
            outcomes.append(replace(approved, outcome="skipped", reason="its files were not changed"))
        elif task.final_status != "accepted":
            outcomes.append(replace(approved, outcome="blocked", reason="the task was not accepted"))
        elif approved.rule == "secret-added" and any(
            find_secrets(text_of(net.after, site.store.read)) for net in own
        ):
            outcomes.append(replace(approved, outcome="skipped", reason="the file still holds a secret"))
        else:
            outcomes.append(replace(approved, outcome="fixed", reason="changed, and the checks passed"))
    return outcomes


def _turn_numbers(task: TaskInfo) -> list[int]:
    return [turn_number(turn) for each in task.rounds for turn in each.turns]


def _record(site: WorkspaceWriter, task: TaskInfo, work: Work, hits: list[Hit]) -> None:
    hits.sort(key=lambda hit: -hit.rank)
    if rest := hits[_MAX_BREACHES:]:
        summary = rest[0].rule.hit(f"and {len(rest):,} more such changes", content=digest(*rest))
        hits = [*hits[:_MAX_BREACHES], summary]
    own = _turn_numbers(task)
    owners = {net.path: [owner.turn for past in net.changes for owner in past.owners] for net in work.nets}
    findings = []
    for hit in hits:
        turns = [
            turn for turn in owners.get(WorkspacePath(hit.path or ""), ()) if task.worktree or turn in own
        ] or own
        subject = FindingTurn(
            turn_id(turns[-1]) if turns else None, task.agent_routing.selected_agent, task.id
        )
        findings.append(make_finding(hit, digest(hit.rule.id, task.id, hit.path), subject))
    earlier = Filter(rules=(FORBIDDEN.id, OUT_OF_SCOPE.id), turns=None if task.worktree else own)
    site.findings.settle(findings, lambda known: known.matching(earlier))


def lapsed_approvals(approvals: Sequence[ApprovedFinding], origin: WorkspaceView) -> list[str]:
    with origin.reading_index() as database:
        approved = Findings(database).matching(Filter(decision="approve")) if approvals else ()
        current = {(found.finding.id, found.finding.fingerprint) for found in approved}
    return [each.finding for each in approvals if (each.finding, each.fingerprint) not in current]
