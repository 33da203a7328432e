"""File content, named by its SHA-256 and shared by all of a user's workspaces.

Content over one chunk is stored as the list of its chunks' names. Each chunk is an object too, so memory
stays flat and unchanged chunks are shared. A changed chunk is stored as a delta; see `packing.py`.
"""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Protocol

import zstandard

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage import packing, spare_copies
from turnbackd.storage.database import Database
from turnbackd.storage.disk import Disk, io_failure, trying_to
from turnbackd.storage.entries import Digest, Symlink
from turnbackd.storage.kept_files import FOLDER_NAME, KeptFile, KeptFiles, KeptKind, Way
from turnbackd.storage.large_copies import LargeCopies
from turnbackd.storage.packing import CHUNK_BYTES, CHUNK_LIST, DELTA, WHOLE, ChunkList, DeltaHeader
from turnbackd.storage.reservations import Reservations
from turnbackd.storage.spare_copies import SpareCopies

FORMAT = 2
# Fixed sizes keep the statements few: each one that SQLite caches holds a copy of its last values.
_LOOKED_UP_AT_ONCE, _INSERTED_AT_ONCE = 250, 25
# Short transactions let another workspace's hook in between.
TRANSACTION_BYTES = 2 * 1024 * 1024
# After this many chunks of a file that are unlike their earlier versions, the rest are not compared.
_MISSES_TO_GIVE_UP = 4

# An object's digest, form and data.
Row = tuple[bytes, int, bytes]
# Takes the size of new content, the size of what waits with it, and its owner. Raises if there is no room.
Admit = Callable[[int, int, Path | None], None]

_SCHEMA = """
CREATE TABLE objects (
    sha256 BLOB NOT NULL UNIQUE,
    chunked INTEGER NOT NULL,  -- The form of `data`: 0 whole, 1 a list of chunks, 2 a delta.
    data BLOB NOT NULL
);
CREATE INDEX chunked_objects ON objects (sha256) WHERE chunked
"""
# A row that exists stays as it is, except that a whole chunk replaces a delta.
_INSERT = f"""INSERT INTO objects VALUES {{}}
    ON CONFLICT (sha256) DO UPDATE SET chunked = {WHOLE}, data = excluded.data
    WHERE chunked = {DELTA} AND excluded.chunked = {WHOLE}"""
_ROW_QUERY = "SELECT sha256, chunked, data FROM objects WHERE sha256 = ?"
_SMALL_ROWS_QUERY = f"""SELECT sha256, data FROM objects
    WHERE sha256 IN ({",".join("?" * _LOOKED_UP_AT_ONCE)}) AND +chunked = {WHOLE} AND length(data) < 32768"""


class Holder(Protocol):
    """A place beside the database that has content. `gc` and `forget` reach each through `store.holders`."""

    def has(self, name: Digest) -> bool: ...

    def delete_unless(self, must_stay: Callable[[bytes], bool]) -> int: ...


