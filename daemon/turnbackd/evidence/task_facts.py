"""Finds out where a task's work is now, and how it stands there. It blocks."""

from collections.abc import Sequence

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import TaskInfo
from turnbackd.checks.freshness import changed_inputs
from turnbackd.checks.records import CheckRan
from turnbackd.checks.status import AssessedCheck
from turnbackd.checks.tables import CheckLog
from turnbackd.evidence.gathering import gather
from turnbackd.evidence.lineage import CheckOutcome, Lineage
from turnbackd.evidence.selection import PackSubject
from turnbackd.evidence.task_state import Facts, was_settled
from turnbackd.history.net import NetChange, live_work, net_changes, worth_listing
from turnbackd.history.queries import History, PastChange
from turnbackd.history.tables import Standing
from turnbackd.history.tasks import Task
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.storage.records import Logged
from turnbackd.tasks import applying
from turnbackd.tasks.manager import Tasks
from turnbackd.tasks.review import Workers, files_in_workspace, findings_of, lapsed_approvals, review
from turnbackd.verify.running import survey
from turnbackd.workspace.worker import Worker

_GONE = (ErrorKind.NOT_FOUND, ErrorKind.EXPIRED)


def selection_of(task: TaskInfo) -> PackSubject:
    """A task's selection, with no turns: they may be in another workspace."""
    return PackSubject(task.lineage_id, (), target=task.id, is_task=True)


def facts_of(tasks: Tasks, origin: Worker, task: Task, *, with_files: bool) -> Facts:
    """`task` has ended."""
    worktree = task.info.worktree
    try:
        facts = _in_workspace(origin, task, with_files) if task.workspace_turns else Facts("unchanged")
    except TurnbackError as error:
        if error.kind not in _GONE:
            raise
        return Facts("expired")
    if worktree is None:
        return facts
    try:
        workers = tasks.workers_of(origin, task.info)
        if facts.work is None:
            return _in_worktree(workers, task, with_files)
        reviewed = findings_of(task.info, workers.site.opened.result())
    except TurnbackError as error:
        if error.kind not in _GONE:
            raise
        if facts.work is None:
            if worktree.status == "discarded":
                return Facts("undone" if facts.state == "undone" and not task.info.errors else "discarded")
            return Facts(
                "expired" if error.kind == ErrorKind.EXPIRED else "gone" if task.turns else "unchanged"
            )
        facts.work.unseen.append("the findings and calls in its worktree, which has been discarded")
        reviewed = facts.work.findings
    # It could be applied only once nothing blocked it.
    facts.work.findings = [
        found._replace(harmless=found.harmless or "it was settled before the task was applied")
        if found.finding.severity in ("high", "critical") and not found.is_rejected
        else found
        for found in reviewed
    ]
    return facts


def _in_worktree(workers: Workers, task: Task, with_files: bool) -> Facts:
    seen, surveyed = review(workers, task.info), survey(workers.site)
    if not seen.work.files:
        return Facts("unchanged")
    site = workers.site.opened.result()
    with site.reading() as timeline:
        turns = [turn for turn in timeline.history.turns() if turn.kind != "check"][::-1]
        selection = selection_of(task.info)._replace(turns=turns)
        work = gather(site, timeline, surveyed, selection, with_files=with_files)
    relevant = surveyed.relevant_to([net.path for net in seen.work.files])
    work.checks, work.findings = [CheckOutcome.of(each, each.state) for each in relevant], seen.findings
    obstacle, way_past = applying.obstacle(workers, task, seen) or (None, "")
    return Facts("in_worktree", work, (), seen.is_trusted, seen.lapsed, obstacle, way_past, seen.work.files)


