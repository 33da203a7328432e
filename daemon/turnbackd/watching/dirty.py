"""Which dirty paths are due to be captured. No I/O: callers pass the time in."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from turnbackd.paths import ROOT, WorkspacePath

# A burst of changes is captured once it has been quiet this long ...
SETTLE_S = 0.2
# ... or piece by piece, if it goes on for longer than this.
_LONGEST_WAIT_S = 2.0
# A file counts as written continuously once that has gone on for this long, with no pause as long.
_PAUSE_S = 1.5
# Past this many, one scan of everything replaces the list.
MAX_DIRTY_PATHS = 200_000

# A question about a file that has been written continuously for that many seconds.
AboutBurst = Callable[[WorkspacePath, float], bool]


class Boundary(IntEnum):
    NONE = 0
    CALL = 1
    TURN = 2


class Due(NamedTuple):
    paths: set[WorkspacePath]
    continuous: set[WorkspacePath]


@dataclass(slots=True)
class _Writes:
    first: float
    last: float
    captured: float
    pending: bool = True

    def is_continuous(self, now: float) -> bool:
        return self.last - self.first >= _PAUSE_S > now - self.last


class DirtyPaths:
    """Any thread may mark."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._writes: dict[WorkspacePath, _Writes] = {}

    def mark(self, paths: Iterable[WorkspacePath], now: float) -> None:
        with self._lock:
            for path in paths:
                writes = self._writes.get(path)
                if writes is None or now - writes.last >= _PAUSE_S:
                    self._writes[path] = _Writes(now, now, now)
                else:
                    writes.last, writes.pending = now, True
            if len(self._writes) > MAX_DIRTY_PATHS:
                self._writes = {ROOT: _Writes(now, now, now)}

    def discard(self, paths: Iterable[WorkspacePath]) -> None:
        with self._lock:
            for path in paths:
                self._writes.pop(path, None)

    def take(self, now: float, boundary: Boundary, gap_s: float, may_wait: AboutBurst) -> Due:
        with self._lock:
            paused, continuous = self._pending(now)
            if boundary == Boundary.NONE:
                paused = self._settled(paused, now)
                continuous = {path for path in continuous if now - self._writes[path].captured >= gap_s}
            if boundary != Boundary.TURN:
                continuous = {
                    path for path in continuous if not may_wait(path, now - self._writes[path].first)
                }
            due = Due(paused | continuous, continuous)
            for path in due.paths:
                self._writes[path].pending, self._writes[path].captured = False, now
            self._writes = {
                path: writes
                for path, writes in self._writes.items()
                if writes.pending or now - writes.last < _PAUSE_S
            }
            return due

    @property
    def has_pending(self) -> bool:
        with self._lock:
            return any(writes.pending for writes in self._writes.values())

    def waiting(self, now: float) -> Due:
        with self._lock:
            paused, continuous = self._pending(now)
            return Due(paused | continuous, continuous)

    def _pending(self, now: float) -> tuple[set[WorkspacePath], set[WorkspacePath]]:
        pending = {path for path, writes in self._writes.items() if writes.pending}
        continuous = {path for path in pending if self._writes[path].is_continuous(now)}
        return pending - continuous, continuous

    def _settled(self, paths: set[WorkspacePath], now: float) -> set[WorkspacePath]:
        quiet_for = {path: now - self._writes[path].last for path in paths}
        settled = {path for path in paths if quiet_for[path] >= SETTLE_S}
        return settled if settled == paths or max(quiet_for.values()) >= _LONGEST_WAIT_S else set()
