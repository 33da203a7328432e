"""Lets a large plan go on while the files that it replaced or deleted are freed on other threads.

The kernel frees a file's blocks when its last name and its last descriptor are gone, and that waits for the
disk. So each file is held open across its removal, and the waiting happens where it is closed.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

from turnbackd.paths import AbsolutePath
from turnbackd.paths.long_paths import open_path

_THREADS = 16
_BATCH = 25
# Limits the descriptors that are open at once.
_BATCHES_AHEAD = 20


@contextmanager
def freeing_in_background() -> Iterator[Callable[[AbsolutePath], None]]:
    """Gives a function to call with each path just before it is removed. All are freed on leaving."""
    held: list[int] = []
    closing: deque[Future[None]] = deque()

    def hold(path: AbsolutePath) -> None:
        if len(held) == _BATCH:
            closing.append(threads.submit(_close, held.copy()))
            held.clear()
            if len(closing) > _BATCHES_AHEAD:
                closing.popleft().result()
        # Only Linux can hold a file without opening it, which on a network share could block its removal.
        if sys.platform == "linux":
            with suppress(OSError):
                held.append(open_path(path, os.O_PATH | os.O_NOFOLLOW))

    with ThreadPoolExecutor(_THREADS, "undo") as threads:
        try:
            yield hold
        finally:
            _close(held)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
