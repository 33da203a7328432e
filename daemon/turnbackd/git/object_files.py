"""The files that hold a repository's objects: their names, what they hold, and whether they are sound."""

import hashlib
import os
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

LOOSE = re.compile(r"objects/([0-9a-f]{2})/([0-9a-f]{38}|[0-9a-f]{62})")
PACKED = re.compile(r"objects/pack/[a-z]+-([0-9a-f]+)\.(pack|idx|promisor|mtimes)")
# Tools for large files, such as LFS and git-annex, each have a folder of objects of their own.
OF_A_TOOL = re.compile(r"[^/]+/objects/.+")
_NAMED_BY_SHA256 = re.compile(r"(?:lfs/.*/|annex/.*/SHA256E?-s\d+--)([0-9a-f]{64})[^/]*")
_IDS_START = 8 + 256 * 4
_BLOCK_BYTES = 1024 * 1024


def is_sound(name: str, path: str | Path) -> bool | None:
    """Whether the file matches the hash in its name or at its end. None if it has no such hash."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if loose := LOOSE.fullmatch(name):
            digest = _hash_like(object_id := loose[1] + loose[2])
            inflater = zlib.decompressobj()
            try:
                for block in _blocks(file, size):
                    digest.update(inflater.decompress(block))
            except zlib.error:
                return False
            return inflater.eof and not inflater.unused_data and digest.hexdigest() == object_id
        if (packed := PACKED.fullmatch(name)) and packed[2] != "promisor":
            digest = _hash_like(packed[1])
            for block in _blocks(file, size - digest.digest_size):
                digest.update(block)
            return digest.digest() == file.read()
        if named := _NAMED_BY_SHA256.fullmatch(name):
            return hashlib.file_digest(file, "sha256").hexdigest() == named[1]
    return None


def ids_in_index(pack_index: bytes, id_bytes: int) -> list[str]:
    """The object ids in a pack's index. Version 2 has a header, 256 running counts, and then the ids."""
    if len(pack_index) < _IDS_START:
        return []
    (count,) = struct.unpack_from(">I", pack_index, _IDS_START - 4)
    return pack_index[_IDS_START : _IDS_START + count * id_bytes].hex(" ", id_bytes).split()


def _hash_like(object_id: str) -> "hashlib._Hash":
    return hashlib.sha256() if len(object_id) == 64 else hashlib.sha1()


def _blocks(file: BinaryIO, size: int) -> Iterator[bytes]:
    for start in range(0, size, _BLOCK_BYTES):
        yield file.read(min(_BLOCK_BYTES, size - start))
