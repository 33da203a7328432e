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
from turnbackd.paths.icloud import is_dataless
from turnbackd.paths.long_paths import listdir, lstat
from turnbackd.storage.copying import can_copy_by, room_for
from turnbackd.storage.entries import LARGE, Directory, Kept, Reason, Unprotected
from turnbackd.storage.kept_files import Way
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.coverage import IGNORED_FILE_BYTES, is_derived_folder
from turnbackd.watching.databases import is_database, is_in_use, is_stored_with_its_database
from turnbackd.watching.fuse_cache import refresh_content, refresh_stats
from turnbackd.watching.reading import read_path
from turnbackd.watching.stamps import file_stamp, trusted_stamp
from turnbackd.watching.tree import Known

# Reading a file is better than keeping it whole: stored content can be merged, and does not go first when
# space is short. After this much time or this many bytes, the remaining files are kept whole.
_READING_S = 1.5
_READ_BYTES = 64 * 1024 * 1024
# The bytes a second at which a slow machine stores content.
_SLOW_READ = 40e6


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
        self, capture: Capture, objects: ObjectWriter, deadline: float = math.inf, *, may_link: bool = False
    ) -> None:
        """`may_link` means that the command runs no program that could mind a second hard link."""
        self.losses: dict[Cause, Loss] = {}
        self.deadline = deadline
        self.capture = capture
        self._objects = objects
        self._large = objects.store.large
        self._may_link = may_link
        self._reads_until = time.monotonic() + _READING_S
        self._read_bytes = 0
        self._is_full = False
        # The files that may have to be kept whole. Reset once the store has said whether they fit.
        self._expected: list[Found] = []
        self._all_fit = True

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
            elif is_dataless(stat):
                self.record_unsaved("in-cloud", path, is_partial=True)
            elif (listing := self.listing(path, stat)) is None:
                self.record_unsaved("unreadable", path)
            elif not (is_derived_folder(name, listing.names, ignored=False) or self._is_left_out(path)):
                yield Found(path, stat, listing if is_wanted else None)
                pending += [(child_path(path, each), is_wanted) for each in listing.names]

    def expect(self, found: list[Found]) -> None:
        """Announces files to be kept. A link too takes space once its original goes, so all must fit."""
        self._expected = found
        self._all_fit = True

    def save(
        self, path: WorkspacePath, stat: os.stat_result, *, in_place: bool = False, rewritten_ns: int = 0
    ) -> Known | None:
        """None if there is nothing to store. `in_place` means that a write would change a link as well."""
        coverage, absolute = self.capture.coverage, disk_path(self.capture.root, path)
        is_file = kinds.S_ISREG(stat.st_mode)
        if coverage.is_excluded(path, is_dir=kinds.S_ISDIR(stat.st_mode)):
            return self._unsaved("excluded", path, stat) if is_file else None
        if not is_file:
            return read_path(absolute, self._objects)
        if is_dataless(stat):
            return self._unsaved("in-cloud", path, stat)
        if self.is_late:
            return self._unsaved("time", path, stat)
        if is_stored_with_its_database(absolute, coverage.max_file_size):
            return None
        try:
            known = self.save_file(path, stat, in_place, rewritten_ns)
        except TurnbackError as error:
            self._is_full |= error.kind == ErrorKind.DISK_FULL
            causes: dict[str, Cause] = {ErrorKind.DISK_FULL: "room", ErrorKind.LIMIT: "time"}
            return self._unsaved(causes.get(error.kind, "unreadable"), path, stat)
        if known is None:
            return self._unsaved("room" if self._is_full or not self._all_fit else "time", path, stat)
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

    def note(self, stat: os.stat_result, rewritten_ns: int = 0) -> Known:
        """The file's version, whether or not there is a copy of it."""
        return Known(self._large.entry_for(stat, rewritten_ns), file_stamp(stat))

    def keep_whole(self, absolute: AbsolutePath, stat: os.stat_result, entry: Kept, *ways: Way) -> Known:
        self._objects.will_keep(entry.name)
        self._large.add(absolute, stat, entry, ways, self.capture.root, self.deadline)
        # Stat again, since making a link changes the file's ctime.
        now = self.stat(WorkspacePath(absolute))
        return Known(entry, file_stamp(now) if now and entry.describes(now) else 0)

    def save_changed(self, path: WorkspacePath, old: Known | None, stat: os.stat_result) -> Known | None:
        """Like `save`, for a path whose stamp is no longer that of `old`."""
        kept = old.entry if old else None
        if not (old and isinstance(kept, Kept) and kept.describes(stat)) or is_dataless(stat):
            return self.save(path, stat)
        absolute = disk_path(self.capture.root, path)
        if old.stamp == file_stamp(stat) or self._large.has_same_content(kept, absolute):
            return Known(kept.with_mode(stat), file_stamp(stat))
        return self.save(path, stat, rewritten_ns=stat.st_ctime_ns)

    def record_unsaved(
        self, cause: Cause, path: WorkspacePath | AbsolutePath, size: int = 0, *, is_partial: bool = False
    ) -> None:
        loss = self.losses.setdefault(cause, Loss(cause, disk_path(self.capture.root, WorkspacePath(path))))
        loss.files += not is_partial
        loss.size += size
        loss.is_partial |= is_partial

    def save_file(
        self, path: WorkspacePath, stat: os.stat_result, in_place: bool, rewritten_ns: int
    ) -> Known | None:
        """Reads the file or keeps it whole. A large one is never read, so that its records compare."""
        size, now, absolute = stat.st_size, time.monotonic(), disk_path(self.capture.root, path)
        is_readable = size <= self.capture.coverage.max_file_size and not self._is_full
        is_readable = is_readable and now + size / _SLOW_READ < self.deadline
        is_quick = size <= IGNORED_FILE_BYTES and self._read_bytes < _READ_BYTES and now < self._reads_until
        in_tree = self.capture.tree.entry(path) if not os.path.isabs(path) else None
        is_large = isinstance(in_tree, Unprotected) and in_tree.reason in LARGE
        if not (is_readable and (is_database(absolute, size) or (is_quick and not is_large))):
            entry = self._large.entry_for(stat, rewritten_ns)
            if math.isinf(self.deadline):
                # This is what a change left, and nothing is about to destroy it.
                return self._borrowed(absolute, stat, entry) or self.note(stat, rewritten_ns)
            if is_in_use(absolute, size):
                return Known(Unprotected(Reason.BUSY))
            try:
                if self._has_room() and (known := self._kept_or_borrowed(absolute, stat, entry, in_place)):
                    return Known(Unprotected(Reason.BUSY)) if is_in_use(absolute, size) else known
            except TurnbackError:
                if not is_readable:
                    raise
        if not is_readable:
            return None
        self._read_bytes += size
        return read_path(absolute, self._objects)

    def _kept_or_borrowed(
        self, absolute: AbsolutePath, stat: os.stat_result, entry: Kept, in_place: bool
    ) -> Known | None:
        """A link is the last resort, unless it is known to be harmless."""
        may_link = not in_place and self._objects.can_link(stat)

        def kept(*ways: Way) -> Known | None:
            try:
                return self.keep_whole(absolute, stat, entry, *ways)
            except TurnbackError as error:
                if error.kind != ErrorKind.IO_ERROR or Way.COPY in ways:
                    raise
                return None

        if known := kept(Way.CLONE, Way.LINK) if may_link and self._may_link else kept(Way.CLONE):
            return known
        # A copy outlasts a crash of the daemon. Where a link could stand in, it is worth only a short wait.
        until = min(self._reads_until, self.deadline) if may_link else self.deadline
        if can_copy_by(until, room_for(stat)) and not self._is_full:
            return kept(Way.COPY)
        if in_place:
            return None
        return self._borrowed(absolute, stat, entry) or (kept(Way.LINK) if may_link else None)

    def save_before_append(self, path: WorkspacePath, stat: os.stat_result) -> Known | None:
        """Holds a large file open and copies nothing. None if it has to be saved as any other."""
        absolute, entry = disk_path(self.capture.root, path), self._large.entry_for(stat)
        if (
            not kinds.S_ISREG(stat.st_mode)
            or is_dataless(stat)
            or self.capture.coverage.of_held(path, stat.st_size) != Reason.TOO_LARGE
        ):
            return None
        return None if self._large.has_copy(entry) else self._borrowed(absolute, stat, entry)

    def _borrowed(self, absolute: AbsolutePath, stat: os.stat_result, entry: Kept) -> Known | None:
        self._objects.will_keep(entry.name)
        if not self._large.borrow(absolute, entry, self.capture.root):
            return None
        self._large.account_for(entry)
        return Known(entry, file_stamp(stat))

    def _has_room(self) -> bool:
        if self._expected:
            found, self._expected = self._expected, []
            entries = [self._large.entry_for(each.stat) for each in found]
            size = sum(room_for(each.stat) for each in found)
            self._all_fit = self._objects.has_room_for(size, as_large_files=True)
            if self._all_fit:
                # All at once, since each has to be synced.
                self._objects.reserve(entry.name for entry in entries)
                self._large.take_spares(entries)
        return self._all_fit

    def _is_left_out(self, path: WorkspacePath) -> bool:
        """True for Turnback's own store, and for the workspace's root, whose files the tree has."""
        absolute = disk_path(self.capture.root, path)
        return absolute == self.capture.coverage.state_dir or (
            path != "" and absolute == self.capture.root and self.capture.coverage.covers_a_tree
        )

    def _unsaved(self, cause: Cause, path: WorkspacePath, stat: os.stat_result) -> Known:
        self.record_unsaved(cause, path, stat.st_size)
        reasons = {"excluded": Reason.EXCLUDED, "unreadable": Reason.UNREADABLE, "in-cloud": Reason.IN_CLOUD}
        return Known(Unprotected(reasons.get(cause, Reason.UNSAVED)), file_stamp(stat))
