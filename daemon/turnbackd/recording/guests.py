"""Guests: files that a call names and the tree does not cover, which are stored for that call."""

import os
from collections.abc import Collection, Iterator, Mapping
from stat import S_ISREG
from typing import NamedTuple

from msgspec import UNSET

from turnbackd.history.records import NamedPath
from turnbackd.paths import WorkspacePath, disk_path
from turnbackd.paths.long_paths import lstat
from turnbackd.paths.names import LOOSEST
from turnbackd.storage.entries import Directory, Entry, Kept, Reason, Unprotected
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.fuse_cache import refresh_content, refresh_stats
from turnbackd.watching.names import Spellings
from turnbackd.watching.reading import read_path
from turnbackd.watching.scan import Observation
from turnbackd.watching.stamps import file_stamp
from turnbackd.watching.tree import Known


class _Held(NamedTuple):
    known: Known | None
    by_tree: bool

    @property
    def entry(self) -> Entry | None:
        return self.known.entry if self.known else None


class Guests:
    def __init__(self, capture: Capture, objects: ObjectWriter) -> None:
        self._capture = capture
        self._objects = objects
        self._held: dict[WorkspacePath, _Held] = {}
        # The last recorded entry of each path that a call named while the first snapshot was running.
        self._early: dict[WorkspacePath, Entry | None] = {}

    def hold(self, path: WorkspacePath) -> NamedPath:
        """Remembers what `path` holds now. Call it straight after a checkpoint."""
        held = self._held[path] = self._look(path)
        return NamedPath(path, UNSET if held.by_tree else held.entry)

    def resume(self, path: WorkspacePath, entry: Entry | None) -> None:
        self._held[path] = _Held(Known(entry) if entry else None, by_tree=False)

    def changes(self) -> Iterator[Observation]:
        """The changes to the held paths, except those that the tree reports itself."""
        spellings = Spellings(self._capture.names)
        for path, before in list(self._held.items()):
            if not before.by_tree and (spelt := spellings.of(path)) != path:
                del self._held[path]
                if before.entry:
                    yield Observation(path, before.entry, None, is_change=True)
                self._held.setdefault(spelt, _Held(None, by_tree=False))
        for path, before in list(self._held.items()):
            now = self._held[path] = self._look(path)
            if now.entry != before.entry and not (now.by_tree and before.by_tree):
                yield Observation(path, before.entry, now.known, is_change=True)

    def note_own_writes(self, found: Mapping[WorkspacePath, Known | None]) -> None:
        """Takes note of what an undo wrote, which is journalled already and must not show as a change."""
        spellings = Spellings(self._capture.names)
        for path, held in list(self._held.items()):
            if (spelt := spellings.of(path)) in found:
                del self._held[path]
                self._held[spelt] = held._replace(known=found[spelt])

    def keep_only(self, paths: Collection[WorkspacePath]) -> None:
        keys = set(map(LOOSEST.key, paths))
        self._held = {path: held for path, held in self._held.items() if LOOSEST.key(path) in keys}

    def note_early(self, observation: Observation) -> None:
        """Remembers a change to a saved target during the first snapshot, for `correct_first_snapshot`."""
        if not (self._capture.has_tree or isinstance(observation.after, Kept)):
            self._early[observation.path] = observation.after

    def correct_first_snapshot(self) -> None:
        """Gives the new tree the guests' latest entries.

        The snapshot may have read a guest before a change that is journalled already. That change would
        otherwise be recorded a second time.
        """
        tree = self._capture.tree
        for path, entry in self._early.items():
            if self.is_in_tree(path) and not isinstance(entry, Unprotected) and path not in tree.children:
                tree.put(path, Known(entry) if entry else None)
                if path in self._held:
                    self._held[path] = _Held(tree.get(path), by_tree=True)
        self._capture.mark(path for path in self._early if not os.path.isabs(path))
        self._early.clear()

    def is_in_tree(self, path: WorkspacePath) -> bool:
        capture = self._capture
        return (
            capture.has_tree
            and not os.path.isabs(path)
            and not isinstance(capture.tree.entry(path), Unprotected)
        )

    def read(self, path: WorkspacePath, last: Known | None = None) -> Known | None:
        """Stores what a path outside the tree holds, as far as the settings allow."""
        absolute = disk_path(self._capture.root, path)
        is_cached = self._capture.names.is_cached_by_spelling
        if is_cached:
            refresh_stats([absolute])
        try:
            stat = lstat(absolute)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError:
            return Known(Unprotected(Reason.UNREADABLE))
        if last and last.stamp == file_stamp(stat):
            return last
        if reason := self._capture.coverage.of_guest(path, stat.st_size):
            return Known(Unprotected(reason))
        if is_cached and S_ISREG(stat.st_mode):
            refresh_content(absolute)
        known = read_path(absolute, self._objects)
        return Known(Unprotected(Reason.FOLDER)) if known and isinstance(known.entry, Directory) else known

    def _look(self, path: WorkspacePath) -> _Held:
        if self.is_in_tree(path):
            return _Held(self._capture.tree.get(path), by_tree=True)
        last = self._held.get(path)
        held = _Held(self.read(path, last.known if last and not last.by_tree else None), by_tree=False)
        if not self._capture.has_tree:
            self._early[path] = held.entry
        return held
