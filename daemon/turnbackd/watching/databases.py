"""SQLite databases, which are valid only as of one moment, and whose latest rows may be in a log beside them.

A database is stored as the one file that SQLite would leave after a clean close. That is made from copies, so
the user's own is never opened with SQLite while recording, and no file appears beside it. The facts about
headers and locks are from sqlite.org/fileformat.html and sqlite.org/lockingv3.html.
"""

import fcntl
import math
import os
import shutil
import sqlite3
import struct
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import NamedTuple, cast

from turnbackd.paths import AbsolutePath, AnyPath
from turnbackd.paths.long_paths import lstat, shortened
from turnbackd.watching.stamps import file_stamp, is_settled

LOGS = ("-wal", "-journal")
_SHARED_MEMORY = "-shm"
SIDE_FILES = (*LOGS, _SHARED_MEMORY)

_USUAL_SUFFIXES = (".sqlite", ".sqlite3", ".db", ".db3", ".s3db")
_MAGIC = b"SQLite format 3\0"
_LOG_MAGICS = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83", b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7")
_SMALLEST_PAGE = 512
# These hold a database's count of transactions, and the numbers that change whenever a log starts over.
_HEADER_BYTES = 32
# The bytes that SQLite locks: one that a writer takes to keep new readers out, and a range for the readers.
_PENDING_BYTE = 0x4000_0000
_READERS_START, _READERS_LENGTH = _PENDING_BYTE + 2, 510
# How long to look for a pause between a writer's transactions, and then to wait for a reader's lock.
_LOCK_FREE_S, _LOCKING_S, _RETRY_S = 0.15, 1.0, 0.002


class BusyError(Exception):
    """A database was written throughout, so no copy of it is known to be consistent."""


def may_be_database(size: int) -> bool:
    """A database is a whole number of pages, which rules out nearly all other files without reading them."""
    return size > 0 and size % _SMALLEST_PAGE == 0


def has_database_header(descriptor: int) -> bool:
    return os.pread(descriptor, len(_MAGIC), 0) == _MAGIC


def is_database(path: AbsolutePath, size: int) -> bool:
    return may_be_database(size) and _header_of(path, None).startswith(_MAGIC)


def database_of(path: AnyPath) -> AnyPath | None:
    """The database that this would be a side file of, going by its name alone."""
    return cast(AnyPath, path.rpartition("-")[0]) if path.endswith(SIDE_FILES) else None


def is_stored_with_its_database(path: AbsolutePath, max_file_size: float = math.inf) -> bool:
    """Whether this side file needs no copy of its own.

    A log does if it cannot be merged, because its database is encrypted or over `max_file_size`.
    """
    if (database := database_of(path)) is None:
        return False
    try:
        size = lstat(database).st_size
    except OSError:
        size = 0
    if size:
        return is_database(database, size) and (size <= max_file_size or path.endswith(_SHARED_MEMORY))
    # Its database is new or gone, or there never was one and this is someone's `travel-journal`.
    return database.endswith(_USUAL_SUFFIXES) or _header_of(path, None).startswith(_LOG_MAGICS)


def is_in_use(path: AbsolutePath, size: int) -> bool:
    """Whether it is a database that a plain copy could tear: one that is being written, or has a live log."""
    if not may_be_database(size):
        return False
    with suppress(OSError), _opened(path, None) as descriptor:
        if has_database_header(descriptor):
            has_log = any(_header_of(path + log, None) for log in LOGS)
            return _is_locked_against(fcntl.F_WRLCK if has_log else fcntl.F_RDLCK, descriptor)
    return False


def is_at_rest(name: str, directory: int | None, descriptor: int) -> bool:
    """Whether the open database has no log and no writer, so that its one file is all of it."""
    return not (any(_header_of(name + log, directory) for log in LOGS) or _is_being_written(descriptor))


@contextmanager
def consistent_copy(name: str, directory: int | None, descriptor: int) -> Iterator[int]:
    """A descriptor of a copy as of one moment, with its log merged in. May raise `BusyError`."""
    with tempfile.TemporaryDirectory(prefix="turnback-") as folder:
        copy = f"{folder}/database"
        moment = _copy_between_writes(name, directory, descriptor, copy)
        has_logs = any(os.path.exists(copy + log) for log in LOGS)
        if has_logs:
            with suppress(sqlite3.DatabaseError):  # The original is damaged then, and is stored as it is.
                _merge_log(copy)
        # With no journal on disk, a writer that has paused may have written half of a transaction.
        elif moment.is_being_written and not _is_sound(copy):
            raise BusyError
        with open(copy, "rb") as file:
            yield file.fileno()


