"""Reading a whole file for a copy of it, and telling one version of a file from another."""

import errno
import hashlib
import math
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths.long_paths import open_path
from turnbackd.storage.disk import DiskPath, Hole
from turnbackd.storage.packing import CHUNK_BYTES

# The bytes a second of a slow disk, to estimate whether a file can be copied before a deadline.
_SLOW_COPY = 150e6
_SAMPLES, _SAMPLE_BYTES = 8, 4096


def version_of(stat: os.stat_result) -> tuple[int, ...]:
    """Without the ctime, which linking, moving and deleting change."""
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def room_for(stat: os.stat_result) -> int:
    """What a copy takes. A sparse file's holes take nothing."""
    return stat.st_blocks * 512


def can_copy_by(deadline: float, size: int) -> bool:
    return time.monotonic() + size / _SLOW_COPY < deadline


def open_to_read(path: DiskPath) -> int:
    return open_path(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextmanager
def closed_after(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def pieces_of(descriptor: int, size: int, deadline: float = math.inf) -> Iterator[bytes | Hole]:
    """The first `size` bytes, for `Disk.create`. The holes of a sparse file are not read."""
    at = 0
    while at < size:
        if time.monotonic() > deadline:
            raise TurnbackError(ErrorKind.LIMIT, "there is no time to copy a file")
        if (data_at := min(_next_data(descriptor, at), size)) > at:
            yield Hole(data_at - at)
            at = data_at
        elif chunk := os.pread(descriptor, min(CHUNK_BYTES, size - at), at):
            yield chunk
            at += len(chunk)
        else:
            return


def with_holes(chunks: Iterable[bytes]) -> Iterator[bytes | Hole]:
    """Stored content does not say where its holes were, so each whole chunk of zeros becomes one."""
    for chunk in chunks:
        yield Hole(len(chunk)) if len(chunk) == CHUNK_BYTES and chunk == bytes(CHUNK_BYTES) else chunk


def sample_of(descriptor: int, size: int) -> bytes:
    """A hash of a few blocks among the first `size` bytes, the first and the last block included."""
    last = max(0, size - _SAMPLE_BYTES)
    starts = sorted({last * number // (_SAMPLES - 1) for number in range(_SAMPLES)})
    blocks = (os.pread(descriptor, min(_SAMPLE_BYTES, size), start) for start in starts)
    return hashlib.sha256(b"".join(blocks)).digest()


def have_same_bytes(one: int, other: int, size: int) -> bool:
    starts = range(0, size, CHUNK_BYTES)
    return all(os.pread(one, CHUNK_BYTES, at) == os.pread(other, CHUNK_BYTES, at) for at in starts)


def _next_data(descriptor: int, at: int) -> int:
    try:
        return os.lseek(descriptor, at, os.SEEK_DATA)
    except OSError as error:
        # ENXIO means that only a hole is left. Any other error is from a volume that knows no holes.
        return os.fstat(descriptor).st_size if error.errno == errno.ENXIO else at
