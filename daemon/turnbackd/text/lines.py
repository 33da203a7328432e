"""Lines of bytes, as git sees them: only LF ends one, and no encoding is assumed."""

import io
from bisect import bisect_left

from turnbackd.text.diff import hunks

_SNIFFED_BYTES = 8000
# This much of a common end is kept, so that a hunk can still slide down into it.
_CONTEXT_BYTES = 200


def is_text(content: bytes) -> bool:
    return content.find(0, 0, _SNIFFED_BYTES) < 0


def split_lines(content: bytes) -> list[bytes]:
    """Each keeps its newline, so joining them gives the content back."""
    return io.BytesIO(content).readlines()


def differing_lines(old: bytes, new: bytes) -> tuple[int, list[bytes], list[bytes]]:
    """How many lines both begin with, and each one's lines from there to about where both end alike.

    After a small edit of a large text, this is many times quicker than splitting all of it.
    """
    view, shorter = memoryview(new), min(len(old), len(new))
    head = bisect_left(range(shorter), True, key=lambda at: not old.startswith(view[: at + 1]))
    head = old.rfind(b"\n", 0, head) + 1
    tail = bisect_left(range(shorter - head), True, key=lambda at: not old.endswith(view[-at - 1 :]))
    cut = old.find(b"\n", len(old) - tail + _CONTEXT_BYTES) + 1
    tail = len(old) - cut if cut else 0
    middles = (split_lines(each[head : len(each) - tail]) for each in (old, new))
    return old.count(b"\n", 0, head), next(middles), next(middles)


def diffstat(before: bytes, after: bytes) -> tuple[int, int] | None:
    """Lines added and lines removed, or None if either side is binary."""
    if not (is_text(before) and is_text(after)):
        return None
    changed = hunks(split_lines(before), split_lines(after))
    added = sum(hunk.new_end - hunk.new_start for hunk in changed)
    return added, sum(hunk.old_end - hunk.old_start for hunk in changed)


def added_lines(before: bytes, after: bytes) -> list[tuple[int, bytes]]:
    """Each line that `after` gained, with its number there, counted from 1."""
    new = split_lines(after)
    changed = hunks(split_lines(before), new)
    return [(at + 1, new[at]) for hunk in changed for at in range(hunk.new_start, hunk.new_end)]
