"""Typed questions to the audit's tables, within one consistent view of the index."""

import os
import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from turnback.protocol.audit import SEVERITIES, Severity
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.findings import RecordedFinding
from turnbackd.audit.records import Decided, Finding
from turnbackd.storage import codec

_decode_finding: codec.Decoder[Finding] = codec.Decoder(Finding)
_decode_decided: codec.Decoder[Decided] = codec.Decoder(Decided)
_ID = re.compile(r"[Ff]?([0-9]{1,15})")
_STANDING = "NOT withdrawn AND decision IS NOT 'reject'"


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which findings to list. A field that is not set filters nothing out."""

    turns: Collection[int] | None = None
    rules: Collection[str] = ()
    # A file or a folder.
    path: str | None = None
    severity: Severity = "info"
    # A decision, or "none".
    decision: str | None = None
    since: int = 0

    def as_sql(self) -> tuple[str, list[object]]:
        conditions: list[tuple[Any, ...]] = [
            ("NOT withdrawn AND rank >= ? AND +revision > ?", SEVERITIES.index(self.severity), self.since)
        ]
        if self.turns is not None:
            conditions.append(("turn IN (SELECT value FROM json_each(?))", _as_json(self.turns)))
        if self.rules:
            conditions.append(("rule IN (SELECT value FROM json_each(?))", _as_json(self.rules)))
        if self.path:
            exact = os.fsencode(self.path)
            conditions.append(("(path = ? OR substr(path, 1, ?) = ?)", exact, len(exact) + 1, exact + b"/"))
        if self.decision:
            conditions.append(("coalesce(decision, 'none') = ?", self.decision))
        return " AND ".join(each[0] for each in conditions), [
            value for each in conditions for value in each[1:]
        ]


class Findings:
    """Lists are oldest first."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def highest_number(self) -> int:
        """No finding has had a higher one. One that has expired had none above the `seq` of its record."""
        query = "SELECT max(coalesce((SELECT max(number) FROM findings), 0), through) FROM horizon"
        return int(self._database.execute(query).fetchone()[0])

    def revision(self) -> int:
        return int(self._database.execute("SELECT coalesce(max(revision), 0) FROM findings").fetchone()[0])

    def matching(self, wanted: Filter, after: int = 0) -> Iterator[RecordedFinding]:
        """`after` is the number in a finding's id."""
        where, values = wanted.as_sql()
        return self._found(f"{where} AND number > ?", *values, after)

    def newest_matching(self, wanted: Filter, before: int = 0) -> Iterator[RecordedFinding]:
        """The newest first. With `before` 0, from the very latest."""
        where, values = wanted.as_sql()
        return self._found(f"{where} AND number < ?", *values, before or 2**62, order="DESC")

    def rules(self) -> list[str]:
        query = "SELECT DISTINCT rule FROM findings WHERE NOT withdrawn ORDER BY rule"
        return [rule for (rule,) in self._database.execute(query)]

    def of_turns(self, turns: Iterable[int]) -> list[RecordedFinding]:
        return list(self.matching(Filter(turns=list(turns))))

    def summary_of_turn(self, turn: int) -> tuple[int, Severity | None]:
        """How many are not rejected, and the gravest of those."""
        query = f"SELECT count(*), max(rank) FROM findings WHERE turn = ? AND {_STANDING}"
        count, rank = self._database.execute(query, (turn,)).fetchone()
        return count, SEVERITIES[rank] if count else None

    def named(self, name: str) -> RecordedFinding:
        number = _ID.fullmatch(name.strip())
        if number and (found := next(self._found("number = ? AND NOT withdrawn", int(number[1])), None)):
            return found
        raise TurnbackError(
            ErrorKind.NOT_FOUND, f"there is no finding {name[:40]!r}", "`turnback audit` lists them"
        )

    def with_key(self, key: str) -> tuple[RecordedFinding, bool] | None:
        """The finding with this key, and whether it has been withdrawn."""
        for withdrawn in (False, True):
            for found in self._found("key = ? AND withdrawn = ?", key, withdrawn):
                return found, withdrawn
        return None

    def failed(self, found: RecordedFinding) -> bool | None:
        """Whether the finding's call or wrapped command failed. None while that is still open."""
        call = found.finding.found_in
        query = """SELECT outcome IS NULL, outcome IN ('failed', 'denied') FROM calls WHERE seq = :seq
                   UNION ALL SELECT ended IS NULL, json_extract(CAST(ended AS TEXT), '$.exit_code')
                   FROM turns WHERE seq = :seq"""
        row = self._database.execute(query, {"seq": call.begin}).fetchone() if call else None
        is_open, failed = row or (False, False)
        return None if is_open else bool(failed)

    def unscanned(self) -> list[tuple[int, int]]:
        """Each turn, with the `seq` of its latest record."""
        return self._database.execute("SELECT turn, seq FROM unscanned ORDER BY turn").fetchall()

    def is_unscanned(self, turn: int) -> bool:
        return (
            self._database.execute("SELECT 1 FROM unscanned WHERE turn = ?", (turn,)).fetchone() is not None
        )

    def _found(self, where: str, *values: object, order: str = "ASC") -> Iterator[RecordedFinding]:
        rows = self._database.execute(
            f"SELECT record, at, decided FROM findings WHERE {where} ORDER BY number {order}", values
        )
        for record, at, decided in rows:
            yield RecordedFinding(_decode_finding(record), at, decided and _decode_decided(decided))


def _as_json(values: Iterable[object]) -> str:
    return codec.encode(list(values)).decode()
