"""What a task runner's reader is given, and what it gives back."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from turnbackd.shell.model import UNKNOWN

MAX_FILE_BYTES = 256 * 1024
MAX_RECIPES = 200
# The text of the file at an absolute path, or None if there is none. It may raise `UnreadableError`.
ReadText = Callable[[str], str | None]


class UnreadableError(Exception):
    """What a script runs cannot be told. The message says why."""


class Recipe(NamedTuple):
    name: str
    # The file that defines it.
    path: str
    # Each is run by a shell of its own.
    lines: Sequence[str]
    cwd: str
    environment: Mapping[str, str] = {}
    # From `$1` on.
    arguments: Sequence[str] = ()
    language: str = "sh"


class Project(NamedTuple):
    read: ReadText
    # A variable of the environment that the runner starts with.
    variable: Callable[[str], str | None]
    # Takes the reason why a part of what is run cannot be told.
    note_unread: Callable[[str], None]

    def find(self, folder: str, names: Iterable[str], *, upwards: bool = True) -> tuple[str, str] | None:
        """The path and text of the first of these files, in `folder` or the nearest folder above."""
        if UNKNOWN in folder:
            raise UnreadableError("the folder that a task runner starts in cannot be told")
        while True:
            for name in names:
                path = posixpath.normpath(posixpath.join(folder, name))
                if (text := self.read(path)) is not None:
                    return path, text
            if folder == "/" or not upwards:
                return None
            folder = posixpath.dirname(folder)


def read_text(path: str) -> str | None:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        with open(path, "rb") as file:
            data = file.read(min(status.st_size, MAX_FILE_BYTES))
    except (OSError, ValueError):
        return None
    if b"\0" in data[:1024]:
        raise UnreadableError(f"{path} is no text")
    if status.st_size > MAX_FILE_BYTES:
        raise UnreadableError(f"{path} is larger than {MAX_FILE_BYTES // 1024} KiB")
    return data.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
