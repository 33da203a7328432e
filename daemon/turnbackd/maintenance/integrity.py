"""`fsck`: checks one workspace's chain, content and index, and says which turns the damage affects."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.maintenance import Fault, FaultKind
from turnbackd.git import object_files
from turnbackd.git_state.records import GitObjects
from turnbackd.history.git_tables import recorded_objects, recorded_pieces, removed_objects
from turnbackd.history.records import Expired, TurnBegan, TurnEnded, TurnResumed
from turnbackd.history.turn_ids import turn_id
from turnbackd.maintenance.references import Erasures, Reference, references, turn_of, turns_of
from turnbackd.maintenance.stored_workspace import StoredWorkspace
from turnbackd.paths import child_path, disk_path
from turnbackd.storage.collection import is_sound
from turnbackd.storage.entries import Digest
from turnbackd.storage.index import DAMAGE_TABLE, Index, IndexReader
from turnbackd.storage.journal import Damage
from turnbackd.storage.kept_files import KeptState
from turnbackd.storage.records import Logged, Record

_HINTS: dict[FaultKind, str] = {
    "journal": "those turns may lack changes, and the others still undo; `gc` waits for `fsck --repair`",
    "object": "`turnback fsck --repair` stores it again if a file still holds it; other turns still undo",
    "index": "`turnback fsck --repair` builds it anew, and nothing is lost",
    "store": "`turnback fsck --repair` saves all of it that can be read",
    "git": "`turnback log` shows the turn that damaged it, and `turnback undo` of that turn brings it back",
}
_LISTED_PATHS = 3


@dataclass
class Inspected:
    faults: list[Fault] = field(default_factory=list)
    records: int = 0
    damaged_objects: set[Digest] = field(default_factory=set)


def fault(
    kind: FaultKind, message: str, workspace: str | None, turns: Iterable[int] = (), paths: Iterable[str] = ()
) -> Fault:
    return Fault(
        kind=kind,
        message=message,
        hint=_HINTS[kind],
        workspace=workspace,
        turns=[turn_id(number) for number in sorted(turns)],
        paths=sorted(map(readable, paths)),
    )


class Inspection:
    """`verdicts` is shared between workspaces, so that content is read once."""

    def __init__(self, stored: StoredWorkspace, verdicts: dict[Digest, bool]) -> None:
        self._stored = stored
        self._journal = stored.journal
        self._verdicts = verdicts
        self._found = Inspected()

    def run(self) -> Inspected:
        stored = self._stored
        stored.write_without_index(lambda writer: writer.ledger.flush())
        self._journal.damage = set()  # The user may have put a good copy back.
        # The index in use may be wrong, so a new one says which turns are affected.
        with stored.index.built_anew() as fresh:
            self._check_index(fresh)
            with fresh.reading() as database:
                self._check_objects(database)
                self._check_repositories(database)
        return self._found

    def _report(
        self, kind: FaultKind, message: str, turns: Iterable[int] = (), paths: Iterable[str] = ()
    ) -> None:
        self._found.faults.append(fault(kind, message, self._stored.name, turns, paths))

    def _check_index(self, fresh: Index) -> None:
        index = self._stored.index
        problem = next(iter(index.database.complaints()), None)
        if problem is None and not index.is_stale:
            try:
                problem = self._difference(index, fresh)
            except TurnbackError as error:
                if error.kind == ErrorKind.DISK_FULL:
                    raise
                problem = error.message
        if problem:
            self._report("index", f"the index {index.database.path} is wrong: {problem}")

    def _difference(self, index: IndexReader, fresh: Index) -> str | None:
        with ExitStack() as stack:

            def view_at_same_record(_: object) -> sqlite3.Connection:
                fresh.catch_up()
                view = stack.enter_context(index.reading())
                view.execute("SELECT * FROM progress").fetchall()  # A view begins with its first read.
                return view

            actual = self._stored.write(view_at_same_record)
            expected = stack.enter_context(fresh.reading())
            caches = {DAMAGE_TABLE, *(name for part in index.tables for name in part.caches)}
            for (table,) in expected.execute(
                "SELECT name FROM sqlite_schema WHERE type = 'table'"
            ).fetchall():
                if table not in caches and _digest(actual, table) != _digest(expected, table):
                    # If the journal is damaged, the index may hold the only good copy of a line, so keep it.
                    return None if self._journal.damage else f"its table `{table}` differs from the journal"
        return None

    def _check_objects(self, database: sqlite3.Connection) -> None:
        store = self._stored.shared.store
        damaged: dict[Digest, list[Reference]] = defaultdict(list)
        try:
            for each in references(self._checked_records(), store, Erasures.recorded_in(database)):
                if each.name not in self._verdicts:
                    self._verdicts[each.name] = self._is_sound(each)
                if not self._verdicts[each.name]:
                    damaged[each.name].append(each)
        except TurnbackError as error:
            # A manifest is checked before it is read, so this one is among the damaged.
            if error.kind != ErrorKind.DAMAGED or not damaged:
                raise
        self._found.damaged_objects = set(damaged)
        for name, users in damaged.items():
            paths = sorted({each.path for each in users if each.path is not None})
            what = ", ".join(map(readable, paths[:_LISTED_PATHS])) or f"a `{users[0].by.record.TYPE}` record"
            turns = {turn for each in users for turn in turns_of(each.by, database)}
            self._report(
                "object", f"stored content {name[:12]} of {what} is missing or damaged", turns, paths
            )

    def _is_sound(self, reference: Reference) -> bool:
        store, kept, record = self._stored.shared.store, reference.kept, reference.by.record
        if kept is None:
            return is_sound(store, reference.name)
        state = store.kept.state(kept)
        if state == KeptState.INTACT and isinstance(record, GitObjects):
            name = next(file.name for file in (*record.added, *record.removed) if file.kept == kept)
            return object_files.is_sound(name, store.kept.path(kept)) is not False
        return state != KeptState.DAMAGED

    def _check_repositories(self, database: sqlite3.Connection) -> None:
        """Checks the object files that the repositories themselves have now."""
        for git_dir in recorded_pieces(database):
            files = [*recorded_objects(database, git_dir), *removed_objects(database, git_dir, 0)]
            for name in sorted({file.name for file in files}):
                path = child_path(git_dir, name)
                # A file that has gone, or cannot be read, is not known to be damaged.
                with suppress(OSError):
                    if object_files.is_sound(name, disk_path(self._stored.name, path)) is False:
                        self._report("git", f"git's file {readable(path)} is damaged", paths=[path])

    def _checked_records(self) -> Iterator[Logged[Record]]:
        """Yields all records. On the way, it checks the chain, and notes the turns open at each break."""
        journal = self._journal
        head, affected = journal.head, dict[Damage, set[int]]()
        # This pass finds again what building the index found, except records that the index refused.
        earlier, journal.damage = journal.damage, set()
        open_turns: set[int] = set()
        latest: set[int] = set()
        is_vouched_for, has_head = journal.start.seq == 0, head.seq == journal.start.seq
        for line in journal.lines():
            logged = journal.decode(line)
            record = logged.record if logged else None
            # A record that names a turn whose beginning is lost belongs to the damage just before it.
            named = turn_of(record) if isinstance(record, TurnEnded) else set()
            if len(journal.damage) > len(affected):
                for damage in journal.damage - affected.keys():
                    affected[damage] = open_turns | (latest if "chain" in damage.problem else set())
            if affected and not named <= open_turns and line.header.seq > journal.start.seq:
                affected[next(reversed(affected))] |= named
            if isinstance(record, TurnBegan | TurnResumed):
                open_turns |= turn_of(record)
            open_turns -= named
            latest = named
            is_vouched_for |= isinstance(record, Expired) and record.carried == journal.carried_checksum
            has_head |= line.position == head
            self._found.records += 1
            if logged:
                yield logged
        journal.damage |= earlier
        if not has_head:
            problem = f"its last record, {head.seq}, was altered or removed"
            affected[Damage(journal.directory, 0, head.seq - 1, problem)] = open_turns | latest
            journal.damage.update(affected)
        if not is_vouched_for and not journal.damage:
            journal.damage.add(
                Damage(journal.directory, 0, 0, "no `expiry` record matches the carried lines")
            )
        for damage in sorted(journal.damage.copy()):
            self._report("journal", f"the journal is damaged: {damage}", affected.get(damage, ()))


def _digest(database: sqlite3.Connection, table: str) -> int:
    """The same whatever the order of the rows."""
    rows = database.execute(f'SELECT * FROM "{table}"')
    return sum(int.from_bytes(hashlib.blake2b(repr(row).encode(), digest_size=16).digest()) for row in rows)
