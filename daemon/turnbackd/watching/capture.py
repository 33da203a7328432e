"""Keeps a workspace's tree current: decides where to look, scans there, and says what changed."""

import os
import sys
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple, Protocol

from turnback.protocol.daemon import Problem
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import (
    ROOT,
    AbsolutePath,
    WorkspacePath,
    ancestors,
    disk_path,
    parent_of,
    split_path,
)
from turnbackd.paths.long_paths import lexists, lstat
from turnbackd.settings.model import Settings
from turnbackd.storage.entries import File, Unprotected
from turnbackd.watching.coverage import IGNORED_FILE_BYTES, MARKERS, PLAIN, Coverage, Surroundings
from turnbackd.watching.databases import database_of, is_database
from turnbackd.watching.dirty import AboutBurst, Boundary, DirtyPaths
from turnbackd.watching.first_scan import FileCount, FirstScan
from turnbackd.watching.fuse_cache import sweep_by_listing
from turnbackd.watching.ignored_folders import IgnoredFolders
from turnbackd.watching.names import Names, Spellings
from turnbackd.watching.reading import ContentSink
from turnbackd.watching.scan import Observation, Scan, ScanState, Unstored
from turnbackd.watching.sources import EventSource, HintSource
from turnbackd.watching.stat_helpers import CORES
from turnbackd.watching.sweep import Sweeper, sweep_paths
from turnbackd.watching.tree import Tree, TreeReader
from turnbackd.watching.volumes import is_remote, is_unmounted

# Once a first snapshot has read this share of `max_files`, it counts the rest, to refuse a huge tree early.
_COUNT_AT_SHARE = 0.05


class Captured(NamedTuple):
    changes: list[Observation]
    continuous: set[WorkspacePath]
    unstored: Unstored
    # The paths that were looked at, also those that came and went in between.
    touched: Collection[WorkspacePath] = ()


class CaptureState(Protocol):
    """What other threads may read of a `Capture`."""

    @property
    def has_tree(self) -> bool: ...
    @property
    def is_offline(self) -> bool: ...
    @property
    def tree(self) -> TreeReader: ...
    @property
    def source(self) -> EventSource: ...


