"""File content, named by its SHA-256 and shared by all of a user's workspaces.

Content over one chunk is stored as the list of its chunks' names. Each chunk is an object too, so memory
stays flat and a file that only grew shares its old chunks.
"""

import hashlib
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import zstandard

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage.database import Database
from turnbackd.storage.disk import Disk, io_failure, trying_to
from turnbackd.storage.reservations import Reservations

FORMAT = 1
CHUNK_BYTES = 1024 * 1024
DIGEST_BYTES = 32
LEVEL = 1
# Fixed sizes keep the statements few: each one that SQLite caches holds a copy of its last values.
_LOOKED_UP_AT_ONCE, _INSERTED_AT_ONCE = 250, 25
# Short transactions let another workspace's hook in between.
TRANSACTION_BYTES = 2 * 1024 * 1024

# An object's digest, whether it is chunked, and its data.
Row = tuple[bytes, bool, bytes]

_SCHEMA = """
CREATE TABLE objects (
    sha256 BLOB NOT NULL UNIQUE,
    chunked INTEGER NOT NULL,  -- 0: data is one zstd frame. 1: data is its chunks' digests, in order.
    data BLOB NOT NULL
);
CREATE INDEX chunked_objects ON objects (sha256) WHERE chunked
"""


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


class ObjectStore:
    def __init__(self, path: Path, disk: Disk) -> None:
        self.reservations = Reservations()
        # Is told the size of new content, and of what waits with it. Raises if there is no room.
        self.admit: Callable[[int, int], None] = lambda size, queued: None
        self._disk = disk
        try:
            self.database = Database(path, disk, version=FORMAT, schema=_SCHEMA, durable=True)
        except (OSError, sqlite3.Error) as error:
            failure = io_failure(f"open the store {path}", error)
            if failure.kind == ErrorKind.DAMAGED:
                failure.hints = (
                    "move that file away, and `turnback fsck --all --repair` stores your files again",
                )
            raise failure from error

    def read(self, name: str) -> bytes:
        return b"".join(self.chunks(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        """The content, verified: a missing or damaged object raises before its last chunk is given."""
        digest = bytes.fromhex(name)
        chunked, data = self._row(digest)
        if not chunked:
            yield self._unpack(digest, data)
            return
        whole = hashlib.sha256()
        for start in range(0, len(data), DIGEST_BYTES):
            part = data[start : start + DIGEST_BYTES]
            chunk = self._unpack(part, self._row(part)[1])
            whole.update(chunk)
            if start + DIGEST_BYTES >= len(data) and whole.digest() != digest:
                raise _damaged(digest, "damaged")
            yield chunk

    def chunk(self, name: str, number: int) -> tuple[bytes, bool]:
        """One verified chunk of the content, and whether it is the last."""
        digest = bytes.fromhex(name)
        chunked, data = self._row(digest)
        if not chunked:
            return self._unpack(digest, data), True
        start = min(number * DIGEST_BYTES, len(data) - DIGEST_BYTES)
        part = data[start : start + DIGEST_BYTES]
        return self._unpack(part, self._row(part)[1]), start + DIGEST_BYTES >= len(data)

    def verify(self, name: str) -> None:
        for _ in self.chunks(name):
            pass

    def has(self, digest: bytes) -> bool:
        """Waits for the lock, under which the collector both checks reservations and deletes."""
        with trying_to("read the store"), self.database.lock:
            query = "SELECT 1 FROM objects WHERE sha256 = ?"
            return self._disk.fetch(self.database.writer, query, (digest,)) is not None

    def missing(self, digests: list[bytes]) -> list[bytes]:
        """Like `has`, in few queries."""
        marks, stored = ",".join("?" * _LOOKED_UP_AT_ONCE), set[bytes]()
        query = f"SELECT group_concat(hex(sha256)) FROM objects WHERE sha256 IN ({marks})"
        for start in range(0, len(digests), _LOOKED_UP_AT_ONCE):
            some = digests[start : start + _LOOKED_UP_AT_ONCE]
            padding = [b""] * (_LOOKED_UP_AT_ONCE - len(some))
            with trying_to("read the store"), self.database.lock:
                (found,) = self._disk.fetch(self.database.writer, query, some + padding)
            stored.update(map(bytes.fromhex, (found or "").split(",")))
        return [digest for digest in digests if digest not in stored]

    def insert(self, rows: Iterable[Row]) -> None:
        # In order, so that each page of a large index is written once.
        ordered, statement = sorted(rows), "INSERT OR IGNORE INTO objects VALUES (?, ?, ?)"
        whole = len(ordered) - len(ordered) % _INSERTED_AT_ONCE
        with trying_to("store file content"), self.database.writing() as database:
            for start in range(0, whole, _INSERTED_AT_ONCE):
                values = [value for row in ordered[start : start + _INSERTED_AT_ONCE] for value in row]
                database.execute(statement + ", (?, ?, ?)" * (_INSERTED_AT_ONCE - 1), values)
            database.executemany(statement, ordered[whole:])

    def close(self) -> None:
        self.database.close()

    def _row(self, digest: bytes) -> tuple[bool, bytes]:
        with trying_to("read the store"), self.database.reading() as database:
            row = self._disk.fetch(database, "SELECT chunked, data FROM objects WHERE sha256 = ?", (digest,))
        if row is None:
            raise _damaged(digest, "missing")
        return bool(row[0]), row[1]

    def _unpack(self, digest: bytes, data: bytes) -> bytes:
        try:
            if not 0 <= zstandard.frame_content_size(data) <= CHUNK_BYTES:
                raise _damaged(digest, "damaged")
            content = _zstd.decompressor.decompress(data)
        except zstandard.ZstdError as error:
            raise _damaged(digest, "damaged") from error
        if hashlib.sha256(content).digest() != digest:
            raise _damaged(digest, "damaged")
        return content


class ObjectWriter:
    """One thread's way into the store. What it was given is durable after `flush`.

    If the store fails, what is pending stays pending, and the next flush tries again.
    """

    def __init__(self, store: ObjectStore, *, past_the_cap: bool = False) -> None:
        self._store = store
        self._past_the_cap = past_the_cap
        self._reservation = store.reservations.new()
        self._pending: dict[bytes, Row] = {}
        self._pending_bytes = 0

    def put(self, content: bytes) -> str:
        """Returns the content's name."""
        if len(content) <= CHUNK_BYTES:
            return self._put_chunk(content).hex()
        return self.put_chunks(content[at : at + CHUNK_BYTES] for at in range(0, len(content), CHUNK_BYTES))

    def put_chunks(self, chunks: Iterable[bytes]) -> str:
        """Like `put`, for content in pieces of at most `CHUNK_BYTES`."""
        whole = hashlib.sha256()
        parts = []
        for chunk in chunks:
            whole.update(chunk)
            parts.append(self._put_chunk(chunk))
        if len(parts) <= 1:
            return (parts[0] if parts else self._put_chunk(b"")).hex()
        if self._is_new(whole.digest()):
            self._queue(whole.digest(), True, b"".join(parts))
        return whole.hexdigest()

    def flush(self) -> None:
        if self._pending:
            self._store.insert(self._pending.values())
            self._pending.clear()
            self._pending_bytes = 0

    def release(self) -> None:
        """Ends its reservation on all that it was given. What no journal names by now is garbage."""
        if self._reservation.digests:
            self._reservation = self._store.reservations.new()

    def _put_chunk(self, content: bytes) -> bytes:
        digest = hashlib.sha256(content).digest()
        if self._is_new(digest):
            self._queue(digest, False, _zstd.compressor.compress(content))
        return digest

    def _is_new(self, digest: bytes) -> bool:
        self._reservation.digests.add(digest)
        return digest not in self._pending and not self._store.has(digest)

    def _queue(self, digest: bytes, chunked: bool, data: bytes) -> None:
        if self._pending_bytes >= TRANSACTION_BYTES:
            self.flush()
        if not self._past_the_cap:
            self._store.admit(len(data), self._pending_bytes)
        self._pending[digest] = (digest, chunked, data)
        self._pending_bytes += len(data)


def _damaged(digest: bytes, how: str) -> TurnbackError:
    return TurnbackError(
        ErrorKind.DAMAGED, f"stored content {digest.hex()[:12]} is {how}", "run `turnback fsck`"
    )
