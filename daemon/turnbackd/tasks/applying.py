"""Merges a task's work into its workspace as one turn, and takes it back if the checks fail there."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import asdict, replace

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import ApplyReport, TaskApplyParams, TaskInfo, WorktreeStatus
from turnback.protocol.undo import Action, PlanParams, Stop
from turnbackd.audit.records import Finding
from turnbackd.audit.task_rules import FORBIDDEN
from turnbackd.history.net import NetChange, describe_paths
from turnbackd.history.queries import History, PastChange
from turnbackd.history.records import TurnBegan
from turnbackd.history.tables import Standing
from turnbackd.history.tasks import Task
from turnbackd.paths import ancestors
from turnbackd.recording.turns import redact_label
from turnbackd.storage.entries import Unprotected
from turnbackd.tasks.review import Review, Workers, relevant_checks, review, verify
from turnbackd.tasks.saving import KEPT_CHARS, now, save
from turnbackd.tasks.wording import dismiss_command
from turnbackd.tasks.work import Work
from turnbackd.undo.plan.model import Choices, Outcome, Plan
from turnbackd.undo.plan.planner import make_plan
from turnbackd.undo.present import WorkspacePresent
from turnbackd.undo.proposal import Proposal, carry_out
from turnbackd.undo.report.details import open_file_stops
from turnbackd.undo.report.diffs import add_diffs
from turnbackd.verify.running import Caller
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.records import Change
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

_ACTIONS: dict[Action, Action] = {"restore": "update", "recreate": "create"}


def apply(workers: Workers, task: Task, params: TaskApplyParams, caller: Caller) -> ApplyReport:
    """Returns the report, with `stops` if nothing was written because of them."""
    seen = review(workers, task.info)
    _require_fit(workers, task, seen)
    report = workers.origin.run(lambda origin: _merge(origin, task, seen.work, params))
    if report.turn is None:
        return report
    trusted = workers.origin.opened.result().trusted
    if any(found.finding.rule == FORBIDDEN.id and found.is_rejected for found in seen.findings):
        # If the task changed a script of a check, the user has seen and accepted that.
        workers.origin.run(lambda origin: origin.checks.trust_scripts())
    printed = ""
    try:
        checks = verify(workers.origin, seen.work, caller)
        store = workers.origin.opened.result().store
        printed = "\n".join(f"{each.check.id}: {each.state}\n{each.output(store)}" for each in checks)
        unmet = [f"{each.check.id} ({each.state})" for each in checks if each.state != "passed"]
        cause = f"checks did not pass in the workspace: {', '.join(unmet)}" if unmet else None
    except TurnbackError as error:
        cause = error.message
    outputs = {"apply": printed[:KEPT_CHARS]}
    if cause:
        if workers.origin.opened.result().trusted != trusted:
            workers.origin.run(lambda origin: origin.checks.trust(trusted))
        raise _rolled_back(workers.origin, task, report.turn, cause, outputs)
    save(workers.origin, _with_status(task, "applied", report.turn), outputs)
    report.checks = [each.check.id for each in checks]
    report.notes += [] if checks else ["no check covers this change"]
    return report


def obstacle(workers: Workers, task: Task, seen: Review) -> tuple[str, str] | None:
    """Why it could not be applied now, and how to get past that."""
    try:
        _require_fit(workers, task, seen)
        dry_run = TaskApplyParams(workspace=workers.origin.root, dry_run=True)
        stops = workers.origin.run(lambda origin: _merge(origin, task, seen.work, dry_run)).stops
    except TurnbackError as error:
        cause = error.message.removeprefix(f"cannot apply {task.info.id}: ").removesuffix(
            "; nothing was changed"
        )
        return cause, next(iter(error.hints), "")
    return (stops[0].message, next(iter(stops[0].hints), "")) if stops else None


def _require_fit(workers: Workers, task: Task, seen: Review) -> None:
    info = task.info

    def refusal(why: str, *hints: str) -> TurnbackError:
        return TurnbackError(ErrorKind.GATE, f"cannot apply {info.id}: {why}; nothing was changed", *hints)

    if seen.lapsed:
        hint = "confirm it again with `turnback decide confirm`, or run a new task"
        raise refusal(f"the confirmation of {', '.join(seen.lapsed)} has lapsed", hint)
    if seen.blockers:
        first, more = seen.blockers[0].finding, len(seen.blockers) - 1
        about = readable(first.path or first.rule)
        why = f"{first.id} is a {first.severity} finding ({about}: {first.message})"
        hint = f"if that is fine: `{dismiss_command(info, seen.blockers, in_worktree=True)}`"
        raise refusal(why + (f", and there are {more} more" if more else ""), hint)
    if inherited := _inherited_disarming(workers, info, seen.work):
        why = f"its checks ran on {readable(inherited.path or '')}, which {inherited.turn} had disarmed"
        raise refusal(why, f"take that back or, if it is fine, run `turnback decide dismiss {inherited.id}`")
    if not seen.work.files:
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"{info.id} changed nothing")
    if untrusted := workers.origin.opened.result().manifest().refusal:
        raise refusal(untrusted.message, *untrusted.hints)
    if unmet := [each for each in relevant_checks(workers.site, seen.work) if each.state != "passed"]:
        states = ", ".join(f"{each.check.id} is {each.state}" for each in unmet)
        raise refusal(f"in its worktree, {states}", f"fix it in {info.root}, and run `turnback verify` there")


def _inherited_disarming(workers: Workers, task: TaskInfo, work: Work) -> Finding | None:
    """An agent's disarming that the worktree was filled with, in a file that the task has left alone."""
    origin, changed = workers.origin.opened.result(), {net.path for net in work.nets}
    with origin.reading_index() as database:
        beneath = origin.disarming_beneath(History(database), (), task.created_at)
    return next((found.finding for found in beneath if found.finding.path not in changed), None)


