"""The workspace as the planner sees it: the tree, and the held paths among the paths that it plans for."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from turnbackd.history.queries import PastChange
from turnbackd.paths import WorkspacePath, child_path, disk_path, parent_of
from turnbackd.paths.long_paths import listdir, lstat
from turnbackd.paths.names import NameRules
from turnbackd.recording.holding.present import held_now
from turnbackd.recording.recorder import Recorder
from turnbackd.storage.entries import Digest, Entry, File, Kept, Reason, Unprotected
from turnbackd.storage.kept_files import KeptState, kept_file
from turnbackd.storage.objects import ObjectWriter
from turnbackd.undo.apply.directories import is_real_directory
from turnbackd.undo.live_writers import is_still_changing, may_be_shared_state
from turnbackd.watching.names import Spellings
from turnbackd.watching.open_files import OpenFiles
from turnbackd.watching.reading import HashOnly, read_path
from turnbackd.watching.records import Change
from turnbackd.watching.tree import entry_of


class WorkspacePresent:
    def __init__(self, recorder: Recorder, changes: Iterable[Change]) -> None:
        """Stores each held path among `changes`, so that the undo can itself be undone."""
        self._capture = recorder.capture
        self._view = recorder.view
        self._store = recorder.ledger.store
        self._spellings = Spellings(self._capture.names)
        self._open_files = OpenFiles()
        # The paths that the plan for git removes. They do not count as content of their folders.
        self.going: set[WorkspacePath] = set()
        # Content that the plan is to write, and that is not stored yet.
        self.drafts: dict[Digest, bytes] = {}
        # An undo must work even when the store is at its size limit.
        self._objects = ObjectWriter(self._store, past_the_cap=True)
        self.held = held_now(self._capture, self._objects, changes, self._spellings)
        recorder.ledger.flush()

    def entry(self, path: WorkspacePath) -> Entry | None:
        if path in self.held:
            known = self.held[path]
            return known.entry if known else None
        if os.path.isabs(path):
            with suppress(OSError):
                lstat(disk_path(self._capture.root, path))
                return Unprotected(Reason.FOLDER)
            return None
        return self._capture.tree.entry(path)

    def children(self, directory: WorkspacePath) -> Iterable[WorkspacePath]:
        names: Iterable[str] = self._capture.tree.children.get(directory, ())
        if directory in self.held:
            with suppress(OSError):
                names = listdir(disk_path(self._capture.root, directory))
        return [path for name in names if (path := child_path(directory, name)) not in self.going]

    def why_gone(self, entry: Kept) -> str | None:
        state = self._store.kept.state(kept_file(entry))
        return None if state == KeptState.INTACT else state.value

    def names_in(self, directory: WorkspacePath) -> Iterable[str]:
        if directory in self._capture.tree.children:
            return self._capture.tree.children[directory]
        with suppress(OSError):
            return listdir(disk_path(self._capture.root, directory))
        return ()

    def holds(self, path: WorkspacePath, entry: Entry) -> bool:
        absolute = disk_path(self._capture.root, path)
        with suppress(OSError):
            if isinstance(entry, Unprotected | Kept) or (
                isinstance(entry, File) and lstat(absolute).st_size != entry.size
            ):
                return False
            return entry_of(read_path(absolute, HashOnly())) == entry
        return False

    def is_untracked(self, directory: WorkspacePath) -> bool:
        return not self._capture.coverage.tracked.has_under(directory)

    def changes_since(self, seq: int, paths: Sequence[WorkspacePath]) -> list[PastChange]:
        with self._view.reading() as timeline:
            return timeline.history.changes_since(seq, paths)

    def read(self, name: Digest) -> bytes:
        return self.drafts[name] if name in self.drafts else self._store.read(name)

    def held_has_parent(self, path: WorkspacePath) -> bool | None:
        if path not in self.held:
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
        return self._capture.tree.get(path) is not None or self.held.get(path) is not None

    def writers(self, path: WorkspacePath) -> list[str]:
        return list(map(str, self._open_files.writers(disk_path(self._capture.root, path))))

    def users_of(self, directory: WorkspacePath) -> list[str]:
        open_files = self._open_files.below(disk_path(self._capture.root, directory))
        return sorted({str(holder) for _, holder in open_files})

    def keeps_being_written(self, directory: WorkspacePath, after_seq: int) -> list[str]:
        root = self._capture.root
        open_files = self._open_files.below(disk_path(root, directory))
        if writers := {holder for path, holder in open_files if holder.writes and may_be_shared_state(path)}:
            return sorted(map(str, writers))
        later = {past.change.path for past in self.changes_since(after_seq, [directory])}
        paths = list(filter(may_be_shared_state, (disk_path(root, path) for path in later)))
        return ["a process that keeps writing there"] if is_still_changing(paths) else []