class Capture:
    """Used by the first snapshot's thread, and then by the worker. Any thread may `mark` and `sweep`."""

    def __init__(
        self,
        root: AbsolutePath,
        mount_point: AbsolutePath,
        settings: Settings,
        surroundings: Surroundings,
        on_dirty: Callable[[], None],
    ) -> None:
        self.root = root
        self.tree = Tree()
        # False until the first snapshot is done.
        self.has_tree = False
        self.dirty = DirtyPaths()
        self.names = Names(root)
        self.coverage = Coverage(self.names, settings, surroundings)
        self.is_offline = False
        self.sweep_cost_s = 0.0
        self._mount_point = mount_point
        self._settings = settings
        self._on_dirty = on_dirty
        self._state = ScanState(
            root, self.names, self.coverage, self._open_source(), IgnoredFolders(root, self.coverage)
        )
        self._sweeper = Sweeper(root)
        self._rescan_all = True

    @property
    def source(self) -> EventSource:
        return self._state.source

    @property
    def needs_polling(self) -> bool:
        """Whether something can change with no event to say so."""
        return (
            self.is_offline
            or "" not in self.tree.children
            or bool(self.source.without_events(self.tree.children))
        )

    def configure(self, settings: Settings) -> None:
        previous, self._settings = self._settings, settings
        if settings is previous:
            return
        if settings.watcher != previous.watcher:
            self.source.close()
            self._state.source = self._open_source()
        if _what_is_watched(settings) != _what_is_watched(previous):
            self.coverage.configure(settings)
            self._rescan_all = True

    def mark(self, paths: Iterable[WorkspacePath]) -> None:
        if paths := [path for path in paths if not os.path.isabs(path)]:
            self.dirty.mark(paths, time.monotonic())
            self._on_dirty()

    def sweep(self, *, everything: bool = False, cores: int = 1) -> set[WorkspacePath]:
        """Finds dirty paths by stat: in the directories without events, or with `everything` in all."""
        started = time.monotonic()
        directories = (
            list(self.tree.children) if everything else self.source.without_events(self.tree.children)
        )
        if self.names.is_cached_by_spelling:
            dirty = sweep_by_listing(self.root, self.tree)
        else:
            dirty = self._sweeper.changed_children(self.tree, directories, list_all=everything, cores=cores)
        dirty |= sweep_paths(self.root, self.tree, [ROOT])
        if cores == 1 and not everything:
            self.sweep_cost_s = time.monotonic() - started
        return dirty | set(self.tree.unprotected) if everything else dirty

    def unmark_unchanged(self, paths: Collection[WorkspacePath]) -> None:
        """Drops the events of files that we have just written and verified, to spare reading them again."""
        self.source.drain()
        plain = [path for path in paths if path.rpartition("/")[2] not in (*MARKERS, ".gitignore")]
        self.dirty.discard(plain)
        self.mark(sweep_paths(self.root, self.tree, plain))

    def mark_changed_below(self, paths: Collection[WorkspacePath]) -> None:
        """A sweep of just these paths, their parents, and all that they hold."""
        inside = set(self._as_on_disk(path for path in paths if not os.path.isabs(path)))
        folders = [path for top in inside for path, _ in self.tree.walk(top) if path in self.tree.children]
        dirty = self._sweeper.changed_children(self.tree, folders, list_all=False, cores=CORES)
        dirty |= sweep_paths(self.root, self.tree, inside | {up for path in inside for up in ancestors(path)})
        self.dirty.mark(dirty, time.monotonic())

    def take_first_snapshot(self, sink: ContentSink, on_path: Callable[[Observation], None]) -> Tree:
        tree, limit, is_counted = Tree(), self._settings.max_files, False

        def observe(observation: Observation) -> None:
            nonlocal is_counted
            tree.put(observation.path, observation.now)
            if tree.files > limit:
                raise too_many_files(self.root, limit)
            if not is_counted and tree.files >= limit * _COUNT_AT_SHARE:
                is_counted = True
                if FileCount(self._state, limit).is_over():
                    raise too_many_files(self.root, limit)
            on_path(observation)

        FirstScan(self._state, sink, observe).run_whole()
        return tree

    def adopt(self, tree: Tree, *, is_current: bool) -> None:
        """`is_current` means that all changes since `tree` was made are marked dirty, so none is missed."""
        self.tree, self.has_tree, self._rescan_all = tree, True, not is_current

    def is_in_tree(self, path: WorkspacePath) -> bool:
        """Whether the tree knows what is at `path`, even if that is nothing."""
        return (
            self.has_tree and not os.path.isabs(path) and not isinstance(self.tree.entry(path), Unprotected)
        )

    def would_cover(self, path: WorkspacePath) -> bool:
        """Whether a small file there would be protected."""
        context = self._state.contexts.get(parent_of(path), PLAIN)
        return self.coverage.of_file(path, 0, context) is None

    def look(
        self,
        sink: ContentSink,
        boundary: Boundary,
        also: Iterable[WorkspacePath] = (),
        *,
        sweep: bool,
        is_claimed: AboutBurst = lambda path, for_s: False,
    ) -> Captured:
        """Brings the tree up to date. The paths in `also` are checked even if no event has named them.

        If it raises, the tree is as it was, and the paths stay dirty. So do those that found no room.
        """
        unstored = Unstored()
        self.source.drain()
        was_offline, self.is_offline = self.is_offline, is_unmounted(self.root, self._mount_point)
        if self.is_offline:
            return Captured([], set(), unstored)
        self._rescan_all |= was_offline
        if sweep and not self._rescan_all and self.needs_polling:
            self.dirty.mark(self.sweep(cores=CORES), time.monotonic())
        gap_s = self._settings.turn_gap_ms / 1000
        dirty, continuous = self.dirty.take(
            time.monotonic(), boundary, gap_s, partial(self._may_wait, boundary, is_claimed)
        )
        try:
            dirty |= sweep_paths(
                self.root, self.tree, [ROOT, *self.tree.hard_linked, *self._as_on_disk(also)]
            )
            dirty |= self._coverage_changes(dirty, boundary)
            changes = self._scan(dirty, sink, unstored)
        except BaseException:
            self.dirty.mark(dirty, time.monotonic())
            raise
        self._rescan_all = False
        self.dirty.mark(unstored.paths, time.monotonic())
        return Captured(changes, continuous, unstored, dirty)

    def require_online(self) -> None:
        if self.is_offline:
            message = f"the volume that holds {self.root} is not mounted"
            raise TurnbackError(ErrorKind.NOT_READY, message, f"mount {self._mount_point} again")

    def close(self) -> None:
        self.source.close()

    def _as_on_disk(self, paths: Iterable[WorkspacePath]) -> Iterable[WorkspacePath]:
        return paths if self.names.rules.is_exact else map(Spellings(self.names).of, paths)

    def _scan(self, dirty: set[WorkspacePath], sink: ContentSink, unstored: Unstored) -> list[Observation]:
        observations: list[Observation] = []
        if dirty:
            Scan(self._state, self.tree, sink, observations.append, unstored).run(dirty)
        # A write through one name of a file gives no event for its other names.
        linked = {
            now.inode
            for path, _, now, *_ in observations
            if now and now.has_hard_links and path not in self.tree.hard_linked
        }
        others = set(self.tree.paths_with_inodes(linked)) if linked else set()
        # A write to a database's log likewise gives no event for the database.
        others.update(filter(None, (database_of(seen.path) for seen in observations)))
        if others and (others := others - {seen.path for seen in observations}):
            Scan(self._state, self.tree, sink, observations.append, unstored).run(others)
        for observation in observations:
            self.tree.put(observation.path, observation.now)
        return [observation for observation in observations if observation.is_change]

    def _coverage_changes(self, dirty: set[WorkspacePath], boundary: Boundary) -> set[WorkspacePath]:
        """The paths that did not change themselves, but may be covered differently now."""
        affected = set()
        if self.names.refresh(remounted=self._rescan_all or "" in dirty):
            self.coverage.follow_name_rules(self._settings)
            self._rescan_all = True
        # A `git init` above the root gives no event here.
        is_awaited = boundary == Boundary.TURN and self.coverage.repository is None
        is_touched = self._rescan_all or not self.names.rules.keys(dirty).isdisjoint(("", ".git"))
        if (is_awaited or is_touched) and self.coverage.find_repository_again():
            self._rescan_all = True
        if self.coverage.ignore_rules.refresh() or self._rescan_all:
            affected.add(ROOT)
        if self.coverage.tracked.refresh():
            affected.update(self.tree.unprotected)
        for path in dirty:
            directory, name = split_path(path)
            controls = self.coverage.control_names([name])
            if directory not in self.tree.children:
                directory = next((above for above in ancestors(path) if above in self.tree.children), ROOT)
            elif (controls & MARKERS and directory and self._came_or_went(path)) or (
                ".gitignore" in controls and self.coverage.ignore_rules.reload(directory)
            ):
                affected.add(directory)
            folder = self._state.contexts.get(directory, PLAIN).limited_by
            if folder and folder not in affected and self._state.ignored_folders.is_pushed_over(folder, path):
                affected.add(folder)
        return affected

    def _may_wait(
        self, boundary: Boundary, is_claimed: AboutBurst, path: WorkspacePath, for_s: float
    ) -> bool:
        """Whether a file that is written continuously can be left until a turn begins or ends.

        It cannot if a call claims it, or may have deleted it, cut it short or replaced a database, since the
        call must get the credit.
        """
        if not self.coverage.is_ignored(path) or is_claimed(path, for_s):
            return False
        main = disk_path(self.root, database_of(path) or path)
        try:
            size = lstat(main).st_size
        except OSError:
            return boundary == Boundary.NONE
        known = self.tree.get(database_of(path) or path)
        if known and isinstance(known.entry, File) and 2 * size < known.entry.size:
            return boundary == Boundary.NONE
        return boundary == Boundary.NONE or size > IGNORED_FILE_BYTES or not is_database(main, size)

    def _came_or_went(self, path: WorkspacePath) -> bool:
        return lexists(disk_path(self.root, path)) != (self.tree.get(path) is not None)

    def _open_source(self) -> EventSource:
        try:
            if self._settings.watcher == "scan" or is_remote(self.root):
                return EventSource()
            if sys.platform == "linux":
                from turnbackd.watching.inotify import InotifySource

                return InotifySource(self.root, self.mark)
            # FSEvents fails to start with these. It only gives hints, so the scan does without.
            with suppress(RuntimeError, SystemError):
                return HintSource(self.root, self.mark)
            return EventSource()
        except OSError as error:
            return EventSource(
                Problem(
                    kind="inotify_limit",
                    message=f"file events are not available ({error.strerror}), so the workspace is scanned",
                    hint="on Linux, raise the limit: `sudo sysctl fs.inotify.max_user_instances=1024`",
                )
            )


def too_many_files(root: AbsolutePath, limit: int) -> TurnbackError:
    return TurnbackError(
        ErrorKind.LIMIT,
        f"{root} has more than the limit of {limit:,} files",
        "watch a smaller folder, `exclude` part of this one, or raise `max_files` in your config.toml",
    )


def _what_is_watched(settings: Settings) -> tuple[object, ...]:
    return settings.watcher, settings.max_file_size, settings.include, settings.exclude
