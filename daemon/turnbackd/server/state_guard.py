"""Ends a daemon whose lock or store was deleted. Its paths may by now belong to another daemon."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from turnback.paths import Locations
from turnbackd.storage.disk import Disk, DiskPath, Hole

log = logging.getLogger(__name__)


class StateGuard:
    def __init__(self, locations: Locations) -> None:
        self.state_dir = f"{locations.state_dir}/"
        # Called just before the daemon exits. They must not touch the state folder.
        self.last_steps: list[Callable[[], object]] = []
        self._own_files: dict[Path, os.stat_result] = {}

    def own(self, path: Path) -> None:
        """Guards a file that the daemon has open, which ensures that no other file can get its inode."""
        self._own_files[path] = path.stat()

    def lost_file(self) -> Path | None:
        for path, own in self._own_files.items():
            try:
                if not os.path.samestat(own, path.stat()):
                    return path
            except (FileNotFoundError, NotADirectoryError):
                return path
            except OSError:
                continue  # Any other error does not mean that the file is gone.
        return None

    def exit_if_lost(self) -> None:
        """Exits with no last checkpoint, and without closing the databases, since both would write."""
        if lost := self.lost_file():
            log.warning("stopping at once, since %s was removed", lost)
            for child in psutil.Process().children(recursive=True):  # Checks, and tasks' agents.
                with suppress(psutil.Error):
                    child.terminate()
            for step in self.last_steps:
                step()
            os._exit(0)


class GuardedDisk(Disk):
    """Asks the guard before each operation that could change a file of another daemon."""

    def __init__(self, guard: StateGuard) -> None:
        self._guard = guard

    def append(self, path: DiskPath, data: bytes) -> None:
        super().append(self._checked(path), data)

    def create(self, path: DiskPath, chunks: Iterable[bytes | Hole], mode: int = 0o600) -> None:
        super().create(self._checked(path), chunks, mode)

    def truncate(self, path: DiskPath, size: int) -> None:
        super().truncate(self._checked(path), size)

    def rename(self, source: DiskPath, destination: DiskPath) -> None:
        super().rename(source, self._checked(destination))

    def remove(self, path: DiskPath) -> None:
        super().remove(self._checked(path))

    def make_dir(self, path: DiskPath, mode: int = 0o700) -> None:
        super().make_dir(self._checked(path), mode)

    def _checked(self, path: DiskPath) -> DiskPath:
        if f"{path}/".startswith(self._guard.state_dir):
            self._guard.exit_if_lost()
        return path
