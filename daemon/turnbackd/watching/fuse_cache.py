"""Gets past Linux's cache on a FUSE volume that ignores case, such as exFAT or NTFS.

The kernel takes each spelling there for a file of its own. After a write to `readme.md`, it goes on giving
the old size and times of `README.md` for a second, and perhaps its old content for longer.
"""

import ctypes
import os
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath, child_path, disk_path
from turnbackd.paths.long_paths import listdir, open_path, shortened
from turnbackd.watching.names import Names, Spellings
from turnbackd.watching.reading import FILE_FLAGS
from turnbackd.watching.sweep import sweep_paths
from turnbackd.watching.tree import Tree

_CACHED_S = 1.1
# From <linux/fcntl.h> and <linux/stat.h>.
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_STATX_FORCE_SYNC = -100, 0x100, 0x2000
_STATX_BASIC_STATS, _STATX_BYTES = 0x7FF, 256
_statx = getattr(ctypes.CDLL(None), "statx", None)


def sweep_by_listing(root: AbsolutePath, tree: Tree) -> set[WorkspacePath]:
    """The dirty paths. It asks only for names that are listed.

    A stat of a file's earlier spelling would leave that in the cache, and once the file had gone, another
    program could not create one of that spelling for a second.
    """
    dirty, pending = set(), [ROOT] if ROOT in tree.children else []
    while pending:
        directory = pending.pop()
        try:
            listed = set(listdir(disk_path(root, directory)))
        except OSError:
            dirty.add(directory)
            continue
        known = tree.children.get(directory, {}).copy().keys()
        kept = [child_path(directory, name) for name in listed & known]
        refresh_stats(disk_path(root, path) for path in kept)
        changed = sweep_paths(root, tree, kept)
        dirty |= changed | {child_path(directory, name) for name in listed ^ known}
        pending += [path for path in kept if path in tree.children]
    return dirty


def outlast_other_spellings(paths: Iterable[WorkspacePath], names: Names) -> None:
    """Waits until the kernel forgets the spellings just looked up, or `rm -r D; touch d` would fail."""
    spellings = Spellings(names)
    if names.is_cached_by_spelling and any(spellings.of(path) != path for path in paths):
        time.sleep(_CACHED_S)


def refresh_stats(paths: Iterable[AbsolutePath]) -> None:
    """Drops the cached stat of each path."""
    if _statx:
        answer, flags = ctypes.create_string_buffer(_STATX_BYTES), _AT_SYMLINK_NOFOLLOW | _AT_STATX_FORCE_SYNC
        for path in paths:
            with suppress(OSError), shortened(path) as (name, directory):
                start = _AT_FDCWD if directory is None else directory
                _statx(start, os.fsencode(name), flags, _STATX_BASIC_STATS, answer)


def refresh_content(path: AbsolutePath) -> None:
    """Drops the cached content of a regular file."""
    if sys.platform == "linux":
        with suppress(OSError):
            descriptor = open_path(path, FILE_FLAGS)
            try:
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            finally:
                os.close(descriptor)
