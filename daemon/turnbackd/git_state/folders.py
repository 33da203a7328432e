"""Tells by a few stats that nothing in a git directory has changed."""

import os
import time
from itertools import islice

from turnbackd.watching.stamps import UNTRUSTED, file_stamp, trusted_stamp

_ABSENT = 1


class Stamps:
    """Git replaces a file by renaming another over it, so a folder's stamp covers its files."""

    def __init__(self) -> None:
        self._stamps: dict[str, int] = {}

    def are_current(self, first: int | None = None) -> bool:
        """With `first`, only that many of the paths are looked at."""
        stamps = islice(self._stamps.items(), first)
        return bool(self._stamps) and all(_stamp(path) == stamp for path, stamp in stamps)

    def note(self, path: str, earlier: "Stamps | None" = None) -> bool:
        """Call it before reading `path`. Returns whether that is as `earlier` noted it."""
        try:
            stamp = trusted_stamp(os.lstat(path), time.time_ns())
        except OSError:
            stamp = _ABSENT
        self._stamps[path] = stamp
        return earlier is not None and stamp != UNTRUSTED and earlier._stamps.get(path) == stamp


def list_folder(path: str) -> tuple[list[os.DirEntry[str]], list[str]]:
    """Its files and symlinks, and the names of its folders. One that is not there is empty."""
    try:
        with os.scandir(path) as listing:
            entries = list(listing)
    except (FileNotFoundError, NotADirectoryError):
        return [], []
    folders = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
    return [entry for entry in entries if not entry.is_dir(follow_symlinks=False)], folders


def _stamp(path: str) -> int:
    try:
        return file_stamp(os.lstat(path))
    except OSError:
        return _ABSENT
