"""History's part of the index."""

import os
import sqlite3
from collections.abc import Collection, Sequence
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from turnbackd.git_state.records import GitChange
from turnbackd.history.attribution import may_not_have_written
from turnbackd.history.records import (
    CallBegan,
    CallEnded,
    CallHeld,
    Credited,
    JobBegan,
    JobEnded,
    Observed,
    Takeback,
    TurnBegan,
    TurnEnded,
    TurnResumed,
)
from turnbackd.history.turn_ids import turn_number
from turnbackd.storage import codec
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.records import Change


class Standing(IntEnum):
    LIVE = 0
    PASSED = 1
    UNDONE = 2


class _Owners(Struct):
    """The owners in a `Change` or `GitChange`, decoded without the rest."""

    open: list[int]
    behind: list[int] = []


_decode_owners: codec.Decoder[_Owners] = codec.Decoder(_Owners)
decode_change: codec.Decoder[Change] = codec.Decoder(Change)
decode_git_change: codec.Decoder[GitChange] = codec.Decoder(GitChange)

_SCHEMA = """
CREATE TABLE turns (
    number INTEGER PRIMARY KEY, seq INTEGER NOT NULL UNIQUE, kind TEXT NOT NULL, agent TEXT, session TEXT,
    began_at TEXT NOT NULL, began BLOB NOT NULL, ended_seq INTEGER, ended_at TEXT, ended BLOB,
    revision INTEGER NOT NULL DEFAULT 0  -- Rises whenever its changes or their standing do.
);
CREATE INDEX turns_by_kind ON turns (kind, number);
CREATE INDEX turns_by_session ON turns (session, number) WHERE session IS NOT NULL;
CREATE INDEX open_turns ON turns (number) WHERE ended IS NULL;
CREATE INDEX moves ON turns (seq) WHERE json_extract(CAST(ended AS TEXT), '$.reason') = 'moved';
-- The undos that took back some hunks of a turn.
CREATE TABLE parts (turn INTEGER, undo INTEGER, PRIMARY KEY (turn, undo)) WITHOUT ROWID;
CREATE TABLE calls (
    seq INTEGER PRIMARY KEY, turn INTEGER NOT NULL, kind TEXT NOT NULL,
    began_at TEXT NOT NULL, began BLOB NOT NULL, outcome TEXT, id TEXT NOT NULL
);
CREATE INDEX calls_by_id ON calls (id);
CREATE INDEX calls_by_turn ON calls (turn);
CREATE TABLE observations (turn INTEGER NOT NULL, hindered TEXT, record BLOB NOT NULL);
CREATE INDEX observations_by_turn ON observations (turn);
CREATE INDEX hindered_commands ON observations (hindered) WHERE hindered IS NOT NULL;
CREATE TABLE holds (call INTEGER, seq INTEGER, record BLOB NOT NULL, PRIMARY KEY (call, seq)) WITHOUT ROWID;
-- The turns that are also recorded in other workspaces.
CREATE TABLE crossings (turn INTEGER PRIMARY KEY);
CREATE TABLE open_jobs (turn INTEGER, job TEXT, began BLOB NOT NULL, PRIMARY KEY (turn, job)) WITHOUT ROWID;
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY, path BLOB NOT NULL, record BLOB NOT NULL, standing INTEGER NOT NULL DEFAULT 0,
    in_git INTEGER NOT NULL  -- If so, `path` is a git directory and a piece's name, each after a NUL.
);
CREATE INDEX changes_in_git ON changes (seq) WHERE in_git;
CREATE INDEX changes_by_path ON changes (path);
-- The turns that could own each change.
CREATE TABLE claims (turn INTEGER, change INTEGER, PRIMARY KEY (turn, change)) WITHOUT ROWID;
CREATE INDEX claims_by_change ON claims (change);
CREATE TRIGGER claim_revises_turn AFTER INSERT ON claims
BEGIN UPDATE turns SET revision = revision + 1 WHERE number = NEW.turn; END;
-- The changes that others will claim too, should this call turn out not to have run.
CREATE TABLE precedences (call INTEGER, change INTEGER, PRIMARY KEY (call, change)) WITHOUT ROWID;
-- A takeback lapses while the undo's own change to that path is undone.
CREATE TABLE takebacks (
    change INTEGER NOT NULL, by_turn INTEGER, standing INTEGER NOT NULL, in_force INTEGER NOT NULL DEFAULT 1
);
CREATE INDEX takebacks_by_change ON takebacks (change);
CREATE INDEX takebacks_by_turn ON takebacks (by_turn);
-- The changes that the user has claimed from a turn, each with its record from before that.
CREATE TABLE claimed (change INTEGER PRIMARY KEY, turn INTEGER NOT NULL, record BLOB NOT NULL);
CREATE INDEX claimed_by_turn ON claimed (turn);
-- A cache: counting lines and finding losses means reading content.
CREATE TABLE summaries (turn INTEGER PRIMARY KEY, revision INTEGER NOT NULL, summary BLOB NOT NULL)
"""
# Takes the `seq` of a change, and that of the call or turn that could own it.
_CLAIM = """INSERT OR IGNORE INTO claims SELECT turn, ?1 FROM calls WHERE seq = ?2
            UNION ALL SELECT number, ?1 FROM turns WHERE seq = ?2"""


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    seq, at, record = logged
    if isinstance(record, TurnBegan | CallBegan) and record.crossing:
        database.execute("INSERT OR IGNORE INTO crossings VALUES (?)", (turn_number(record.turn),))
    match record:
        case GitChange():
            _add_changes(database, [logged])
        case TurnBegan():
            database.execute(
                "INSERT OR REPLACE INTO turns (number, seq, kind, agent, session, began_at, began)"
                " VALUES (?, ?, ?, ?, ?, ?, ?)",
                (
                    turn_number(record.turn),
                    seq,
                    record.kind,
                    record.agent,
                    record.session,
                    at,
                    codec.encode(record),
                ),
            )
            if record.part_of:
                row_of_parts = (turn_number(record.part_of), turn_number(record.turn))
                database.execute("INSERT OR IGNORE INTO parts VALUES (?, ?)", row_of_parts)
        case TurnEnded():
            database.execute(
                "UPDATE turns SET ended_seq = ?, ended_at = ?, ended = ? WHERE number = ?",
                (seq, at, codec.encode(record), turn_number(record.turn)),
            )
        case TurnResumed():
            database.execute(
                "UPDATE turns SET ended_seq = NULL, ended_at = NULL, ended = NULL WHERE number = ?",
                (turn_number(record.turn),),
            )
        case CallBegan():
            database.execute(
                "INSERT INTO calls VALUES (?, ?, ?, ?, ?, NULL, ?)",
                (seq, turn_number(record.turn), record.kind, at, codec.encode(record), record.call),
            )
        case CallHeld():
            database.execute("INSERT INTO holds VALUES (?, ?, ?)", (record.begin, seq, codec.encode(record)))
        case Observed():
            observed = (turn_number(record.turn), record.hindered, codec.encode(record))
            database.execute("INSERT INTO observations VALUES (?, ?, ?)", observed)
        case CallEnded():
            database.execute("UPDATE calls SET outcome = ? WHERE seq = ?", (record.outcome, record.begin))
            _settle_precedences(database, record.begin)
        case JobBegan():
            row = (turn_number(record.turn), record.job, codec.encode(record))
            database.execute("INSERT OR REPLACE INTO open_jobs VALUES (?, ?, ?)", row)
        case JobEnded():
            database.execute(
                "DELETE FROM open_jobs WHERE turn = ? AND job = ?", (turn_number(record.turn), record.job)
            )
        case Credited():
            _credit(database, record)
        case Takeback():
            _take_back(database, record)


