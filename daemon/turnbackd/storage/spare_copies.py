"""Copies that are made ahead of need, in case a program overwrites or deletes the original.

No record names one. It becomes a kept file when a change needs it, and until then gives way to all else in
the store. They are not synced, so none is trusted after the daemon that made it has ended.
"""

import os
import secrets
import sys
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from turnbackd.storage.copying import closed_after, open_to_read, pieces_of, room_for
from turnbackd.storage.disk import Disk, trying_to
from turnbackd.storage.entries import Digest, Kept

FOLDER_NAME = "spare"


class SpareCopies:
    """May be used from any thread."""

    def __init__(self, folder: Path, disk: Disk) -> None:
        self.folder = folder
        # The bytes that all of them together may take.
        self.room: Callable[[], int] = lambda: sys.maxsize
        self.total_bytes = 0
        # Rises whenever some go for room or are erased, so that their owners plan again.
        self.removals = 0
        self.devices_without_clones: set[int] = set()
        self._disk = disk
        self._lock = threading.Lock()
        # In the order of their making, which begins with the most precious.
        self._sizes: dict[Digest, int] = {}
        self._demands: dict[str, int] = {}

    def has(self, name: Digest) -> bool:
        return name in self._sizes

    def path(self, name: Digest) -> Path:
        return self.folder / name

    def share_for(self, owner: str, wanted_bytes: int) -> int:
        """An equal part of the room for each workspace, plus what those that want less leave over."""
        left = self.room()
        with self._lock:
            self._demands[owner] = wanted_bytes
            demands = sorted(self._demands.values())
        for number, demand in enumerate(demands):
            part = left // (len(demands) - number)
            if demand >= wanted_bytes or demand > part:
                return min(wanted_bytes, part)
            left -= demand
        return 0

    def withdraw_demand(self, owner: str) -> None:
        with self._lock:
            self._demands.pop(owner, None)

    def add(self, source: str, entry: Kept, deadline: float, *, only_clone: bool = False) -> bool:
        """False if the file has changed, or cannot be copied. With `only_clone`, it counts as 0 bytes."""
        temporary = self.path(Digest(f"{entry.name}.{secrets.token_hex(4)}"))
        removals = self.removals
        try:
            with closed_after(open_to_read(source)) as original:
                stat = os.fstat(original)
                if Kept.of(stat, entry.rewritten_ns).version != entry.version:
                    return False
                if not self._clone(source, stat, temporary):
                    if only_clone:
                        return False
                    self._disk.create(temporary, pieces_of(original, stat.st_size, deadline))
                self._disk.set_mtime(temporary, stat.st_mtime_ns)
                with self._lock:
                    # After a removal, this may be the very content that was to be erased.
                    if os.fstat(original).st_ctime_ns != stat.st_ctime_ns or removals != self.removals:
                        return False
                    self._disk.rename(temporary, self.path(entry.name))
                    self._uncount(entry.name)
                    self._sizes[entry.name] = 0 if only_clone else room_for(stat)
                    self.total_bytes += self._sizes[entry.name]
            return True
        except OSError:
            return False
        finally:
            if os.path.lexists(temporary):
                with suppress(OSError):  # If this fails, the next collection removes it.
                    self._disk.remove(temporary)

    def move_out(self, names: Collection[Digest], destination: Callable[[Digest], Path]) -> None:
        """Their content is durable on return. The caller syncs the folder that they went to."""
        with self._lock:
            names = [name for name in names if name in self._sizes]
            self._disk.sync_all([str(self.path(name)) for name in names])
            for name in names:
                self._disk.rename(self.path(name), destination(name))
                self._uncount(name)

    def remove(self, name: Digest) -> None:
        with self._lock, suppress(OSError):
            if name in self._sizes:
                self._uncount(name)
                self._disk.remove(self.path(name))

    def drop(self, wanted_bytes: int) -> None:
        """Frees that much, beginning with the last that were made."""
        if wanted_bytes <= 0 or not self.total_bytes:
            return
        goal = self.total_bytes - wanted_bytes
        self.removals += 1
        for name in reversed(self._sizes.copy()):
            if self.total_bytes <= goal:
                break
            self.remove(name)

    def delete_unless(self, must_stay: Callable[[bytes], bool]) -> int:
        """Those that an earlier daemon left, or that are half made, go too."""
        deleted = 0
        with trying_to("delete spare copies"):
            for path in list(self.folder.glob("*")):
                with self._lock, suppress(FileNotFoundError):
                    name = Digest(path.name)
                    if not (name in self._sizes and must_stay(bytes.fromhex(name))):
                        self._uncount(name)
                        self._disk.remove(path)
                        deleted += 1
                        self.removals += 1
            if deleted:
                self._disk.sync(self.folder)
        return deleted

    def _clone(self, source: str, stat: os.stat_result, destination: Path) -> bool:
        if not self._sizes:
            with suppress(FileExistsError):
                self._disk.make_dir(self.folder)
        if stat.st_dev not in self.devices_without_clones:
            try:
                self._disk.clone(source, destination)
                return True
            except OSError:
                self.devices_without_clones.add(stat.st_dev)
        return False

    def _uncount(self, name: Digest) -> None:
        self.total_bytes -= self._sizes.pop(name, 0)
