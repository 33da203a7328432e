"""A stamp is a digest of stat data: while it stays the same, the path need not be read again.

This file is also the program of the processes in `stat_helpers`, so it imports only what loads at once.
"""

import marshal
import os
import sys

# A stamp that matches no file, so that the file is read again.
UNTRUSTED = 0
# A write in the same clock tick as the last one leaves the timestamps as they are.
TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000

# A directory's path with its closing slash, the names in it joined by slashes, and their stamps.
Expected = tuple[str, str, list[int]]


def file_stamp(stat: os.stat_result) -> int:
    return hash((stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size, stat.st_ino))


def is_settled(written_ns: int, now_ns: int) -> bool:
    """Whether a write from now on would give a file another time than this one."""
    return abs(now_ns - written_ns) > (TICK_NS if written_ns % 1_000_000_000 else _COARSE_TICK_NS)


def trusted_stamp(stat: os.stat_result, read_at_ns: int) -> int:
    return file_stamp(stat) if is_settled(stat.st_ctime_ns, read_at_ns) else UNTRUSTED


def directory_stamp(stat: os.stat_result) -> int:
    """Leaves out the times, which move with every change to a child."""
    return hash((stat.st_mode, stat.st_uid, stat.st_gid, stat.st_ino, stat.st_dev))


def mismatches(root: int, directories: list[Expected]) -> list[list[str]]:
    """For each directory, the names that do not hold a file with the expected stamp."""
    found, lstat = [], os.lstat
    for prefix, names, stamps in directories:
        differing = []
        for name, stamp in zip(names.split("/"), stamps, strict=False):
            try:
                if file_stamp(lstat(prefix + name, dir_fd=root)) == stamp:
                    continue
            except OSError:
                pass
            differing.append(name)
        found.append(differing)
    return found


if __name__ == "__main__":
    marshal.dump(mismatches(int(sys.argv[1]), marshal.loads(sys.stdin.buffer.read())), sys.stdout.buffer)
