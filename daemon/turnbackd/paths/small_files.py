"""Reading small files that someone else owns, and noticing cheaply that they changed."""

import errno
import os
import stat
import time

from turnbackd.paths.long_paths import open_path, shortened

StrPath = str | os.PathLike[str]

# File times advance in ticks, so a second write within one tick can leave them as they were.
_TICK_NS = 20_000_000
# For volumes that keep whole seconds, or like FAT every other one.
_COARSE_TICK_NS = 2_000_000_000


def read_regular(path: StrPath, *, limit: int, follow_symlinks: bool = True) -> bytes:
    """Raises OSError for a FIFO, a device or a file over `limit`, rather than block or fill memory."""
    with shortened(path) as (name, directory):
        status = os.stat(name, dir_fd=directory, follow_symlinks=follow_symlinks)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    if status.st_size > limit:
        raise OSError(errno.EFBIG, f"it is larger than {limit:,} bytes")
    with open(open_path(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return file.read()


def stamp(path: StrPath) -> object:
    """Equal for two calls only if the file did not change in between. Take it before reading."""
    try:
        status = os.stat(path)
    except OSError as error:
        return error.errno
    tick_ns = _TICK_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    if abs(time.time_ns() - status.st_ctime_ns) < tick_ns:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
