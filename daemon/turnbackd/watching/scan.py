"""Compares dirty paths with the tree, and stores what is new. It reads the tree and never changes it.

Everything is read through directory descriptors opened with O_NOFOLLOW, so a folder that is swapped for a
symlink mid-scan cannot lead outside the workspace.
"""

import math
import os
import stat as kinds
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import (
    ROOT,
    AbsolutePath,
    WorkspacePath,
    ancestors,
    by_parent,
    child_path,
    disk_path,
    parent_of,
)
from turnbackd.paths.icloud import is_dataless
from turnbackd.storage.entries import Directory, Entry, File, Reason, Unprotected
from turnbackd.watching.coverage import MARKERS, PLAIN, Context, Coverage
from turnbackd.watching.data_directories import server_of
from turnbackd.watching.fuse_cache import refresh_content
from turnbackd.watching.ignored_folders import IgnoredFolders
from turnbackd.watching.names import Names, other_spellings
from turnbackd.watching.reading import DIRECTORY_FLAGS, ContentSink, read_leaf, unprotected
from turnbackd.watching.sources import EventSource
from turnbackd.watching.stamps import UNTRUSTED, Expected, directory_stamp, file_stamp
from turnbackd.watching.stat_helpers import CORES, shared_mismatches
from turnbackd.watching.tree import Known, Tree, shared_inode

# A scan holds a descriptor and a few stack frames for each level.
_MAX_DEPTH = 200
_FILE_ONLY_REASONS = (Reason.BUSY, Reason.TOO_LARGE, Reason.IGNORED_FILE_TOO_LARGE, Reason.SPECIAL)
# An edit to such a file is worth naming when an undo has to skip it.
_NOTABLE_REASONS = (Reason.TOO_LARGE, Reason.IGNORED_FILE_TOO_LARGE, Reason.UNREADABLE, Reason.EXCLUDED)


class Observation(NamedTuple):
    path: WorkspacePath
    before: Entry | None
    now: Known | None
    # False if only the stamp is new.
    is_change: bool
    # Set if a file with several hard links was written in place.
    shared_inode: int | None = None

    @property
    def after(self) -> Entry | None:
        return self.now.entry if self.now else None


@dataclass
class ScanState:
    """What the scans of one workspace share."""

    root: AbsolutePath
    names: Names
    coverage: Coverage
    source: EventSource
    ignored_folders: IgnoredFolders
    # Of each directory in the tree whose context is not PLAIN.
    contexts: dict[WorkspacePath, Context] = field(default_factory=dict)


@dataclass
class Unstored:
    """The files that the store had no room for. The tree keeps what they held before."""

    paths: set[WorkspacePath] = field(default_factory=set)
    refusal: TurnbackError | None = None
    smallest: float = math.inf