def close_cleanly(path: AbsolutePath) -> None:
    """Leaves the database in one file with the same content. Nobody may have it open."""
    if os.path.isfile(path) and any(_header_of(path + log, None) for log in LOGS):
        with suppress(sqlite3.Error):
            _merge_log(path)


class _Moment(NamedTuple):
    """What shows whether a database was written between two looks."""

    stamp: int
    header: bytes
    wal_header: bytes
    is_being_written: bool
    # Its last write is more than a clock tick ago, so any further write changes the stamp.
    is_settled: bool

    @classmethod
    def now(cls, name: str, directory: int | None, descriptor: int) -> "_Moment":
        is_being_written, stat = _is_being_written(descriptor), os.fstat(descriptor)
        return cls(
            file_stamp(stat),
            os.pread(descriptor, _HEADER_BYTES, 0),
            _header_of(f"{name}-wal", directory),
            is_being_written or _is_being_written(descriptor),
            is_settled(stat.st_ctime_ns, time.time_ns()),
        )

    def lasted_until(self, later: "_Moment") -> bool:
        if self.wal_header != later.wal_header:
            return False
        # The log is copied last, so it has every page that was written to the database meanwhile.
        if self.wal_header:
            return True
        is_unchanged = (self.stamp, self.header) == (later.stamp, later.header)
        return is_unchanged and (self.is_settled or not (self.is_being_written or later.is_being_written))


def _copy_between_writes(name: str, directory: int | None, descriptor: int, copy: str) -> _Moment:
    """Copies the database and its logs. Only if its writer leaves no pause for that, it is made to wait."""
    started, attempts = time.monotonic(), 0
    while (spent := time.monotonic() - started) < _LOCK_FREE_S + _LOCKING_S or attempts < 2:
        with _as_a_reader(descriptor) if spent > _LOCK_FREE_S else nullcontext():
            moment = _Moment.now(name, directory, descriptor)
            if moment.is_settled or not moment.is_being_written:
                _copy_with_logs(name, directory, descriptor, copy)
                if moment.lasted_until(_Moment.now(name, directory, descriptor)):
                    return moment
        attempts += 1
        time.sleep(_RETRY_S)
    raise BusyError


@contextmanager
def _as_a_reader(descriptor: int) -> Iterator[None]:
    """Holds the lock that any query takes, if it can be had at once. A commit waits for it."""
    with suppress(OSError):
        fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, _PENDING_BYTE)
        fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, _READERS_LENGTH, _READERS_START)
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, _PENDING_BYTE)
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.lockf(descriptor, fcntl.LOCK_UN)


def _is_being_written(descriptor: int) -> bool:
    """Whether a process holds the lock under which SQLite writes the database's own file. It takes none."""
    return _is_locked_against(fcntl.F_RDLCK, descriptor)


def _is_locked_against(lock: int, descriptor: int) -> bool:
    kind, place = (lock, os.SEEK_SET), (_READERS_START, _READERS_LENGTH, 0)
    # The two systems order the fields of `struct flock` differently.
    layout, fields, kind_at = (
        ("qqihh", place + kind, 3) if sys.platform == "darwin" else ("hhqqi", kind + place, 0)
    )
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(f"{layout}0q", *fields))
    except OSError:
        return False  # The volume has no locks.
    return bool(struct.unpack_from(layout, answer)[kind_at] != fcntl.F_UNLCK)


def _merge_log(path: str) -> None:
    with closing(sqlite3.connect(path, timeout=0)) as database:
        database.execute("PRAGMA schema_version")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _is_sound(path: str) -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as database:
        return bool(database.execute("PRAGMA integrity_check(1)").fetchone() == ("ok",))
    return False


def _copy_with_logs(name: str, directory: int | None, descriptor: int, copy: str) -> None:
    _copy(descriptor, copy)
    for log in LOGS:
        with suppress(FileNotFoundError):
            os.unlink(copy + log)
        with suppress(FileNotFoundError), _opened(name + log, directory) as opened:
            _copy(opened, copy + log)


def _copy(descriptor: int, destination: str) -> None:
    with open(descriptor, "rb", closefd=False) as source, open(destination, "wb") as copy:
        source.seek(0)
        shutil.copyfileobj(source, copy, 2**20)


def _header_of(name: str, directory: int | None) -> bytes:
    with suppress(OSError), _opened(name, directory) as descriptor:
        return os.pread(descriptor, _HEADER_BYTES, 0)
    return b""


@contextmanager
def _opened(path: str, start: int | None) -> Iterator[int]:
    with shortened(path, start) as (name, directory):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
