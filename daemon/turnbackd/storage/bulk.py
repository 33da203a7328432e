"""Stores a whole tree's content, compressing and inserting on a second thread while the first one reads.

Handing the interpreter lock back and forth costs more than compressing a small file does. So the second
thread makes only a few long calls for each batch, and none for each file.
"""

import hashlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

import zstandard

from turnbackd.storage.objects import TRANSACTION_BYTES, ObjectStore, ObjectWriter, Row
from turnbackd.storage.packing import LEVEL, WHOLE

_BATCH_BYTES = 4 * 1024 * 1024
_BATCH_OBJECTS = 2000
_BATCHES_AHEAD = 2
_BACKLOG_BYTES = 8 * 1024 * 1024
# What a row takes in memory besides its data.
_ROW_BYTES = 200


class Backlog:
    """Objects that wait to be inserted, so that neighbours in the store's index can go in together.

    Digests are random, so in a large store each row of a batch would rewrite an index page of its own. Rows
    leave here by their digest's first byte, round and round, so a transaction touches one stretch of the
    index.
    """

    def __init__(self) -> None:
        self.bytes = 0
        self._by_first_byte: list[dict[bytes, bytes]] = [{} for _ in range(256)]
        self._in_turn = cycle(self._by_first_byte)

    def __contains__(self, digest: bytes) -> bool:
        return digest in self._by_first_byte[digest[0]]

    def add(self, digest: bytes, data: bytes) -> None:
        self._by_first_byte[digest[0]][digest] = data
        self.bytes += len(data) + _ROW_BYTES

    def take(self, size: int) -> list[Row]:
        """All rows of one first byte after another, until they come to `size` bytes or none is left."""
        rows, left = [], max(0, self.bytes - size)
        while self.bytes > left:
            group = next(self._in_turn)
            rows += [(digest, WHOLE, data) for digest, data in group.items()]
            self.bytes -= sum(map(len, group.values())) + len(group) * _ROW_BYTES
            group.clear()
        return rows


class BulkWriter(ObjectWriter):
    """It cannot be used after a failure. Always `close` it."""

    def __init__(self, store: ObjectStore, owner: Path | None = None) -> None:
        super().__init__(store, owner)
        self._storer = ThreadPoolExecutor(1, "bulk")
        self._compressor = zstandard.ZstdCompressor(level=LEVEL)
        self._batch: dict[bytes, bytes] = {}
        self._batch_bytes = 0
        self._ahead: deque[Future[None]] = deque()
        self._backlog = Backlog()

    def flush(self) -> None:
        """Stores the chunks before the lists of them, so that a crash leaves no list without its chunks."""
        self._hand_over(leaving=0)
        self._insert_backlog(leaving=0)
        super().flush()

    def close(self) -> None:
        self._storer.shutdown(cancel_futures=True)

    def _put_chunk(self, content: bytes) -> bytes:
        if not content:
            return super()._put_chunk(content)  # zstd refuses a batch with no bytes in it.
        digest = hashlib.sha256(content).digest()
        self._reservation.digests.add(digest)
        self._batch[digest] = content
        self._batch_bytes += len(content)
        if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= _BATCH_OBJECTS:
            self._hand_over(leaving=_BATCHES_AHEAD)
        return digest

    def _hand_over(self, *, leaving: int) -> None:
        if self._batch:
            self._ahead.append(self._storer.submit(self._store_batch, self._batch))
            self._batch, self._batch_bytes = {}, 0
        while len(self._ahead) > leaving:
            self._ahead.popleft().result()

    def _store_batch(self, batch: dict[bytes, bytes]) -> None:
        if new := self.store.missing(sorted(digest for digest in batch if digest not in self._backlog)):
            packed = self._compressor.multi_compress_to_buffer([batch[digest] for digest in new])
            self.store.admit(packed.size(), self._backlog.bytes, self._owner)
            for number, digest in enumerate(new):
                self._backlog.add(digest, packed[number].tobytes())
            self._insert_backlog(leaving=_BACKLOG_BYTES)

    def _insert_backlog(self, *, leaving: int) -> None:
        while self._backlog.bytes > leaving:
            self.store.insert(self._backlog.take(TRANSACTION_BYTES))
