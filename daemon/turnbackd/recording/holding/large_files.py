"""Links to the workspace's large files and ignored data, made before a command whose targets are unknown."""

import time
from collections import deque
from collections.abc import Iterator

from turnbackd.paths import WorkspacePath, ancestors
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.holding.saver import Found, Listing, Saver
from turnbackd.storage.entries import LARGE, Kept
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.scan import Observation
from turnbackd.watching.stamps import TICK_NS
from turnbackd.watching.tree import entry_of

# A command is held up this long at most. What was not reached by then is linked before the next one.
_PATIENCE_S = 4.0
# Smaller files stay linked between prompts, since there may be very many.
_UNLINKED_FROM_BYTES = 1024 * 1024


class LargeFiles:
    def __init__(self, capture: Capture, store: ObjectStore) -> None:
        self.hold = Hold()
        # Whether a command is running. Changes to large files at other times are not recorded.
        self.is_active = False
        self._capture = capture
        self._kept = store.kept
        # No record names a link until its file changes. This writer's reservation keeps `gc` from deleting
        # it.
        self._objects = ObjectWriter(store)
        self._is_reserved = False
        self._removals = 0
        # What has yet to be linked, parents first.
        self._waiting: deque[tuple[WorkspacePath, Listing | None]] = deque()
        self._active_since_ns = 0

    def prepare(self) -> None:
        """Links the large files, so that a command cannot delete them. Call it just after a checkpoint."""
        tops = {path for path, entry in self._capture.tree.unprotected.items() if entry.reason in LARGE}
        if not (tops or self.hold.tops):
            return
        is_new_prompt, self._is_reserved = not self._is_reserved, True
        if is_new_prompt:
            entries = (known.entry for known in self.hold.known.values() if known)
            self._objects.reserve(entry.name for entry in entries if isinstance(entry, Kept))
        if self._removals != self._kept.removals:
            self.hold, self._removals = Hold(), self._kept.removals
            self._waiting.clear()
        if gone := self.hold.tops - tops:
            self.hold.drop(gone)
            self._waiting = deque(
                each for each in self._waiting if gone.isdisjoint([each[0], *ancestors(each[0])])
            )
        saver = Saver(self._capture, self._objects, only_links=True)
        deadline = time.monotonic() + _PATIENCE_S
        for top in sorted(tops - self.hold.tops):
            self.hold.tops.add(top)
            found = list(Saver(self._capture, self._objects, deadline).walk(top))
            if self._objects.has_room_for(sum(each.stat.st_blocks * 512 for each in found)):
                self._waiting += [(each.path, each.listing) for each in found]
        while self._waiting and time.monotonic() < deadline:
            path, listing = self._waiting.popleft()
            if stat := saver.stat(path):
                self.hold.add(saver, Found(path, stat, listing))
        if not self.is_active:
            list(self.hold.changes(saver, of_content=is_new_prompt))
        self._objects.flush()
        # Files get their times from a clock that may be a tick behind this one.
        self.is_active, self._active_since_ns = True, time.time_ns() - TICK_NS

    def changes(self) -> Iterator[Observation]:
        if not self.is_active:
            return
        saver = Saver(self._capture, self._objects, only_links=True)
        for change in self.hold.changes(saver, of_content=False):
            if isinstance(change.before, Kept):
                # A write in place also changes the link. If that happened before the command began, the
                # linked content is what the command found.
                linked = self._kept.as_it_is_now(change.before)
                change = change._replace(before=linked) if linked.mtime_ns < self._active_since_ns else change
            if change.before != change.after:
                for entry in (change.before, change.after):
                    if isinstance(entry, Kept):
                        self._kept.confirm(entry)
                yield change
        self._objects.flush()

    def release(self) -> None:
        """Removes the larger links once no turn is open, so that deleting such a file frees its space."""
        if not self._is_reserved:
            return
        for path, known in self.hold.known.items():
            entry = entry_of(known)
            if (
                isinstance(entry, Kept)
                and entry.size >= _UNLINKED_FROM_BYTES
                and self._kept.remove_provisional(entry)
            ):
                self._waiting.appendleft((path, None))
        self._objects.release()
        self._is_reserved = self.is_active = False
