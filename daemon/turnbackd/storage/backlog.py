"""Objects that wait to be inserted, so that neighbours in the store's index can go in together.

Digests are random, so in a large store each row of a batch would rewrite an index page of its own. Rows
leave here by their digest's first byte, round and round, so a transaction touches one stretch of the index.
"""

from itertools import cycle

from turnbackd.storage.objects import Row
from turnbackd.storage.packing import WHOLE

# What a row takes in memory besides its data.
_ROW_BYTES = 200


class Backlog:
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
