"""The files of linked worktrees, which any command may remove along with the work in them.

What is dirty or untracked is stored first. A clean file that there was no time for is read from git's
objects once its worktree has gone.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from stat import S_IMODE, S_ISREG

from turnback.protocol.errors import TurnbackError
from turnbackd.git.index import StagedFile, staged_files
from turnbackd.git.scratch import scratch_beside
from turnbackd.paths import WorkspacePath, child_path, disk_path
from turnbackd.paths.small_files import stamp
from turnbackd.recording.holding.saver import Saver
from turnbackd.storage.entries import Digest, Entry, File, Reason, Unprotected, object_names
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.coverage import is_derived_folder
from turnbackd.watching.stamps import file_stamp
from turnbackd.watching.tree import Known

# Clean files are stored too if there are no more than this, since a filter may have changed them from git's.
_FEW_FILES = 1000
_BLOBS_AT_ONCE = 1000


@dataclass
class _Worktree:
    git_dir: Path
    common_dir: Path
    # No record names these files until the worktree goes, so a writer of its own keeps them from `gc`.
    objects: ObjectWriter
    known: dict[WorkspacePath, Known] = field(default_factory=dict)
    # The clean files that are not stored, each with its mode.
    clean: dict[WorkspacePath, tuple[StagedFile, int]] = field(default_factory=dict)
    staged: dict[str, StagedFile] = field(default_factory=dict)
    index_stamp: object = None
    saved_at: float = 0


class Worktrees:
    def __init__(self, capture: Capture, store: ObjectStore) -> None:
        self._capture = capture
        self._store = store
        self._by_folder: dict[WorkspacePath, _Worktree] = {}

    def saved_at(self, folder: WorkspacePath) -> float:
        return self._by_folder[folder].saved_at if folder in self._by_folder else 0

    def save(self, folder: WorkspacePath, git_dir: Path, common_dir: Path, until: float) -> bool:
        """Returns whether all of its uncommitted work was reached by `until`, on the monotonic clock."""
        self._capture.coverage.linked_worktrees.add(folder)
        if time.monotonic() > until:
            return False
        if folder not in self._by_folder:
            self._by_folder[folder] = _Worktree(git_dir, common_dir, ObjectWriter(self._store))
        worktree = self._by_folder[folder]
        if (index_stamp := stamp(git_dir / "index")) != worktree.index_stamp:
            worktree.staged, worktree.index_stamp = staged_files(git_dir, common_dir), index_stamp
        if not os.path.isdir(disk_path(self._capture.root, folder)):
            return True
        saver, seen = Saver(self._capture, worktree.objects), set()
        worktree.saved_at = time.monotonic()
        try:
            for name, stat in self._files_in(folder):
                if time.monotonic() > until:
                    return False
                seen.add(path := WorkspacePath(f"{folder}/{name}"))
                known, staged = worktree.known.get(path), worktree.staged.get(name)
                if self._capture.coverage.is_excluded(path, is_dir=False):
                    seen.remove(path)
                elif known and known.stamp == file_stamp(stat):
                    continue
                elif staged and staged.describes(stat) and S_ISREG(stat.st_mode):
                    worktree.known.pop(path, None)
                    worktree.clean[path] = (staged, S_IMODE(stat.st_mode))
                else:
                    _read(worktree, saver, path)
            worktree.known = {path: each for path, each in worktree.known.items() if path in seen}
            worktree.clean = {path: each for path, each in worktree.clean.items() if path in seen}
            if len(seen) <= _FEW_FILES:
                while worktree.clean and time.monotonic() < until:
                    _read(worktree, saver, next(iter(worktree.clean)))
            return True
        finally:
            worktree.objects.flush()

    def gone_from(self, folder: WorkspacePath) -> Iterator[tuple[WorkspacePath, Entry]]:
        """The held files of a worktree that are no longer there. Each is given once."""
        if (worktree := self._by_folder.get(folder)) is None:
            return
        saver = Saver(self._capture, worktree.objects)
        for path in [path for path in worktree.known if saver.is_gone(path)]:
            yield path, worktree.known.pop(path).entry
        if clean := [path for path in worktree.clean if saver.is_gone(path)]:
            restored = _from_git(worktree, clean)
            for path in clean:
                del worktree.clean[path]
                yield path, restored.get(path, Unprotected(Reason.UNSAVED))

    def stored_files(self) -> list[tuple[WorkspacePath, Digest]]:
        return [
            (path, name)
            for worktree in self._by_folder.values()
            for path, known in worktree.known.items()
            for name in object_names(known.entry)
        ]

    def release(self, folder: WorkspacePath) -> None:
        self._by_folder.pop(folder, None)
        self._capture.coverage.linked_worktrees.discard(folder)

    def release_all(self) -> None:
        """The next command stores their files again."""
        self._by_folder.clear()

    def _files_in(self, folder: WorkspacePath) -> Iterator[tuple[str, os.stat_result]]:
        """By their names within the worktree."""
        top, pending = disk_path(self._capture.root, folder), [""]
        while pending:
            prefix, files = pending.pop(), []
            with suppress(OSError), os.scandir(child_path(top, prefix)) as listing:
                children = {child.name: child for child in listing if child.name != ".git"}
                if prefix and is_derived_folder(os.path.basename(prefix[:-1]), children, ignored=False):
                    continue
                for name, child in children.items():
                    if child.is_dir(follow_symlinks=False):
                        pending.append(f"{prefix}{name}/")
                    else:
                        with suppress(OSError):
                            files.append((prefix + name, child.stat(follow_symlinks=False)))
            yield from files


def _read(worktree: _Worktree, saver: Saver, path: WorkspacePath) -> None:
    if known := saver.read(path):
        worktree.known[path] = known
    worktree.clean.pop(path, None)


def _from_git(worktree: _Worktree, paths: list[WorkspacePath]) -> dict[WorkspacePath, Entry]:
    """Leaves out a file whose size was not its blob's, as with LFS or converted line endings."""
    found: dict[WorkspacePath, Entry] = {}
    with suppress(TurnbackError, OSError), scratch_beside(worktree.common_dir) as scratch:
        for start in range(0, len(paths), _BLOBS_AT_ONCE):
            some = {path: worktree.clean[path] for path in paths[start : start + _BLOBS_AT_ONCE]}
            blobs = scratch.blobs([staged.blob for staged, _ in some.values()])
            batch = {
                path: File(worktree.objects.put(content), staged.size, mode)
                for (path, (staged, mode)), content in zip(some.items(), blobs, strict=True)
                if content is not None and len(content) == staged.size
            }
            worktree.objects.flush()
            found |= batch
    return found
