"""The index's tables for retention: pins, how far history has expired, and which content was forgotten."""

import os
import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from turnbackd.history.queries import History
from turnbackd.history.records import Expired, ExpiryCause, Forgotten, Pinned, Repaired
from turnbackd.history.turn_ids import turn_number
from turnbackd.paths import WorkspacePath, is_within
from turnbackd.storage import codec
from turnbackd.storage.entries import Entry, Kept, Reason, Unprotected, object_names
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.records import Snapshot

_SCHEMA = """
CREATE TABLE pins (turn INTEGER PRIMARY KEY);
CREATE TABLE horizon (snapshot INTEGER, through INTEGER, cause TEXT, last_turn INTEGER, whole_after INTEGER);
INSERT INTO horizon VALUES (0, 0, 'retention', 0, 0);
CREATE TABLE forgotten (path BLOB PRIMARY KEY, seq INTEGER NOT NULL);
CREATE TABLE known_damage (after_seq INTEGER PRIMARY KEY)
"""
# A kept turn needs the other turns that could own its changes, or they would seem to be its own. It also
# needs the undos of those changes, or they would seem to be still in effect.
_RELATED = """
WITH RECURSIVE kept (turn) AS (
    SELECT value FROM json_each(?)
    UNION SELECT other.turn FROM kept JOIN claims own USING (turn) JOIN claims other USING (change)
    UNION SELECT by_turn FROM kept JOIN claims USING (turn) JOIN takebacks USING (change) WHERE by_turn
)
SELECT number FROM turns JOIN kept ON turn = number WHERE seq <= ?
"""


class Horizon(NamedTuple):
    # The `seq` of the latest snapshot, or 0.
    snapshot: int
    # These two come from the latest `expiry` record.
    through: int
    cause: ExpiryCause


def horizon(database: sqlite3.Connection) -> Horizon:
    return Horizon(*database.execute("SELECT snapshot, through, cause FROM horizon").fetchone())


def forgotten_paths(database: sqlite3.Connection) -> dict[WorkspacePath, int]:
    """Each forgotten path, with the `seq` before which its content is erased."""
    return {
        WorkspacePath(os.fsdecode(path)): seq for path, seq in database.execute("SELECT * FROM forgotten")
    }


def known_damage(database: sqlite3.Connection) -> set[int]:
    return {after_seq for (after_seq,) in database.execute("SELECT * FROM known_damage")}


def pinned_turns(database: sqlite3.Connection) -> set[int]:
    return {turn for (turn,) in database.execute("SELECT turn FROM pins JOIN turns ON number = turn")}


def turns_begun(database: sqlite3.Connection, through: int) -> set[int]:
    return {number for (number,) in database.execute("SELECT number FROM turns WHERE seq <= ?", (through,))}


def turns_going_on(database: sqlite3.Connection, after: int) -> set[int]:
    """The turns that began by this `seq`, and are still open or did something later."""
    query = """SELECT number FROM turns WHERE seq <= :seq AND (ended IS NULL
               OR EXISTS (SELECT 1 FROM claims WHERE turn = number AND change > :seq)
               OR EXISTS (SELECT 1 FROM calls WHERE turn = number AND calls.seq > :seq))"""
    return {number for (number,) in database.execute(query, {"seq": after})}


def with_related(database: sqlite3.Connection, turns: Iterable[int], through: int) -> set[int]:
    """`turns` and the related turns that must be kept with them, as far as those began by `through`."""
    return {number for (number,) in database.execute(_RELATED, (str(list(turns)), through))}


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    match logged.record:
        case Pinned(turn=turn, pinned=True):
            database.execute("INSERT OR IGNORE INTO pins VALUES (?)", (turn_number(turn),))
        case Pinned(turn=turn):
            database.execute("DELETE FROM pins WHERE turn = ?", (turn_number(turn),))
        case Snapshot():
            database.execute("UPDATE horizon SET snapshot = ?", (logged.seq,))
        case Expired() as expired:
            database.execute(
                "UPDATE horizon SET through = ?, cause = ?, last_turn = ?, whole_after = ?",
                (expired.through, expired.cause, expired.last_turn, expired.whole_after),
            )
        case Repaired(damage=damage):
            database.executemany("INSERT OR IGNORE INTO known_damage VALUES (?)", [(seq,) for seq in damage])
        case Forgotten(path=str(path)):
            database.execute("REPLACE INTO forgotten VALUES (?, ?)", (os.fsencode(path), logged.seq))
            _forget(database, path)


def _forget(database: sqlite3.Connection, path: WorkspacePath) -> None:
    for seq, change, _, owners in History(database).changes_since(0, [path]):
        if is_within(change.path, path):
            erased = replace(change, before=_erased(change.before), after=_erased(change.after))
            database.execute("UPDATE changes SET record = ? WHERE seq = ?", (codec.encode(erased), seq))
            database.executemany(
                "UPDATE turns SET revision = revision + 1 WHERE number = ?", [owner[:1] for owner in owners]
            )


def _erased(entry: Entry | None) -> Entry | None:
    return Unprotected(Reason.FORGOTTEN) if isinstance(entry, Kept) or object_names(entry) else entry


RETENTION_TABLES = Tables(_SCHEMA, _apply)
