"""Finding turns by their words, their time and what they changed; and the index's tables for that."""

import sqlite3
from collections.abc import Iterator
from functools import lru_cache

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.net import net_changes
from turnbackd.history.records import CallBegan, Labelled, TurnBegan, TurnEnded
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_ids import turn_number
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import is_within
from turnbackd.storage.entries import Entry, File
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.records import Snapshot

# Larger files are data, and reading each of their versions would take minutes.
_LARGEST_SEARCHED = 16 * 2**20

_SCHEMA = """
-- Prompts, labels and commands, in one case.
CREATE TABLE words (turn INTEGER, seq INTEGER, folded TEXT NOT NULL, PRIMARY KEY (turn, seq)) WITHOUT ROWID;
-- Checkpoints that were given a label. Snapshots are here too, with none, since history begins with one.
CREATE TABLE labels (seq INTEGER PRIMARY KEY, at TEXT NOT NULL, label TEXT);
CREATE INDEX turns_by_time ON turns (began_at)
"""
_HAS_WORDS = "EXISTS (SELECT 1 FROM words WHERE turn = number AND instr(folded, ?))"
# This reads only the index of paths. Keys that begin with a NUL are git's pieces, and are skipped.
_HAS_PATH = """number IN (
    SELECT turn FROM changes INDEXED BY changes_by_path CROSS JOIN claims ON change = seq
    WHERE path >= x'01' AND instr(lower(CAST(path AS TEXT)), lower(?)))"""


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    seq, at, record = logged
    match record:
        case TurnBegan():
            _add_words(database, seq, record.turn, record.prompt or record.label, record.command)
        case CallBegan():
            _add_words(database, seq, record.turn, record.command)
        case TurnEnded() if record.label:
            _add_words(database, seq, record.turn, record.label)
            database.execute("INSERT INTO labels VALUES (?, ?, ?)", (seq, at, readable(record.label)))
        case Labelled():
            database.execute("INSERT INTO labels VALUES (?, ?, ?)", (seq, at, readable(record.label)))
        case Snapshot():
            database.execute("INSERT INTO labels VALUES (?, ?, NULL)", (seq, at))


def _add_words(database: sqlite3.Connection, seq: int, turn: str, *texts: str | None) -> None:
    if words := "\n".join(filter(None, texts)):
        database.execute("INSERT INTO words VALUES (?, ?, ?)", (turn_number(turn), seq, folded(words)))


def folded(text: str) -> str:
    return readable(text).casefold()


def conditions(words: str | None, path: str | None, either: str | None) -> Iterator[tuple[str, ...]]:
    """Conditions on the `turns` table. Each is its SQL, followed by its arguments."""
    if words:
        yield _HAS_WORDS, folded(words)
    if path:
        yield _HAS_PATH, readable(path)
    if either:
        named = either.strip().upper()
        yield (
            f"({_HAS_WORDS} OR {_HAS_PATH} OR 'T' || number = ?)",
            folded(either),
            readable(either),
            readable(named),
        )


SEARCH_TABLES = Tables(_SCHEMA, _apply)


def adding_or_removing(text: str, turns: Iterator[Turn], timeline: Timeline, within: str) -> Iterator[Turn]:
    """The turns that changed how often `text` occurs in some file, as `git log -S` finds commits."""
    wanted = text.encode(errors="surrogateescape")

    @lru_cache(maxsize=4096)
    def count(entry: Entry | None) -> int:
        if not isinstance(entry, File) or entry.size > _LARGEST_SEARCHED:
            return 0
        try:
            return timeline.store.read(entry.sha256).count(wanted)
        except TurnbackError as error:
            if error.kind != ErrorKind.DAMAGED:
                raise
            return 0

    for turn in turns:
        nets = net_changes(timeline.history.changes_of([turn.number]))
        stretches = (
            each for net in nets if not within or is_within(net.path, within) for each in net.stretches
        )
        if any(count(before) != count(after) for before, after in stretches):
            yield turn
