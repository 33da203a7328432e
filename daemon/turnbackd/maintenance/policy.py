"""Which history retention drops: by age, whole segments; for room, turns of whoever uses most."""

import heapq
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from turnbackd.maintenance.stored_workspace import StoredWorkspace
from turnbackd.storage.records import parse_time

DAY_S = 24 * 60 * 60
# History this recent never goes for its age, and for room only from the largest workspaces.
SPARED_S = 2 * DAY_S
# The smallest workspaces, up to this share of the cap together, lose no history to make room.
_EXEMPT_SHARE = 0.05


class Cut(NamedTuple):
    """A place before a turn, through which history may be dropped."""

    through: int
    is_recent: bool
    # About how much more it frees than the cut before it.
    freed_bytes: int


class Usage(NamedTuple):
    # About how much of the store a workspace needs. What it shares with others counts for each.
    total_bytes: int
    # Oldest first.
    cuts: Sequence[Cut]


def expired_by_age(stored: StoredWorkspace, days: int, now: float) -> int:
    """The `seq` through which history is too old; 0 if none is."""
    journal, through = stored.journal, 0
    too_old = now - max(days * DAY_S, SPARED_S)
    for last in filter(None, map(journal.ends_at, journal.segments())):
        # The clock may have been set back, and a segment cannot go before one that it follows.
        if parse_time(last.header.at) >= too_old:
            break
        through = last.header.seq
    return through


def cuts_for_room(usages: Mapping[Path, Usage], needed: int, goal: int, cap: int) -> dict[Path, int]:
    """Cuts from the largest workspaces until `needed` falls to `goal`. Returns the `seq` of each cut."""
    givers, exempt_bytes = [], 0
    for directory, usage in sorted(usages.items(), key=lambda item: item[1].total_bytes):
        exempt_bytes += usage.total_bytes
        if exempt_bytes > cap * _EXEMPT_SHARE:
            givers.append((-usage.total_bytes, directory, deque(usage.cuts)))
    # If even all cuts cannot get under the cap, as with a mistyped one, recent turns are kept.
    can_fit = needed - sum(cut.freed_bytes for _, _, cuts in givers for cut in cuts) <= cap
    heapq.heapify(givers)
    chosen, largest_without_cuts = {}, 0
    while givers and needed > goal:
        negated_size, directory, cuts = heapq.heappop(givers)
        size = -negated_size
        may_give_recent = can_fit and 2 * size >= largest_without_cuts
        if cuts and (may_give_recent or not cuts[0].is_recent):
            cut = cuts.popleft()
            chosen[directory], needed = cut.through, needed - cut.freed_bytes
            heapq.heappush(givers, (cut.freed_bytes - size, directory, cuts))
        else:
            largest_without_cuts = max(largest_without_cuts, size)
    return chosen
