"""What tells a folder that was moved from a copy, and from a new folder that was given its inode."""

import ctypes
import os
import struct
import sys

from turnbackd.paths import AbsolutePath

# Its inode, and when that was made, in nanoseconds.
FolderIdentity = tuple[int, int]

# From Linux's <linux/stat.h>.
_STATX_BTIME, _STATX_BYTES, _BTIME_OFFSET = 0x800, 256, 80


def identity_of(folder: AbsolutePath) -> FolderIdentity | None:
    """None if it is gone, or if its file system does not say when a folder was made."""
    try:
        stat = os.stat(folder)
    except (OSError, ValueError):
        return None
    if sys.platform == "darwin":
        return stat.st_ino, int(stat.st_birthtime * 1e9)
    found, statx = ctypes.create_string_buffer(_STATX_BYTES), getattr(ctypes.CDLL(None), "statx", None)
    if statx is None or statx(-1, os.fsencode(folder), 0, _STATX_BTIME, found):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", found, _BTIME_OFFSET)
    has_time = struct.unpack_from("I", found)[0] & _STATX_BTIME and seconds
    return (stat.st_ino, seconds * 10**9 + nanoseconds) if has_time else None
