"""The journal record of a task, and its part of the index. `turnbackd.tasks` writes them."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import TaskInfo
from turnbackd.history.records import Process
from turnbackd.storage import codec
from turnbackd.storage.entries import Digest
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record, record_type

_SCHEMA = """
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY, lineage TEXT NOT NULL, seq INTEGER NOT NULL,
    is_open INTEGER NOT NULL,  -- it runs, or its worktree is still there
    record BLOB NOT NULL
)
"""
_ID = re.compile(r"task-([0-9]{1,15})", re.IGNORECASE)


@record_type("task", announced=True)
class Task(Record, kw_only=True):
    """All that is known of a task. A later record with the same id replaces an earlier one."""

    info: TaskInfo
    # The agent, while it runs.
    process: Process | None = None
    # The object that holds the end of its redacted output.
    output: Digest | None = None
    # Likewise for its latest checks.
    check_output: Digest | None = None
    # The objects that hold more of each output, by keys such as "agent 2", "checks 2" and "apply".
    outputs: dict[str, Digest] = {}
    # The object that holds the whole goal, redacted, if `info` has only its start.
    goal: Digest | None = None
    # How many secrets of each category were taken out of the goal.
    redactions: dict[str, int] = {}

    def object_names(self) -> Iterable[Digest]:
        return [name for name in (self.output, self.check_output, self.goal, *self.outputs.values()) if name]

    @property
    def is_open(self) -> bool:
        worktree = self.info.worktree
        return self.info.final_status is None or (worktree is not None and worktree.status != "discarded")

    @property
    def turns(self) -> list[str]:
        return [turn for each in self.info.rounds for turn in each.turns]

    @property
    def workspace_turns(self) -> list[str]:
        """The turns that brought its work into the workspace itself."""
        worktree = self.info.worktree
        return [*worktree.earlier_turns, *filter(None, [worktree.applied_turn])] if worktree else self.turns


_decode: codec.Decoder[Task] = codec.Decoder(Task)


def task_id(seq: int) -> str:
    """A task is numbered by the `seq` of its first record, so no id is ever used twice."""
    return f"task-{seq}"


def names_task(name: str) -> bool:
    return bool(_ID.fullmatch(name)) or name.startswith("lineage_")


def _number(name: str) -> int:
    found = _ID.fullmatch(name)
    return int(found[1]) if found else -1


class TaskLog:
    """Questions about the recorded tasks. Lists come newest first."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def named(self, name: str | None) -> Task:
        """The task with this id or lineage id, or for None the latest."""
        for task in (
            self.all() if name is None else self._where("number = ? OR lineage = ?", _number(name), name)
        ):
            return task
        if name is None:
            raise TurnbackError(ErrorKind.NOT_FOUND, "there is no task yet", "`turnback task run` starts one")
        raise TurnbackError(
            ErrorKind.NOT_FOUND, f"there is no task {name[:64]!r}", "see `turnback task list`"
        )

    def all(self) -> Iterator[Task]:
        return self._where("1")

    def open(self) -> list[Task]:
        return list(self._where("is_open"))

    def _where(self, condition: str, *values: object) -> Iterator[Task]:
        query = f"SELECT record FROM tasks WHERE {condition} ORDER BY number DESC"
        return (_decode(record) for (record,) in self._database.execute(query, values))


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    if isinstance(task := logged.record, Task):
        row = (_number(task.info.id), task.info.lineage_id, logged.seq, task.is_open, codec.encode(task))
        database.execute("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?)", row)


def _keep(database: sqlite3.Connection, turns: Collection[int]) -> Iterator[int | str]:
    for seq, record in database.execute("SELECT seq, record FROM tasks WHERE is_open").fetchall():
        task = _decode(record)
        yield seq
        yield from () if task.info.worktree else task.turns


TASK_TABLES = Tables(_SCHEMA, _apply, _keep)
