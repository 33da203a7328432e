"""Drops the start of a journal, and carries forward what is still needed. Turns go whole, or not at all.

The order is: the `expiry` record and, if need be, a snapshot; the carried lines, which is the step that
drops; the old segments; the index. `finish_dropping` takes up from wherever a fault left off.
"""

import sqlite3
from collections.abc import Collection, Sequence
from typing import NamedTuple

from turnbackd.audit.tables import AUDIT_TABLES
from turnbackd.git_state.records import GitChange
from turnbackd.history import retention
from turnbackd.history.git_tables import git_snapshots
from turnbackd.history.queries import History
from turnbackd.history.records import Expired, ExpiryCause, TurnBegan
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.maintenance.stored_workspace import StoredWorkspace, StoredWriter
from turnbackd.storage.carried import Carried
from turnbackd.storage.disk import trying_to
from turnbackd.storage.index import Tables
from turnbackd.storage.journal import JournalReader, Line
from turnbackd.storage.records import Record
from turnbackd.watching.records import Change


class Kept(NamedTuple):
    turns: set[int]
    # Each a record's `seq` or subject.
    wanted: set[int | str]


class _Sifted(NamedTuple):
    carried: Carried
    dropped_turns: int
    last_dropped_change: int


def what_to_keep(
    stored: StoredWorkspace, through: int, cause: ExpiryCause, spared: Collection[int] = ()
) -> Kept:
    tables = stored.index.tables
    with stored.index.reading() as database:
        turns = retention.turns_going_on(database, through) | _turns_among(_wanted(database, tables, ()))
        # `forget` also drops what the user's pins and decisions would keep.
        overruled = _wanted(database, [AUDIT_TABLES], ()) if cause == "forget" else set()
        if cause == "retention":
            turns |= retention.pinned_turns(database) | set(spared)
        turns = retention.with_related(database, turns, through)
        wanted = _wanted(database, tables, turns) - overruled
    return Kept(turns, wanted | set(map(turn_id, turns)))


def drop_history(
    stored: StoredWorkspace,
    through: int,
    cause: ExpiryCause,
    also: Sequence[Record] = (),
    *,
    keep_tree: bool = True,
    spared: Collection[int] = (),
) -> int:
    """Returns how many turns went. `also` is journalled along with the expiry. `spared` turns stay."""
    journal = stored.journal
    kept = stored.write(lambda _: what_to_keep(stored, through, cause, spared))
    sifted = _sift(journal, through, kept, cause)

    def drop(writer: StoredWriter) -> int:
        # Sifting is slow, so it was done beside the worker, which may have recorded a decision meanwhile.
        kept_now = what_to_keep(stored, through, cause, spared)
        final = sifted if kept_now == kept else _sift(journal, through, kept_now, cause)
        with stored.index.reading() as database:
            history, snapshot = History(database), retention.horizon(database).snapshot
            git = git_snapshots(database, keep=keep_tree)
            expired = Expired(
                cause=cause,
                through=final.carried.through,
                carried=final.carried.checksum,
                turns=final.dropped_turns,
                last_turn=history.last_number(),
                whole_after=max(history.whole_after(), final.last_dropped_change),
            )
        tree = writer.tree() if keep_tree and snapshot <= through else None
        if not keep_tree:
            stored.remove_cache()
        writer.ledger.journal.start_new_segment()
        writer.commit([*also, expired, *git], tree)
        writer.ledger.journal.drop(final.carried)
        if writer.workspace and tree:
            writer.workspace.save_stamps()
        return final.dropped_turns

    dropped = stored.write(drop)
    stored.rebuild_index()
    return dropped


def finish_dropping(stored: StoredWorkspace) -> None:
    """Completes a drop that a fault cut short. Until then its content must stay."""

    def tidy(writer: StoredWriter) -> retention.Horizon:
        with trying_to("drop old history"):
            writer.ledger.journal.remove_dropped()
        with stored.index.reading() as database:
            return retention.horizon(database)

    horizon = stored.write(tidy)
    if horizon.through > stored.journal.start.seq:
        drop_history(stored, horizon.through, horizon.cause)
    elif stored.index.is_stale:
        stored.rebuild_index()


def _wanted(database: sqlite3.Connection, tables: Sequence[Tables], turns: Collection[int]) -> set[int | str]:
    return {each for part in tables for each in part.keep(database, turns)}


def _turns_among(wanted: set[int | str]) -> set[int]:
    return {
        turn_number(each)
        for each in wanted
        if isinstance(each, str) and each[0] == "T" and each[1:].isdecimal()
    }


def _sift(journal: JournalReader, through: int, kept: Kept, cause: ExpiryCause) -> _Sifted:
    lines: list[Line] = []
    states: dict[str, Line | None] = {}
    last, turns, last_change = journal.start, 0, 0
    for line in journal.lines():
        if line.header.seq > through:
            break
        last = max(last, line.position, key=lambda position: position.seq)
        if (logged := journal.decode(line)) is None:
            continue
        seq, _, record = logged
        if seq in kept.wanted or record.subject() in kept.wanted:
            lines.append(line)
            states.pop(record.state_key() or "", None)
        elif key := record.state_key():
            has_content = any(record.object_names()) or any(record.kept_files())
            states[key] = None if cause == "forget" and has_content else line
        elif isinstance(record, Change | GitChange):
            last_change = seq
        elif isinstance(record, TurnBegan):
            turns += 1
    texts = (line.text for line in sorted([*lines, *filter(None, states.values())]))
    return _Sifted(Carried.of(*last, texts), turns, last_change)
