"""SQLite databases, whose latest rows may be in a file beside them.

A database is stored as the one file that SQLite would leave after a clean close. That is made from copies,
so the user's own is never opened with SQLite while recording: no lock is taken, and no file appears.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import cast

from turnbackd.paths import AbsolutePath, AnyPath
from turnbackd.watching.stamps import file_stamp

HEADER = b"SQLite format 3\0"
SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3", ".s3db")
_LOGS = ("-wal", "-journal")
SIDE_FILES = (*_LOGS, "-shm")
_SIDE_SUFFIXES = tuple(suffix + side for suffix in SUFFIXES for side in SIDE_FILES)
# The log's header holds numbers that change whenever the log starts over.
_WAL_HEADER_BYTES = 32
_ATTEMPTS = 5


def is_database(path: str) -> bool:
    return path.endswith(SUFFIXES)


def database_of(path: AnyPath) -> AnyPath | None:
    """The database that this is a side file of."""
    return cast(AnyPath, path.rpartition("-")[0]) if path.endswith(_SIDE_SUFFIXES) else None


def is_stored_with_its_database(absolute: AbsolutePath) -> bool:
    """Whether this log is merged into its stored database. An encrypted database's log cannot be."""
    if (database := database_of(absolute)) is None:
        return False
    start = _start_of(database, None)
    return not start or (start.startswith(HEADER) and len(start) == _WAL_HEADER_BYTES)


@contextmanager
def consistent_copy(name: str, directory: int | None, descriptor: int) -> Iterator[int | None]:
    """A descriptor of a copy with the log merged in. None if the open file is complete as it is."""
    if not any(_start_of(name + log, directory) for log in _LOGS) or os.pread(descriptor, 16, 0) != HEADER:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="turnback-") as folder:
        copy = f"{folder}/database"
        for _ in range(_ATTEMPTS):
            if _copy_at_one_moment(name, directory, descriptor, copy):
                break
        with suppress(sqlite3.Error):  # A damaged one is stored as it is.
            _merge_log(copy)
        with open(copy, "rb") as file:
            yield file.fileno()


def close_cleanly(path: AbsolutePath) -> None:
    """Leaves the database in one file with the same content. Nobody may have it open."""
    if os.path.isfile(path) and any(_start_of(path + log, None) for log in _LOGS):
        with suppress(sqlite3.Error):
            _merge_log(path)


def _merge_log(path: str) -> None:
    with closing(sqlite3.connect(path, timeout=0)) as database:
        database.execute("PRAGMA schema_version")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _copy_at_one_moment(name: str, directory: int | None, descriptor: int, copy: str) -> bool:
    """Copies the database and its logs. False if the copies may not match, as when the log started over."""
    wal_header, stamp = _start_of(f"{name}-wal", directory), file_stamp(os.fstat(descriptor))
    _copy(descriptor, copy)
    for log in _LOGS:
        with suppress(FileNotFoundError):
            os.unlink(copy + log)
        with suppress(FileNotFoundError), _opened(name + log, directory) as opened:
            _copy(opened, copy + log)
    if wal_header:
        return wal_header == _start_of(f"{name}-wal", directory)
    return stamp == file_stamp(os.fstat(descriptor))


def _copy(descriptor: int, destination: str) -> None:
    with open(descriptor, "rb", closefd=False) as source, open(destination, "wb") as copy:
        source.seek(0)
        shutil.copyfileobj(source, copy)


def _start_of(name: str, directory: int | None) -> bytes:
    with suppress(OSError), _opened(name, directory) as descriptor:
        return os.pread(descriptor, _WAL_HEADER_BYTES, 0)
    return b""


@contextmanager
def _opened(name: str, directory: int | None) -> Iterator[int]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
