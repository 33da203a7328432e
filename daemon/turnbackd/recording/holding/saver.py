"""Stores paths that the tree does not cover, each in the quickest safe way, and counts what it cannot."""

import math
import os
import stat as kinds
import time
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.unsaved import Cause, Loss
from turnbackd.paths import AbsolutePath, WorkspacePath, child_path, disk_path
from turnbackd.paths.long_paths import listdir, lstat
from turnbackd.storage.entries import LARGE, Directory, Kept, Reason, Unprotected
from turnbackd.storage.kept_files import Way
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.coverage import IGNORED_FILE_BYTES, is_derived_folder
from turnbackd.watching.databases import is_database, is_stored_with_its_database
from turnbackd.watching.fuse_cache import refresh_content, refresh_stats
from turnbackd.watching.reading import read_path
from turnbackd.watching.stamps import file_stamp, trusted_stamp
from turnbackd.watching.tree import Known

# Reading a file is better than linking it: stored content can be merged, and is not the first to go when
# space is short. After this much time or this many bytes, the remaining files are linked.
_READING_S = 1.5
_READ_BYTES = 64 * 1024 * 1024
# The bytes a second of a slow disk, to estimate whether a file can be saved before the deadline.
_SLOW_READ, _SLOW_COPY = 40e6, 150e6


class Listing(NamedTuple):
    stamp: int
    names: frozenset[str]


class Found(NamedTuple):
    path: WorkspacePath
    stat: os.stat_result
    # Set for a folder in which new files should be noticed.
    listing: Listing | None = None


