"""Changes the spelling of files' and folders' names, keeping their inodes.

On Linux, renaming `a` to `A` does nothing where the two are one name, so each goes by way of a third.
"""

import stat as kinds
from collections.abc import Iterator
from contextlib import contextmanager
from posixpath import basename
from typing import NamedTuple

from turnbackd.paths import AbsolutePath, child_path, parent_of
from turnbackd.paths.long_paths import listdir, lstat
from turnbackd.paths.names import LOOSEST
from turnbackd.storage.disk import Disk
from turnbackd.undo.apply.directories import (
    OWNER_ACCESS,
    changed_meanwhile,
    is_real_directory,
    require_real_directory,
)
from turnbackd.undo.plan.model import Step
from turnbackd.watching.coverage import TEMPORARY_PREFIX


class _Rename(NamedTuple):
    old: str
    between: str
    new: str


class Renamer:
    """Takes steps in the order of their paths, parents first."""

    def __init__(self, disk: Disk, temporaries: str) -> None:
        self._disk = disk
        # Not the prefix of temporary files: those are never stored, and this may be a user's only copy.
        self._prefix = f".turnback-renaming-{temporaries.removeprefix(TEMPORARY_PREFIX)}"

    def rename(self, steps: list[Step[AbsolutePath]]) -> None:
        """Renames the deepest first, so that each path is still where its step says."""
        for directory, renames in reversed(self._by_directory(steps)):
            require_real_directory(directory)
            listed = set(listdir(directory))
            with self._writing_in(directory):
                for old, between, new in renames:
                    if old not in listed or new in listed:
                        raise changed_meanwhile(child_path(directory, old))
                    self._move(directory, old, between)
                    self._move(directory, between, new)

    def roll_back(self, steps: list[Step[AbsolutePath]]) -> None:
        """Takes back whatever part of `rename` was done."""
        for directory, renames in self._by_directory(steps):
            if not is_real_directory(directory):
                continue
            listed = set(listdir(directory))
            taken = LOOSEST.keys(listed)
            with self._writing_in(directory):
                for old, between, new in renames:
                    if between in listed:
                        # If someone has used the name since, both files stay.
                        if LOOSEST.key(old) not in taken:
                            self._move(directory, between, old)
                    elif new in listed and old not in listed:
                        self._move(directory, new, between)
                        self._move(directory, between, old)

    def _by_directory(self, steps: list[Step[AbsolutePath]]) -> list[tuple[AbsolutePath, list[_Rename]]]:
        renames: dict[AbsolutePath, list[_Rename]] = {}
        for number, step in enumerate(steps):
            if step.new_name:
                rename = _Rename(basename(step.path), f"{self._prefix}{number}", step.new_name)
                renames.setdefault(parent_of(step.path), []).append(rename)
        return sorted(renames.items())

    def _move(self, directory: AbsolutePath, source: str, destination: str) -> None:
        self._disk.rename(child_path(directory, source), child_path(directory, destination))

    @contextmanager
    def _writing_in(self, directory: AbsolutePath) -> Iterator[None]:
        """Makes the directory writable for a while. After a failure, the rollback restores its mode."""
        mode = kinds.S_IMODE(lstat(directory).st_mode)
        is_read_only = mode | OWNER_ACCESS != mode
        if is_read_only:
            self._disk.chmod(directory, mode | OWNER_ACCESS)
        yield
        if is_read_only:
            self._disk.chmod(directory, mode)
        self._disk.sync(directory)