def _add_changes(database: sqlite3.Connection, records: Sequence[Logged[Record]]) -> None:
    changes = [(seq, record) for seq, _, record in records if isinstance(record, Change | GitChange)]
    database.executemany(
        "INSERT OR IGNORE INTO changes (seq, path, record, in_git) VALUES (?, ?, ?, ?)",
        [
            (seq, _key_of(change), codec.encode(change), isinstance(change, GitChange))
            for seq, change in changes
        ],
    )
    database.executemany(_CLAIM, [(seq, owner) for seq, change in changes for owner in change.open])
    database.executemany(
        "INSERT OR IGNORE INTO precedences SELECT seq, ? FROM calls WHERE seq = ? AND outcome IS NULL",
        [(seq, call) for seq, change in changes if change.behind for call in change.open],
    )


def _key_of(change: Change | GitChange) -> bytes:
    return os.fsencode(f"\0{change.path}\0{change.name}" if isinstance(change, GitChange) else change.path)


def _settle_precedences(database: sqlite3.Connection, call: int) -> None:
    ended = database.execute("DELETE FROM precedences WHERE call = ? RETURNING change", (call,)).fetchall()
    for (seq,) in ended:
        for (record,) in database.execute("SELECT record FROM changes WHERE seq = ?", (seq,)).fetchall():
            _add_claims_behind(database, seq, _decode_owners(record))


def _add_claims_behind(database: sqlite3.Connection, seq: int, change: _Owners) -> None:
    query = "SELECT outcome FROM calls WHERE seq IN (SELECT value FROM json_each(?))"
    if may_not_have_written(
        outcome for (outcome,) in database.execute(query, (str(change.open),)).fetchall()
    ):
        database.executemany(_CLAIM, [(seq, owner) for owner in change.behind])


