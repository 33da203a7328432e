"""Git's files come and go while it works, so one that is not there counts as empty."""

import os

from turnbackd.paths.small_files import StrPath, read_regular

# Git's own limit on an ignore file.
_MAX_BYTES = 100 * 1024 * 1024


def read_if_there(path: StrPath, *, limit: int = _MAX_BYTES) -> bytes:
    """For what is recorded: a file that cannot be read raises, or it would be taken for deleted."""
    try:
        return read_regular(path, limit=limit)
    except (FileNotFoundError, NotADirectoryError):
        return b""


def read_or_empty(path: StrPath, *, limit: int = _MAX_BYTES, follow_symlinks: bool = True) -> bytes:
    try:
        return read_regular(path, limit=limit, follow_symlinks=follow_symlinks)
    except (OSError, ValueError):  # ValueError: a path, itself read from a file, holds a NUL
        return b""


def read_line(path: StrPath) -> str:
    return os.fsdecode(read_or_empty(path).partition(b"\n")[0].rstrip(b"\r"))
