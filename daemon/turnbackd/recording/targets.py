"""What is saved for a call besides the tree: its targets wherever they lie, and the workspace's large files.

Their changes are recorded as guests' are, for as long as the call or its job goes on.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from stat import S_ISDIR
from typing import NamedTuple

from turnbackd.audit.unsaved import Loss
from turnbackd.history.path_patterns import covers
from turnbackd.history.records import NamedPath
from turnbackd.paths import AbsolutePath, WorkspacePath, ancestors, disk_path, is_within
from turnbackd.recording.large_files import LargeFiles
from turnbackd.recording.saved_paths import SavedPaths
from turnbackd.recording.saving import Found, Saver
from turnbackd.shell.model import Target
from turnbackd.shell.places import Places
from turnbackd.shell.targets import Targets
from turnbackd.storage.entries import LARGE, Directory, Entry, Kept, Reason, Unprotected
from turnbackd.storage.ledger import Ledger
from turnbackd.watching.capture import Capture
from turnbackd.watching.coverage import IGNORED_FILE_BYTES
from turnbackd.watching.databases import SIDE_FILES, database_of, is_database
from turnbackd.watching.fuse_cache import outlast_other_spellings
from turnbackd.watching.scan import Observation
from turnbackd.watching.tree import Known

# Saving may take the first time if the hook has no deadline. If it has, the second is kept for journalling.
_PATIENCE_S, _RECORDING_S = 5.0, 2.5
_WORTH_SAVING = (*LARGE, Reason.EXCLUDED, Reason.FOLDER, Reason.OTHER_WORKSPACE)


class Saved(NamedTuple):
    saved_paths: SavedPaths
    losses: Sequence[Loss] = ()

    @property
    def paths(self) -> list[NamedPath]:
        return [
            NamedPath(path, known.entry if known else None) for path, known in self.saved_paths.known.items()
        ]


class SavedTargets:
    def __init__(self, capture: Capture, ledger: Ledger, places: Places) -> None:
        self.large = LargeFiles(capture, ledger.store)
        self._capture = capture
        self._ledger = ledger
        self._places = places
        # What was saved for each call, by the call's `seq`.
        self._saved_by_call: dict[int, SavedPaths] = {}
        self._losses: dict[int, Sequence[Loss]] = {}
        # New git-ignored folders past the limits. They are stored only if something was moved there.
        self._new_folders: set[WorkspacePath] = set()

    def save(self, targets: Targets, deadline: float | None) -> Saved:
        """Call it straight after a checkpoint. `deadline` is the hook's, by the ledger's clock."""
        saved_paths = SavedPaths()
        if not (targets.paths or targets.is_partial):
            return Saved(saved_paths)
        left_s = _PATIENCE_S if deadline is None else deadline - self._ledger.clock() - _RECORDING_S
        until = time.monotonic() + left_s
        # A target that is only added to is saved too, but failing to save it is no reason to ask the user.
        at_risk, harmless = (Saver(self._capture, self._ledger.objects, until) for _ in range(2))
        found: dict[WorkspacePath, tuple[Found, Target]] = {}
        for target in sorted(targets.paths, key=lambda each: (each.harm != "rewrites", each.harm == "adds")):
            saver = harmless if target.harm == "adds" else at_risk
            for each in self._found_for(target, saver, saved_paths, as_root=targets.as_root):
                if each.path not in found or (each.listing and not found[each.path][0].listing):
                    found[each.path] = (each, target)
        at_risk.expect([each for each, target in found.values() if target.harm != "adds"])
        for each, target in found.values():
            is_unsure = target.is_guess and self._capture.coverage.is_excluded(each.path, is_dir=False)
            saver = harmless if target.harm == "adds" or is_unsure else at_risk
            # Where a write in place is not certain, only a small file is worth a copy.
            is_certain = target.harm == "rewrites" and not target.is_guess
            is_possible = target.harm != "removes" and each.stat.st_size <= IGNORED_FILE_BYTES
            saved_paths.add(saver, each, in_place=is_certain or is_possible)
        if targets.is_partial:
            at_risk.lose(
                "time", targets.paths[0].path if targets.paths else self._capture.root, is_partial=True
            )
        outlast_other_spellings((WorkspacePath(target.path) for target in targets.paths), self._capture.names)
        return Saved(saved_paths, list(at_risk.losses.values()))

    def hold(self, call: int, saved: Saved) -> None:
        self._saved_by_call[call], self._losses[call] = saved

    def of(self, call: int) -> Saved:
        return Saved(self._saved_by_call.get(call) or SavedPaths(), self._losses.get(call, ()))

    def resume(self, call: int, entries: Mapping[WorkspacePath, Entry | None]) -> None:
        saved_paths = self._saved_by_call[call] = SavedPaths()
        saved_paths.known = {path: Known(entry) if entry else None for path, entry in entries.items()}

    def notice(self, observations: Sequence[Observation]) -> None:
        """Starts to track new large files, since the tree records only that they exist."""
        for path, before, now, _ in observations if self._saved_by_call else ():
            after = now.entry if now else None
            is_large = isinstance(after, Unprotected) and after.reason in LARGE
            if not is_large or isinstance(before, Unprotected | Directory) or self._is_held(path):
                continue
            if after == Unprotected(Reason.IGNORED_FOLDER_TOO_LARGE):
                self._new_folders.add(path)
            else:
                self._saved_by_call[max(self._saved_by_call)].known[path] = Known(before) if before else None

    def changes(self) -> dict[WorkspacePath, Observation]:
        if not (
            self.large.is_active
            or self._new_folders
            or any(each.known for each in self._saved_by_call.values())
        ):
            return {}
        saver = Saver(self._capture, self._ledger.objects)
        changes = {each.path: each for each in self.large.changes()}
        for saved_paths in self._saved_by_call.values():
            changes |= {each.path: each for each in saved_paths.changes(saver)}
        if self._saved_by_call and any(
            isinstance(each.before, Kept) and not each.now for each in changes.values()
        ):
            moved = SavedPaths()
            moved.known = dict.fromkeys(self._new_folders)
            changes |= {each.path: each for each in moved.changes(saver)}
        self._new_folders.clear()
        return changes

    def keep_only(self, calls: Collection[int]) -> None:
        self._saved_by_call = {
            call: saved_paths for call, saved_paths in self._saved_by_call.items() if call in calls
        }
        self._losses = {call: losses for call, losses in self._losses.items() if call in calls}
        self.large.is_active &= bool(self._saved_by_call)

    def note_own_writes(self, found: Mapping[WorkspacePath, Known | None]) -> None:
        for saved_paths in (self.large.saved_paths, *self._saved_by_call.values()):
            saved_paths.note_own_writes(found)
        for path, known in found.items() if self._saved_by_call else ():
            # A restored large file would otherwise be taken for a new one.
            if known and isinstance(known.entry, Kept):
                self._saved_by_call[max(self._saved_by_call)].known[path] = known

    def _is_held(self, path: WorkspacePath) -> bool:
        all_saved = [
            *self._saved_by_call.values(),
            *([self.large.saved_paths] if self.large.is_active else []),
        ]
        return any(path in saved_paths.known for saved_paths in all_saved)

    def _found_for(
        self, target: Target, saver: Saver, saved_paths: SavedPaths, *, as_root: bool
    ) -> Iterator[Found]:
        capture, state_dir = self._capture, self._capture.coverage.state_dir
        path = capture.names.relative(target.path)
        is_outside = os.path.isabs(path) or not capture.coverage.covers_a_tree
        if (is_outside and is_within(target.path, state_dir)) or (
            target.deep and not target.only and not target.spares and is_within(state_dir, target.path)
        ):
            saver.lose("store", state_dir)
            return
        if is_outside and self._places.is_disposable(
            os.path.join(target.path, target.only or "").rstrip("/")
        ):
            return
        if target.is_pruned:
            # Pruned git objects are not saved: restoring them as plain files could harm later commits.
            if is_outside:
                saver.lose("pruned", target.path, is_partial=True)
            return
        if target.only and self._places.is_derived(f"{target.path}/{target.only}"):
            return
        for top in self._with_databases([path] if is_outside else self._uncovered(path, target), saver):
            stat = saver.stat(top)
            if stat is None:
                missing = [top, *(above for above in ancestors(top) if saver.stat(above) is None)][-1]
                saved_paths.known[missing] = None
                saved_paths.tops.add(missing)
            elif not _may_replace(disk_path(capture.root, top)):
                if as_root:
                    saver.lose("foreign", top, stat.st_size)
            else:
                saved_paths.tops.add(top)
                if not target.deep:
                    yield Found(top, stat, saver.listing(top, stat) if target.gains_names else None)
                elif target.only:
                    yield from _with_their_folders(list(saver.walk(top, target.only)))
                else:
                    yield from saver.walk(top, with_git=target.spares is None and top != "")
        if os.path.isabs(path) and target.deep and is_within(capture.root, target.path):
            yield from self._found_for(
                target._replace(path=capture.root), saver, saved_paths, as_root=as_root
            )

    def _with_databases(self, paths: list[WorkspacePath], saver: Saver) -> Iterator[WorkspacePath]:
        """Puts a database in place of its log, which is stored with it. A large one's log is saved apart."""
        for path in paths:
            yield (main := database_of(path) or path)
            stat = saver.stat(main) if is_database(main) else None
            if stat and stat.st_size > self._capture.coverage.max_file_size:
                yield from (WorkspacePath(main + side) for side in SIDE_FILES)

    def _uncovered(self, path: WorkspacePath, target: Target) -> list[WorkspacePath]:
        """The parts of a target in the workspace that the tree holds no copy of."""
        capture, tree = self._capture, self._capture.tree
        if not capture.has_tree:
            is_skipped = self._places.is_derived(target.path) or ".git" in path.split("/")
            return [] if is_skipped or target.spares or target.harm == "adds" else [path]
        entry = tree.entry(path)
        parts = {path: entry} if isinstance(entry, Unprotected) else tree.unprotected if target.deep else {}
        return [
            each
            for each, unprotected in parts.items()
            if unprotected.reason in _WORTH_SAVING
            and is_within(each, path)
            and self._is_at_risk(each, unprotected.reason, target)
        ]

    def _is_at_risk(self, path: WorkspacePath, reason: Reason, target: Target) -> bool:
        absolute = disk_path(self._capture.root, path)
        is_folder = os.path.isdir(absolute)
        if target.spares == "untracked":
            return reason == Reason.TOO_LARGE
        if target.spares == "ignored" and self._capture.coverage.is_ignored(path, is_folder):
            return False
        # Another workspace is saved only if all of it is about to be removed.
        if reason == Reason.OTHER_WORKSPACE:
            return target.harm == "removes" and not (target.only or target.spares or target.is_guess)
        if target.only and not is_folder and not covers(f"**/{target.only}", path, is_directory=False):
            return False
        return reason != Reason.EXCLUDED or not self._places.is_derived(absolute)


def _may_replace(absolute: AbsolutePath) -> bool:
    """Whether an undo could put it back. Undo runs as the user, who cannot write what only root may."""
    return os.access(os.path.dirname(absolute), os.W_OK) or os.lstat(absolute).st_uid == os.getuid()


def _with_their_folders(found: list[Found]) -> Iterator[Found]:
    matches = [each for each in found if each.listing or not S_ISDIR(each.stat.st_mode)]
    wanted = {above for each in matches for above in (each.path, *ancestors(each.path))}
    return (each for each in found if each.path in wanted)
