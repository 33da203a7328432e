"""Links to the workspace's large files and ignored data, made before a command whose targets are unknown."""

import time
from collections.abc import Iterator

from turnbackd.storage.entries import LARGE, Kept
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.scan import Observation
from turnbackd.workspace.recording.holding import Holding
from turnbackd.workspace.recording.saving import Found, Saver

# A command is held up this long at most. What was not reached by then is taken up at the next prompt.
_PATIENCE_S = 2.0
# Smaller files stay linked between prompts, since there may be very many.
_UNLINKED_FROM_BYTES = 1024 * 1024


class LargeFiles:
    def __init__(self, capture: Capture, store: ObjectStore) -> None:
        self.holding = Holding()
        # Whether a command is at work. Changes at other times are not recorded.
        self.is_active = False
        self._capture = capture
        self._kept = store.kept
        # No record names a link until its file changes, so this keeps the collector off them.
        self._objects = ObjectWriter(store)
        self._is_reserved = False
        self._is_complete = True
        self._removals = 0
        self._unlinked: list[str] = []
        self._active_since_ns = 0

    def prepare(self) -> None:
        """Call it straight after a checkpoint."""
        tops = {path for path, entry in self._capture.tree.unprotected.items() if entry.reason in LARGE}
        if not (tops or self.holding.tops):
            return
        is_new_prompt, self._is_reserved = not self._is_reserved, True
        if is_new_prompt:
            entries = (known.entry for known in self.holding.known.values() if known)
            self._objects.reserve(entry.name for entry in entries if isinstance(entry, Kept))
        if self._removals != self._kept.removals or (is_new_prompt and not self._is_complete):
            self.holding, self._removals, self._is_complete = Holding(), self._kept.removals, True
        if gone := self.holding.tops - tops:
            self.holding.drop(gone)
        saver = Saver(self._capture, self._objects, time.monotonic() + _PATIENCE_S, only_links=True)
        for path in self._unlinked:
            if self.holding.known.get(path) and (stat := saver.stat(path)):
                self.holding.add(saver, Found(path, stat))
        self._unlinked.clear()
        if not self.is_active:
            list(self.holding.changes(saver, of_content=is_new_prompt))
        for top in sorted(tops - self.holding.tops):
            self.holding.tops.add(top)
            # Half of the time is for listing.
            lister = Saver(self._capture, self._objects, (time.monotonic() + saver.deadline) / 2)
            saver.expect(found := list(lister.walk(top)))
            for each in found:
                self.holding.add(saver, each)
            self._is_complete &= "time" not in lister.losses and not saver.is_late
        self._objects.flush()
        self.is_active, self._active_since_ns = True, time.time_ns()

    def changes(self) -> Iterator[Observation]:
        if not self.is_active:
            return
        saver = Saver(self._capture, self._objects, only_links=True)
        for change in self.holding.changes(saver, of_content=False):
            if isinstance(change.before, Kept):
                # A link has followed any write in place. One from before the command is none of its doing.
                linked = self._kept.as_it_is_now(change.before)
                change = change._replace(before=linked) if linked.mtime_ns < self._active_since_ns else change
            if change.before != change.after:
                for entry in (change.before, change.after):
                    if isinstance(entry, Kept):
                        self._kept.confirm(entry)
                yield change
        self._objects.flush()

    def release(self) -> None:
        """Once no turn is open: a link would hold the room of a file that the user deletes."""
        for path, known in self.holding.known.items() if self._is_reserved else ():
            entry = known.entry if known else None
            if (
                isinstance(entry, Kept)
                and entry.size >= _UNLINKED_FROM_BYTES
                and self._kept.remove_provisional(entry)
            ):
                self._unlinked.append(path)
        self._objects.release()
        self._is_reserved = self.is_active = False
