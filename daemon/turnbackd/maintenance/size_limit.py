"""Keeps the store under its cap, and off the last of the disk, by refusing new content."""

import os
import shutil
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.settings.model import GIB, MIB
from turnbackd.settings.source import SettingsSource
from turnbackd.storage.database import Database

# This much of the disk, or a tenth of a small one, is left to others, and to `gc`.
RESERVE_BYTES = 256 * MIB
# Measuring walks the state folder, so it is done again only after this much new content.
_STEP_BYTES = 8 * MIB
# Content is on the disk twice for a while: in the write-ahead log, and in the database.
_COPIES = 2
# Retention starts at the first share of the cap, and goes down to the second.
TIGHT, EASY = 0.85, 0.7
STOPPED = "NEW CHANGES ARE NOT PROTECTED"


def disk_bytes(locations: Locations) -> int:
    """Tasks' worktrees do not count: they are the user's work, which retention cannot shrink."""
    total = 0
    for parent, folders, files in os.walk(locations.state_dir):
        folders[:] = [name for name in folders if Path(parent, name) != locations.worktrees_dir]
        total += sum(_blocks_of(os.path.join(parent, name)) for name in (".", *files))
    return total


def _blocks_of(path: str | Path) -> int:
    try:
        return os.lstat(path).st_blocks * 512
    except FileNotFoundError:
        return 0


class SizeLimit:
    """For any thread. The store is shared, so only the user's own settings set its cap."""

    def __init__(self, locations: Locations, database: Database, settings: SettingsSource) -> None:
        self._database = database
        self.settings = settings
        self._locations = locations
        self._state_dir = locations.state_dir
        self._lock = threading.Lock()
        self._allowance = 0

    @property
    def cap(self) -> int:
        self.settings.refresh()
        return self.settings.current.retention.max_size

    def used(self) -> int:
        return disk_bytes(self._locations)

    def needed(self) -> int:
        """What is used, plus two copies of the largest index: retention makes those as it rebuilds one."""
        indexes = self._state_dir.glob("workspaces/*/index.db")
        return self.used() + 2 * max(map(_blocks_of, indexes), default=0)

    def admit(self, size: int, queued: int) -> None:
        """Raises unless there is room for this many bytes, besides those that the writer has `queued`."""
        with self._lock:
            if size > self._allowance:
                self._allowance = 0
                self._allowance = size + min(_STEP_BYTES, self._room_after(size + queued) // _COPIES)
            self._allowance -= size

    def shortage(self) -> TurnbackError | None:
        """Why no new content can be stored, as of now."""
        with self._lock:
            self._allowance = 0
            try:
                self._room_after(1)
            except TurnbackError as error:
                return error
        return None

    def _room_after(self, size: int) -> int:
        try:
            return self._measure(size)
        except TurnbackError:
            with suppress(sqlite3.Error):
                self._database.empty_log()
            return self._measure(size)

    def _measure(self, size: int) -> int:
        # What is in the write-ahead log may have yet to be copied into the database.
        coming = size * _COPIES + _blocks_of(f"{self._database.path}-wal")
        cap, used, disk = self.cap, self.used(), shutil.disk_usage(self._state_dir)
        on_disk, under_cap = disk.free - min(RESERVE_BYTES, disk.total // 10) - coming, cap - used - coming
        if on_disk < 0:
            raise TurnbackError(
                ErrorKind.DISK_FULL,
                f"{STOPPED}: the disk that holds {self._state_dir} is almost full"
                f" ({readable_size(disk.free)} free)",
                "free some space, and recording goes on; what was recorded before is safe",
            )
        if under_cap < 0:
            raise TurnbackError(
                ErrorKind.DISK_FULL,
                f"{STOPPED}: the store has reached its cap ({readable_size(used)} used,"
                f" {readable_size(coming)} more needed for writing,"
                f" and `retention.max_size` is {readable_size(cap)})",
                "raise `retention.max_size` in your config.toml, and recording goes on",
                "or make room: `turnback gc`, `exclude` for large files, `turnback forget` for history",
            )
        return min(on_disk, under_cap)


def readable_size(size: int) -> str:
    return f"{size / GIB:,.1f} GiB" if size >= GIB else f"{size / MIB:,.1f} MiB"
