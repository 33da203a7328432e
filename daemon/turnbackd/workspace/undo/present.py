"""The workspace as the planner sees it: the tree, and the guests among the paths that it plans for."""

import os
from collections.abc import Iterable
from contextlib import suppress

from turnbackd.rewind.directories import is_real_directory
from turnbackd.storage.entries import Digest, Entry
from turnbackd.text.names import NameRules
from turnbackd.watching.names import Spellings
from turnbackd.watching.open_files import OpenFiles
from turnbackd.watching.tree import disk_path, join
from turnbackd.workspace.recording.recorder import Recorder


class WorkspacePresent:
    def __init__(self, recorder: Recorder, named: Iterable[str]) -> None:
        """`named` are the paths that calls had stored. Those outside the tree are stored again now."""
        self._capture = recorder.capture
        self._store = recorder.ledger.store
        self._spellings = Spellings(self._capture.names)
        self._open_files = OpenFiles()
        guests = recorder.guests
        outside = [
            path
            for path in map(self.spelling, named)
            if not (guests.is_in_tree(path) and self._capture.would_cover(path))
        ]
        self.guests = {path: guests.read(path) for path in outside}
        recorder.ledger.flush()

    def entry(self, path: str) -> Entry | None:
        if path in self.guests:
            known = self.guests[path]
            return known.entry if known else None
        return self._capture.tree.entry(path)

    def children(self, directory: str) -> Iterable[str]:
        return [join(directory, name) for name in self._capture.tree.children.get(directory, ())]

    def is_ignored(self, path: str) -> bool:
        return self._capture.coverage.is_ignored(path)

    def read(self, name: Digest) -> bytes:
        return self._store.read(name)

    def guest_has_parent(self, path: str) -> bool | None:
        if path not in self.guests:
            return None
        parent = os.path.dirname(disk_path(self._capture.root, path))
        with suppress(OSError):
            return is_real_directory(parent)
        return False

    def name_rules(self, directory: str) -> NameRules:
        return self._spellings.rules_in(directory)

    def spelling(self, path: str) -> str:
        return self._spellings.of(path)

    def exists(self, path: str) -> bool:
        return self._capture.tree.get(path) is not None or self.guests.get(path) is not None

    def writers(self, path: str) -> list[str]:
        return list(map(str, self._open_files.writers(disk_path(self._capture.root, path))))
