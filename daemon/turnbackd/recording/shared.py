"""What all of a user's workspaces have in common."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from turnback.paths import Locations
from turnbackd.recording.priority import JobPriority
from turnbackd.settings.last_good import LastGood
from turnbackd.settings.source import SettingsSource
from turnbackd.storage.disk import Disk
from turnbackd.storage.objects import ObjectStore


@dataclass(frozen=True)
class Shared:
    locations: Locations
    home: Path
    config_home: Path
    disk: Disk
    store: ObjectStore
    clock: Callable[[], float] = time.time
    priority: JobPriority = field(default_factory=JobPriority)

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
