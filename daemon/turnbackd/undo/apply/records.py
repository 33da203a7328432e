"""The journal records that bracket the writes of a plan, so that a crash in between can be rolled back."""

import sqlite3
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.storage.entries import Digest, Entry, object_names
from turnbackd.storage.index import Tables
from turnbackd.storage.kept_files import KeptFile, kept_among
from turnbackd.storage.records import Logged, Record, record_type


class PlanLock(Struct, frozen=True):
    """One of git's files whose lock the plan holds."""

    path: AbsolutePath


@record_type("plan.begin")
class PlanBegan(Record, kw_only=True):
    plan: str
    # Each of its temporary files has a name that starts with this, in the directory of some step's path.
    temporaries: str
    locks: list[PlanLock] = []


@record_type("plan.step", bulk=True)
class PlanStep(Record, kw_only=True):
    path: WorkspacePath
    before: Entry | None
    after: Entry | None
    # Another spelling of its name, which it is given once all entries are written.
    new_name: str | None = None
    # If the file has this inode, it is rewritten in place.
    shared_inode: int | None = None
    # Where it is renamed from, if there is no copy to write it from.
    moves_from: WorkspacePath | None = None

    def object_names(self) -> Iterable[Digest]:
        return object_names(self.before, self.after)

    def kept_files(self) -> Iterable[tuple[str | None, KeptFile]]:
        return kept_among(self.path, self.before, self.after)


@record_type("plan.end")
class PlanEnded(Record, kw_only=True):
    plan: str
    outcome: Literal["applied", "rolled-back", "rollback-failed"]


def unfinished_plan_seq(database: sqlite3.Connection) -> int | None:
    (seq,) = database.execute("SELECT max(seq) FROM unfinished_plan").fetchone()
    return int(seq) if seq else None


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    if isinstance(logged.record, PlanBegan):
        database.execute("INSERT INTO unfinished_plan VALUES (?)", (logged.seq,))
    elif isinstance(logged.record, PlanEnded):
        database.execute("DELETE FROM unfinished_plan")


PLAN_TABLES = Tables("CREATE TABLE unfinished_plan (seq INTEGER PRIMARY KEY)", _apply)
