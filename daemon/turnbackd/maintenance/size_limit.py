"""Keeps the store under its cap, and off the last of the disk, by refusing new content."""

import os
import shutil
import sqlite3
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.settings.model import MIB
from turnbackd.settings.source import SettingsSource
from turnbackd.storage import kept_files, spare_copies
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore
from turnbackd.text.amounts import readable_size

# This much of the disk, or a tenth of a small one, is left to others, and to `gc`.
RESERVE_BYTES = 256 * MIB
# Measuring walks the state folder, so it is done again only after this much new content.
_STEP_BYTES = 8 * MIB
# Content is on the disk twice for a while: in the write-ahead log, and in the database.
_COPIES = 2
# Retention starts at the first share of the cap, and goes down to the second.
TIGHT, EASY = 0.85, 0.7
# This last share of the cap is only for workspaces that use less than that share themselves.
_FOR_SMALL_WORKSPACES = 0.1
# A large file is taken only while the store stays under this share, so that it never brings on retention.
_FOR_LARGE_FILES = 0.8
_FOR_SPARE_COPIES = 0.5
STOPPED = "NEW CHANGES ARE NOT PROTECTED"


def disk_bytes(locations: Locations) -> int:
    """Tasks' worktrees do not count: they are the user's work, which retention cannot shrink.

    Nor do spare copies, which only fill the room that nothing else needs.
    """
    kept = locations.state_dir / kept_files.FOLDER_NAME
    left_out = (locations.worktrees_dir, kept, locations.state_dir / spare_copies.FOLDER_NAME)
    total = sum(kept_files.bytes_by_path(kept).values())
    for parent, folders, files in os.walk(locations.state_dir):
        folders[:] = [name for name in folders if Path(parent, name) not in left_out]
        total += sum(_blocks_of(os.path.join(parent, name)) for name in (".", *files))
    return total


def _blocks_of(path: str | Path) -> int:
    try:
        return os.lstat(path).st_blocks * 512
    except FileNotFoundError:
        return 0


class SizeLimit:
    """For any thread. The store is shared, so only the user's own settings set its cap."""

    def __init__(
        self, locations: Locations, disk: Disk, store: ObjectStore, settings: SettingsSource
    ) -> None:
        self._disk = disk
        self._database = store.database
        self._spare = store.spare
        self.settings = settings
        self._locations = locations
        self._state_dir = locations.state_dir
        self._lock = threading.Lock()
        # The bytes that may be added before measuring again, by whether the workspace is large.
        self._allowances = {False: 0, True: 0}
        self._measured_cap = self.cap
        # By workspace: what the last collection measured, plus what has come in since.
        self._usage = Counter[Path | None]()
        # Those that may have filled the store before this start. If it starts emptier than this, whoever
        # fills it will be seen to be large before the last share is reached.
        is_full = self.used() > self._measured_cap * (1 - 2 * _FOR_SMALL_WORKSPACES)
        self._unmeasured = set(locations.workspaces_dir.glob("*") if is_full else ())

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

    def note_usage(self, by_workspace: Mapping[Path | None, int]) -> None:
        with self._lock:
            self._usage, self._unmeasured = Counter(by_workspace), set()

    def admit(self, size: int, queued: int, owner: Path | None) -> None:
        """Raises unless there is room for this many bytes, besides those that the writer has `queued`."""
        self._admit(size, (size + queued) * _COPIES, owner)

    def admit_file(self, size: int, owner: Path | None) -> None:
        """For a kept file. A link must fit too, since its original may go at any time."""
        self._admit(size, size, owner)

    def admit_large(self, size: int) -> None:
        """For large files, which then stay for two days at least."""
        if size > _STEP_BYTES and self.needed() + size > self.cap * _FOR_LARGE_FILES:
            raise TurnbackError(ErrorKind.DISK_FULL, f"the store has no room for {readable_size(size)} more")
        self.admit_file(size, None)

    def room_for_spares(self) -> int:
        """They take at most half of the disk's free space, too."""
        on_disk = (self.free_on_disk() + self._spare.total_bytes) // 2
        return max(
            0, min(int(self.cap * _FOR_SPARE_COPIES), int(self.cap * _FOR_LARGE_FILES) - self.used(), on_disk)
        )

    def free_on_disk(self) -> int:
        """Negative if even the reserve is not free."""
        disk = shutil.disk_usage(self._state_dir)
        return disk.free - min(RESERVE_BYTES, disk.total // 10)

    def shortage(self) -> TurnbackError | None:
        """Why no workspace can store new content, as of now."""
        with self._lock:
            self._allowances = {False: 0, True: 0}
            try:
                self._room_after(_COPIES, is_large=False)
            except TurnbackError as error:
                return error
        return None

    def _admit(self, size: int, written: int, owner: Path | None) -> None:
        with self._lock:
            # Until a collection has measured, whoever adds more than a little may be the one that filled it.
            share = _FOR_SMALL_WORKSPACES / 10 if owner in self._unmeasured else _FOR_SMALL_WORKSPACES
            is_large = self._usage[owner] + size > self._measured_cap * share
            if size > self._allowances[is_large]:
                self._allowances[is_large] = 0
                room = self._room_after(written, is_large)
                self._allowances[is_large] = size + min(_STEP_BYTES, room // _COPIES)
            self._allowances = {each: left - size for each, left in self._allowances.items()}
            self._usage[owner] += size

    def _room_after(self, written: int, is_large: bool) -> int:
        try:
            return self._measure(written, is_large)
        except TurnbackError:
            with suppress(sqlite3.Error):
                self._database.empty_log()
            if not is_large:
                self._empty_logs_of_indexes()
            return self._measure(written, is_large)

    def _empty_logs_of_indexes(self) -> None:
        """Each awake workspace has up to 1 MiB there, which under a small cap is all that is left."""
        for log in self._state_dir.glob("workspaces/*/index.db-wal"):
            uri = f"{log.with_name('index.db').as_uri()}?mode=rw"
            with suppress(sqlite3.Error), closing(sqlite3.connect(uri, uri=True, timeout=0)) as index:
                self._disk.empty_log(index)

    def _measure(self, written: int, is_large: bool) -> int:
        # What is in the write-ahead log may have yet to be copied into the database.
        coming = written + _blocks_of(f"{self._database.path}-wal")
        cap, used = self.cap, self.used()
        self._spare.drop(max(coming - self.free_on_disk(), used + coming + self._spare.total_bytes - cap))
        disk = shutil.disk_usage(self._state_dir)
        self._measured_cap, for_others = cap, int(cap * _FOR_SMALL_WORKSPACES) if is_large else 0
        on_disk = self.free_on_disk() - coming
        under_cap = cap - for_others - used - coming
        if on_disk < 0:
            raise TurnbackError(
                ErrorKind.DISK_FULL,
                f"{STOPPED}: the disk that holds {self._state_dir} is almost full"
                f" ({readable_size(disk.free)} free)",
                "free some space, and recording goes on; what was recorded before is safe",
            )
        if under_cap < 0:
            reserved = f" {readable_size(for_others)} left for smaller workspaces," if is_large else ""
            raise TurnbackError(
                ErrorKind.DISK_FULL,
                f"{STOPPED}: the store has reached its cap ({readable_size(used)} used,"
                f" {readable_size(coming)} more needed for writing,{reserved}"
                f" and `retention.max_size` is {readable_size(cap)})",
                "raise `retention.max_size` in your config.toml, and recording goes on",
                "or make room: `turnback gc`, `exclude` for large files, `turnback forget` for history",
            )
        return min(on_disk, under_cap)
