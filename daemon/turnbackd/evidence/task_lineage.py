"""From a task to a `Lineage`. It blocks."""

import re
import shlex
from collections import Counter

from msgspec.structs import replace

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.evidence import Round, Worktree
from turnback.protocol.tasks import TaskInfo
from turnbackd.evidence.gathering import blank_lineage
from turnbackd.evidence.lineage import CheckOutcome, Conclusion, Lineage
from turnbackd.evidence.selection import WORK_KINDS
from turnbackd.evidence.task_facts import facts_of
from turnbackd.evidence.task_state import as_it_stands
from turnbackd.history.queries import History
from turnbackd.history.tasks import Task, TaskLog
from turnbackd.tasks import reporting
from turnbackd.tasks.manager import Tasks
from turnbackd.tasks.saving import with_worktree_status
from turnbackd.workspace.worker import Worker


def latest_work(history: History) -> Task | None:
    """The latest task, unless an agent or a command has had a turn of its own since that began."""
    task, turn = next(TaskLog(history.database).all(), None), next(history.turns(kinds=WORK_KINDS), None)
    if task is None or task.info.final_status is None:
        return None
    is_own = turn and not task.info.worktree and turn.id in task.turns
    return task if turn is None or is_own or turn.began_at < task.info.created_at else None


def current_info(tasks: Tasks, origin: Worker, task: Task) -> TaskInfo:
    """The task as it stands now, with the verdict that its pack would have."""
    if task.info.final_status is None:
        return replace(task.info, actions=["cancel"])
    return _current_info(tasks, origin, task, with_files=False)[0]


def _current_info(
    tasks: Tasks, origin: Worker, task: Task, *, with_files: bool
) -> tuple[TaskInfo, Lineage | None]:
    with origin.opened.result().reading_index() as database:
        task = replace(task, info=with_worktree_status(task.info, History(database)))
    facts = facts_of(tasks, origin, task, with_files=with_files)
    info = task.info if facts.files is None else reporting.with_files(task.info, facts.files)
    return as_it_stands(info, facts), facts.work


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
        if info.state != "unchanged":
            lineage.unseen.append(f"its changes are not listed: its work is {info.state}")
            # They no longer hold for anything. Its rounds say how they went.
            checks, paths = workspace.manifest().checks, [file.path for file in info.files]
            relevant = [check for check in checks if any(map(check.globs.match, paths))]
            lineage.checks = [CheckOutcome(check.id, check.command, "stale", None) for check in relevant]
    assert info.final_status and info.stop_reason
    action = _without_root(info.next_action, info) or lineage.next_action
    lineage.verdict = Conclusion(info.final_status, info.stop_reason, action)
    lineage.task_state = info.state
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
