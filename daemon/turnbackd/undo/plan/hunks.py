"""Taking back only some of the places at which a turn changed a file. Pure."""

from collections.abc import Collection, Sequence
from itertools import chain

from turnbackd.text.diff import Hunk, hunks
from turnbackd.text.lines import split_lines
from turnbackd.text.merge import merge

# A diff shows this many lines around a change, and any of those lines can be used to select it.
CONTEXT_LINES = 3
_MERGED_ONE_BY_ONE = 200


def reversed_where_possible(now: bytes, edits: Sequence[tuple[bytes, bytes]]) -> bytes:
    """`now` with each hunk of `edits` reversed, unless it was edited since. An edit is (before, after)."""
    for before, after in reversed(edits):
        if (whole := merge(after, now, before)) is not None:
            now = whole
            continue
        for hunk in hunks(split_lines(after), split_lines(before))[:_MERGED_ONE_BY_ONE]:
            merged = merge(after, now, with_hunks(after, before, [hunk]))
            now = now if merged is None else merged
    return now


def with_hunks(old: bytes, new: bytes, chosen: Collection[Hunk]) -> bytes:
    """`old`, with just these of the hunks that lead from it to `new`."""
    old_lines, new_lines, parts, at = split_lines(old), split_lines(new), [], 0
    for hunk in sorted(chosen):
        parts += [old_lines[at : hunk.old_start], new_lines[hunk.new_start : hunk.new_end]]
        at = hunk.old_end
    return b"".join(chain(*parts, old_lines[at:]))


def hunk_at(line: int, found: Sequence[Hunk]) -> Hunk | None:
    """The hunk nearest to a line of the old side, counted from 1. An insertion lies between two lines."""

    def distance(hunk: Hunk) -> float:
        if hunk.old_start == hunk.old_end:
            return abs(line - (hunk.old_start + 0.6))
        return max(hunk.old_start + 1 - line, line - hunk.old_end, 0)

    nearest = min(found, key=distance, default=None)
    return nearest if nearest and distance(nearest) <= CONTEXT_LINES else None


def line_of(hunk: Hunk) -> int:
    """A line for which `hunk_at` gives this hunk."""
    return hunk.old_start + 1
