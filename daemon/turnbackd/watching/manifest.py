"""A snapshot's list of the tree: an object of JSON Lines, `{"path": …, "entry": …}`, parents first."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from turnbackd.paths import WorkspacePath
from turnbackd.storage import codec
from turnbackd.storage.entries import Digest, Entry
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.storage.packing import CHUNK_BYTES


class PathEntry(Struct, gc=False):
    path: WorkspacePath
    entry: Entry | None


_decode: codec.Decoder[PathEntry] = codec.Decoder(PathEntry)


def write_manifest(entries: Iterable[PathEntry], objects: ObjectWriter) -> Digest:
    def chunks() -> Iterator[bytes]:
        buffer = bytearray()
        for entry in entries:
            buffer += codec.encode(entry) + b"\n"
            if len(buffer) >= CHUNK_BYTES:
                yield bytes(buffer[:CHUNK_BYTES])
                del buffer[:CHUNK_BYTES]
        if buffer:
            yield bytes(buffer)

    return objects.put_chunks(chunks())


def read_manifest(name: Digest, store: ObjectStore) -> Iterator[PathEntry]:
    rest = b""
    for chunk in store.chunks(name):
        *lines, rest = (rest + chunk).split(b"\n")
        yield from map(_decode, lines)
