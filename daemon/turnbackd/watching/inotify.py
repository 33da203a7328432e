"""Linux's inotify as an event source: one descriptor for a workspace, one watch for each directory.

The kernel queues an event before the system call that caused it returns. So whoever reads the queue to
its present end has heard of every change so far. That is the barrier of a checkpoint; unlike waiting for
a cookie file's event, it needs no write (the disk may be full) and cannot be lost in an overflow.
"""

import ctypes
import errno
import fcntl
import os
import select
import struct
import termios
import threading
from collections.abc import Collection, Iterator

from watchdog.observers import inotify_c
from watchdog.observers.inotify_c import InotifyConstants as In

from turnback.protocol.daemon import Problem
from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath, child_path, disk_path
from turnbackd.supervision import SupervisedThread
from turnbackd.watching.coverage import TEMPORARY_PREFIX
from turnbackd.watching.sources import EventSource, MarkDirty
from turnbackd.watching.volumes import is_remote

# No open or read events: one `grep -r` would flood the queue. Writes through mmap show at close.
_MASK = (
    (In.IN_MODIFY | In.IN_ATTRIB | In.IN_CLOSE_WRITE | In.IN_MOVE | In.IN_CREATE | In.IN_DELETE)
    | (In.IN_DELETE_SELF | In.IN_MOVE_SELF)
    | (In.IN_ONLYDIR | In.IN_DONT_FOLLOW | In.IN_EXCL_UNLINK)
)
_EVENT = struct.Struct("iIII")
# Between reads, the kernel merges a file's repeated events for us.
_READ_INTERVAL_S = 0.02


class InotifySource(EventSource):
    name = "inotify"

    def __init__(self, root: AbsolutePath, mark_dirty: MarkDirty) -> None:
        super().__init__()
        self._root = root
        self._mark_dirty = mark_dirty
        self._descriptor: int = inotify_c.inotify_init()
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        os.set_inheritable(self._descriptor, False)
        self._lock = threading.Lock()
        self._directory_of: dict[int, WorkspacePath] = {}
        self._watch_of: dict[WorkspacePath, int] = {}
        self._without_events: set[WorkspacePath] = set()
        self._remote_devices: dict[int, bool] = {}
        self._closing = threading.Event()
        self._wake_read, self._wake_write = os.pipe()
        self.threads = [
            SupervisedThread("inotify reader", self._read_until_closed, lambda: mark_dirty([ROOT]))
        ]

    def watch(self, directory: WorkspacePath, device: int) -> None:
        path = disk_path(self._root, directory)
        if device not in self._remote_devices:
            self._remote_devices[device] = is_remote(path)
        with self._lock:
            watch = inotify_c.inotify_add_watch(self._descriptor, os.fsencode(path), inotify_c.Mask(_MASK))
            if watch < 0 and ctypes.get_errno() in (errno.ENOSPC, errno.ENOMEM):
                self.problem = _OUT_OF_WATCHES
            if self._watch_of.get(directory) != watch:
                self._remove(directory)
            if watch >= 0:
                # A renamed directory keeps its watch, which now takes the new name.
                if watch in self._directory_of:
                    del self._watch_of[self._directory_of[watch]]
                self._directory_of[watch], self._watch_of[directory] = directory, watch
            if watch < 0 or self._remote_devices[device]:
                self._without_events.add(directory)

    def unwatch(self, directory: WorkspacePath) -> None:
        if directory in self._watch_of or directory in self._without_events:
            with self._lock:
                self._remove(directory)

    def drain(self) -> None:
        with self._lock:
            (queued,) = struct.unpack("i", fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))
            paths = {ROOT}  # Should reading fail halfway, those events are lost.
            try:
                paths = set(self._dirty_paths(os.read(self._descriptor, queued))) if queued else set()
            finally:
                self._mark_dirty(paths)

    def without_events(self, directories: Collection[WorkspacePath]) -> list[WorkspacePath]:
        if not self._without_events:
            self.problem = None
        return list(self._without_events)

    def close(self) -> None:
        self._closing.set()
        os.close(self._wake_write)
        self.threads[0].join()
        os.close(self._wake_read)
        os.close(self._descriptor)

    def _read_until_closed(self) -> None:
        poller = select.poll()
        poller.register(self._descriptor, select.POLLIN)
        poller.register(self._wake_read, select.POLLIN)
        while poller.poll() and not self._closing.wait(_READ_INTERVAL_S):
            self.drain()

    def _remove(self, directory: WorkspacePath) -> None:
        self._without_events.discard(directory)
        if (watch := self._watch_of.pop(directory, None)) is not None:
            del self._directory_of[watch]
            inotify_c.inotify_rm_watch(self._descriptor, inotify_c.WatchDescriptor(watch))

    def _dirty_paths(self, events: bytes) -> Iterator[WorkspacePath]:
        offset = 0
        while offset < len(events):
            watch, mask, _, length = _EVENT.unpack_from(events, offset)
            offset += _EVENT.size + length
            if mask & In.IN_Q_OVERFLOW:
                yield ROOT
            elif (directory := self._directory_of.get(watch)) is None:
                continue
            elif length:
                name = os.fsdecode(events[offset - length : offset].rstrip(b"\0"))
                if not name.startswith(TEMPORARY_PREFIX):
                    yield child_path(directory, name)
            else:
                if mask & In.IN_IGNORED:
                    del self._watch_of[self._directory_of.pop(watch)]
                yield directory


_OUT_OF_WATCHES = Problem(
    kind="inotify_limit",
    message="the inotify watch limit is reached, so some folders are scanned instead: as safe, but slower",
    hint="raise it with `sudo sysctl fs.inotify.max_user_watches=1048576`, then run `turnback stop`",
)
