"""Which segments retention drops. Segments go oldest first, and never those of the last 48 hours."""

import bisect
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from turnbackd.maintenance.stored_workspace import StoredWorkspace
from turnbackd.storage.collection import chunks_by_object, stored_bytes
from turnbackd.storage.entries import File
from turnbackd.storage.records import parse_time
from turnbackd.watching.records import Change

DAY_S = 24 * 60 * 60
SPARED_S = 2 * DAY_S
# A record takes its line in the journal, and about as much in the index and for rebuilding that.
_BYTES_PER_JOURNAL_BYTE = 3


class Segment(NamedTuple):
    ended_at: float
    directory: Path
    last_seq: int
    # About how much dropping it frees.
    weight: int


def expired_by_age(stored: StoredWorkspace, days: int) -> int:
    """The `seq` through which history is too old; 0 if none is."""
    old = _segments_ended_by(stored, stored.shared.clock() - max(days * DAY_S, SPARED_S))
    return old[-1].last_seq if old else 0


def expendable(stored: StoredWorkspace) -> list[Segment]:
    """The segments that may go for the sake of size, with what each would free."""
    journal, store = stored.ledger.journal, stored.ledger.store
    if not (segments := _segments_ended_by(stored, stored.shared.clock() - SPARED_S)):
        return []
    # Old content is freed with the last change that replaced it.
    last_replaced: dict[bytes, int] = {}
    deleted_at = None
    for seq, at, record in journal.records(after=journal.start.seq):
        if isinstance(record, Change):
            if isinstance(record.before, File):
                last_replaced[bytes.fromhex(record.before.sha256)] = seq
            if record.path == "":
                deleted_at = None if record.after else parse_time(at)
    chunks, ends = chunks_by_object(store), [segment.last_seq for segment in segments]
    for digest, seq in list(last_replaced.items()):
        for part in chunks.get(digest, ()):
            last_replaced[part] = max(seq, last_replaced.get(part, 0))
    freed: list[list[bytes]] = [[] for _ in range(len(segments) + 1)]
    for digest, seq in last_replaced.items():
        freed[bisect.bisect_left(ends, seq)].append(digest)
    return [
        segment._replace(weight=segment.weight + stored_bytes(store, digests))
        for segment, digests in zip(segments, freed, strict=False)
        # The turns that deleted a root hold the only copy of it.
        if deleted_at is None or segment.ended_at < deleted_at - SPARED_S
    ]


def oldest_that_free(segments: Iterable[Segment], wanted_bytes: int) -> dict[Path, int]:
    """For each workspace that has to give some up, the `seq` through which it does."""
    cuts = {}
    for segment in sorted(segments):
        if wanted_bytes <= 0:
            break
        cuts[segment.directory] = segment.last_seq
        wanted_bytes -= segment.weight
    return cuts


def _segments_ended_by(stored: StoredWorkspace, time: float) -> Sequence[Segment]:
    journal = stored.ledger.journal
    segments: list[Segment] = []
    ended_at = 0.0
    for path in journal.segments():
        if (last := journal.ends_at(path)) is None:
            continue
        # The clock may have been set back, and a segment cannot go before one that it follows.
        ended_at = max(ended_at, parse_time(last.header.at))
        if ended_at >= time:
            break
        weight = os.path.getsize(path) * _BYTES_PER_JOURNAL_BYTE
        segments.append(Segment(ended_at, stored.directory, last.header.seq, weight))
    return segments
