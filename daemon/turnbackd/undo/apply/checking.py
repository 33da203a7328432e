"""Checks that each path is as planned just before it is written, and as written afterwards.

A file whose content is known, and whose stat data has not changed since, is not read again.
"""

import marshal
import stat as kinds
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from turnbackd.paths import AbsolutePath, parent_of
from turnbackd.paths.long_paths import lstat
from turnbackd.storage.entries import Directory, Entry, File, Kept
from turnbackd.storage.packing import CHUNK_BYTES
from turnbackd.undo.apply import hashing_helper
from turnbackd.undo.apply.directories import changed_meanwhile, require_real_directory
from turnbackd.undo.plan.model import LARGE_PLAN, Step
from turnbackd.watching.reading import HashOnly, read_path
from turnbackd.watching.stamps import is_settled, trusted_stamp
from turnbackd.watching.stat_helpers import CORES
from turnbackd.watching.tree import Known, entry_of


class Checker:
    def __init__(self) -> None:
        # The mode, ctime, mtime, size and inode of each file that was found to hold what the plan expects.
        self._hashed: dict[AbsolutePath, tuple[int, ...]] = {}
        # The mtime, size and inode of the file that was staged for each path. Renaming it changes its ctime.
        self._staged: dict[AbsolutePath, tuple[int, int, int]] = {}

    @contextmanager
    def hashing_meanwhile(self, steps: Sequence[Step[AbsolutePath]]) -> Iterator[None]:
        """Has another process read the files that a large plan replaces. What it misses is read later."""
        files = [
            (path, before.size, before.sha256)
            for path, before, *_ in steps
            if isinstance(before, File) and before.size <= CHUNK_BYTES
        ]
        if len(files) < LARGE_PLAN or CORES == 1:
            yield
            return
        command = [sys.executable, "-I", "-S", hashing_helper.__file__]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as helper:
            assert helper.stdin and helper.stdout
            try:
                with helper.stdin:
                    helper.stdin.write(marshal.dumps(files))
                yield
                with suppress(EOFError):
                    for (path, _, _), found in zip(files, marshal.loads(helper.stdout.read()), strict=True):
                        if found and is_settled(found[2], found[0]):
                            self._hashed[path] = found[1:]
            finally:
                helper.kill()

    def note_staged(self, staged: Mapping[AbsolutePath, str]) -> None:
        """Call it before the first of these temporary files is put in place."""
        now = time.time_ns()
        for path, temporary in staged.items():
            stat = lstat(temporary)
            if stat.st_nlink == 1 and is_settled(stat.st_mtime_ns, now):
                self._staged[path] = stat.st_mtime_ns, stat.st_size, stat.st_ino

    def confirm(self, path: AbsolutePath, expected: Entry | None) -> None:
        if isinstance(expected, File) and (hashed := self._hashed.pop(path, None)):
            with suppress(OSError):
                stat = lstat(path)
                is_same = hashed == (
                    stat.st_mode,
                    stat.st_ctime_ns,
                    stat.st_mtime_ns,
                    stat.st_size,
                    stat.st_ino,
                )
                if is_same and kinds.S_IMODE(stat.st_mode) == expected.mode:
                    return
        now = entry_of(read_as(path, expected))
        if now != expected and not (isinstance(now, Directory) and isinstance(expected, Directory)):
            raise changed_meanwhile(path)

    def confirm_with_parent(self, path: AbsolutePath, expected: Entry | None) -> None:
        require_real_directory(parent_of(path))
        self.confirm(path, expected)

    def written(self, path: AbsolutePath, expected: Entry | None) -> Known | None:
        """What the path holds after the plan."""
        if isinstance(expected, File) and (staged := self._staged.pop(path, None)):
            with suppress(OSError):
                now, stat = time.time_ns(), lstat(path)
                if staged == (stat.st_mtime_ns, stat.st_size, stat.st_ino):
                    entry = File(expected.sha256, expected.size, kinds.S_IMODE(stat.st_mode))
                    return Known(entry, trusted_stamp(stat, now), stat.st_ino, stat.st_nlink > 1)
        return read_as(path, expected)


def read_as(path: AbsolutePath, *expected: Entry | None) -> Known | None:
    """What the path holds. A file that is kept whole is recognised by its size and mtime, and not read."""
    for entry in expected:
        if isinstance(entry, Kept):
            with suppress(OSError):
                if entry.describes(stat := lstat(path)):
                    return Known(entry.with_mode(stat))
    return read_path(path, HashOnly())
