"""What an index stages, as git itself reads it, whatever the index's version, and if split or sparse."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from turnbackd.git.files import read_or_empty
from turnbackd.git.scratch import Scratch

SHARED_INDEX = "sharedindex."
# For each path, `mode id stage` once, or once for each side of a conflict.
Staged = dict[bytes, list[bytes]]


def borrow_shared_indexes(scratch: Scratch, git_dir: Path) -> None:
    """Copies a split index's shared files. Links would not do, since git touches the one that it reads."""
    for shared in git_dir.glob(f"{SHARED_INDEX}*"):
        (scratch.directory / shared.name).write_bytes(read_or_empty(shared))


def listing_of(index: bytes, scratch: Scratch) -> bytes:
    """The index's entries, without the cached stat data, which even `git status` rewrites."""
    if not index:
        return b""
    (scratch.directory / "index").write_bytes(index)
    return scratch.git("ls-files", "--stage", "-v", "-z")


def has_sound_checksum(index: bytes) -> bool:
    """git lists an index whose checksum is wrong. With `index.skipHash`, that is all zeros."""
    return index.endswith(bytes(20)) or any(
        digest(index[:-size]).digest() == index[-size:]
        for digest, size in ((hashlib.sha1, 20), (hashlib.sha256, 32))
    )


def staged_in(index: bytes, scratch: Scratch) -> Staged:
    staged: Staged = {}
    for line in listing_of(index, scratch).split(b"\0")[:-1]:
        entry, _, path = line.partition(b"\t")
        staged.setdefault(path, []).append(entry.partition(b" ")[2])
    return staged


def restaged(index: bytes, paths: Mapping[bytes, list[bytes]], scratch: Scratch, id_bytes: int) -> bytes:
    """`index`, with these entries for these paths."""
    (file := scratch.directory / "index").write_bytes(index)
    if not index:
        file.unlink()
    removal = b"0 " + b"00" * id_bytes
    lines = (entry + b"\t" + path + b"\0" for path, entries in paths.items() for entry in (removal, *entries))
    scratch.git("update-index", "--no-split-index", "-z", "--index-info", feed=b"".join(lines))
    return file.read_bytes()
