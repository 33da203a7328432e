"""Reverses consecutive changes to a path against what it holds now. Pure; the table is in docs/undo.md."""

import hashlib
from typing import NamedTuple

from turnbackd.history.net import ReadContent, Stretch
from turnbackd.storage.entries import Digest, Directory, Entry, File, Unprotected, same_content
from turnbackd.text.lines import is_text
from turnbackd.text.merge import merge

# Merging holds three versions in memory.
MAX_MERGE_BYTES = 16 * 1024 * 1024


class Conflict(NamedTuple):
    why: str


class Impossible(NamedTuple):
    why: str


class Contents:
    """Stored content, and what merges have made so far."""

    def __init__(self, read_stored: ReadContent) -> None:
        self.merged: dict[Digest, bytes] = {}
        self._read_stored = read_stored

    def read(self, name: Digest) -> bytes:
        return self.merged[name] if name in self.merged else self._read_stored(name)

    def add(self, content: bytes) -> Digest:
        name = Digest(hashlib.sha256(content).hexdigest())
        self.merged[name] = content
        return name


def reverse(stretch: Stretch, now: Entry | None, contents: Contents) -> Entry | Conflict | Impossible | None:
    before, after = stretch
    if impossible := why_impossible(before, now):
        return impossible
    if now in (after, before) or (now is None and isinstance(after, Unprotected)):
        return before
    if isinstance(before, File) and isinstance(after, File) and isinstance(now, File):
        return _reverse_file(before, after, now, contents)
    if isinstance(before, Directory) and isinstance(after, Directory) and isinstance(now, Directory):
        return Directory(_reverse_mode(before.mode, after.mode, now.mode))
    if _same_but_for_mode(now, after):
        return before
    if _same_but_for_mode(now, before):
        return now
    if now is None:
        return Conflict("was deleted afterwards")
    if after is None:
        return Conflict("was created again afterwards")
    return Conflict("was edited afterwards" if type(now) is type(after) else "was replaced afterwards")


def why_impossible(before: Entry | None, now: Entry | None) -> Impossible | None:
    if isinstance(now, Unprotected):
        return Impossible(f"not protected: {now.reason.explanation}")
    if isinstance(before, Unprotected):
        return Impossible(f"was not protected, so there is no earlier copy: {before.reason.explanation}")
    return None


def _reverse_file(before: File, after: File, now: File, contents: Contents) -> File | Conflict:
    mode = _reverse_mode(before.mode, after.mode, now.mode)
    if now.sha256 == after.sha256:
        return File(before.sha256, before.size, mode)
    if before.sha256 in (after.sha256, now.sha256):
        return File(now.sha256, now.size, mode)
    if max(before.size, after.size, now.size) > MAX_MERGE_BYTES:
        return Conflict("was edited afterwards, and is too large to merge")
    versions = [contents.read(entry.sha256) for entry in (after, now, before)]
    if not all(map(is_text, versions)):
        return Conflict("was edited afterwards, and is not text")
    merged = merge(*versions)
    if merged is None:
        return Conflict("was edited afterwards on the same lines")
    return File(contents.add(merged), len(merged), mode)


def _reverse_mode(before: int, after: int, now: int) -> int:
    changed = before ^ after
    return now & ~changed | before & changed


def _same_but_for_mode(one: Entry | None, other: Entry | None) -> bool:
    return same_content(one, other) or (isinstance(one, Directory) and isinstance(other, Directory))
