"""The journal, arranged for questions. It is derived, so whatever is wrong with it, it is built anew."""

import hashlib
import itertools
import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from turnback.protocol.errors import TurnbackError
from turnbackd.storage.database import Database, remove_database
from turnbackd.storage.disk import Disk, trying_to
from turnbackd.storage.journal import Journal, Position
from turnbackd.storage.records import Logged, Record

FORMAT = 1
_RECORDS_PER_TRANSACTION = 5_000
# The table of places where the journal was damaged when it was indexed. Later damage does not affect the
# index.
DAMAGE_TABLE = "damage"

log = logging.getLogger(__name__)

# What a record that makes no sense raises. It does not stop the others from being indexed.
_SENSELESS = (TurnbackError, ValueError, OverflowError, sqlite3.IntegrityError)


class Tables(NamedTuple):
    """One package's part of the index. Any change to `schema`, even to a comment, causes a rebuild."""

    schema: str
    # Called with each record but the bulk ones, in order. Earlier ones may be missing: damaged, or expired.
    apply: Callable[[sqlite3.Connection, Logged[Record]], None]
    # Given the turns that retention keeps, what else it must keep: each a record's `seq`, or a
    # `Record.subject`. A turn's id keeps that whole turn.
    keep: Callable[[sqlite3.Connection, Collection[int]], Iterable[int | str]] = lambda database, turns: ()
    # The tables that `apply` does not fill, and that `fsck` therefore does not compare with the journal.
    caches: tuple[str, ...] = ()
    # Called in place of `apply` with consecutive bulk records. It may be given a record a second time.
    apply_bulk: Callable[[sqlite3.Connection, Sequence[Logged[Record]]], None] = lambda database, records: (
        None
    )


class IndexReader(Protocol):
    """What any thread may do with an `Index`."""

    tables: Sequence[Tables]
    database: Database

    @property
    def is_stale(self) -> bool: ...
    def reading(self) -> AbstractContextManager[sqlite3.Connection]: ...
    def built_anew(self) -> AbstractContextManager["Index"]: ...


class Index:
    def __init__(self, path: Path, disk: Disk, journal: Journal, tables: Sequence[Tables]) -> None:
        self.position = Position()
        self.was_rebuilt = False
        self._path = path
        self._disk = disk
        self._journal = journal
        self.tables = tables
        own_schema = f"CREATE TABLE {DAMAGE_TABLE} (after_seq INTEGER PRIMARY KEY)"
        self._schema = ";".join([own_schema, *(part.schema for part in tables)])
        self._layout = self._current_layout()
        with trying_to(f"open the index {path}"):
            if not self._open_existing():
                self.was_rebuilt = True
                remove_database(path, disk)
                self._open()
        try:
            self.catch_up()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with trying_to("read the index"), self.database.reading() as database:
            yield database

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with trying_to("write the index"), self.database.writing() as database:
            yield database

    def extend(self, records: Sequence[Logged[Record]]) -> None:
        """Takes in what was just appended to the journal."""
        if records[0].seq == self.position.seq + 1:
            self._apply(records, self._journal.head)
        else:
            self.catch_up()

    def catch_up(self) -> None:
        if self.position == self._journal.head:
            return
        lines = self._journal.lines(after=self.position.seq)
        while batch := list(itertools.islice(lines, _RECORDS_PER_TRANSACTION)):
            self._apply(filter(None, map(self._journal.decode, batch)), batch[-1].position)

    @property
    def is_stale(self) -> bool:
        """Whether it still shows records that the journal has dropped."""
        return self._layout != self._current_layout()

    @contextmanager
    def built_anew(self) -> Iterator["Index"]:
        """A second index of the same journal. Any one thread may build it, while this one is in use."""
        path = self._path.with_name("index.new.db")
        try:
            with trying_to("build the index"):
                remove_database(path, self._disk)
            with closing(Index(path, self._disk, self._journal, self.tables)) as fresh:
                with trying_to("build the index"):
                    fresh.database.empty_log()
                yield fresh
        finally:
            with suppress(OSError):  # The next build removes it.
                remove_database(path, self._disk)

    def become(self, fresh: "Index", *, in_new_file: bool = False) -> None:
        """Replaces its content with that of `built_anew`. Readers are disturbed only by `in_new_file`."""
        with trying_to("write the index"):
            if in_new_file:
                self.close()
                try:
                    remove_database(self._path, self._disk)
                finally:
                    self._open()
            self.database.overwrite_with(fresh.database)
        self.position, self._layout = fresh.position, fresh._layout
        self.catch_up()

    def close(self) -> None:
        self.database.close()

    def _current_layout(self) -> str:
        return hashlib.sha256(f"{self._schema} {self._journal.carried_checksum}".encode()).hexdigest()

    def _apply(self, records: Iterable[Logged[Record]], position: Position) -> None:
        with self.writing() as database:
            for is_bulk, run in itertools.groupby(records, lambda logged: logged.record.BULK):
                if is_bulk:
                    self._fill_in_bulk(database, list(run))
                else:
                    self._fill_one_by_one(database, run)
            database.executemany(
                f"INSERT OR IGNORE INTO {DAMAGE_TABLE} VALUES (?)",
                [
                    (damage.after_seq,)
                    for damage in self._journal.damage.copy()
                    if self.position.seq <= damage.after_seq < position.seq
                ],
            )
            database.execute("UPDATE progress SET seq = ?, sha256 = ?", position)
        self.position = position

    def _fill_one_by_one(self, database: sqlite3.Connection, records: Iterable[Logged[Record]]) -> None:
        for logged in records:
            try:
                for part in self.tables:
                    part.apply(database, logged)
            except _SENSELESS as error:
                self._journal.note_damage(logged.seq, f"not a valid record: {error}")

    def _fill_in_bulk(self, database: sqlite3.Connection, records: Sequence[Logged[Record]]) -> None:
        try:
            for part in self.tables:
                part.apply_bulk(database, records)
        except _SENSELESS as error:
            if len(records) == 1:
                self._journal.note_damage(records[0].seq, f"not a valid record: {error}")
            else:
                for logged in records:
                    self._fill_in_bulk(database, [logged])

    def _open(self) -> str:
        schema = f"""
            CREATE TABLE progress (layout TEXT, seq INTEGER, sha256 TEXT);
            INSERT INTO progress VALUES ('{self._layout}', 0, NULL);
            {self._schema}"""
        self.database = Database(self._path, self._disk, version=FORMAT, schema=schema, durable=False)
        try:
            layout, seq, sha256 = self.database.writer.execute("SELECT * FROM progress").fetchone()
        except sqlite3.DatabaseError:
            self.close()
            raise
        self.position = Position(seq, sha256)
        return str(layout)

    def _open_existing(self) -> bool:
        if not self._path.exists():
            return False
        try:
            layout = self._open()
        except sqlite3.DatabaseError as error:
            log.warning("rebuilding %s: %s", self._path, error)
            return False
        if layout == self._layout and self._is_prefix_of_journal():
            return True
        self.close()
        return False

    def _is_prefix_of_journal(self) -> bool:
        if self.position.seq == 0:
            return True
        # Reading to the end also checks the chain of the newest segment.
        lines = self._journal.lines(after=self.position.seq - 1)
        return sum(line.position == self.position for line in lines) == 1