class Scan:
    """Calls `observe` for a new folder before its children, and for a removed one after them."""

    def __init__(
        self,
        state: ScanState,
        tree: Tree,
        sink: ContentSink,
        observe: Callable[[Observation], None],
        unstored: Unstored | None = None,
    ) -> None:
        """With `unstored`, a file that does not fit in the store is noted there, and the scan goes on."""
        self._unstored = unstored
        self._state = state
        self._coverage = state.coverage
        self._tree = tree
        self._sink = sink
        self._observe = observe
        self._dirty: Set[WorkspacePath] = frozenset()
        # Paths that no longer exist, though a stat may still find them as another spelling of a listed name.
        self._unlisted: set[WorkspacePath] = set()
        # Files that need no more than a stat, which is put off until all can be done at once.
        self._presumed_unchanged: list[Expected] = []

    def run(self, dirty: Set[WorkspacePath]) -> None:
        """Reads each dirty file again, whatever its stamp, and scans each dirty directory to its leaves."""
        self._dirty = dirty
        tops = {self._nearest_listed(path) for path in dirty}
        others, self._unlisted = other_spellings(tops, self._tree, self._state.names)
        if others:
            self._dirty, tops = dirty | others, tops | others
        # If a folder above a dirty path is gone, or is no folder any more, the scan starts there instead.
        broken = map(self._first_non_directory, set(map(parent_of, tops)))
        tops |= {path for path in broken if path is not None}
        if "" in tops:
            self._visit(None, self._state.root, ROOT, PLAIN, None)
        else:
            self._visit_paths(path for path in sorted(tops) if tops.isdisjoint(ancestors(path)))
        if self._presumed_unchanged:
            self._visit_paths(self._wrongly_presumed())

    def _wrongly_presumed(self) -> list[WorkspacePath]:
        root = self._open(ROOT)
        if isinstance(root, str):
            return []
        try:
            found = shared_mismatches(root, self._presumed_unchanged, CORES)
        finally:
            os.close(root)
        listings = zip(self._presumed_unchanged, found, strict=True)
        return [WorkspacePath(prefix + name) for (prefix, _, _), names in listings for name in names]

    def _visit_paths(self, paths: Iterable[WorkspacePath]) -> None:
        for parent, siblings in by_parent(paths).items():
            self._visit_siblings(parent, siblings)

    def _nearest_listed(self, path: WorkspacePath) -> WorkspacePath:
        while path and parent_of(path) not in self._tree.children:
            path = parent_of(path)
        return path

    def _open(self, directory: WorkspacePath) -> int | WorkspacePath:
        """A descriptor, or else the path of the first folder on the way that could not be opened."""
        reached = ROOT
        try:
            descriptor = os.open(self._state.root, DIRECTORY_FLAGS)
            for name in filter(None, directory.split("/")):
                reached, outer = child_path(reached, name), descriptor
                try:
                    descriptor = os.open(name, DIRECTORY_FLAGS, dir_fd=outer)
                finally:
                    os.close(outer)
        except OSError:
            return reached
        return descriptor

    def _first_non_directory(self, directory: WorkspacePath) -> WorkspacePath | None:
        opened = self._open(directory)
        if isinstance(opened, str):
            return opened
        os.close(opened)
        return None

    def _visit_siblings(self, parent: WorkspacePath, paths: Iterable[WorkspacePath]) -> None:
        descriptor = self._open(parent)
        if isinstance(descriptor, str):
            return  # It changed a moment ago, and that will make it dirty.
        try:
            context = self._state.contexts.get(parent, PLAIN)
            # What has gone comes first, so that the record never holds two spellings of one name.
            for path in sorted(paths, key=lambda path: path not in self._unlisted):
                if path in self._unlisted:
                    self._report(path, self._tree.get(path), None, None)
                else:
                    self._visit(descriptor, path.rpartition("/")[2], path, context, None)
        finally:
            os.close(descriptor)

    def _visit(
        self,
        parent: int | None,
        name: str,
        path: WorkspacePath,
        context: Context,
        assumed_before: Entry | None,
    ) -> None:
        """`assumed_before` is the earlier entry of a path that the tree lacks, as in a left-out folder."""
        old = self._tree.get(path)
        try:
            stat = os.lstat(name, dir_fd=parent)
        except (FileNotFoundError, NotADirectoryError):
            self._report(path, old, None, None)
        except OSError:
            self._report(path, old, Known(Unprotected(Reason.UNREADABLE)), assumed_before)
        else:
            if is_dataless(stat):
                self._report(path, old, unprotected(Reason.IN_CLOUD, stat), assumed_before, emptied=True)
            elif kinds.S_ISDIR(stat.st_mode):
                self._visit_directory(parent, name, path, stat, context, assumed_before)
            elif reason := self._coverage.of_file(path, stat.st_size, context):
                self._report(path, old, unprotected(reason, stat), assumed_before, emptied=True)
            elif not (old and self._still_holds(path, old, stat)):
                self._visit_leaf(parent, name, path, stat, assumed_before)

    def _visit_leaf(
        self,
        parent: int | None,
        name: str,
        path: WorkspacePath,
        stat: os.stat_result,
        assumed_before: Entry | None,
    ) -> None:
        old = self._tree.get(path)
        # A file that is entering coverage cannot be put off: a later scan would take it for a new one.
        unstored = None if assumed_before else self._unstored
        may_be_same = old and isinstance(old.entry, File) and old.entry.size == stat.st_size
        if unstored and stat.st_size >= unstored.smallest and not may_be_same:
            unstored.paths.add(path)
            return
        if self._state.names.is_cached_by_spelling and kinds.S_ISREG(stat.st_mode):
            refresh_content(disk_path(self._state.root, path))
        try:
            now = read_leaf(name, parent, stat, self._sink, old)
        except TurnbackError as error:
            if unstored is None or error.kind != ErrorKind.DISK_FULL:
                raise
            unstored.paths.add(path)
            unstored.refusal, unstored.smallest = error, min(unstored.smallest, stat.st_size)
        else:
            self._report(path, old, now, assumed_before, emptied=True)

    def _still_holds(self, path: WorkspacePath, old: Known, stat: os.stat_result) -> bool:
        return (
            old.stamp == file_stamp(stat) and path not in self._dirty and path not in self._tree.unprotected
        )

    def _visit_directory(
        self,
        parent: int | None,
        name: str,
        path: WorkspacePath,
        stat: os.stat_result,
        outer: Context,
        assumed_before: Entry | None,
    ) -> None:
        old = self._tree.get(path)
        context = self._coverage.of_directory(path, (), outer)
        if isinstance(context, Reason) or path.count("/") >= _MAX_DEPTH:
            reason = context if isinstance(context, Reason) else Reason.UNREADABLE
            self._report(path, old, unprotected(reason, stat), assumed_before)
            return
        # Watch, then list: a child made in between is seen twice rather than never.
        self._state.source.watch(path, stat.st_dev)
        descriptor = None
        try:
            try:
                descriptor = os.open(name, DIRECTORY_FLAGS, dir_fd=parent)
                names = os.listdir(descriptor)
            except FileNotFoundError:
                self._report(path, old, None, None)
                return
            except OSError:
                self._report(path, old, unprotected(Reason.UNREADABLE, stat), assumed_before)
                return
            is_mount_point = parent is not None and os.fstat(parent).st_dev != stat.st_dev
            if old and old.is_mount_point and not is_mount_point and not names:
                now = Known(Unprotected(Reason.UNMOUNTED), directory_stamp(stat), is_mount_point=True)
                self._report(path, old, now, assumed_before)
            elif isinstance(context := self._context_within(path, names, outer, context), Reason):
                self._report(path, old, unprotected(context, stat), assumed_before)
            else:
                entry = Directory(kinds.S_IMODE(stat.st_mode))
                now = Known(entry, directory_stamp(stat), is_mount_point=is_mount_point)
                before = old.entry if old else assumed_before
                self._report(path, old, now, assumed_before)
                hidden = isinstance(before, Unprotected) and before.reason not in _FILE_ONLY_REASONS
                self._visit_children(descriptor, path, names, context, before if hidden else None)
        finally:
            if descriptor is not None:
                os.close(descriptor)

    def _context_within(
        self, path: WorkspacePath, names: list[str], outer: Context, guess: Context
    ) -> Context | Reason:
        """The context inside a directory, given its listing. `guess` is what its name alone gave."""
        controls = self._coverage.control_names(names)
        if ".gitignore" in controls:
            self._coverage.ignore_rules.reload(path)
        else:
            self._coverage.ignore_rules.forget(path)
        context = guess if MARKERS.isdisjoint(controls) else self._coverage.of_directory(path, names, outer)
        if isinstance(context, Context) and server_of(names):
            context = context._replace(holds_server_data=True)
        if isinstance(context, Context) and self._coverage.starts_limit(path, context):
            context = context._replace(limited_by=path)
            if self._state.ignored_folders.is_over(path, context):
                context = self._coverage.over_limit(path, context)
        if isinstance(context, Context) and context != PLAIN:
            self._state.contexts[path] = context
        else:
            self._state.contexts.pop(path, None)
        return context

    def _visit_children(
        self,
        descriptor: int,
        path: WorkspacePath,
        names: list[str],
        context: Context,
        assumed_before: Entry | None,
    ) -> None:
        known = self._tree.children.get(path, {})
        for name in known.keys() - names:
            self._report(child_path(path, name), known[name], None, None)
        # Nearly every file of a full scan takes this short cut.
        plain_bytes = -1 if context.rest_is or context.ignored_over_limit else self._coverage.plain_file_bytes
        prefix, has_plain_name = child_path(path, ""), Coverage.has_plain_name
        stamps = {
            name: old.stamp
            for name in names
            if (old := known.get(name))
            and type(old.entry) is File
            and old.entry.size <= plain_bytes
            and has_plain_name(name)
            and prefix + name not in self._dirty
        }
        if stamps:
            self._presumed_unchanged.append((prefix, "/".join(stamps), list(stamps.values())))
        for name in sorted(names - stamps.keys()):
            self._visit(descriptor, name, WorkspacePath(prefix + name), context, assumed_before)

    def _report(
        self,
        path: WorkspacePath,
        old: Known | None,
        now: Known | None,
        assumed_before: Entry | None,
        *,
        emptied: bool = False,
    ) -> None:
        """`emptied`: what is there now is no directory, so the old children are gone for certain."""
        after = now.entry if now else None
        if not isinstance(after, Directory):
            self._report_children_gone(path, None if emptied else after)
        if old == now:
            return
        before = old.entry if old else assumed_before
        is_change = before != after
        if old and now and isinstance(after, Unprotected) and after.reason in _NOTABLE_REASONS:
            is_only_linked = old.inode == now.inode != 0
            is_change = is_change or (old.stamp not in (UNTRUSTED, now.stamp) and not is_only_linked)
        self._observe(Observation(path, before, now, is_change, shared_inode(old, now)))

    def _report_children_gone(self, directory: WorkspacePath, children_become: Entry | None) -> None:
        self._state.source.unwatch(directory)
        if directory not in self._tree.children:
            return
        for path, known in reversed(list(self._tree.walk(directory))):
            if isinstance(known.entry, Directory):
                self._state.source.unwatch(path)
                self._state.contexts.pop(path, None)
                self._coverage.ignore_rules.forget(path)
            if path != directory and not (children_become and isinstance(known.entry, Unprotected)):
                now = Known(children_become) if children_become else None
                self._observe(Observation(path, known.entry, now, True))
