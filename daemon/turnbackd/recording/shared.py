"""What all of a user's workspaces have in common."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from turnback.paths import Locations
from turnbackd.settings.last_good import LastGood
from turnbackd.settings.source import SettingsSource
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore

# Background work waits at most this long before its next step.
_LONGEST_WAIT_S = 1.0
# Background work does not wait for a job older than this, which may be hanging on a mount.
_LONGEST_JOB_S = 10.0


class JobPriority:
    """Lets work that someone waits for go ahead of work that nobody does.

    Each system call gives up the interpreter lock, and beside a thread that only computes, getting it back
    takes a whole switch interval. A job of a thousand calls would then take seconds.
    """

    def __init__(self) -> None:
        # When the job of each thread began.
        self._jobs: dict[int, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def running_job(self) -> Iterator[None]:
        with self._changed:
            self._jobs[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                del self._jobs[threading.get_ident()]
                self._changed.notify_all()

    def wait_for_jobs(self, patience_s: float = _LONGEST_WAIT_S) -> None:
        """Call it between the steps of background work, holding no lock that a job needs."""
        if self._jobs:
            with self._changed:
                recent = time.monotonic() - _LONGEST_JOB_S
                self._changed.wait_for(lambda: max(self._jobs.values(), default=recent) <= recent, patience_s)


@dataclass(frozen=True)
class Shared:
    locations: Locations
    home: Path
    config_home: Path
    disk: Disk
    store: ObjectStore
    clock: Callable[[], float] = time.time
    # It counts from the computer's start, and nobody can set it.
    uptime: Callable[[], float] = time.monotonic
    priority: JobPriority = field(default_factory=JobPriority)
    # The root that each history was moved to, since the daemon started.
    moved_histories: list[str] = field(default_factory=list)

    def settings(self, root: str | None = None, directory: Path | None = None) -> SettingsSource:
        """The user's, with those of the project at `root`. `directory` holds its state, if it has any."""
        return SettingsSource(
            self.locations.config_file,
            Path(root, ".turnback", "config.toml") if root else None,
            user_copy=LastGood(self.locations.state_dir, self.disk.replace_durably),
            project_copy=LastGood(directory, self.disk.replace_durably) if directory else None,
        )

    def is_worktree(self, root: str) -> bool:
        """Whether it is, or lies in, a task's worktree."""
        return root.startswith(f"{self.locations.worktrees_dir}/")
