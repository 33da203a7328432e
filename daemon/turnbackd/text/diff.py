"""Which lines differ between two texts. The result is minimal, unless both are huge and far apart."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

from rapidfuzz.distance import LCSseq

# An exact alignment takes one bit of memory for each pair of lines, so this is 50 MB.
_MAX_PAIRS = 400_000_000


class Hunk(NamedTuple):
    """`old[old_start:old_end]` became `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def hunks(old: Sequence[bytes], new: Sequence[bytes]) -> list[Hunk]:
    """The differences. As in git, a hunk that could slide joins a neighbour, or else slides down."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    found = []
    old_at = new_at = head
    for old_line, new_line in [*_kept(old, new, head, old_end, new_end), (old_end, new_end)]:
        if old_line > old_at or new_line > new_at:
            found.append(Hunk(old_at, old_line, new_at, new_line))
        old_at, new_at = old_line + 1, new_line + 1
    return _settled(found, old, new)


def _common_length(one: Sequence[bytes], other: Sequence[bytes]) -> int:
    differences = compress(count(), map(ne, one, other))
    return next(differences, min(len(one), len(other)))


def _kept(
    old: Sequence[bytes], new: Sequence[bytes], start: int, old_end: int, new_end: int
) -> list[tuple[int, int]]:
    """The positions of lines that both sides keep. Lines that one side lacks are left out before aligning."""
    on_new_side = set(new[start:new_end])
    ids = {line: at for at, line in enumerate(old[start:old_end]) if line in on_new_side}
    old_places = [at for at in range(start, old_end) if old[at] in ids]
    new_places = [at for at in range(start, new_end) if new[at] in ids]
    pairs = _aligned([ids[old[at]] for at in old_places], [ids[new[at]] for at in new_places])
    return [(old_places[left], new_places[right]) for left, right in pairs]


def _aligned(old: list[int], new: list[int]) -> Iterator[tuple[int, int]]:
    if len(old) * len(new) <= _MAX_PAIRS:
        yield from _aligned_in_windows(old, new, 0, 0)
        return
    old_at = new_at = 0
    for old_anchor, new_anchor in [*_anchors(old, new), (len(old), len(new))]:
        yield from _aligned_in_windows(old[old_at:old_anchor], new[new_at:new_anchor], old_at, new_at)
        if old_anchor < len(old):
            yield old_anchor, new_anchor
        old_at, new_at = old_anchor + 1, new_anchor + 1


def _aligned_in_windows(
    old: list[int], new: list[int], old_at: int, new_at: int
) -> Iterator[tuple[int, int]]:
    """Exact up to `_MAX_PAIRS`. Past that, both sides are cut into parts, which are aligned pair by pair."""
    if not old or not new:
        return
    windows = 1 + (len(old) * len(new) - 1) // _MAX_PAIRS
    old_step, new_step = -(-len(old) // windows), -(-len(new) // windows)
    for window in range(windows):
        left, right = window * old_step, window * new_step
        edits = LCSseq.editops(old[left : left + old_step], new[right : right + new_step])
        for block in edits.as_matching_blocks():
            for offset in range(block.size):
                yield old_at + left + block.a + offset, new_at + right + block.b + offset


def _anchors(old: list[int], new: list[int]) -> list[tuple[int, int]]:
    """The longest chain of lines that each side has just once, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    new_place = {line: at for at, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[int] = []
    links = []
    for old_at, line in enumerate(old):
        if line in new_place:
            rank = bisect_left(ends, new_place[line])
            ends[rank : rank + 1] = [new_place[line]]
            links.append((rank, old_at, new_place[line]))
    chain: list[tuple[int, int]] = []
    for rank, old_at, new_at in reversed(links):
        if rank == len(ends) - 1 - len(chain):
            chain.append((old_at, new_at))
    return chain[::-1]


def _settled(found: list[Hunk], old: Sequence[bytes], new: Sequence[bytes]) -> list[Hunk]:
    settled: list[Hunk] = []
    waiting = found[::-1]
    while waiting:
        hunk = waiting.pop()
        above = settled[-1].old_end if settled else 0
        below = waiting[-1].old_start if waiting else len(old)
        if settled and (risen := _slid(hunk, -1, hunk.old_start - above, old, new)).old_start == above:
            waiting.append(_union(settled.pop(), risen))
            continue
        hunk = _slid(hunk, 1, below - hunk.old_end, old, new)
        if waiting and hunk.old_end == below:
            waiting.append(_union(hunk, waiting.pop()))
        else:
            settled.append(hunk)
    return settled


def _slid(hunk: Hunk, step: int, room: int, old: Sequence[bytes], new: Sequence[bytes]) -> Hunk:
    """Moves a pure insertion or deletion over equal lines, by `room` at most."""
    if hunk.old_start == hunk.old_end:
        lines, start, end = new, hunk.new_start, hunk.new_end
    elif hunk.new_start == hunk.new_end:
        lines, start, end = old, hunk.old_start, hunk.old_end
    else:
        return hunk
    shift, behind = 0, step < 0
    while abs(shift) < room and lines[start + shift - behind] == lines[end + shift - behind]:
        shift += step
    return Hunk(*(position + shift for position in hunk))


def _union(first: Hunk, second: Hunk) -> Hunk:
    return Hunk(first.old_start, second.old_end, first.new_start, second.new_end)
