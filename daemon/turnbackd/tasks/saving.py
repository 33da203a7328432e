"""Reads and writes tasks in their workspace's journal. It blocks."""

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

_IN_THE_WORKSPACE = ("applied", "applied_unverified", "rollback_failed")


def load(origin: Worker, name: str | None) -> Task:
    with origin.opened.result().reading_index() as database:
        task = TaskLog(database).named(name)
        return replace(task, info=as_it_stands(task.info, History(database)))


def as_it_stands(info: TaskInfo, history: History) -> TaskInfo:
    """The task, as no longer applied if that turn was undone. This is derived, so a redo needs no record."""
    worktree = info.worktree
    if not (worktree and worktree.applied_turn and worktree.status in _IN_THE_WORKSPACE):
        return info
    if {past.standing for past in history.changes_of([turn_number(worktree.applied_turn)])} != {
        Standing.UNDONE
    }:
        return info
    action = f"{worktree.applied_turn} has been undone. `turnback task apply {info.id}` applies it again."
    status: WorktreeStatus = "rolled_back" if worktree.status == "rollback_failed" else "active"
    return replace(info, worktree=replace(worktree, status=status), next_action=action)


def save(origin: Worker, task: Task, **outputs: str) -> Task:
    """Returns the task as saved, with its id if it is new. `outputs` are texts to store, by field."""

    def write(workspace: WorkspaceWriter) -> Task:
        ledger = workspace.ledger
        ledger.flush()
        info = replace(task.info, id=task.info.id or task_id(ledger.next_seq), updated_at=now(workspace))
        stored = {
            field: ledger.objects.put(text.encode()) if text else None for field, text in outputs.items()
        }
        ledger.commit([saved := replace(task, info=info, **stored)])
        ledger.index.catch_up()
        return saved

    return origin.run(write)


def now(workspace: WorkspaceView) -> str:
    return format_time(workspace.shared.clock())
