"""Reads and writes tasks in their workspace's journal. It blocks."""

from collections.abc import Mapping

from msgspec.structs import replace

from turnback.protocol.tasks import TaskInfo, WorktreeStatus
from turnbackd.history.queries import History
from turnbackd.history.tables import Standing
from turnbackd.history.tasks import Task, TaskLog, task_id
from turnbackd.history.turn_ids import turn_number
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.records import format_time
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

# Of each output, this much of the end is kept.
KEPT_CHARS = 200_000
_IN_THE_WORKSPACE = ("applied", "applied_unverified", "rollback_failed")


def load(origin: Worker, name: str | None) -> Task:
    with origin.opened.result().reading_index() as database:
        task = TaskLog(database).named(name)
        return replace(task, info=with_worktree_status(task.info, History(database)))


def with_worktree_status(info: TaskInfo, history: History) -> TaskInfo:
    """The task, as no longer applied if that turn was undone. This is derived, so a redo needs no record."""
    worktree = info.worktree
    if not (worktree and worktree.applied_turn and worktree.status in _IN_THE_WORKSPACE):
        return info
    changes = history.changes_of(map(turn_number, [*worktree.earlier_turns, worktree.applied_turn]))
    if {past.standing for past in changes} != {Standing.UNDONE}:
        return info
    status: WorktreeStatus = "rolled_back" if worktree.status == "rollback_failed" else "active"
    return replace(info, worktree=replace(worktree, status=status))


def save(origin: Worker, task: Task, outputs: Mapping[str, str] = {}, **texts: str) -> Task:
    """Returns the task as saved, with an id if it is new. Stores `outputs` by key, and `texts` by field."""

    def write(workspace: WorkspaceWriter) -> Task:
        ledger = workspace.ledger
        ledger.flush()
        info = replace(task.info, id=task.info.id or task_id(ledger.next_seq), updated_at=now(workspace))
        stored = {field: ledger.objects.put(text.encode()) if text else None for field, text in texts.items()}
        printed = {key: ledger.objects.put(text.encode()) for key, text in outputs.items() if text}
        ledger.commit([saved := replace(task, info=info, outputs=task.outputs | printed, **stored)])
        ledger.index.catch_up()
        return saved

    return origin.run(write)


def now(workspace: WorkspaceView) -> str:
    return format_time(workspace.shared.clock())
