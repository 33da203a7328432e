"""Which paths in a workspace's data folders may have changed, so that a command need not stat them all."""

import sys
import threading
from collections.abc import Iterable
from contextlib import suppress

from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath
from turnbackd.watching.sources import EventSource

# With more changed paths than this, looking at everything is no slower.
_MOST_PATHS = 50_000


class DataEvents:
    """The tree does not watch these folders, since no change in them matters between commands."""

    def __init__(self, root: AbsolutePath, *, has_events: bool) -> None:
        self._root = root
        self._may_open = has_events
        self._source = EventSource()
        self._lock = threading.Lock()
        self._dirty: set[WorkspacePath] = set()

    def watch(self, folder: WorkspacePath, device: int) -> None:
        if self._may_open and sys.platform == "linux":
            from turnbackd.watching.inotify import InotifySource

            self._may_open = False
            with suppress(OSError):  # With no instance left, every path is looked at.
                self._source = InotifySource(self._root, self._mark)
        self._source.watch(folder, device)

    def take(self) -> set[WorkspacePath] | None:
        """The paths that had an event since the last call. None if any path may have changed."""
        self._source.drain()
        with self._lock:
            dirty, self._dirty = self._dirty, set()
        return None if ROOT in dirty or self._source.without_events([ROOT]) else dirty

    def close(self) -> None:
        self._source.close()

    def _mark(self, paths: Iterable[WorkspacePath]) -> None:
        with self._lock:
            self._dirty.update(paths)
            if len(self._dirty) > _MOST_PATHS:
                self._dirty = {ROOT}
