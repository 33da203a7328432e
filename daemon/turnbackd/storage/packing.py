"""How a chunk of content becomes a row's data, and back: compressed whole, or as a delta. No I/O.

A delta is a zstd frame whose dictionary is an earlier version of the chunk, its base. The versions after a
whole one are numbered from 1, and each takes as its base the one whose number lacks its lowest bit: 7 rests
on 6, 6 on 4, and 4 on the whole one. So reading any version unpacks at most five deltas.
"""

import threading
from typing import NamedTuple

import zstandard

CHUNK_BYTES = 1024 * 1024
DIGEST_BYTES = 32
LEVEL = 1
# Every so many versions of a file, all its chunks are stored whole. That limits the harm of a damaged row.
VERSIONS_PER_WHOLE = 32
# Below this, a delta saves too little to be worth reading its base.
SMALLEST_DELTA_BYTES = 32 * 1024

# The forms of a row: one zstd frame; a `ChunkList`; a `DeltaHeader` and a zstd frame.
WHOLE, CHUNK_LIST, DELTA = range(3)
HEADER_BYTES = DIGEST_BYTES + 1

# zstd's usual tables forget most of a dictionary of this size, and then find few matches in it.
_FOR_DELTAS = zstandard.ZstdCompressionParameters.from_level(3, window_log=21, hash_log=19, chain_log=18)


class DeltaHeader(NamedTuple):
    base: bytes
    number: int

    @classmethod
    def of(cls, data: bytes) -> "DeltaHeader":
        return cls(data[:DIGEST_BYTES], int.from_bytes(data[DIGEST_BYTES:HEADER_BYTES]))


class ChunkList(NamedTuple):
    digests: list[bytes]
    # How many versions ago the file's chunks were all stored whole. Format 1 lacks this last byte.
    number: int = 0

    @classmethod
    def of(cls, data: bytes) -> "ChunkList":
        end = len(data) - len(data) % DIGEST_BYTES
        digests = [data[start : start + DIGEST_BYTES] for start in range(0, end, DIGEST_BYTES)]
        return cls(digests, int.from_bytes(data[end:]))

    def encode(self) -> bytes:
        return b"".join(self.digests) + self.number.to_bytes()


class _Zstd(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=LEVEL)
        self.decompressor = zstandard.ZstdDecompressor()


_zstd = _Zstd()


def base_number(number: int) -> int:
    return number & (number - 1)


def pack_whole(content: bytes) -> bytes:
    return _zstd.compressor.compress(content)


def pack_delta(content: bytes, header: DeltaHeader, base: bytes) -> bytes:
    compressor = zstandard.ZstdCompressor(dict_data=_dictionary(base), compression_params=_FOR_DELTAS)
    return header.base + header.number.to_bytes() + compressor.compress(content)


def unpack(whole: bytes, deltas: list[bytes]) -> bytes:
    """Applies `deltas` in order. Raises ZstdError on some damage; only the hash reveals the rest."""
    content = _decompress(whole, _zstd.decompressor)
    for delta in deltas:
        content = _decompress(delta[HEADER_BYTES:], zstandard.ZstdDecompressor(_dictionary(content)))
    return content


def _decompress(frame: bytes, decompressor: zstandard.ZstdDecompressor) -> bytes:
    if not 0 <= zstandard.frame_content_size(frame) <= CHUNK_BYTES:
        raise zstandard.ZstdError("it is larger than a chunk")
    return decompressor.decompress(frame)


def _dictionary(base: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(base, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
