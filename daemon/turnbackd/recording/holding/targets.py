"""Which paths have to be held for a command's targets: those that the tree has no copy of."""

import os
from collections.abc import Iterator
from stat import S_ISDIR

from turnbackd.history.path_patterns import covers
from turnbackd.paths import AbsolutePath, WorkspacePath, ancestors, disk_path, is_within
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.holding.saver import Found, Saver
from turnbackd.shell.model import Target
from turnbackd.shell.places import Places
from turnbackd.shell.targets import Targets
from turnbackd.storage.entries import LARGE, Reason, Unprotected
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.coverage import IGNORED_FILE_BYTES, is_editors_file
from turnbackd.watching.databases import LOGS, database_of, is_database, is_stored_with_its_database
from turnbackd.watching.fuse_cache import outlast_other_spellings
from turnbackd.watching.reading import read_ahead

_WORTH_SAVING = (*LARGE, Reason.EXCLUDED, Reason.FOLDER, Reason.OTHER_WORKSPACE, Reason.DERIVED)
# A folder with such a file says itself that a tool made it.
_MADE_BY_TOOLS = ("pyvenv.cfg", "CACHEDIR.TAG", "CMakeCache.txt")
# Reading small files one by one mostly waits for the disk. These limits bound what is asked for in advance.
_READ_AHEAD_FILES, _READ_AHEAD_BYTES = 2000, 64 * 1024


def add_targets(
    hold: Hold,
    targets: Targets,
    capture: Capture,
    objects: ObjectWriter,
    places: Places,
    until: float,
    *,
    may_link: bool,
) -> list[WorkspacePath]:
    """Returns the paths that it added to `hold`. `until` is on the monotonic clock."""
    # A command that also writes may write to the linked file, as in `mv a b; echo >> b`.
    may_link &= all(target.harm == "removes" for target in targets.paths)
    # A target that is only added to is saved too, but failing to save it is no reason to ask the user.
    at_risk, harmless = (Saver(capture, objects, until, may_link=may_link) for _ in range(2))
    search = _Search(capture, places, as_root=targets.as_root)
    found: dict[WorkspacePath, tuple[Found, Target]] = {}
    for target in sorted(targets.paths, key=lambda each: (each.harm != "rewrites", each.harm == "adds")):
        for each in search.found_for(target, harmless if target.harm == "adds" else at_risk):
            if each.path not in found or (each.listing and not found[each.path][0].listing):
                found[each.path] = (each, target)
    wanted = [pair for pair in found.values() if hold.lacks(pair[0], in_place=_is_written_in_place(*pair))]
    missing = [path for path in search.missing if path not in hold.known]
    hold.known |= dict.fromkeys(missing)
    at_risk.expect([each for each, target in wanted if target.harm != "adds"])
    harmless.expect([each for each, target in wanted if target.harm == "adds"])
    changed_otherwise = [target.path for target in targets.paths if target.harm != "adds"]
    for each, _ in wanted[1:_READ_AHEAD_FILES]:
        if each.stat.st_size <= _READ_AHEAD_BYTES:
            read_ahead(disk_path(capture.root, each.path), None, each.stat)
    for each, target in wanted:
        is_only_added_to = target.harm == "adds" and not any(
            is_within(target.path, top) for top in changed_otherwise
        )
        if is_only_added_to and hold.add_appended(harmless, each):
            continue
        hold.appended.discard(each.path)
        is_unsure = target.is_guess and capture.coverage.is_excluded(each.path, is_dir=False)
        saver = harmless if target.harm == "adds" or is_unsure else at_risk
        hold.add(saver, each, in_place=_is_written_in_place(each, target))
    for top in search.tops:
        hold.add_folders_above(harmless, top)
    if targets.is_partial:
        at_risk.record_unsaved(
            "time", targets.paths[0].path if targets.paths else capture.root, is_partial=True
        )
    outlast_other_spellings((WorkspacePath(target.path) for target in targets.paths), capture.names)
    hold.tops |= search.tops | search.missing
    hold.losses += at_risk.losses.values()
    return [*missing, *(each.path for each, _ in wanted if each.path in hold.known)]


def _is_written_in_place(found: Found, target: Target) -> bool:
    """Where that is possible but not certain, only a small file is worth a copy."""
    is_appended_to = target.harm == "adds" and not target.deep
    is_certain = (target.harm == "rewrites" or is_appended_to) and not target.is_guess
    return is_certain or (target.harm != "removes" and found.stat.st_size <= IGNORED_FILE_BYTES)


