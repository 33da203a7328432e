"""The workspace's large files and ignored data, which a command with unknown targets may change.

Each is listed, so that a change to it is always recorded. Those within `max_file_size` get a spare copy, as
far as the workspace's share goes. The largest of the rest are cloned or held open while a prompt runs.
"""

import heapq
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from turnback.protocol.base import readable
from turnback.protocol.errors import TurnbackError
from turnbackd.paths import WorkspacePath, ancestors, disk_path, is_within, parent_of
from turnbackd.recording.holding.data_events import DataEvents
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.holding.saver import Found, Listing, Saver
from turnbackd.storage.copying import can_copy_by
from turnbackd.storage.entries import LARGE, Digest, Kept, Reason, Unprotected
from turnbackd.storage.loans import MOST_DESCRIPTORS
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.text.amounts import counted, listed, readable_size
from turnbackd.watching.capture import Capture
from turnbackd.watching.databases import is_in_use
from turnbackd.watching.scan import Observation
from turnbackd.watching.tree import Known, entry_of

# How long a prompt's first command, and each later one, waits for copies that are still being made.
_FIRST_WAIT_S, _LATER_WAIT_S = 3.0, 0.5
# Each listed path takes memory. What lies past this many is saved only when a command names it.
_MOST_PATHS = 250_000
_BLOCK_BYTES = 4096


class _Lister(Saver):
    """Notes each file's version, and copies nothing."""

    on_folder: Callable[[WorkspacePath, int], None]

    def listing(self, path: WorkspacePath, stat: os.stat_result) -> Listing | None:
        self.on_folder(path, stat.st_dev)  # First, so that a file made meanwhile is not missed.
        return super().listing(path, stat)

    def save_file(
        self, path: WorkspacePath, stat: os.stat_result, in_place: bool, rewritten_ns: int
    ) -> Known:
        return self.note(stat, rewritten_ns)