def _in_workspace(origin: Worker, task: Task, with_files: bool) -> Facts:
    workspace, surveyed = origin.opened.result(), survey(origin)
    origin.finish_scans()
    with workspace.reading() as timeline:
        history, numbers = timeline.history, sorted(map(turn_number, task.workspace_turns))
        turns, own = list(map(history.turn, numbers)), history.changes_of(numbers)
        if not worth_listing(net_changes(own)):
            return Facts("unchanged")
        remaining = worth_listing(net_changes(past for past in own if past.standing != Standing.UNDONE))
        if all(
            workspace.captured.tree.entry(net.path) == net.before and net.path[:1] != "/" for net in remaining
        ):
            return Facts("undone")
        work = gather(
            workspace,
            timeline,
            surveyed,
            selection_of(task.info)._replace(turns=turns),
            with_files=with_files,
        )
        # A later apply has brought back whatever was undone of the earlier ones.
        latest = numbers[-1:] if task.info.worktree else numbers
        undone = net_changes(past for past in history.changes_of(latest) if past.standing == Standing.UNDONE)
        is_whole = not (worth_listing(undone) or history.hunk_undos(latest))
        is_settled = was_settled(task.info)
        relevant = surveyed.relevant_to(changed_inputs(remaining))
        since = _last_touch(history, remaining, own[-1].seq)
        is_as_left = is_settled and since == own[-1].seq
        passes = _first_passes(history, relevant, since, is_settled=is_as_left) if is_whole else None
        files = files_in_workspace(task, history)
        live = [turn_id(number) for number in numbers if live_work(history.changes_of([number]))]
    if passes is not None:
        _use_checks(work, passes)
    elif is_whole or not is_settled:
        _use_checks(work, [CheckOutcome.of(each, each.state) for each in relevant])
    else:
        _use_checks(work, [CheckOutcome.of(each, "stale") for each in relevant])
    is_trusted = passes is not None or not surveyed.manifest.refusal
    lapsed = [] if is_settled else lapsed_approvals(task.info.approvals, workspace)
    return Facts("in_workspace" if is_whole else "partly_undone", work, live, is_trusted, lapsed, files=files)


def _use_checks(work: Lineage, checks: list[CheckOutcome]) -> None:
    """`gather` counts a result only while the files are as the work left them. A task's outlasts that."""
    if [each.state for each in checks] != [each.state for each in work.checks]:
        work.is_superseded = True
        work.warnings.append("the files have been edited since, and this pack does not cover those edits")
    work.checks = checks


def _last_touch(history: History, work: Sequence[NetChange], left_at: int) -> int:
    """When the work's own files were last changed. Until it is committed, an edit of them reworks it."""
    commits = (
        past.seq for past in history.git_changes_since(left_at) if "commit" in " ".join(past.change.how)
    )
    until, paths = next(commits, None), {net.path for net in work}
    edits = [
        past
        for past in history.changes_since(left_at)
        if past.change.path in paths and (until is None or past.seq < until) and _is_edit(past)
    ]
    return edits[-1].seq if worth_listing(net_changes(edits)) else left_at


def _first_passes(
    history: History, relevant: Sequence[AssessedCheck], since: int, *, is_settled: bool
) -> list[CheckOutcome] | None:
    """The runs of the first time after `since` at which all the checks had passed. None if there was none."""
    log, checks = CheckLog(history.database), {each.check.id: each.check for each in relevant}
    runs, edits = log.since(since), history.changes_since(since)
    if is_settled:
        # A check that was added later has no say.
        edited = next((past.seq for past in edits if _is_edit(past)), None)
        ran = {run.record.id for run in runs if edited is None or run.seq < edited}
        checks = {name: check for name, check in checks.items() if name in ran} or checks
    passes: dict[str, Logged[CheckRan]] = {}
    if not checks:
        return None
    events: list[Logged[CheckRan] | PastChange] = [*runs, *edits]
    for event in sorted(events, key=lambda each: each.seq):
        if isinstance(event, PastChange):
            changed = changed_inputs(net_changes([event]))
            passes = {
                name: run for name, run in passes.items() if not any(map(checks[name].globs.match, changed))
            }
        elif event.record.id in checks:
            passes.pop(event.record.id, None)
            if event.record.passed and event.record.inputs_after in (None, event.record.inputs):
                passes[event.record.id] = event
        if len(passes) == len(checks):
            # A later run on the very same files has the last word.
            last = [
                log.latest_on(name, run.record.definition, run.record.inputs) or run
                for name, run in passes.items()
            ]
            return [
                CheckOutcome(
                    ran.id, checks[ran.id].command, "passed" if ran.passed else "failed", at, ran.run_by
                )
                for _, at, ran in last
            ]
    return None


def _is_edit(past: PastChange) -> bool:
    return {owner.turn_kind for owner in past.owners} != {"check"} and bool(
        changed_inputs(net_changes([past]))
    )