class _Search:
    def __init__(self, capture: Capture, places: Places, *, as_root: bool) -> None:
        self.tops: set[WorkspacePath] = set()
        # For each target that does not exist, the highest folder that would have to be made for it.
        self.missing: set[WorkspacePath] = set()
        self._capture = capture
        self._places = places
        self._as_root = as_root

    def found_for(self, target: Target, saver: Saver) -> Iterator[Found]:
        capture, state_dir = self._capture, self._capture.coverage.state_dir
        path = capture.names.relative(target.path)
        is_outside = os.path.isabs(path) or not capture.coverage.covers_a_tree
        if (is_outside and is_within(target.path, state_dir)) or (
            target.deep and not target.only and not target.spares and is_within(state_dir, target.path)
        ):
            saver.record_unsaved("store", state_dir)
            return
        if is_outside and self._places.is_disposable(
            os.path.join(target.path, target.only or "").rstrip("/")
        ):
            return
        if target.is_pruned:
            # Pruned git objects are not saved: restoring them as plain files could harm later commits.
            if is_outside:
                saver.record_unsaved("pruned", target.path, is_partial=True)
            return
        if target.only and self._places.is_surely_derived(f"{target.path}/{target.only}"):
            return
        for top in self._with_databases([path] if is_outside else self._uncovered(path, target), saver):
            stat = saver.stat(top)
            if stat is None:
                self.missing.add([top, *(above for above in ancestors(top) if saver.stat(above) is None)][-1])
            elif not _may_replace(disk_path(capture.root, top)):
                if self._as_root:
                    saver.record_unsaved("foreign", top, stat.st_size)
            else:
                self.tops.add(top)
                if not target.deep:
                    yield Found(top, stat, saver.listing(top, stat) if target.gains_names else None)
                elif target.only:
                    yield from _with_their_folders(list(saver.walk(top, target.only)))
                else:
                    yield from saver.walk(top, with_git=target.spares is None and top != "")
        if os.path.isabs(path) and target.deep and is_within(capture.root, target.path):
            yield from self.found_for(target._replace(path=capture.root), saver)

    def _with_databases(self, paths: list[WorkspacePath], saver: Saver) -> Iterator[WorkspacePath]:
        """Puts a database in place of its log, which is stored with it. A large one's log is saved apart."""
        root, max_file_size = self._capture.root, self._capture.coverage.max_file_size
        for path in paths:
            main = database_of(path) if is_stored_with_its_database(disk_path(root, path)) else None
            yield (main := main or path)
            stat = saver.stat(main)
            if stat and stat.st_size > max_file_size and is_database(disk_path(root, main), stat.st_size):
                yield from (WorkspacePath(main + log) for log in LOGS)

    def _uncovered(self, path: WorkspacePath, target: Target) -> list[WorkspacePath]:
        """The parts of a target in the workspace that the tree holds no copy of."""
        capture, tree = self._capture, self._capture.tree
        if not capture.has_tree:
            is_skipped = self._places.is_surely_derived(target.path) or ".git" in path.split("/")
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
        if reason == Reason.DERIVED:
            return target.harm != "adds" and not target.is_guess and may_be_work(absolute, self._places)
        return reason != Reason.EXCLUDED or not self._places.is_derived(absolute)


def may_be_work(absolute: AbsolutePath, places: Places) -> bool:
    """Whether only a common name, such as `out` or `*.obj`, keeps the path out of the tree."""
    name = os.path.basename(absolute)
    if os.path.isfile(absolute):
        # One file costs little, and moving it out of such a folder may leave the only copy.
        is_a_tools = places.is_surely_derived(f"/{name}") or is_editors_file(name)
        return not (is_a_tools or is_stored_with_its_database(absolute))
    if places.is_surely_derived(absolute):
        return False
    folders = (each for each in (absolute, *ancestors(absolute)) if is_within(each, places.workspace))
    return not any(
        os.path.exists(f"{folder}/{marker}")
        for folder in folders
        if folder != places.workspace
        for marker in _MADE_BY_TOOLS
    )


def _may_replace(absolute: AbsolutePath) -> bool:
    """Whether an undo could put it back. Undo runs as the user, who cannot write what only root may."""
    return os.access(os.path.dirname(absolute), os.W_OK) or os.lstat(absolute).st_uid == os.getuid()


def _with_their_folders(found: list[Found]) -> Iterator[Found]:
    matches = [each for each in found if each.listing or not S_ISDIR(each.stat.st_mode)]
    wanted = {above for each in matches for above in (each.path, *ancestors(each.path))}
    return (each for each in found if each.path in wanted)