def _credit(database: sqlite3.Connection, credited: Credited) -> None:
    """Rewrites the changes' owners, so that no reader of the index needs to know of corrections."""
    query = "SELECT seq, record, in_git FROM changes WHERE seq BETWEEN ? AND ?"
    rows = [row for bounds in credited.changes for row in database.execute(query, bounds).fetchall()]
    revise = (
        "UPDATE turns SET revision = revision + 1 WHERE number IN (SELECT turn FROM claims WHERE change = ?)"
    )
    for seq, record, in_git in rows:
        change: Change | GitChange = decode_git_change(record) if in_git else decode_change(record)
        if credited.cause == "claimed":
            row = (seq, turn_number(credited.turn), record)
            database.execute("INSERT OR IGNORE INTO claimed VALUES (?, ?, ?)", row)
        if credited.cause != "returned":
            change = replace(change, open=credited.open, behind=[], guessed=credited.guessed)
        elif was := database.execute(
            "DELETE FROM claimed WHERE change = ? RETURNING record", (seq,)
        ).fetchall():
            owners = decode_change(was[0][0])
            change = replace(change, open=owners.open, behind=owners.behind, guessed=owners.guessed)
        database.execute(revise, (seq,))
        database.execute("DELETE FROM claims WHERE change = ?", (seq,))
        database.execute("UPDATE changes SET record = ? WHERE seq = ?", (codec.encode(change), seq))
        database.executemany(_CLAIM, [(seq, owner) for owner in change.open])
        if change.behind:
            _add_claims_behind(database, seq, _Owners(change.open, change.behind))


def _take_back(database: sqlite3.Connection, takeback: Takeback) -> None:
    by_turn = turn_number(takeback.turn) if takeback.turn else None
    affected: set[int] = set()
    for standing, ranges in ((Standing.UNDONE, takeback.undone), (Standing.PASSED, takeback.passed)):
        for bounds in ranges:
            rows = database.execute(
                "INSERT INTO takebacks (change, by_turn, standing)"
                " SELECT seq, ?, ? FROM changes WHERE seq BETWEEN ? AND ? RETURNING change",
                (by_turn, standing, *bounds),
            )
            affected.update(change for (change,) in rows)
    # Undoing an undo revives what it took back, which may itself have been an undo, and so on down.
    while affected:
        turns = _update_standings(database, affected)
        affected = {change for turn in turns for change in _update_takebacks(database, turn)}


def _update_standings(database: sqlite3.Connection, changes: set[int]) -> list[int]:
    """Works out whether each of these changes is undone, and returns the turns that have them."""
    listed = {"changes": codec.encode(list(changes)).decode()}
    database.execute(
        """UPDATE changes SET standing =
               (SELECT coalesce(max(standing), 0) FROM takebacks WHERE change = changes.seq AND in_force)
           WHERE seq IN (SELECT value FROM json_each(:changes))""",
        listed,
    )
    rows = database.execute(
        """UPDATE turns SET revision = revision + 1
           WHERE number IN (SELECT turn FROM claims WHERE change IN (SELECT value FROM json_each(:changes)))
           RETURNING number""",
        listed,
    )
    return [number for (number,) in rows]


def _update_takebacks(database: sqlite3.Connection, turn: int) -> list[int]:
    """Returns the changes whose takeback by `turn` lapsed, or came into force again."""
    takebacks = database.execute(
        "SELECT takebacks.rowid, change, path, in_force FROM takebacks JOIN changes ON seq = change"
        " WHERE by_turn = ?",
        (turn,),
    ).fetchall()
    if not takebacks:
        return []
    own = database.execute(
        "SELECT path, standing FROM claims JOIN changes ON seq = change WHERE turn = ?", (turn,)
    )
    stands = {path: standing != Standing.UNDONE for path, standing in own}
    # For a path that the undo did not write, its takeback holds while any part of the undo does.
    any_stands = any(stands.values())
    flipped = [(row, change) for row, change, path, held in takebacks if stands.get(path, any_stands) != held]
    database.executemany(
        "UPDATE takebacks SET in_force = NOT in_force WHERE rowid = ?", [row[:1] for row in flipped]
    )
    return [change for _, change in flipped]


def _keep(database: sqlite3.Connection, turns: Collection[int]) -> list[int]:
    query = """SELECT change FROM claims WHERE turn IN (SELECT value FROM json_each(?1))
               UNION SELECT change FROM claimed WHERE turn IN (SELECT value FROM json_each(?1))"""
    return [seq for (seq,) in database.execute(query, (str(list(turns)),))]


HISTORY_TABLES = Tables(_SCHEMA, _apply, _keep, caches=("summaries",), apply_bulk=_add_changes)
