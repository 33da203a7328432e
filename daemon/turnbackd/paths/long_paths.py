"""System calls on paths of any length.

The kernel refuses a path over 4,096 bytes (1,024 on macOS), though folders can nest deeper than that. Such a
path is walked in parts, each relative to a descriptor of the part before.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from turnbackd.paths import AbsolutePath

StrPath = str | os.PathLike[str]

# Under macOS's limit, even if every character takes four bytes.
_ALWAYS_SHORT_CHARACTERS = 255
_PART_BYTES = 1000
if sys.platform == "linux":
    # Passing through a folder needs no right to list it.
    _PASSING_FLAGS = os.O_PATH | os.O_DIRECTORY
else:
    _PASSING_FLAGS = os.O_RDONLY | os.O_DIRECTORY


def shortened(path: StrPath, start: int | None = None) -> AbstractContextManager[tuple[str, int | None]]:
    """A path that the kernel accepts, and the `dir_fd` to give with it. `start` is the `dir_fd` of `path`."""
    path = os.fspath(path)
    return nullcontext((path, start)) if len(path) <= _ALWAYS_SHORT_CHARACTERS else _in_parts(path, start)


@contextmanager
def _in_parts(path: str, start: int | None) -> Iterator[tuple[str, int | None]]:
    rest, directory = os.fsencode(path), start
    try:
        while len(rest) > _PART_BYTES and (cut := rest.rfind(b"/", 1, _PART_BYTES)) > 0:
            outer, directory = directory, os.open(rest[:cut], _PASSING_FLAGS, dir_fd=directory)
            rest = rest[cut:].lstrip(b"/") or b"."
            if outer is not None and outer != start:
                os.close(outer)
        yield os.fsdecode(rest), directory
    finally:
        if directory is not None and directory != start:
            os.close(directory)


def lstat(path: str, start: int | None = None) -> os.stat_result:
    if len(path) <= _ALWAYS_SHORT_CHARACTERS:
        return os.lstat(path, dir_fd=start)
    with shortened(path, start) as (name, directory):
        return os.lstat(name, dir_fd=directory)


def lexists(path: AbsolutePath) -> bool:
    try:
        lstat(path)
    except OSError:
        return False
    return True


def open_path(path: StrPath, flags: int, mode: int = 0o600) -> int:
    with shortened(path) as (name, directory):
        return os.open(name, flags, mode, dir_fd=directory)


@contextmanager
def opened_directory(path: str) -> Iterator[int]:
    descriptor = open_path(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def listdir(path: AbsolutePath) -> list[str]:
    if len(path) <= _ALWAYS_SHORT_CHARACTERS:
        return os.listdir(path)
    with opened_directory(path) as descriptor:
        return os.listdir(descriptor)
