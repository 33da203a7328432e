"""Each known agent on this machine: where its settings are, and what would keep it from calling us."""

import os
import re
import shutil
import tomllib
from pathlib import Path

from turnback.install.hook_list import ListedHooks
from turnback.install.hook_scripts import HookScripts
from turnback.install.hook_settings import HookSettings
from turnback.install.shims import ListedShim, Shim
from turnback.protocol.agents import KNOWN_AGENTS, HookFile, HookFolder, HookList, KnownAgent
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import read_text


class Agent(KnownAgent):
    @property
    def connection(self) -> HookSettings | ListedHooks | HookScripts | Shim:
        if isinstance(self.hooks, HookFile):
            return HookSettings(agent=self.name, **vars(self.hooks))
        if isinstance(self.hooks, HookList):
            return ListedHooks(agent=self.name, **vars(self.hooks))
        if isinstance(self.hooks, HookFolder):
            return HookScripts(agent=self.name, **vars(self.hooks))
        return (ListedShim if self.name == "dsh" else Shim)(self.name, self.hooks)

    def folder(self) -> Path:
        for variable, below in self.folder_variables.items():
            if value := os.environ.get(variable):
                return Path(value, below).expanduser().absolute()
        return Path.home() / self.user_folder

    def file(self, project: Path | None) -> Path:
        if project is None:
            return self.connection.path(self.folder(), project=False)
        if self.project_folder is None:
            message = f"{self.name} has no settings for a single project"
            raise TurnbackError(ErrorKind.REFUSED, message, f"run `turnback hooks install {self.name}`")
        return self.connection.path(project / self.project_folder, project=True)

    def shared_file(self, project: Path) -> Path:
        """For hooks that the project commits."""
        if not self.can_share:
            message = f"{self.name} has no hooks that a project could share"
            raise TurnbackError(ErrorKind.REFUSED, message, f"run `turnback hooks install {self.name}`")
        return self.connection.path(project / (self.project_folder or ""), project=False)

    @property
    def can_share(self) -> bool:
        return isinstance(self.hooks, HookFile) and self.project_folder is not None

    def is_present(self) -> bool:
        programs = [self.name, *self.task_command.split()[:1]]
        traces = (path for pattern in self.traces.split() for path in Path.home().glob(pattern))
        return self.folder().is_dir() or any(map(shutil.which, programs)) or any(traces)

    def obstacle(self, file: Path) -> str | None:
        """What the user has yet to do before the agent runs the hooks in this file."""
        look, settings = _OBSTACLES.get(self.name), self.connection
        if isinstance(settings, HookScripts):
            return settings.obstacle(file)
        return look(settings, file) if look and isinstance(settings, HookSettings) else None


def _all_hooks_off(settings: HookSettings, file: Path) -> str | None:
    """The most specific file that has this setting decides, whichever file holds the hooks."""
    users = AGENTS[settings.agent].file(None)
    beside = [] if file == users else [settings.path(file.parent, project=each) for each in (True, False)]
    for each in (*beside, users):
        if (is_off := settings.parse(each, read_text(each)).value.get("disableAllHooks")) is not None:
            return f'"disableAllHooks" is set in {each}' if is_off else None
    return None


def _gemini_obstacle(settings: HookSettings, file: Path) -> str | None:
    match settings.parse(file, read_text(file)).value.get("hooksConfig"):
        case {"enabled": False}:
            return f'"hooksConfig" turns all hooks off in {file}'
        case {"disabled": list(names)} if "turnback" in names:
            return f'"hooksConfig" turns the hook off in {file}'
    return None


def _codex_obstacle(settings: HookSettings, file: Path) -> str | None:
    """Codex runs only hooks that the user approved. We can see an approval, but not verify its hash."""
    try:
        config = tomllib.loads(
            (read_text(AGENTS["codex"].folder() / "config.toml") or "").removeprefix("\ufeff")
        )
        states = config["hooks"]["state"].items()
        approved = {key for key, state in states if "trusted_hash" in state and state.get("enabled", True)}
    except (TurnbackError, tomllib.TOMLDecodeError, LookupError, AttributeError, TypeError):
        approved = set()
    for address in settings.our_handlers(settings.parse(file, read_text(file))):
        event = re.sub(r"\B(?=[A-Z])", "_", str(address[1])).lower()
        if not any(
            f"{name}:{event}:{address[2]}:{address[-1]}" in approved for name in (file, file.resolve())
        ):
            return "Codex skips these hooks until you approve them: start `codex` and type /hooks"
    return None


_OBSTACLES = {
    "claude": _all_hooks_off,
    "codex": _codex_obstacle,
    "gemini": _gemini_obstacle,
    "qwen": _all_hooks_off,
}
AGENTS = {row.name: Agent(**vars(row)) for row in KNOWN_AGENTS}