def _merge(origin: WorkspaceWriter, task: Task, work: Work, params: TaskApplyParams) -> ApplyReport:
    """Plans the work as changes to the workspace and, unless it is a dry run, applies them."""
    info, carried = task.info, _carried(work)
    _, unstored = origin.recorder.record_what_fits(Boundary.TURN, [net.path for net in carried])
    origin.capture.require_online()
    present = WorkspacePresent(origin.recorder, ())
    plan = _plan(carried, present)
    stops = _stops(plan, info.root) + open_file_stops(plan)
    notes = _left_out([net.path for net in work.ignored])
    if not (plan.steps or stops):
        raise TurnbackError(
            ErrorKind.NOTHING_TO_DO,
            f"the workspace holds the work of {info.id} already",
            f"`turnback task discard {info.id}` tidies up",
        )

    def records(turn: TurnId | None) -> list[Task]:
        unverified = _with_status(task, "applied_unverified", turn or "")
        unverified.info.updated_at = now(origin)
        return [unverified]

    label, agent = redact_label(info.goal).text, info.agent_routing.selected_agent
    began = TurnBegan(turn="", kind="apply", label=label, agent=agent, session=info.id)
    proposal = Proposal(plan, present, unstored, began, records, stops, notes)
    report = carry_out(origin.recorder, proposal, params.plan_id, dry_run=params.dry_run)
    if params.diffs:
        add_diffs(report.details[: params.diffed_files], plan, origin, reveal=params.reveal)
    report.details = [replace(each, action=_ACTIONS.get(each.action, each.action)) for each in report.details]
    return ApplyReport(
        **asdict(report), id=info.id, final_status=info.final_status, stop_reason=info.stop_reason
    )


def _carried(work: Work) -> list[NetChange]:
    parents = {parent for net in work.files for parent in ancestors(net.path)}
    folders = [net for net in work.nets if net.is_directory and net.path and not posixpath.isabs(net.path)]
    return [*work.files, *(net for net in folders if net.path in parents or not net.ignored)]


def _plan(nets: Sequence[NetChange], present: WorkspacePresent) -> Plan:
    """Reuses the undo planner: making a change is the same as undoing its inverse."""
    inverse = [
        PastChange(seq, Change(path=net.path, open=[], before=net.after, after=net.before), Standing.LIVE, ())
        for seq, net in enumerate(nets)
    ]
    plan = make_plan(inverse, present, Choices())
    unprotected = {
        present.spelling(net.path) for net in nets if Unprotected in (type(net.before), type(net.after))
    }
    for item in plan.items:
        item.attribution, item.credit = None, ""
        item.message = item.message.replace("afterwards", "in the workspace meanwhile").replace(
            "it was", "wanted"
        )
        # An undo may skip a file, but a task is applied whole, since only the whole was verified.
        if item.path in unprotected:
            item.leave(Outcome.CONFLICT, "is not protected, so it cannot be carried over")
        elif item.outcome == Outcome.NOT_BACK:
            item.outcome = Outcome.CONFLICT
    return plan


def _stops(plan: Plan, root: str) -> list[Stop]:
    if not (conflicts := plan.with_outcome(Outcome.CONFLICT)):
        return []
    more = f", and {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
    hint = f"make the two agree, here or in {root}, or run the task again"
    return [
        Stop(
            kind="conflict",
            message=f"{readable(conflicts[0].path)} {conflicts[0].message}{more}",
            hints=[hint],
        )
    ]


def _left_out(ignored: list[str]) -> list[str]:
    return [f"git-ignored, and not applied: {describe_paths(ignored)}"] if ignored else []


def _rolled_back(
    origin: Worker, task: Task, turn: TurnId, cause: str, outputs: dict[str, str]
) -> TurnbackError:
    params = PlanParams(workspace=origin.root, ignore_head=True)
    try:
        undone = origin.run(
            lambda workspace: workspace.undoing.run(lambda selector: selector.undo([turn]), params)
        )
        obstacle = "; ".join(stop.message for stop in undone.stops)
    except TurnbackError as failure:
        obstacle = failure.message
    if obstacle:
        error = TurnbackError(
            ErrorKind.ROLLBACK_FAILED,
            f"THE WORKSPACE STILL HOLDS {task.info.id} (as {turn}): {cause},"
            f" and rolling back failed: {obstacle}",
            f"nothing is lost; `turnback undo {turn}` shows what is in the way",
        )
    else:
        message = f"{task.info.id} was rolled back: {cause}"
        error = TurnbackError(ErrorKind.GATE, message, f"its work is still in {task.info.root}")
    try:
        save(
            origin,
            _with_status(task, "rollback_failed" if obstacle else "rolled_back", turn, error.message),
            outputs,
        )
    except TurnbackError as failure:
        error.hints = (*error.hints, f"`turnback task show` will not say so: {failure.message}")
    return error


def _with_status(task: Task, status: WorktreeStatus, turn: TurnId, error: str | None = None) -> Task:
    worktree = task.info.worktree
    assert worktree
    # Part of an earlier apply may still be in the workspace, unless that was undone or rolled back.
    is_over = worktree.status in ("active", "rolled_back")
    earlier = [] if is_over else task.workspace_turns
    worktree = replace(worktree, status=status, applied_turn=turn, earlier_turns=earlier)
    return replace(task, info=replace(task.info, worktree=worktree, errors=[error] if error else []))
