"""The journal's record of a review, and its part of the index."""

import sqlite3
from collections.abc import Iterable

from turnback.protocol.base import TurnId
from turnbackd.history.records import as_ranges
from turnbackd.review.file import Mark, Part
from turnbackd.storage import codec
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record, record_type

# Marks in a row: the `seq`, the part, and the first and last number.
MarkRange = tuple[int, Part, int, int]


@record_type("review", announced=True)
class Reviewed(Record, kw_only=True):
    """The user kept some hunks, or took them back."""

    marks: list[MarkRange]
    # The turn that took them back. Null if they were kept.
    undo: TurnId | None = None
    # The `seq` at which the review began, and whether this left nothing to review.
    since: int
    is_finished: bool = False


def packed(marks: Iterable[Mark]) -> list[MarkRange]:
    numbers: dict[tuple[int, Part], list[int]] = {}
    for seq, part, number in sorted(marks):
        numbers.setdefault((seq, part), []).append(number)
    return [
        (seq, part, first, last) for (seq, part), each in numbers.items() for first, last in as_ranges(each)
    ]


def unpacked(ranges: Iterable[MarkRange]) -> set[Mark]:
    return {(seq, part, number) for seq, part, first, last in ranges for number in range(first, last + 1)}


_decode: codec.Decoder[Reviewed] = codec.Decoder(Reviewed)


def reviews_since(database: sqlite3.Connection, seq: int) -> list[tuple[int, Reviewed]]:
    rows = database.execute("SELECT seq, record FROM reviews WHERE seq > ? ORDER BY seq", (seq,))
    return [(seq, _decode(record)) for seq, record in rows]


def latest_review(database: sqlite3.Connection) -> tuple[int, Reviewed] | None:
    rows = database.execute("SELECT seq, record FROM reviews ORDER BY seq DESC LIMIT 1")
    return next(((seq, _decode(record)) for seq, record in rows), None)


def next_review(database: sqlite3.Connection, seq: int) -> Reviewed | None:
    rows = database.execute("SELECT record FROM reviews WHERE seq > ? ORDER BY seq LIMIT 1", (seq,))
    return next((_decode(record) for (record,) in rows), None)


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    if isinstance(logged.record, Reviewed):
        database.execute("INSERT INTO reviews VALUES (?, ?)", (logged.seq, codec.encode(logged.record)))


REVIEW_TABLES = Tables("CREATE TABLE reviews (seq INTEGER PRIMARY KEY, record BLOB NOT NULL)", _apply)
