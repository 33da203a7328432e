"""What is left of a journal's dropped segments: where they ended, and the lines that are still needed.

The lines are the originals, so every `seq` that refers to one still holds. Replacing this file is the one
step that drops history: whatever comes before or after it can be cut short without harm.
"""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from turnbackd.storage import codec
from turnbackd.storage.disk import newer_format

FORMAT = 1
FILE_NAME = "carried.ndjson"


class _Version(Struct):
    v: int


class _Header(_Version):
    # The last dropped record, and the hash of its line.
    through: int
    sha256: str | None
    checksum: str


_decode_version: codec.Decoder[_Version] = codec.Decoder(_Version)
_decode_header: codec.Decoder[_Header] = codec.Decoder(_Header)


class Carried(NamedTuple):
    through: int = 0
    sha256: str | None = None
    body: bytes = b""
    # If it is damaged, `through` and `sha256` are not known.
    is_damaged: bool = False

    @classmethod
    def of(cls, through: int, sha256: str | None, lines: Iterable[bytes]) -> "Carried":
        return cls(through, sha256, b"".join(line + b"\n" for line in lines))

    @classmethod
    def read(cls, path: Path) -> "Carried":
        try:
            first, _, body = path.read_bytes().partition(b"\n")
        except FileNotFoundError:
            return cls()
        try:
            if (version := _decode_version(first).v) > FORMAT:
                raise newer_format(path, version, FORMAT)
            header = _decode_header(first)
        except ValueError:
            return cls(body=body, is_damaged=True)
        carried = cls(header.through, header.sha256, body)
        return carried if carried.checksum == header.checksum else cls(body=body, is_damaged=True)

    @property
    def checksum(self) -> str:
        return hashlib.sha256(f"{self.through} {self.sha256}\n".encode() + self.body).hexdigest()

    def encode(self) -> bytes:
        return codec.encode(_Header(FORMAT, self.through, self.sha256, self.checksum)) + b"\n" + self.body