class Saver:
    """Saves the paths of one owner. `deadline` is on the monotonic clock."""

    def __init__(
        self, capture: Capture, objects: ObjectWriter, deadline: float = math.inf, *, only_links: bool = False
    ) -> None:
        self.losses: dict[Cause, Loss] = {}
        self.deadline = deadline
        self.capture = capture
        self._objects = objects
        self._only_links = only_links
        self._reads_until = time.monotonic() + _READING_S
        self._read_bytes = 0
        self._is_full = False
        # The total size of the files to be linked. Reset once the store has said whether they fit.
        self._expected_bytes = 0
        self._links_fit = True

    @property
    def is_late(self) -> bool:
        return time.monotonic() > self.deadline

    def stat(self, path: WorkspacePath) -> os.stat_result | None:
        try:
            return lstat(disk_path(self.capture.root, path))
        except OSError:
            return None

    def is_gone(self, path: WorkspacePath) -> bool:
        """False for a path that only cannot be reached, since that is no deletion."""
        try:
            lstat(disk_path(self.capture.root, path))
        except OSError as error:
            return isinstance(error, FileNotFoundError | NotADirectoryError)
        return False

    def listing(self, path: WorkspacePath, stat: os.stat_result) -> Listing | None:
        stamp = trusted_stamp(stat, time.time_ns())
        try:
            return Listing(stamp, frozenset(listdir(disk_path(self.capture.root, path))))
        except OSError:
            return None

    def walk(self, top: WorkspacePath, only: str | None = None, *, with_git: bool = True) -> Iterator[Found]:
        """All below `top` but dependencies and caches, parents first. `only` is a glob for the files."""
        pending = [(top, only is None)]
        while pending:
            if self.is_late:
                self.record_unsaved("time", top, is_partial=True)
                return
            path, is_wanted = pending.pop()
            name = path.rpartition("/")[2]
            if (stat := self.stat(path)) is None or (name == ".git" and not with_git):
                continue
            is_wanted = is_wanted or fnmatchcase(f"/{path.lower()}", f"*/{only}".lower())
            if not kinds.S_ISDIR(stat.st_mode):
                if is_wanted:
                    yield Found(path, stat)
            elif (listing := self.listing(path, stat)) is None:
                self.record_unsaved("unreadable", path)
            elif not (is_derived_folder(name, listing.names, ignored=False) or self._is_left_out(path)):
                yield Found(path, stat, listing if is_wanted else None)
                pending += [(child_path(path, each), is_wanted) for each in listing.names]

    def expect(self, found: list[Found]) -> None:
        """Announces files to be linked. A link takes space once its original is deleted, so all must fit."""
        self._expected_bytes = sum(each.stat.st_blocks * 512 for each in found)
        self._links_fit = True

    def save(self, path: WorkspacePath, stat: os.stat_result, *, in_place: bool = False) -> Known | None:
        """None if there is nothing to store. `in_place` means that a write would change a link as well."""
        coverage, absolute = self.capture.coverage, disk_path(self.capture.root, path)
        is_file = kinds.S_ISREG(stat.st_mode)
        if coverage.is_excluded(path, is_dir=kinds.S_ISDIR(stat.st_mode)):
            return self._unsaved("excluded", path, stat) if is_file else None
        if not is_file:
            return read_path(absolute, self._objects)
        if self.is_late:
            return self._unsaved("time", path, stat)
        if is_stored_with_its_database(absolute, coverage.max_file_size):
            return None
        try:
            known = self._save_file(path, stat, in_place)
        except TurnbackError as error:
            self._is_full |= error.kind == ErrorKind.DISK_FULL
            causes: dict[str, Cause] = {ErrorKind.DISK_FULL: "room", ErrorKind.LIMIT: "time"}
            return self._unsaved(causes.get(error.kind, "unreadable"), path, stat)
        if known is None:
            return self._unsaved("room" if self._is_full or not self._links_fit else "time", path, stat)
        if isinstance(known.entry, Unprotected):
            return self._unsaved("time" if known.entry.reason == Reason.BUSY else "unreadable", path, stat)
        return known

    def read(self, path: WorkspacePath, last: Known | None = None) -> Known | None:
        """Stores a file's content, as far as the settings allow. Unlike `save`, it never links."""
        absolute, is_cached = disk_path(self.capture.root, path), self.capture.names.is_cached_by_spelling
        if is_cached:
            refresh_stats([absolute])
        if (stat := self.stat(path)) is None:
            return None if self.is_gone(path) else Known(Unprotected(Reason.UNREADABLE))
        if last and last.stamp == file_stamp(stat):
            return last
        if reason := self.capture.coverage.of_held(path, stat.st_size):
            return Known(Unprotected(reason))
        if is_cached and kinds.S_ISREG(stat.st_mode):
            refresh_content(absolute)
        known = read_path(absolute, self._objects)
        return Known(Unprotected(Reason.FOLDER)) if known and isinstance(known.entry, Directory) else known

    def keep_whole(self, absolute: AbsolutePath, stat: os.stat_result, *ways: Way) -> Known:
        kept = self._objects.keep_large(absolute, stat, ways, self.deadline, is_provisional=self._only_links)
        # Stat again, since making a link changes the file's ctime.
        return Known(
            kept,
            file_stamp(now) if (now := self.stat(WorkspacePath(absolute))) and kept.describes(now) else 0,
        )

    def record_unsaved(
        self, cause: Cause, path: WorkspacePath | AbsolutePath, size: int = 0, *, is_partial: bool = False
    ) -> None:
        loss = self.losses.setdefault(cause, Loss(cause, disk_path(self.capture.root, WorkspacePath(path))))
        loss.files += not is_partial
        loss.size += size
        loss.is_partial |= is_partial

    def _save_file(self, path: WorkspacePath, stat: os.stat_result, in_place: bool) -> Known | None:
        """Reads, links or copies the file. A large one is always kept whole, so that its records compare."""
        size, now, absolute = stat.st_size, time.monotonic(), disk_path(self.capture.root, path)
        is_readable = size <= self.capture.coverage.max_file_size and not self._is_full
        is_readable = is_readable and now + size / _SLOW_READ < self.deadline
        is_quick = size <= IGNORED_FILE_BYTES and self._read_bytes < _READ_BYTES and now < self._reads_until
        in_tree = self.capture.tree.entry(path) if not os.path.isabs(path) else None
        is_large = self._only_links or (isinstance(in_tree, Unprotected) and in_tree.reason in LARGE)
        may_copy = (
            math.isfinite(self.deadline) and now + size / _SLOW_COPY < self.deadline and not self._is_full
        )
        if not (is_readable and (is_database(absolute, size) or (is_quick and not is_large))):
            ways = [Way.CLONE, *([Way.COPY] if may_copy else [])] if in_place else [Way.CLONE, Way.LINK]
            try:
                if self._objects.can_link(stat) and self._has_room_for_links():
                    return self.keep_whole(absolute, stat, *ways)
            except TurnbackError as error:
                if error.kind != ErrorKind.IO_ERROR and not is_readable:
                    raise
            if self._only_links:
                return None
        if is_readable:
            self._read_bytes += size
            return read_path(absolute, self._objects)
        return self.keep_whole(absolute, stat, Way.COPY) if may_copy and self._links_fit else None

    def _has_room_for_links(self) -> bool:
        if self._expected_bytes:
            size, self._expected_bytes = self._expected_bytes, 0
            self._links_fit = self._objects.has_room_for(size)
        return self._links_fit

    def _is_left_out(self, path: WorkspacePath) -> bool:
        """True for Turnback's own store, and for the workspace's root, whose files the tree has."""
        absolute = disk_path(self.capture.root, path)
        return absolute == self.capture.coverage.state_dir or (
            path != "" and absolute == self.capture.root and self.capture.coverage.covers_a_tree
        )

    def _unsaved(self, cause: Cause, path: WorkspacePath, stat: os.stat_result) -> Known:
        self.record_unsaved(cause, path, stat.st_size)
        reasons = {"excluded": Reason.EXCLUDED, "unreadable": Reason.UNREADABLE}
        return Known(Unprotected(reasons.get(cause, Reason.UNSAVED)), file_stamp(stat))


def same_file(kept: Kept, stat: os.stat_result) -> Known | None:
    """The kept copy with the file's new mode, if the content is unchanged. Otherwise None."""
    return Known(kept.with_mode(stat), file_stamp(stat)) if kept.describes(stat) else None