class ObjectStore:
    def __init__(self, path: Path, disk: Disk) -> None:
        self.reservations = Reservations()
        self.kept = KeptFiles(path.with_name(FOLDER_NAME), disk)
        self.spare = SpareCopies(path.with_name(spare_copies.FOLDER_NAME), disk)
        self.large = LargeCopies(self.kept, self.spare, disk)
        self.holders: tuple[Holder, ...] = (self.kept, self.spare)
        self.admit: Admit = lambda size, queued, owner: None
        self.admit_file: Callable[[int, Path | None], None] = lambda size, owner: None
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

    def read(self, name: Digest) -> bytes:
        return b"".join(self.chunks(name))

    def chunks(self, name: Digest) -> Iterator[bytes]:
        """The content, verified: a missing or damaged object raises before its last chunk is given."""
        digest = bytes.fromhex(name)
        _, form, data = self._row(digest)
        if form != CHUNK_LIST:
            yield _verified(digest, [data]) if form == WHOLE else self.unpack(digest)
            return
        parts, whole = ChunkList.of(data).digests, hashlib.sha256()
        for part in parts[:-1]:
            chunk = self.unpack(part)
            whole.update(chunk)
            yield chunk
        chunk = self.unpack(parts[-1]) if parts else b""
        whole.update(chunk)
        if whole.digest() != digest:
            raise _damaged(digest, "damaged")
        yield chunk

    def contents(self, names: Sequence[Digest]) -> Iterator[Iterable[bytes]]:
        """The `chunks` of each, in order. Of many, the small ones are fetched together."""
        for start in range(0, len(names), _LOOKED_UP_AT_ONCE):
            some, rows = names[start : start + _LOOKED_UP_AT_ONCE], {}
            digests = list(map(bytes.fromhex, some))
            if len(some) == _LOOKED_UP_AT_ONCE:
                with trying_to("read the store"), self.database.reading_once() as database:
                    rows = dict(self._disk.fetch_all(database, _SMALL_ROWS_QUERY, digests))
            for name, digest in zip(some, digests, strict=True):
                yield [_verified(digest, [rows[digest]])] if digest in rows else self.chunks(name)

    def chunk(self, name: Digest, number: int) -> tuple[bytes, bool]:
        """One verified chunk of the content, and whether it is the last."""
        parts = self.chunk_list(bytes.fromhex(name)).digests
        return self.unpack(parts[min(number, len(parts) - 1)]), number >= len(parts) - 1

    def chunk_list(self, digest: bytes) -> ChunkList:
        """Content that fits in one chunk is its own only chunk."""
        query = f"SELECT data FROM objects WHERE sha256 = ? AND chunked = {CHUNK_LIST}"
        with trying_to("read the store"), self.database.reading_once() as database:
            row = self._disk.fetch(database, query, (digest,))
        return listed if row and (listed := ChunkList.of(row[0])).digests else ChunkList([digest])

    def unpack(self, digest: bytes) -> bytes:
        """One chunk, verified."""
        return _verified(digest, [data for _, _, data in reversed(self._rows_down_to_whole(digest))])

    def header_after(self, previous: bytes) -> DeltaHeader | None:
        """For the next version of this chunk. None if that is due to be whole."""
        versions = [
            (digest, DeltaHeader.of(data).number if form == DELTA else 0)
            for digest, form, data in self._rows_down_to_whole(previous)
        ]
        number = versions[0][1] + 1
        base = next(digest for digest, each in versions if each <= packing.base_number(number))
        return DeltaHeader(base, number) if number < packing.VERSIONS_PER_WHOLE else None

    def verify(self, *names: Digest) -> None:
        for _ in chain.from_iterable(self.contents(names)):
            pass

    def has(self, digest: bytes) -> bool:
        """Waits for the lock, under which the collector both checks reservations and deletes."""
        with trying_to("read the store"), self.database.lock:
            query = "SELECT 1 FROM objects WHERE sha256 = ?"
            return self._disk.fetch(self.database.writer, query, (digest,)) is not None

    def holds(self, digest: bytes) -> bool:
        """Whether the content is anywhere: in a row, or with one of the `holders`."""
        return self.has(digest) or any(holder.has(Digest(digest.hex())) for holder in self.holders)

    def target_of(self, link: Symlink) -> str:
        return os.fsdecode(self.read(link.sha256)) if link.sha256 else link.target

    def is_delta(self, digest: bytes) -> bool:
        query = f"SELECT 1 FROM objects WHERE sha256 = ? AND chunked = {DELTA}"
        with trying_to("read the store"), self.database.reading_once() as database:
            return self._disk.fetch(database, query, (digest,)) is not None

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
        ordered = sorted(rows)
        whole = len(ordered) - len(ordered) % _INSERTED_AT_ONCE
        with trying_to("store file content"), self.database.writing() as database:
            for start in range(0, whole, _INSERTED_AT_ONCE):
                values = [value for row in ordered[start : start + _INSERTED_AT_ONCE] for value in row]
                database.execute(_INSERT.format(", ".join(["(?, ?, ?)"] * _INSERTED_AT_ONCE)), values)
            database.executemany(_INSERT.format("(?, ?, ?)"), ordered[whole:])

    def close(self) -> None:
        self.kept.end_loans()
        self.database.close()

    def _row(self, digest: bytes) -> Row:
        with trying_to("read the store"), self.database.reading_once() as database:
            row: Row | None = self._disk.fetch(database, _ROW_QUERY, (digest,))
        if row is None:
            raise _damaged(digest, "missing")
        return row

    def _rows_down_to_whole(self, digest: bytes) -> list[Row]:
        """Its row, its base's, and so on. They come from one view, since the collector may change bases."""
        rows: list[Row] = []
        with trying_to("read the store"), self.database.reading() as database:
            while not rows or rows[-1][1] == DELTA:
                wanted = DeltaHeader.of(rows[-1][2]).base if rows else digest
                row = self._disk.fetch(database, _ROW_QUERY, (wanted,))
                if row is None or len(rows) > packing.VERSIONS_PER_WHOLE:
                    raise _damaged(digest, "damaged" if rows else "missing")
                rows.append(row)
        return rows


