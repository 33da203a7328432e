"""The program that hashes a large plan's files on another core. It imports only what loads at once.

It is given paths with their expected hashes, and answers with the `stat` of each file that has that hash.
"""

import hashlib
import marshal
import os
import sys
import time


def _stat_if_it_holds(path: str, size: int, sha256: str) -> tuple[int, ...] | None:
    """The time of the read, and the mode, ctime, mtime, size and inode from just before it."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            started, stat = time.time_ns(), os.fstat(descriptor)
            if stat.st_size != size or hashlib.sha256(os.read(descriptor, size)).hexdigest() != sha256:
                return None
        finally:
            os.close(descriptor)
    except OSError:
        return None
    return started, stat.st_mode, stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size, stat.st_ino


if __name__ == "__main__":
    files = marshal.loads(sys.stdin.buffer.read())
    sys.stdout.buffer.write(marshal.dumps([_stat_if_it_holds(*each) for each in files]))
