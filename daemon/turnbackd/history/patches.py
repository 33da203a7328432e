"""Net changes as a patch that `git apply` takes."""

import os
from collections.abc import Sequence

from turnbackd.history.net import NetChange
from turnbackd.history.timeline import Timeline
from turnbackd.storage.entries import Entry, File, Kept, Symlink, Unprotected
from turnbackd.text.patch import Side, file_patch


def patch_of(net: NetChange, timeline: Timeline, *, binary: bool) -> bytes:
    """Empty for what a patch cannot express: directories, unread files, and paths outside the root."""
    if os.path.isabs(net.path) or any(
        isinstance(entry, Unprotected | Kept) for entry in (net.before, net.after)
    ):
        return b""
    before, after = timeline.contents(net)
    return file_patch(net.path, _side(net.before, before), _side(net.after, after), binary=binary)


def in_patch_order(nets: Sequence[NetChange]) -> list[NetChange]:
    return sorted(nets, key=lambda net: os.fsencode(net.path))


def _side(entry: Entry | None, content: bytes) -> Side | None:
    if isinstance(entry, File):
        return Side(content, entry.mode)
    return Side(content, 0o777, is_symlink=True) if isinstance(entry, Symlink) else None
