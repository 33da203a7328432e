"""Where Turnback keeps its files. Clients and the daemon must agree on these."""

import os
import sys
from pathlib import Path
from typing import NamedTuple


class Locations(NamedTuple):
    config_file: Path
    state_dir: Path

    @classmethod
    def under(cls, home: str | os.PathLike[str]) -> "Locations":
        root = Path(home).expanduser().resolve()
        return cls(root / "config.toml", root / "state")

    @classmethod
    def from_environment(cls) -> "Locations":
        if home := os.environ.get("TURNBACK_HOME"):
            return cls.under(home)
        import platformdirs

        return cls(
            platformdirs.user_config_path("turnback") / "config.toml",
            platformdirs.user_state_path("turnback").resolve(),
        )

    @property
    def socket(self) -> Path:
        """The socket, or a symlink to it where this path is too long to bind. Resolve it to connect."""
        return self.state_dir / "turnback.sock"

    @property
    def lock_file(self) -> Path:
        """Locked (flock) by the daemon for as long as it lives. Holds its pid."""
        return self.state_dir / "daemon.lock"

    @property
    def version_file(self) -> Path:
        """Holds the version of the daemon that started last."""
        return self.state_dir / "daemon.version"

    @property
    def service_file(self) -> Path:
        """While it is there, clients start the daemon through the service manager."""
        return self.state_dir / "service.installed"

    @property
    def log_file(self) -> Path:
        return self.state_dir / "daemon.log"

    @property
    def objects_file(self) -> Path:
        return self.state_dir / "objects.db"

    @property
    def workspaces_dir(self) -> Path:
        return self.state_dir / "workspaces"

    @property
    def worktrees_dir(self) -> Path:
        return self.state_dir / "worktrees"

    @property
    def start_script(self) -> Path:
        """While it is there, an agent's shell reads it, and starts the observer."""
        return self.state_dir / "observe.sh"

    def observer_command(self, run: str = "") -> list[str]:
        """Runs the command that follows it under observation."""
        package = str(Path(__file__).parent)
        start = f"import sys; sys.path.append({package!a}); from observer.front import main; main()"
        return [sys.executable, "-IS", "-c", start, str(self.state_dir), run]

    def create_state_dir(self) -> None:
        self.state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state_dir.chmod(0o700)
