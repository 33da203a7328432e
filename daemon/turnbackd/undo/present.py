"""The workspace as the planner sees it: the tree, and the guests among the paths that it plans for."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from stat import S_ISREG

from turnback.protocol.errors import TurnbackError
from turnbackd.paths import WorkspacePath, child_path, disk_path, is_within, parent_of
from turnbackd.paths.long_paths import listdir
from turnbackd.paths.names import NameRules
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.saving import Saver
from turnbackd.storage.entries import Digest, Directory, Entry, Kept, Reason, Unprotected
from turnbackd.storage.kept_files import KeptState, Way, kept_file
from turnbackd.storage.objects import ObjectWriter
from turnbackd.undo.apply.directories import is_real_directory
from turnbackd.watching.names import Spellings
from turnbackd.watching.open_files import OpenFiles
from turnbackd.watching.reading import read_path
from turnbackd.watching.records import Change
from turnbackd.watching.tree import Known


class WorkspacePresent:
    def __init__(self, recorder: Recorder, changes: Iterable[Change]) -> None:
        """Stores the present content of each guest among `changes`, so that the undo can itself be undone."""
        self._capture = recorder.capture
        self._store = recorder.ledger.store
        self._spellings = Spellings(self._capture.names)
        self._open_files = OpenFiles()
        # The paths that the plan for git removes. They do not count as content of their folders.
        self.going: set[WorkspacePath] = set()
        self._recorder = recorder
        # An undo must work even when the store is at its size limit.
        self._objects = ObjectWriter(self._store, past_the_cap=True)
        self._saver = Saver(self._capture, self._objects)
        entries: dict[WorkspacePath, list[Entry | None]] = {}
        for change in changes:
            if change.guest:
                entries.setdefault(self.spelling(change.path), []).extend((change.before, change.after))
        self.guests: dict[WorkspacePath, Known | None] = {}
        for path in sorted(entries):
            if self._is_guest(path, entries[path]):
                self.guests[path] = self._read(path, entries[path])
        self._objects.flush()
        recorder.ledger.flush()

    def entry(self, path: WorkspacePath) -> Entry | None:
        if path in self.guests:
            known = self.guests[path]
            return known.entry if known else None
        if os.path.isabs(path):
            return Unprotected(Reason.FOLDER) if self._saver.stat(path) else None
        return self._capture.tree.entry(path)

    def children(self, directory: WorkspacePath) -> Iterable[WorkspacePath]:
        names: Iterable[str] = self._capture.tree.children.get(directory, ())
        if directory in self.guests:
            with suppress(OSError):
                names = listdir(disk_path(self._capture.root, directory))
        return [path for name in names if (path := child_path(directory, name)) not in self.going]

    def why_gone(self, entry: Kept) -> str | None:
        state = self._store.kept.state(kept_file(entry))
        return None if state == KeptState.INTACT else state.value

    def is_ignored(self, path: WorkspacePath) -> bool:
        return self._capture.coverage.is_ignored(path)

    def read(self, name: Digest) -> bytes:
        return self._store.read(name)

    def guest_has_parent(self, path: WorkspacePath) -> bool | None:
        if path not in self.guests:
            return None
        parent = parent_of(disk_path(self._capture.root, path))
        with suppress(OSError):
            return is_real_directory(parent)
        return False

    def name_rules(self, directory: WorkspacePath) -> NameRules:
        return self._spellings.rules_in(directory)

    def spelling(self, path: WorkspacePath) -> WorkspacePath:
        return self._spellings.of(path)

    def exists(self, path: WorkspacePath) -> bool:
        return self._capture.tree.get(path) is not None or self.guests.get(path) is not None

    def writers(self, path: WorkspacePath) -> list[str]:
        return list(map(str, self._open_files.writers(disk_path(self._capture.root, path))))

    def _is_guest(self, path: WorkspacePath, entries: Sequence[Entry | None]) -> bool:
        if not (self._recorder.guests.is_in_tree(path) and self._capture.would_cover(path)):
            return True
        # The tree covers the path now, but not if a large file or ignored folder is restored there.
        is_missing = self._capture.tree.get(path) is None
        is_whole_folder = is_missing and any(isinstance(entry, Directory) for entry in entries)
        is_large = any(isinstance(entry, Kept) for entry in entries)
        return (
            is_large
            or (is_whole_folder and self._capture.coverage.is_ignored(path, True))
            or (is_missing and parent_of(path) in self.guests)
        )

    def _read(self, path: WorkspacePath, entries: Sequence[Entry | None]) -> Known | None:
        """Stores the path as its records have it, read or kept whole, so that the two can be compared."""
        capture, parent = self._capture, self.guests.get(parent_of(path), Known(Directory(0)))
        if not (parent and isinstance(parent.entry, Directory | Unprotected)):
            return None  # Its parent is no longer a folder. A symlink to one does not count.
        absolute, stat = disk_path(capture.root, path), self._saver.stat(path)
        if stat is None or not any(entries):
            return self._recorder.guests.read(path)
        is_kept = any(isinstance(entry, Kept) and entry.describes(stat) for entry in entries)
        is_large = S_ISREG(stat.st_mode) and stat.st_size > capture.coverage.max_file_size
        if S_ISREG(stat.st_mode) and capture.coverage.is_excluded(path, is_dir=False):
            return Known(Unprotected(Reason.EXCLUDED))
        if is_kept or (is_large and not any(isinstance(entry, Unprotected) for entry in entries)):
            try:
                return self._saver.keep_whole(absolute, stat, *Way)
            except TurnbackError:
                return Known(Unprotected(Reason.UNSAVED))
        if is_large or (is_within(absolute, capture.coverage.state_dir) and os.path.isabs(path)):
            return self._recorder.guests.read(path)
        return read_path(absolute, self._objects)
