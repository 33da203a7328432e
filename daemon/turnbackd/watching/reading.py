"""Reading one path safely: no symlink is followed, and no FIFO or device is opened."""

import hashlib
import os
import stat as kinds
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Protocol

from turnbackd.paths import AbsolutePath
from turnbackd.paths.icloud import is_dataless
from turnbackd.paths.long_paths import shortened
from turnbackd.storage.copying import closed_after
from turnbackd.storage.entries import Digest, Directory, File, Reason, Symlink, Unprotected
from turnbackd.storage.packing import CHUNK_BYTES
from turnbackd.text.secrets import redact
from turnbackd.watching.databases import (
    BusyError,
    consistent_copy,
    has_database_header,
    is_at_rest,
    may_be_database,
)
from turnbackd.watching.stamps import UNTRUSTED, directory_stamp, file_stamp, trusted_stamp
from turnbackd.watching.tree import Known

DIRECTORY_FLAGS = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK, in case a FIFO has just taken its place.
FILE_FLAGS = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ATTEMPTS = 3


class ContentSink(Protocol):
    def put(self, content: bytes, previous: Digest | None = None) -> Digest: ...

    def put_chunks(self, chunks: Iterable[bytes], previous: Digest | None = None) -> Digest: ...


class HashOnly:
    """Names content without keeping it."""

    def put(self, content: bytes, previous: Digest | None = None) -> Digest:
        return Digest(hashlib.sha256(content).hexdigest())

    def put_chunks(self, chunks: Iterable[bytes], previous: Digest | None = None) -> Digest:
        whole = hashlib.sha256()
        for chunk in chunks:
            whole.update(chunk)
        return Digest(whole.hexdigest())


def unprotected(reason: Reason, stat: os.stat_result) -> Known:
    if kinds.S_ISDIR(stat.st_mode):
        return Known(Unprotected(reason), directory_stamp(stat))
    return Known(Unprotected(reason), file_stamp(stat), hash((stat.st_ino, stat.st_size, stat.st_mtime_ns)))


def read_path(path: AbsolutePath, sink: ContentSink) -> Known | None:
    """What a path holds, whatever its coverage."""
    try:
        with shortened(path) as (name, directory):
            stat = os.lstat(name, dir_fd=directory)
            if kinds.S_ISDIR(stat.st_mode):
                return Known(Directory(kinds.S_IMODE(stat.st_mode)), directory_stamp(stat), stat.st_ino)
            return read_leaf(name, directory, stat, sink)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return Known(Unprotected(Reason.UNREADABLE))


def read_leaf(
    name: str, directory: int | None, stat: os.stat_result, sink: ContentSink, old: Known | None = None
) -> Known | None:
    """What `name` holds, given that `stat` found no directory there. None if it has gone since.

    With what it held before, `old`, the sink can store just the difference.
    """
    previous = old.entry.sha256 if old and isinstance(old.entry, File) else None
    try:
        if kinds.S_ISLNK(stat.st_mode):
            return Known(
                _symlink(os.readlink(name, dir_fd=directory), sink), trusted_stamp(stat, time.time_ns())
            )
        if not kinds.S_ISREG(stat.st_mode):
            return unprotected(Reason.SPECIAL, stat)
        if is_dataless(stat):
            return unprotected(Reason.IN_CLOUD, stat)
        descriptor = os.open(name, FILE_FLAGS, dir_fd=directory)
        try:
            if may_be_database(stat.st_size) and has_database_header(descriptor):
                return _read_database(name, directory, descriptor, sink, previous)
            return _read_file(descriptor, stat, sink, previous)
        finally:
            os.close(descriptor)
    except FileNotFoundError:
        return None
    except OSError:
        return Known(Unprotected(Reason.UNREADABLE), file_stamp(stat))


def read_ahead(name: str, directory: int | None, stat: os.stat_result) -> None:
    """Has the kernel fetch the file's start, so that many files can be on their way from the disk at once."""
    if sys.platform == "linux" and kinds.S_ISREG(stat.st_mode):
        with suppress(OSError), closed_after(os.open(name, FILE_FLAGS, dir_fd=directory)) as descriptor:
            os.posix_fadvise(descriptor, 0, CHUNK_BYTES, os.POSIX_FADV_WILLNEED)


def _symlink(target: str, sink: ContentSink) -> Symlink:
    masked = redact(target)
    return Symlink(masked.text, sink.put(os.fsencode(target))) if masked.counts else Symlink(target)


def _read_database(
    name: str, directory: int | None, descriptor: int, sink: ContentSink, previous: Digest | None
) -> Known:
    """Stores a database as of one moment, with its log merged in."""
    stat, started = os.fstat(descriptor), time.time_ns()
    stamp = trusted_stamp(stat, started)
    if stamp != UNTRUSTED and is_at_rest(name, directory, descriptor):
        known = _read_file(descriptor, stat, sink, previous)
        if known.stamp == stamp:
            return known
    try:
        with consistent_copy(name, directory, descriptor) as copy:
            size = os.fstat(copy).st_size
            digest = sink.put_chunks(_chunks(copy, size, []), previous)
    except BusyError:
        return Known(Unprotected(Reason.BUSY))
    return Known(File(digest, size, kinds.S_IMODE(stat.st_mode)), stamp, stat.st_ino, stat.st_nlink > 1)


def _read_file(descriptor: int, stat: os.stat_result, sink: ContentSink, previous: Digest | None) -> Known:
    for attempt in range(_ATTEMPTS):
        started = time.time_ns()
        if stat.st_size <= CHUNK_BYTES:
            content = _read_at(descriptor, 0, stat.st_size)
            name, size = sink.put(content, previous), len(content)
        else:
            sizes: list[int] = []
            name, size = sink.put_chunks(_chunks(descriptor, stat.st_size, sizes), previous), sum(sizes)
        after = os.fstat(descriptor)
        if not kinds.S_ISREG(after.st_mode):
            return unprotected(Reason.SPECIAL, after)
        held_still = file_stamp(after) == file_stamp(stat)
        # Retrying a large file that is still growing would store it many times over.
        if held_still or max(stat.st_size, after.st_size) > CHUNK_BYTES or attempt == _ATTEMPTS - 1:
            break
        stat = after
    entry = File(name, size, kinds.S_IMODE(stat.st_mode))
    return Known(
        entry, trusted_stamp(stat, started) if held_still else UNTRUSTED, after.st_ino, after.st_nlink > 1
    )


def _chunks(descriptor: int, size: int, sizes: list[int]) -> Iterator[bytes]:
    for offset in range(0, size, CHUNK_BYTES):
        if chunk := _read_at(descriptor, offset, min(CHUNK_BYTES, size - offset)):
            sizes.append(len(chunk))
            yield chunk


def _read_at(descriptor: int, offset: int, size: int) -> bytes:
    content = os.pread(descriptor, size, offset)
    while len(content) < size and (more := os.pread(descriptor, size - len(content), offset + len(content))):
        content += more
    return content