class ObjectWriter:
    """One thread's way into the store. What it was given is durable after `flush`.

    If the store fails, what is pending stays pending, and the next flush tries again. `owner` is the
    folder of the workspace whose share of the store it counts toward.
    """

    def __init__(self, store: ObjectStore, owner: Path | None = None, *, past_the_cap: bool = False) -> None:
        self.store = store
        self._owner = owner
        self._past_the_cap = past_the_cap
        self._reservation = store.reservations.new()
        self._pending: dict[bytes, Row] = {}
        self._pending_bytes = 0
        self._has_unsynced_files = False

    def put(self, content: bytes, previous: Digest | None = None) -> Digest:
        """Returns the content's name. `previous` names an earlier version, if there is one."""
        if len(content) <= CHUNK_BYTES and not (previous and len(content) >= packing.SMALLEST_DELTA_BYTES):
            return Digest(self._put_chunk(content).hex())
        starts = range(0, len(content), CHUNK_BYTES)
        return self.put_chunks((content[start : start + CHUNK_BYTES] for start in starts), previous)

    def put_chunks(self, chunks: Iterable[bytes], previous: Digest | None = None) -> Digest:
        """Like `put`, for content in pieces of at most `CHUNK_BYTES`."""
        whole, parts, misses = hashlib.sha256(), list[bytes](), 0
        earlier = self.store.chunk_list(bytes.fromhex(previous)) if previous else ChunkList([])
        number = (earlier.number + 1) % packing.VERSIONS_PER_WHOLE if previous else 0
        for at, chunk in enumerate(chunks):
            whole.update(chunk)
            if previous and number == 0:
                digest = self._put_whole(chunk)
            elif at < len(earlier.digests) and misses < _MISSES_TO_GIVE_UP:
                digest, is_alike = self._put_version(chunk, earlier.digests[at])
                misses = 0 if is_alike else misses + 1
            else:
                digest = self._put_chunk(chunk)
            parts.append(digest)
        if len(parts) <= 1:
            return Digest((parts[0] if parts else self._put_chunk(b"")).hex())
        if self._is_new(whole.digest()):
            self._queue(whole.digest(), CHUNK_LIST, ChunkList(parts, number).encode())
        return Digest(whole.hexdigest())

    def keep_file(
        self, source: str, kind: KeptKind, *, key: str | None = None, ways: Sequence[Way] = tuple(Way)
    ) -> KeptFile:
        """Keeps the file at this absolute path whole, by the first of `ways` that works. Durable on return.

        Immutable files with the same `key`, such as a pack's name, are taken to be the same and kept once.
        """

        def admit(size: int) -> None:
            if not self._past_the_cap:
                self.store.admit_file(size, self._owner)

        identity = os.fsencode(key) if key and kind == KeptKind.IMMUTABLE else os.urandom(16)
        name = hashlib.sha256(b"kept file " + identity)
        self._reservation.digests.add(name.digest())
        return self.store.kept.add(source, Digest(name.hexdigest()), kind, ways, admit)

    def will_keep(self, name: Digest) -> None:
        """Call it before `store.large` adds a file. That is then reserved, and durable after `flush`."""
        self.reserve([name])
        self._has_unsynced_files = True

    def can_link(self, stat: os.stat_result) -> bool:
        return stat.st_dev == self.store.kept.device

    def has_room_for(self, size: int, *, as_large_files: bool = False) -> bool:
        try:
            if not as_large_files:
                self.store.admit_file(size, None)
            elif not self._past_the_cap:
                self.store.large.admit(size)
        except TurnbackError:
            return False
        return True

    def reserve(self, names: Iterable[Digest]) -> None:
        self._reservation.digests.update(map(bytes.fromhex, names))

    def flush(self) -> None:
        if self._has_unsynced_files:
            self.store.kept.sync()
            self._has_unsynced_files = False
        if self._pending:
            self.store.insert(self._pending.values())
            self._pending.clear()
            self._pending_bytes = 0

    def release(self) -> None:
        """Ends its reservation on all that it was given. What no journal names by now is garbage."""
        if self._reservation.digests:
            self._reservation = self.store.reservations.new()

    def _put_chunk(self, content: bytes) -> bytes:
        digest = hashlib.sha256(content).digest()
        if self._is_new(digest):
            self._queue(digest, WHOLE, packing.pack_whole(content))
        return digest

    def _put_whole(self, content: bytes) -> bytes:
        """Like `_put_chunk`, and if the store has it as a delta, it no longer depends on that base."""
        digest = self._put_chunk(content)
        if self.store.is_delta(digest):
            self._queue(digest, WHOLE, packing.pack_whole(content))
        return digest

    def _put_version(self, content: bytes, previous: bytes) -> tuple[bytes, bool]:
        """Returns the chunk's digest, and False if a delta was tried and would have saved little."""
        digest = hashlib.sha256(content).digest()
        if not self._is_new(digest):
            return digest, True
        whole, delta = packing.pack_whole(content), self._delta(content, previous)
        if delta and len(delta) <= len(whole) // 2:
            self._queue(digest, DELTA, delta)
            return digest, True
        self._queue(digest, WHOLE, whole)
        return digest, delta is None

    def _delta(self, content: bytes, previous: bytes) -> bytes | None:
        # A base that cannot be read must not keep the new version from being stored.
        with suppress(TurnbackError):
            if (header := self.store.header_after(previous)) and not self._is_new(header.base):
                return packing.pack_delta(content, header, self.store.unpack(header.base))
        return None

    def _is_new(self, digest: bytes) -> bool:
        """If it is not, it is reserved now, and stays."""
        self._reservation.digests.add(digest)
        return digest not in self._pending and not self.store.has(digest)

    def _queue(self, digest: bytes, form: int, data: bytes) -> None:
        if self._pending_bytes >= TRANSACTION_BYTES:
            self.flush()
        if not self._past_the_cap:
            self.store.admit(len(data), self._pending_bytes, self._owner)
        self._pending[digest] = (digest, form, data)
        self._pending_bytes += len(data)


def _verified(digest: bytes, whole_and_deltas: list[bytes]) -> bytes:
    with suppress(zstandard.ZstdError):
        content = packing.unpack(whole_and_deltas[0], whole_and_deltas[1:])
        if hashlib.sha256(content).digest() == digest:
            return content
    raise _damaged(digest, "damaged")


def _damaged(digest: bytes, how: str) -> TurnbackError:
    return TurnbackError(
        ErrorKind.DAMAGED, f"stored content {digest.hex()[:12]} is {how}", "run `turnback fsck`"
    )
