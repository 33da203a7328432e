"""Estimates how much of the store a workspace needs, and how much each of its older turns would free."""

import bisect
import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from turnbackd.history.records import TurnBegan
from turnbackd.maintenance.policy import SPARED_S, Cut, Usage
from turnbackd.maintenance.references import sound_references
from turnbackd.maintenance.stored_workspace import StoredWorkspace
from turnbackd.storage.collection import bases_of, chunks_by_object, headers_by_delta, stored_sizes
from turnbackd.storage.entries import File
from turnbackd.storage.journal import JournalReader
from turnbackd.storage.kept_files import bytes_by_path
from turnbackd.storage.objects import ObjectStore
from turnbackd.storage.records import parse_time
from turnbackd.watching.records import Change, Snapshot

# This many of a workspace's latest turns that changed something never go for room.
LATEST_TURNS = 5
# A record takes its line in the journal, and about as much in the index and for rebuilding that.
_BYTES_PER_JOURNAL_BYTE = 3


class _Place(NamedTuple):
    """A place where history can be cut: the end of the record before a turn."""

    seq: int
    time: float
    journal_bytes: int


class UsageMeter:
    """Reads the store's layout once, for all workspaces."""

    def __init__(self, store: ObjectStore) -> None:
        self._store = store
        self._chunks = chunks_by_object(store)
        self._headers = headers_by_delta(store)
        self._kept_sizes = bytes_by_path(store.kept.folder)

    def measure(self, stored: StoredWorkspace, now: float, *, may_expire: bool) -> Usage:
        places, journal_bytes = _places_to_cut(stored.journal)
        # The bytes that each cut frees, and as the last item those that no cut does.
        ends = [0, *(place.journal_bytes for place in places), journal_bytes]
        freed = [(end - start) * _BYTES_PER_JOURNAL_BYTE for start, end in itertools.pairwise(ends)]
        seqs, last_needed = [place.seq for place in places], self._with_their_rows(_last_needed(stored))
        for digest, size in stored_sizes(self._store, last_needed):
            freed[bisect.bisect_left(seqs, last_needed[digest])] += size
        for path, size in self._kept_sizes.items():
            if (seq := last_needed.get(bytes.fromhex(path.name[:64]))) is not None:
                freed[bisect.bisect_left(seqs, seq)] += size
        recent = now - SPARED_S
        cuts = [
            Cut(place.seq, place.time >= recent, size) for place, size in zip(places, freed, strict=False)
        ]
        return Usage(sum(freed), cuts if may_expire else [])

    def _with_their_rows(self, last_needed: Mapping[bytes, float]) -> dict[bytes, float]:
        """Adds each object's chunks and bases. Deleting a base frees nothing while it has a delta."""
        rows: dict[bytes, float] = {}
        for digest, seq in last_needed.items():
            for part in (digest, *self._chunks.get(digest, ())):
                for row in (part, *bases_of(part, self._headers)):
                    rows[row] = max(seq, rows.get(row, 0))
        return rows


def _last_needed(stored: StoredWorkspace) -> dict[bytes, float]:
    """For each content, the `seq` of the last record that names it, or infinity if a file still holds it."""
    found: dict[bytes, float] = {}
    for each in sound_references(stored):
        digest, (seq, _, record) = bytes.fromhex(each.name), each.by
        if isinstance(record, Snapshot):
            found.setdefault(digest, math.inf)
        else:
            after = record.after if isinstance(record, Change) else None
            found[digest] = math.inf if isinstance(after, File) and after.sha256 == each.name else seq
    return found


def _places_to_cut(journal: JournalReader) -> tuple[list[_Place], int]:
    """The places where history can be cut, and the size of the journal."""
    places: list[_Place] = []
    before_changes: list[int] = []
    size, time, deleted_at = 0, 0.0, math.inf
    for line in journal.lines(after=journal.start.seq):
        logged = journal.decode(line)
        record = logged.record if logged else None
        if isinstance(record, TurnBegan):
            places.append(_Place(line.header.seq - 1, time, size))
        # The clock may have been set back, and a turn cannot go before one that it follows.
        size, time = size + len(line.text), max(time, parse_time(line.header.at))
        if isinstance(record, Change):
            if places and before_changes[-1:] != [places[-1].seq]:
                before_changes.append(places[-1].seq)
            if record.path == "":
                deleted_at = math.inf if record.after else time
    last = before_changes[-LATEST_TURNS] if len(before_changes) >= LATEST_TURNS else 0
    # The turns that deleted a root hold the only copy of it.
    return [place for place in places[1:] if place.seq <= last and place.time < deleted_at - SPARED_S], size
