"""The audit's part of the index."""

import os
import sqlite3
from collections.abc import Collection, Sequence

from turnback.protocol.audit import SEVERITIES
from turnbackd.audit.changes.git_controls import is_control
from turnbackd.audit.records import Decided, Finding, FindingWithdrawn, GitControlsSeen, Reopened, TurnScanned
from turnbackd.git_state.records import GitChange
from turnbackd.history.records import TurnEnded
from turnbackd.history.turn_ids import turn_number
from turnbackd.storage import codec
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record

_SCHEMA = """
CREATE TABLE findings (
    number INTEGER PRIMARY KEY, key TEXT NOT NULL, turn INTEGER, rule TEXT NOT NULL,
    rank INTEGER NOT NULL, path BLOB, fingerprint TEXT NOT NULL, at TEXT NOT NULL, record BLOB NOT NULL,
    revision INTEGER NOT NULL,  -- The `seq` of the latest record about it.
    withdrawn INTEGER NOT NULL DEFAULT 0, decision TEXT, decided BLOB
);
CREATE INDEX findings_by_key ON findings (key);
CREATE INDEX findings_by_turn ON findings (turn);
CREATE INDEX findings_by_revision ON findings (revision);
-- Turns with records, up to `seq`, that the rules may not have seen.
CREATE TABLE unscanned (turn INTEGER PRIMARY KEY, seq INTEGER NOT NULL)
"""
_KEEP_FINDING = """
INSERT INTO findings (number, key, turn, rule, rank, path, fingerprint, at, record, revision)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (number) DO UPDATE SET
    rank = excluded.rank, record = excluded.record, revision = excluded.revision, withdrawn = 0,
    decision = iif(fingerprint = excluded.fingerprint, decision, NULL),
    decided = iif(fingerprint = excluded.fingerprint, decided, NULL),
    fingerprint = excluded.fingerprint
"""
# A turn's end calls for a scan if it has unscanned changes, if the workspace was moved, or if HEAD has moved.
_NOTE_END = """
INSERT OR REPLACE INTO unscanned SELECT number, ? FROM turns
WHERE number = ? AND (number IN (SELECT turn FROM unscanned) OR
    json_extract(CAST(ended AS TEXT), '$.reason') = 'moved' OR
    json_extract(CAST(began AS TEXT), '$.head') IS NOT json_extract(CAST(ended AS TEXT), '$.head'))
"""
# Version 0.1.0 audited git's hooks and settings apart from turns. This keeps them from being found again.
_ONLY_GIT_WAS_SCANNED = """
DELETE FROM unscanned WHERE NOT EXISTS (
    SELECT 1 FROM claims JOIN changes ON changes.seq = change WHERE turn = unscanned.turn AND NOT in_git)
"""


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    seq, at, record = logged
    match record:
        case TurnEnded():
            database.execute(_NOTE_END, (seq, turn_number(record.turn)))
        case TurnScanned():
            database.execute(
                "DELETE FROM unscanned WHERE turn = ? AND seq <= ?",
                (turn_number(record.turn), record.through),
            )
        case Finding():
            turn = turn_number(record.turn) if record.turn else None
            path = None if record.path is None else os.fsencode(record.path)
            about = (record.key, turn, record.rule, SEVERITIES.index(record.severity), path)
            state = (record.fingerprint, at, codec.encode(record), seq)
            database.execute(_KEEP_FINDING, (int(record.id[1:]), *about, *state))
        case FindingWithdrawn():
            database.execute(
                "UPDATE findings SET withdrawn = 1, revision = ? WHERE number = ?", (seq, int(record.id[1:]))
            )
        case Decided():
            database.execute(
                "UPDATE findings SET decision = ?, decided = ?, revision = ? WHERE number = ? AND"
                " fingerprint = ?",
                (record.decision, codec.encode(record), seq, int(record.finding[1:]), record.fingerprint),
            )
        case Reopened():
            database.execute(
                "UPDATE findings SET decision = NULL, decided = NULL, revision = ? WHERE number = ?",
                (seq, int(record.finding[1:])),
            )
        case GitChange() if is_control(record.name):
            _note_changes(database, [logged])
        case GitControlsSeen():
            database.execute(_ONLY_GIT_WAS_SCANNED)


def _keep(database: sqlite3.Connection, turns: Collection[int]) -> list[str]:
    """The findings that the user has decided on, and those of `turns`."""
    query = """SELECT number FROM findings
               WHERE (decision IS NOT NULL AND NOT withdrawn) OR turn IN (SELECT value FROM json_each(?))"""
    return [f"F{number}" for (number,) in database.execute(query, (str(list(turns)),))]


# It reads history's tables, so it comes after them.
def _note_changes(database: sqlite3.Connection, records: Sequence[Logged[Record]]) -> None:
    statement = """INSERT OR REPLACE INTO unscanned SELECT turn, max(change)
                   FROM claims INDEXED BY claims_by_change WHERE change BETWEEN ? AND ? GROUP BY turn"""
    database.execute(statement, (records[0].seq, records[-1].seq))


AUDIT_TABLES = Tables(_SCHEMA, _apply, _keep, apply_bulk=_note_changes)
