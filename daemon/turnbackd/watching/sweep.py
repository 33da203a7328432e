"""Finds dirty paths by stat alone, where events cannot be relied on. Safe beside the tree's writer."""

import os
import stat as kinds
import time
from collections.abc import Iterable

from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath, child_path, disk_path
from turnbackd.paths.long_paths import listdir, lstat
from turnbackd.storage.entries import Directory
from turnbackd.watching.reading import DIRECTORY_FLAGS
from turnbackd.watching.stamps import Expected, directory_stamp, file_stamp, trusted_stamp
from turnbackd.watching.stat_helpers import shared_mismatches
from turnbackd.watching.tree import Known, Tree
from turnbackd.watching.volumes import is_remote


class Sweeper:
    """Listing a directory costs more than a stat of all its files, so it is done only if its times moved.

    On a local disk, every name that comes or goes moves them. Network and FUSE mounts make no such promise,
    and the root of a FAT volume has no times, so those mounts and all roots are always listed.
    """

    def __init__(self, root: AbsolutePath) -> None:
        self._root = root
        self._local_devices: dict[int, bool] = {}
        # Each directory's stamp and number of names, when it last agreed with the tree.
        self._listed: dict[WorkspacePath, tuple[int, int]] = {}

    def changed_children(
        self, tree: Tree, directories: list[WorkspacePath], *, list_all: bool, cores: int
    ) -> set[WorkspacePath]:
        """The children of `directories` that came, went or changed. Parents should come first."""
        if list_all:
            self._listed = {}
        dirty: set[WorkspacePath] = set()
        stats: dict[WorkspacePath, os.stat_result] = {}
        started_ns = time.time_ns()
        try:
            root = os.open(self._root, DIRECTORY_FLAGS)
        except OSError:
            return {ROOT} if directories else dirty
        try:
            splits = [_split(tree, directory) for directory in directories]
            found = shared_mismatches(root, [expected for expected, _ in splits], cores)
            for directory, (_, subdirectories), differing in zip(directories, splits, found, strict=True):
                if (children := tree.children.get(directory)) is None:
                    continue
                for name in subdirectories + differing:
                    path, known = child_path(directory, name), children.get(name)
                    if not (known and (stat := _unchanged(root, path, known))):
                        dirty.add(path)
                    elif kinds.S_ISDIR(stat.st_mode) and not (list_all or known.is_mount_point):
                        stats[path] = stat
                own = stats.pop(directory, None)
                if not (own and self._listed.get(directory) == (file_stamp(own), len(children))):
                    dirty.update(self._list(directory, children.copy(), own, started_ns))
        finally:
            os.close(root)
        return dirty

    def _list(
        self,
        directory: WorkspacePath,
        children: dict[str, Known],
        stat: os.stat_result | None,
        stat_at_ns: int,
    ) -> list[WorkspacePath]:
        path = disk_path(self._root, directory)
        try:
            unmatched = children.keys() ^ listdir(path)
        except OSError:
            return [directory]
        if stat and not unmatched and stat.st_ctime_ns < stat_at_ns:
            if stat.st_dev not in self._local_devices:
                self._local_devices[stat.st_dev] = not is_remote(path)
            if self._local_devices[stat.st_dev]:
                self._listed[directory] = (trusted_stamp(stat, stat_at_ns), len(children))
        return [child_path(directory, name) for name in unmatched]


def _split(tree: Tree, directory: WorkspacePath) -> tuple[Expected, list[str]]:
    """The expected stamps of a directory's files, and the names of its subdirectories."""
    names, stamps, subdirectories = [], [], []
    for name, known in tree.children.get(directory, {}).copy().items():
        if type(known.entry) is Directory:
            subdirectories.append(name)
        else:
            names.append(name)
            stamps.append(known.stamp)
    return (child_path(directory, ""), "/".join(names), stamps), subdirectories


def _unchanged(root: int, path: WorkspacePath, known: Known) -> os.stat_result | None:
    """Its stat, if that is as the tree knows it. Unlike `mismatches`, this reaches a path of any length."""
    try:
        stat = lstat(path, root)
    except OSError:
        return None
    return stat if known.stamp == _stamp(stat) else None


def _stamp(stat: os.stat_result) -> int:
    return directory_stamp(stat) if kinds.S_ISDIR(stat.st_mode) else file_stamp(stat)


def sweep_paths(root: AbsolutePath, tree: Tree, paths: Iterable[WorkspacePath]) -> set[WorkspacePath]:
    dirty = set()
    for path in paths:
        known = tree.get(path)
        try:
            stat = lstat(disk_path(root, path))
        except OSError:
            if known:
                dirty.add(path)
        else:
            if not known or known.stamp != _stamp(stat):
                dirty.add(path)
    return dirty
