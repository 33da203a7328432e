"""Keeps count of what git-ignored folders hold, so that a data set is left out before any of it is stored."""

import os
import stat as kinds
from contextlib import suppress
from dataclasses import dataclass

from turnbackd.paths import AbsolutePath, WorkspacePath, child_path, disk_path
from turnbackd.paths.long_paths import listdir, lstat, opened_directory
from turnbackd.watching.coverage import IGNORED_FOLDER_BYTES, IGNORED_FOLDER_FILES, Context, Coverage


@dataclass
class _Usage:
    context: Context
    files: int = 0
    size: int = 0

    @property
    def is_over(self) -> bool:
        return self.files > IGNORED_FOLDER_FILES or self.size > IGNORED_FOLDER_BYTES

    def add(self, size: int) -> None:
        self.files += 1
        self.size += size


class IgnoredFolders:
    def __init__(self, root: AbsolutePath, coverage: Coverage) -> None:
        self._root = root
        self._coverage = coverage
        # These are upper bounds, since a rewritten file counts again. One that is over the limit is
        # recounted.
        self._usage: dict[WorkspacePath, _Usage] = {}

    def is_over(self, folder: WorkspacePath, context: Context) -> bool:
        """Counts only what would be stored, and stops at the limit."""
        usage = self._usage[folder] = _Usage(context)
        pending = [(folder, context)]
        while pending and not usage.is_over:
            directory, context = pending.pop()
            with suppress(OSError):
                pending += self._count(directory, context, usage)
        return usage.is_over

    def is_pushed_over(self, folder: WorkspacePath, changed_path: WorkspacePath) -> bool:
        usage = self._usage[folder]
        if usage.is_over:
            return False
        try:
            stat = lstat(disk_path(self._root, changed_path))
        except OSError:
            return False
        usage.add(stat.st_size)
        return (usage.is_over or kinds.S_ISDIR(stat.st_mode)) and self.is_over(folder, usage.context)

    def _count(
        self, directory: WorkspacePath, context: Context, usage: _Usage
    ) -> list[tuple[WorkspacePath, Context]]:
        subdirectories = []
        with opened_directory(disk_path(self._root, directory)) as opened, os.scandir(opened) as children:
            for child in children:
                path = child_path(directory, child.name)
                if child.is_dir(follow_symlinks=False):
                    inner = self._coverage.of_directory(path, listdir(disk_path(self._root, path)), context)
                    if isinstance(inner, Context):
                        subdirectories.append((path, inner))
                elif context.ignored or self._coverage.ignore_rules.matches(path, False):
                    size = child.stat(follow_symlinks=False).st_size
                    if self._coverage.of_file(path, size, context) is None:
                        usage.add(size)
                if usage.is_over:
                    break
        return subdirectories
