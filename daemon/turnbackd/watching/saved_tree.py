"""Getting the tree back after a restart.

The journal alone is enough. The cache file adds the stamps, which spare reading every file again.
"""

import logging
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec
import zstandard

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath
from turnbackd.storage.disk import Disk
from turnbackd.storage.entries import Symlink
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.manifest import PathEntry, read_manifest, write_manifest
from turnbackd.watching.records import Change, Snapshot
from turnbackd.watching.tree import Known, Tree

log = logging.getLogger(__name__)

CACHE_NAME = "tree.cache"
_FORMAT = 1


class _Listing(msgspec.Struct, array_like=True):
    directory: bytes
    names: bytes  # Joined by "/".
    children: list[Known]


class _Cache(msgspec.Struct, array_like=True):
    format: int
    seq: int
    root: Known | None
    listings: list[_Listing]


def snapshot_of(root: AbsolutePath, tree: Tree, objects: ObjectWriter) -> Snapshot:
    manifest = write_manifest((PathEntry(path, known.entry) for path, known in tree.walk()), objects)
    return Snapshot(root=root, manifest=manifest, files=tree.files)


def save_tree(tree: Tree, seq: int, cache_file: Path, disk: Disk) -> None:
    """`tree` must be what the journal says as of `seq`."""
    listings = [
        _Listing(os.fsencode(directory), os.fsencode("/".join(children)), list(children.values()))
        for directory, children in tree.children.items()
    ]
    for listing in listings:
        for position, known in enumerate(listing.children):
            if isinstance(known.entry, Symlink):
                listing.children[position] = _respell(
                    known, os.fsencode(known.entry.target).decode("latin-1")
                )
    packed = msgspec.msgpack.encode(_Cache(_FORMAT, seq, tree.root, listings))
    disk.replace_durably(cache_file, zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed))


def load_tree(ledger: Ledger, cache_file: Path, disk: Disk) -> Tree | None:
    """None if the journal holds no usable snapshot."""
    if ledger.index.was_rebuilt and cache_file.exists():
        # The journal may no longer be the one that the cache was made from.
        disk.remove(cache_file)
    tree, seq = _read_cache(cache_file, ledger.journal.head.seq)
    return replay(tree, ledger.journal.records(after=seq), ledger.store)


def replay(tree: Tree | None, records: Iterable[Logged[Record]], store: ObjectStore) -> Tree | None:
    """The tree after `records`."""
    for _, _, record in records:
        if isinstance(record, Snapshot):
            tree = _from_snapshot(record, store) or tree
        elif isinstance(record, Change) and tree and not record.held:
            tree.put(record.path, Known(record.after) if record.after else None)
    return tree


def _from_snapshot(snapshot: Snapshot, store: ObjectStore) -> Tree | None:
    tree = Tree()
    try:
        for listed in read_manifest(snapshot.manifest, store):
            tree.put(listed.path, Known(listed.entry) if listed.entry else None)
    except TurnbackError as error:
        if error.kind != ErrorKind.DAMAGED:
            raise
        log.warning("the snapshot of %s cannot be read: %s", snapshot.root, error)
        return None
    return tree


def _read_cache(cache_file: Path, head_seq: int) -> tuple[Tree | None, int]:
    try:
        cache = msgspec.msgpack.decode(zstandard.decompress(cache_file.read_bytes()), type=_Cache)
    except (OSError, zstandard.ZstdError, msgspec.DecodeError):
        return None, 0
    if cache.format != _FORMAT or cache.seq > head_seq:
        return None, 0
    tree = Tree()
    tree.put(ROOT, cache.root)
    for listing in cache.listings:
        children = [
            _respell(known, os.fsdecode(known.entry.target.encode("latin-1")))
            if isinstance(known.entry, Symlink)
            else known
            for known in listing.children
        ]
        names = os.fsdecode(listing.names).split("/") if children else []
        tree.adopt(WorkspacePath(os.fsdecode(listing.directory)), dict(zip(names, children, strict=True)))
    return tree, cache.seq


def _respell(link: Known, target: str) -> Known:
    """MessagePack strings are UTF-8 and link targets need not be, so the cache spells them in Latin-1."""
    return msgspec.structs.replace(link, entry=msgspec.structs.replace(link.entry, target=target))
