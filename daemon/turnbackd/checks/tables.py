"""The checks' part of the index, and typed questions to it."""

import os
import sqlite3
from collections.abc import Collection

from turnbackd.checks.manifest import Check
from turnbackd.checks.records import CheckRan, GateDecided, GatePart, Trusted
from turnbackd.history.turn_ids import turn_number
from turnbackd.storage import codec
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record

_SCHEMA = """
CREATE TABLE trust (only INTEGER PRIMARY KEY, record BLOB NOT NULL);
CREATE TABLE check_runs (
    seq INTEGER PRIMARY KEY, at TEXT NOT NULL, id TEXT NOT NULL, definition TEXT NOT NULL,
    inputs TEXT NOT NULL, record BLOB NOT NULL
);
CREATE INDEX check_runs_by_id ON check_runs (id, seq);
CREATE INDEX check_runs_by_inputs ON check_runs (id, definition, inputs, seq);
CREATE TABLE gates (turn INTEGER, seq INTEGER, record BLOB NOT NULL, PRIMARY KEY (turn, seq)) WITHOUT ROWID
"""

_decode_trust: codec.Decoder[Trusted] = codec.Decoder(Trusted)
_decode_run: codec.Decoder[CheckRan] = codec.Decoder(CheckRan)
_decode_gate: codec.Decoder[GateDecided] = codec.Decoder(GateDecided)


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    seq, at, record = logged
    match record:
        case Trusted():
            database.execute("INSERT OR REPLACE INTO trust VALUES (1, ?)", (codec.encode(record),))
        case CheckRan():
            row = (seq, at, record.id, record.definition, record.inputs)
            database.execute("INSERT INTO check_runs VALUES (?, ?, ?, ?, ?, ?)", (*row, codec.encode(record)))
        case GateDecided():
            database.execute(
                "INSERT INTO gates VALUES (?, ?, ?)", (turn_number(record.turn), seq, codec.encode(record))
            )


def _keep(database: sqlite3.Connection, turns: Collection[int]) -> list[int]:
    """The results that were recorded while those turns were open."""
    query = """SELECT check_runs.seq FROM turns
               JOIN check_runs ON at BETWEEN began_at AND coalesce(ended_at, at)
               WHERE number IN (SELECT value FROM json_each(?))"""
    return [seq for (seq,) in database.execute(query, (str(list(turns)),))]


CHECK_TABLES = Tables(_SCHEMA, _apply, _keep)


class CheckLog:
    """Lists are oldest first."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def trust(self) -> Trusted:
        row = self._database.execute("SELECT record FROM trust").fetchone()
        return _decode_trust(row[0]) if row else Trusted()

    def latest(self, check_id: str) -> Logged[CheckRan] | None:
        return next(iter(self._runs("id = ? ORDER BY seq DESC LIMIT 1", check_id)), None)

    def latest_on(self, check_id: str, definition: str, inputs: str) -> Logged[CheckRan] | None:
        where = "id = ? AND definition = ? AND inputs = ? ORDER BY seq DESC LIMIT 1"
        return next(iter(self._runs(where, check_id, definition, inputs)), None)

    def latest_count(
        self, check: Check, *, before: str | None = None, except_on: str | None = None
    ) -> int | None:
        """How many tests it last ran, before a time, or on other files than those with this digest."""
        where = """id = ? AND definition = ? AND coalesce(at < ?, 1) AND inputs IS NOT ?
                   AND json_extract(CAST(record AS TEXT), '$.tests') ORDER BY seq DESC LIMIT 1"""
        runs = self._runs(where, check.id, check.definition, before, except_on)
        return runs[0].record.tests if runs else None

    def disarming_changed_since(self, check: Check, run: int) -> str | None:
        """A file outside the check's digest that had disarmed it by this run, and has changed since."""
        query = """SELECT later.path, json_extract(CAST(later.record AS TEXT), '$.ignored')
                   FROM findings CROSS JOIN changes AS later ON later.path = findings.path AND later.seq > ?1
                   WHERE rule = 'checks-disarmed' AND decision IS NOT 'reject' AND EXISTS (
                       SELECT 1 FROM changes CROSS JOIN claims ON change = seq AND claims.turn = findings.turn
                       WHERE changes.path = findings.path AND seq < ?1
                   )"""
        paths = ((os.fsdecode(path), ignored) for path, ignored in self._database.execute(query, (run,)))
        return next((path for path, ignored in paths if ignored or not check.globs.match(path)), None)

    def since(self, seq: int) -> list[Logged[CheckRan]]:
        return self._runs("seq > ? ORDER BY seq", seq)

    def between(self, first_at: str, last_at: str) -> list[Logged[CheckRan]]:
        return self._runs("at BETWEEN ? AND ? ORDER BY seq", first_at, last_at)

    def gates(self, turn: int, by: GatePart = "checks") -> list[GateDecided]:
        rows = self._database.execute("SELECT record FROM gates WHERE turn = ? ORDER BY seq", (turn,))
        return [gate for (record,) in rows if (gate := _decode_gate(record)).by == by]

    def _runs(self, where: str, *values: object) -> list[Logged[CheckRan]]:
        rows = self._database.execute(f"SELECT seq, at, record FROM check_runs WHERE {where}", values)
        return [Logged(seq, at, _decode_run(record)) for seq, at, record in rows]