class LargeFiles:
    """Only `copy` and `uncopied` may be used from another thread than the worker."""

    def __init__(self, capture: Capture, store: ObjectStore) -> None:
        self.hold = Hold()
        # Whether a command is running. Changes to large files at other times are not recorded.
        self.is_active = False
        # For each large file or data folder: how many of its files get no spare copy, and their size.
        self.uncopied: Mapping[WorkspacePath, tuple[int, int]] = {}
        self._capture = capture
        self._store = store
        # No record names a spare copy. This writer's reservation keeps `gc` from deleting it.
        self._objects = ObjectWriter(store)
        self._events = DataEvents(capture.root, has_events=capture.source.name == "inotify")
        self._walk: Iterator[Found] | None = None
        self._unlisted: set[WorkspacePath] = set()
        # The store's removals as of the last plan. None if the files have changed since.
        self._planned_at: tuple[int, int] | None = None
        self._spares: set[Digest] = set()
        # The files that wait for a spare copy, the most precious first.
        self._to_copy: deque[tuple[WorkspacePath, Kept]] = deque()
        self._to_carry: list[tuple[WorkspacePath, Kept]] = []
        self._copying: tuple[WorkspacePath, Kept] | None = None
        # What is cloned or held open for the present prompt.
        self.carried: set[Digest] = set()
        self._has_waited = False
        self._told: set[WorkspacePath] = set()
        self._rules: object = None

    @property
    def needs_listing(self) -> bool:
        has_new_rules = self._rules != self._capture.coverage.revision and bool(self.hold.tops)
        return not self.is_active and (
            self._walk is not None or has_new_rules or self._tops() != self.hold.tops
        )

    def refresh_if_idle(self, deadline: float) -> None:
        """While a command runs, a refresh would take what it has done for nobody's change."""
        if not self.is_active:
            self.refresh(deadline)

    def refresh(self, deadline: float) -> None:
        """Brings the list up to date, and plans the copies. `deadline` is on the monotonic clock."""
        rules = self._capture.coverage.revision
        if rules != self._rules:
            self._rules = rules
            self.start_over()
        tops, lister = self._tops(), self._lister()
        if gone := self.hold.tops - tops:
            self.hold.drop(gone | self._unlisted)
            self._walk, self._unlisted, self._planned_at = None, set(), None
        if not self.is_active and list(self._changes(lister)):
            self._planned_at = None
        if self._walk is None and (new := tops - self.hold.tops):
            self.hold.tops |= new
            self._unlisted, self._walk = new, self._walk_all(lister, new)
        while self._walk and time.monotonic() < deadline:
            if (found := next(self._walk, None)) is None or len(self.hold.known) >= _MOST_PATHS:
                self._walk, self._planned_at = None, None
            # The walk may have paused while a command changed this file.
            elif found.path not in self.hold.known and (stat := lister.stat(found.path)):
                self.hold.add(lister, found._replace(stat=stat))
        if self._walk is None or self._has_waited:
            self._plan()

    def prepare(self, at_most_s: float = math.inf) -> None:
        """Gets ready for a command whose targets are unknown. Call it just after a checkpoint."""
        if not (self.hold.tops or self._tops()):
            return
        deadline = time.monotonic() + min(at_most_s, _LATER_WAIT_S if self._has_waited else _FIRST_WAIT_S)
        self._has_waited = True
        self.refresh(deadline)
        self.copy(deadline)
        while self._copying and time.monotonic() < deadline:
            time.sleep(0.005)
        waiting = [*self._to_copy.copy(), *filter(None, [self._copying])]
        for path, entry in _largest([*self._to_carry, *waiting]):
            self._carry(path, entry)
        self.is_active = True

    def copy(self, deadline: float = math.inf, pause: Callable[[], None] | None = None) -> None:
        """Makes the spare copies that are waiting. The background thread gives a `pause`."""
        with suppress(IndexError):
            while can_copy_by(deadline, self._to_copy[0][1].size):
                if pause:
                    pause()
                path, entry = next_one = self._to_copy.popleft()
                self._copying = next_one if pause else self._copying
                try:
                    self._copy(path, entry, deadline)
                finally:
                    self._copying = None if pause else self._copying

    def changes(self) -> Iterator[Observation]:
        if self.is_active:
            for change in self._changes(self._lister()):
                self._planned_at = None
                yield change

    def note_own_writes(self, paths: Iterable[WorkspacePath]) -> None:
        if any(path in self.hold.known for path in paths):
            self._planned_at = None

    def release(self) -> None:
        """Lets go of what was carried once no turn is open, so that deleting such a file frees its space."""
        for name in self.carried - self._spares:
            self._store.spare.remove(name)
        self.carried.clear()
        self.is_active = self._has_waited = False

    def start_over(self) -> None:
        """Drops the list and its claim on the spare copies. Those of unchanged files are found again."""
        self.hold, self._walk, self._unlisted, self._planned_at = Hold(), None, set(), None
        self._to_copy, self._to_carry = deque(), []
        self._objects.release()

    def erase(self, top: WorkspacePath) -> None:
        """Removes the spare copies of earlier versions, and all at or below `top` unless that is the root."""
        self.release()
        self.refresh(time.monotonic())
        if top:
            # This also stops a copy that is under way.
            self._store.spare.removals += 1
            self._plan(without=top)

    def stored_files(self) -> list[tuple[WorkspacePath, Digest]]:
        return [(path, entry.name) for path, entry in self._files() if self._store.spare.has(entry.name)]

    def notice(self) -> str:
        """Names what has no copy, each path once."""
        new = {path: count for path, count in self.uncopied.items() if count[0] and path not in self._told}
        if not new:
            return ""
        self._told.update(new)
        files, size = (sum(numbers) for numbers in zip(*new.values(), strict=True))
        return (
            f"Turnback keeps no copy of {readable(listed(sorted(new)))} ({counted(files, 'file')},"
            f" {readable_size(size)}), so undo cannot take back what a program overwrites there."
            " Raise `max_file_size` or `retention.max_size` to cover that."
        )

    def close(self) -> None:
        self._events.close()
        self._objects.release()
        self._store.spare.withdraw_demand(self._capture.root)

    def _tops(self) -> set[WorkspacePath]:
        return {
            path for path, entry in self._capture.tree.unprotected.copy().items() if entry.reason in LARGE
        }

    def _lister(self) -> _Lister:
        lister = _Lister(self._capture, self._objects)
        lister.on_folder = self._events.watch
        return lister

    def _walk_all(self, lister: _Lister, tops: set[WorkspacePath]) -> Iterator[Found]:
        # Single files come first, so that a huge folder does not keep them waiting.
        folder = Unprotected(Reason.IGNORED_FOLDER_TOO_LARGE)
        for top in sorted(tops, key=lambda top: (self._capture.tree.entry(top) == folder, top)):
            yield from lister.walk(top)
            self._unlisted = self._unlisted - {top}

    def _changes(self, lister: _Lister) -> Iterator[Observation]:
        dirty = self._events.take()
        among = None if dirty is None else {*dirty, *map(parent_of, dirty), *self.hold.tops}
        return self.hold.changes(lister, among)

    def _files(self) -> list[tuple[WorkspacePath, Kept]]:
        entries = ((path, entry_of(known)) for path, known in self.hold.known.items())
        return [(path, entry) for path, entry in entries if isinstance(entry, Kept)]

    def _plan(self, without: WorkspacePath | None = None) -> None:
        """Small files come first: they are the likeliest to be made by hand, and the most of them fit."""
        store, largest = self._store, self._capture.coverage.max_file_size
        removals = (store.spare.removals, store.kept.removals)
        if self._planned_at == removals and self._walk is None:
            return
        self._planned_at = removals if without is None else None
        files = [each for each in self._files() if without is None or not is_within(each[0], without)]
        files.sort(key=lambda each: (each[1].size, -each[1].mtime_ns))
        wanted = sum(_room_for(entry) for _, entry in files if entry.size <= largest)
        room, fitting = store.spare.share_for(self._capture.root, wanted), 0
        for _, entry in files:
            if entry.size > largest or (room := room - _room_for(entry)) < 0:
                break
            fitting += 1
        spares = {entry.name for _, entry in files[:fitting]}
        earlier, self._objects = self._objects, ObjectWriter(store)
        self._objects.reserve(entry.name for _, entry in files)
        earlier.release()
        for name in self._spares - spares - self.carried:
            store.spare.remove(name)
        self._spares, self._to_carry = spares, _largest(files[fitting:])
        self._to_copy = deque(each for each in files[:fitting] if not store.spare.has(each[1].name))
        self.uncopied = self._by_top(files[fitting:])

    def _by_top(self, files: list[tuple[WorkspacePath, Kept]]) -> dict[WorkspacePath, tuple[int, int]]:
        # What has not been listed to its end is not known to have a copy.
        counts = dict.fromkeys(self.hold.tops - self._unlisted, (0, 0))
        for path, entry in files:
            if top := next((each for each in (path, *ancestors(path)) if each in counts), None):
                counts[top] = (counts[top][0] + 1, counts[top][1] + entry.size)
        return counts

    def _copy(self, path: WorkspacePath, entry: Kept, deadline: float) -> None:
        store, source = self._store, disk_path(self._capture.root, path)
        if store.large.has_copy(entry) or is_in_use(source, entry.size):
            return
        try:
            store.spare.add(source, entry, deadline)
        except TurnbackError:  # Time ran out.
            self._to_copy.appendleft((path, entry))

    def _carry(self, path: WorkspacePath, entry: Kept) -> None:
        store, source = self._store, disk_path(self._capture.root, path)
        if entry.name in self.carried or store.large.has_copy(entry) or is_in_use(source, entry.size):
            return
        is_cloned = store.spare.add(source, entry, math.inf, only_clone=True)
        if is_cloned or store.large.borrow(source, entry, self._capture.root):
            self.carried.add(entry.name)


def _largest(files: list[tuple[WorkspacePath, Kept]]) -> list[tuple[WorkspacePath, Kept]]:
    """As many as may be held open. The other descriptors are left for what commands name."""
    return heapq.nlargest(MOST_DESCRIPTORS // 2, files, key=lambda each: each[1].size)


def _room_for(entry: Kept) -> int:
    return -(-entry.size // _BLOCK_BYTES) * _BLOCK_BYTES
