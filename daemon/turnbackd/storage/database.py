"""A SQLite file with one writer at a time and any number of readers."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from turnbackd.storage.disk import Disk, newer_format

_IDLE_READERS = 2
_PAGE_BYTES = 8192
# The write-ahead log stays about this small. By default it would be 8 MiB, for each workspace's index too.
_LOG_BYTES = 1024 * 1024
_PAGES_PER_SHRINK = 128
# Python's locks are not fair, so a long series of transactions rests this long to let others in.
YIELD_S = 0.001


class _Reader(sqlite3.Connection):
    """A query that was left half read keeps its view open even after a rollback, and so the log in use.

    That happens whenever an exception's traceback holds on to a cursor.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cursors: list[weakref.ref[sqlite3.Cursor]] = []

    def execute(self, query: str, parameters: Any = (), /) -> sqlite3.Cursor:
        cursor = super().execute(query, parameters)
        if self._cursors and self._cursors[-1]() is None:
            self._cursors.pop()
        self._cursors.append(weakref.ref(cursor))
        return cursor

    def end_view(self) -> None:
        while self._cursors:
            if cursor := self._cursors.pop()():
                cursor.close()
        self.rollback()


class Database:
    """With `durable`, commits survive a power cut. Without it they may be lost, but never in part."""

    def __init__(self, path: Path, disk: Disk, *, version: int, schema: str, durable: bool) -> None:
        self.path = path
        self.lock = threading.RLock()
        self._disk = disk
        self._readers: list[_Reader] = []
        self._version_to_set: int | None = None
        os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))
        self.writer = self._connect()
        try:
            self._prepare(version, schema, durable)
        except BaseException:
            self.writer.close()
            raise

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self.lock:
            with self._disk.transaction(self.writer):
                if self._version_to_set:
                    self.writer.execute(f"PRAGMA user_version = {self._version_to_set}")
                yield self.writer
            self._version_to_set = None

    @contextmanager
    def writing_in_little_room(self) -> Iterator[sqlite3.Connection]:
        """Empties the write-ahead log first, so that a series of deletions does not fill the disk with it."""
        self.empty_log()
        with self.writing() as database:
            yield database

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A consistent view that neither waits for the writer nor holds it up."""
        with self.reading_once() as reader:
            reader.execute("BEGIN")
            yield reader

    @contextmanager
    def reading_once(self) -> Iterator[sqlite3.Connection]:
        """The same for a single statement, which needs no transaction."""
        try:
            reader = self._readers.pop()
        except IndexError:
            reader = sqlite3.connect(
                self.path, isolation_level=None, check_same_thread=False, factory=_Reader
            )
        try:
            yield reader
        finally:
            reader.end_view()
            if len(self._readers) < _IDLE_READERS:
                self._readers.append(reader)
            else:
                reader.close()

    def own_reader(self) -> sqlite3.Connection:
        """Like `reading`, but the view outlasts `close`. The caller closes it."""
        reader = self._connect()
        reader.execute("BEGIN")
        reader.execute("PRAGMA schema_version").fetchall()  # A view begins with its first read.
        return reader

    def overwrite_with(self, other: "Database") -> None:
        """Page for page, as one transaction."""
        with self.lock:
            self._disk.copy_database(other.writer, self.writer)

    def shrink(self) -> None:
        """Gives free pages back to the file system, a few at a time."""
        while True:
            with self.writing_in_little_room() as database:
                (free,) = database.execute("PRAGMA freelist_count").fetchone()
                # Python steps a statement without columns only once, and each step frees one page.
                for _ in range(min(free, _PAGES_PER_SHRINK)):
                    database.execute("PRAGMA incremental_vacuum(1)")
            if free <= _PAGES_PER_SHRINK:
                return
            time.sleep(YIELD_S)

    def rewrite(self) -> None:
        """Erases all traces of deleted rows, including the copies that SQLite leaves when it moves rows."""
        with self.lock:
            self._disk.vacuum(self.writer)

    def empty_log(self, patience_s: float = 0) -> bool:
        """Returns False if a reader still needs the write-ahead log. Writers go on while it waits."""
        deadline = time.monotonic() + patience_s
        while True:
            with self.lock:
                if self._disk.empty_log(self.writer):
                    return True
            if time.monotonic() >= deadline:
                return False
            time.sleep(10 * YIELD_S)

    def complaints(self) -> list[str]:
        """What SQLite finds wrong with the file."""
        try:
            # A new connection, since one that is open may answer from its cache.
            with closing(sqlite3.connect(f"{self.path.as_uri()}?mode=rw", uri=True)) as database:
                found = [line for (line,) in database.execute("PRAGMA integrity_check(3)")]
        except sqlite3.DatabaseError as error:
            return [str(error)]
        return [" ".join(line.split()) for line in found if line != "ok"]

    def close(self) -> None:
        with self.lock, closing(self.writer):
            while self._readers:
                self._readers.pop().close()

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)

    def _prepare(self, version: int, schema: str, durable: bool) -> None:
        (found,) = self.writer.execute("PRAGMA user_version").fetchone()
        if found > version:
            raise newer_format(self.path, found, version)
        # An older format is read as it is. Its number rises with the first write, so opening needs no room.
        self._version_to_set = version if 0 < found < version else None
        if found == 0:
            self.writer.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        self.writer.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = {"FULL" if durable else "NORMAL"};
            PRAGMA fullfsync = ON;
            PRAGMA journal_size_limit = {_LOG_BYTES};
            PRAGMA wal_autocheckpoint = {_LOG_BYTES // _PAGE_BYTES};
        """)
        if found == 0:
            self.writer.executescript(f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT")
            self._disk.sync(self.path.parent)


def remove_database(path: Path, disk: Disk) -> None:
    # The log goes first: a stale one beside a new database would be replayed into it.
    for name in (f"{path}-wal", f"{path}-shm", path):
        if os.path.exists(name):
            disk.remove(name)
