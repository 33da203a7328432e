"""From a task to a `Lineage`. It blocks."""

import re
import shlex
from collections import Counter

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.evidence import Round, Worktree
from turnback.protocol.tasks import TaskInfo
from turnbackd.evidence.gathering import blank_lineage, gather
from turnbackd.evidence.lineage import Conclusion, Lineage
from turnbackd.evidence.selection import WORK_KINDS, PackSubject
from turnbackd.evidence.verdict import task_as_it_stands
from turnbackd.history.queries import History
from turnbackd.history.tasks import Task, TaskLog
from turnbackd.tasks.manager import Tasks
from turnbackd.tasks.saving import as_it_stands
from turnbackd.verify.running import survey
from turnbackd.workspace.worker import Worker

_GONE = (ErrorKind.NOT_FOUND, ErrorKind.EXPIRED)


def selection_of(task: TaskInfo) -> PackSubject:
    """A task's selection, with no turns: they may be in another workspace."""
    return PackSubject(task.lineage_id, (), target=task.id)


def latest_work(history: History) -> Task | None:
    """The latest task, unless an agent or a command has had a turn of its own since that began."""
    task, turn = next(TaskLog(history.database).all(), None), next(history.turns(kinds=WORK_KINDS), None)
    if task is None or task.info.final_status is None:
        return None
    is_own = turn and not task.info.worktree and turn.id in task.turns
    return task if turn is None or is_own or turn.began_at < task.info.created_at else None


def current_info(tasks: Tasks, origin: Worker, task: Task) -> TaskInfo:
    """The task's info, with the verdict that its pack would have now."""
    if task.info.final_status is None:
        return task.info
    # Only an acceptance can lapse.
    if task.info.final_status != "accepted":
        return task_as_it_stands(task.info, None)
    return _current_info(tasks, origin, task, with_files=False)[0]


def _current_info(
    tasks: Tasks, origin: Worker, task: Task, *, with_files: bool
) -> tuple[TaskInfo, Lineage | None]:
    with origin.opened.result().reading_index() as database:
        info = as_it_stands(task.info, History(database))
    work = _work_of(tasks, origin, task, with_files)
    return task_as_it_stands(info, work), work


def gather_task(tasks: Tasks, origin: Worker, task: Task, *, with_files: bool = True) -> Lineage:
    if task.info.final_status is None:
        raise TurnbackError(
            ErrorKind.NOT_READY, f"{task.info.id} is still running", "export it once it has ended"
        )
    info, lineage = _current_info(tasks, origin, task, with_files=with_files)
    if lineage is None:
        workspace = origin.opened.result()
        with workspace.reading_index() as database:
            lineage = blank_lineage(workspace, History(database), info.lineage_id)
        lineage.turns = task.turns
        lineage.unseen += (
            ["its changes are not listed: they were discarded, or have expired"] if task.turns else []
        )
    assert info.final_status and info.stop_reason
    action = _without_root(info.next_action, info) or lineage.next_action
    lineage.verdict = Conclusion(info.final_status, info.stop_reason, action)
    lineage.agents = [info.agent_routing.selected_agent]
    lineage.goal, lineage.created_at, lineage.updated_at = info.goal, info.created_at, info.updated_at
    lineage.task_id, lineage.sessions, lineage.rounds = info.id, [], _rounds(info)
    lineage.agent, lineage.routing = info.agent_routing.selected_agent, info.agent_routing
    if info.worktree:
        lineage.worktree = Worktree(isolation_mode="worktree", status=info.worktree.status)
    # Take the opinion from the task's record, which outlasts its worktree. Only the last round's is current.
    lineage.opinions = [each.opinion for each in info.rounds[-1:] if each.opinion] or lineage.opinions
    lineage.warnings += info.warnings
    lineage.warnings += [f"{each.finding} is {each.outcome}: {each.reason}" for each in info.approvals]
    lineage.errors += [_without_root(error, info) for error in info.errors]
    if task.redactions:
        lineage.redactions["other_text"] = Counter(task.redactions)
    return lineage


def _without_root(text: str, task: TaskInfo) -> str:
    """Puts words in place of the worktree's path, since a pack names no folder of this machine."""
    if not task.worktree:
        return text
    command = f"`turnback -C {re.escape(shlex.quote(task.root))} ([^`]*)`"
    text = re.sub(command, r"`turnback \1` in the task's worktree", text)
    return text.replace(f"{task.root}/", "").replace(task.root, "the task's worktree")


def _work_of(tasks: Tasks, origin: Worker, task: Task, with_files: bool) -> Lineage | None:
    """Once a task's worktree is gone, its files are read from the turn that applied it."""
    info, worktree = task.info, task.info.worktree
    try:
        worker, names = tasks.workers_of(origin, info).site, None if worktree else task.turns
    except TurnbackError as error:
        if error.kind not in _GONE:
            raise
        worker, names = origin, [worktree.applied_turn] if worktree and worktree.applied_turn else []
    workspace, surveyed = worker.opened.result(), survey(worker)
    worker.finish_scans()
    with workspace.reading() as timeline:
        history = timeline.history
        try:
            own = history.turns() if names is None else map(history.turn, names)
            turns = sorted((turn for turn in own if turn.kind != "check"), key=lambda turn: turn.number)
        except TurnbackError as error:
            if error.kind not in _GONE:
                raise
            return None
        if not turns:
            return None
        selection = selection_of(info)._replace(turns=turns)
        lineage = gather(workspace, timeline, surveyed, selection, with_files=with_files)
    if worktree and worker is origin:
        lineage.unseen.append("the findings and calls in its worktree, which has been discarded")
    return lineage


def _rounds(task: TaskInfo) -> list[Round]:
    return [
        Round(
            iteration=each.iteration,
            task_id=task.id if each.role == "main" else f"{task.id}.{each.iteration}",
            role=each.role,
            status=each.status,
            terminal=each is task.rounds[-1],
            verification_status=each.verification_status,
            audit_verdict=each.audit_verdict,
            fail_checks=each.fail_checks,
            warn_checks=each.warn_checks,
            next_action=_without_root(each.next_action, task),
        )
        for each in task.rounds
    ]
