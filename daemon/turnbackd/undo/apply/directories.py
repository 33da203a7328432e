"""What must hold of a directory before anything is written in it."""

import stat as kinds

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import AbsolutePath
from turnbackd.paths.long_paths import lstat

# The permission bits that it takes to write in a directory.
OWNER_ACCESS = 0o700


def is_real_directory(path: AbsolutePath) -> bool:
    """Whether it is a directory, reached through no symlink."""
    # From the top down, since a stat through a symlink can fail in ways of its own, as in a loop.
    end = 0
    try:
        while end < len(path):
            end = f"{path}/".index("/", end + 1)
            if not kinds.S_ISDIR(lstat(path[:end]).st_mode):
                return False
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def require_real_directory(path: AbsolutePath) -> None:
    if not is_real_directory(path):
        raise changed_meanwhile(path)


def changed_meanwhile(path: AbsolutePath) -> TurnbackError:
    return TurnbackError(
        ErrorKind.CONFLICT, f"{readable(path)} changed while the plan was being applied", "try again"
    )
