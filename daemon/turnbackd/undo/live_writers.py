"""Notices a program that keeps writing in a folder, although it holds no file open between its writes."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from posixpath import basename

from turnbackd.paths import AbsolutePath, parent_of
from turnbackd.paths.long_paths import lstat
from turnbackd.watching.coverage import is_editors_file
from turnbackd.watching.databases import database_of, is_database
from turnbackd.watching.stamps import file_stamp

# A file that was written this lately is watched for as long again.
_WATCHING_S = 1.5
_LOOKING_EVERY_S = 0.02
_MOST_FILES = 200
_WRITE_AHEAD_LOG = re.compile(
    r"wal|redo|commit|journal|append|txn|binlog|data|store|db|^\d+\.", re.IGNORECASE
)


def may_be_shared_state(path: AbsolutePath) -> bool:
    """Whether it may have to fit other files. An SQLite database stands alone, as does a plain log."""
    with suppress(OSError):
        if is_database(path, lstat(path).st_size):
            return False
    name = basename(path)
    is_for_people = name.endswith((".log", ".out")) and not _WRITE_AHEAD_LOG.search(name)
    return not (is_for_people or database_of(name) or is_editors_file(name))


def is_still_changing(paths: Sequence[AbsolutePath]) -> bool:
    """Whether one of these files was just written, and then it or its folder is written again."""
    lately = [path for path in paths if _age_s(path) < _WATCHING_S][:_MOST_FILES]
    watched = [*lately, *{parent_of(path) for path in lately}]
    stamps, until = list(map(_stamp, watched)), time.monotonic() + _WATCHING_S
    while watched and time.monotonic() < until:
        time.sleep(_LOOKING_EVERY_S)
        if list(map(_stamp, watched)) != stamps:
            return True
    return False


def _age_s(path: AbsolutePath) -> float:
    with suppress(OSError):
        return abs(time.time() - lstat(path).st_mtime)
    return _WATCHING_S


def _stamp(path: AbsolutePath) -> int | None:
    with suppress(OSError):
        return file_stamp(lstat(path))
    return None
