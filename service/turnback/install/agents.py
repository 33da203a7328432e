"""The agents that we can hook, where each keeps its settings, and what would keep it from calling us."""

import os
import re
import shutil
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from turnback.install.hook_settings import HookSettings
from turnback.install.shims import ListedShim, Shim
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import read_text

# The hook gives up well before this. Only at a stop does it wait longer, while checks are running.
_TIMEOUT_S = 20
_STOP_TIMEOUT_S = 3600
# Agents hold up their own exit for these hooks, and allow them little.
_LEAVING_TIMEOUT_S = 3


@dataclass(frozen=True)
class Agent:
    connection: HookSettings | Shim
    programs: tuple[str, ...]
    # Below the home directory, unless one of the variables is set: then below the folder that it names.
    user_folder: str
    folder_variables: dict[str, str]
    project_folder: str | None
    # What the user has yet to do before the agent runs the hooks in this file.
    obstacle: Callable[[Path], str | None] = lambda _: None

    @property
    def name(self) -> str:
        return self.connection.agent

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

    def is_present(self) -> bool:
        return self.folder().is_dir() or any(map(shutil.which, self.programs))


def _timeouts(events: str, *, stop: str, leaving: str, unit: int = 1) -> dict[str, int]:
    seconds = {
        **dict.fromkeys(events.split(), _TIMEOUT_S),
        stop: _STOP_TIMEOUT_S,
        **dict.fromkeys(leaving.split(), _LEAVING_TIMEOUT_S),
    }
    return {event: timeout * unit for event, timeout in seconds.items()}


_CLAUDE = HookSettings(
    "claude",
    "settings.json",
    _timeouts(
        "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure StopFailure",
        stop="Stop",
        leaving="SessionEnd",
    ),
    # The command holds a path of this machine, so it stays out of the file that a team shares.
    project_file="settings.local.json",
    never_silent=True,
    handler_fields={"type": "command"},
)
_CODEX = HookSettings(
    "codex",
    "hooks.json",
    _timeouts(
        "SessionStart UserPromptSubmit PreToolUse PostToolUse", stop="Stop", leaving="Interrupt SessionEnd"
    ),
    handler_fields={"type": "command"},
)
_GEMINI = HookSettings(
    "gemini",
    "settings.json",
    _timeouts(
        "SessionStart BeforeAgent BeforeTool AfterTool", stop="AfterAgent", leaving="SessionEnd", unit=1000
    ),
    allows_comments=True,
    handler_fields={"name": "turnback", "type": "command"},
)
_CURSOR = HookSettings(
    "cursor",
    "hooks.json",
    _timeouts(
        "sessionStart beforeSubmitPrompt preToolUse postToolUse postToolUseFailure",
        stop="stop",
        leaving="sessionEnd",
    ),
    allows_comments=True,
    grouped=False,
    never_silent=True,
    required_settings={"version": 1},
)


def _claude_obstacle(file: Path) -> str | None:
    if _CLAUDE.parse(file, read_text(file)).value.get("disableAllHooks"):
        return f'"disableAllHooks" is set in {file}'
    return None


def _gemini_obstacle(file: Path) -> str | None:
    match _GEMINI.parse(file, read_text(file)).value.get("hooksConfig"):
        case {"enabled": False}:
            return f'"hooksConfig" turns all hooks off in {file}'
        case {"disabled": list(names)} if "turnback" in names:
            return f'"hooksConfig" turns the hook off in {file}'
    return None


def _codex_obstacle(file: Path) -> str | None:
    """Approving is left to the user. We see that an approval is recorded, not that it fits the hook."""
    try:
        config = tomllib.loads(
            (read_text(AGENTS["codex"].folder() / "config.toml") or "").removeprefix("\ufeff")
        )
        states = config["hooks"]["state"].items()
        approved = {key for key, state in states if "trusted_hash" in state and state.get("enabled", True)}
    except (TurnbackError, tomllib.TOMLDecodeError, LookupError, AttributeError, TypeError):
        approved = set()
    for address in _CODEX.our_handlers(_CODEX.parse(file, read_text(file))):
        event = re.sub(r"\B(?=[A-Z])", "_", str(address[1])).lower()
        if not any(
            f"{name}:{event}:{address[2]}:{address[-1]}" in approved for name in (file, file.resolve())
        ):
            return "Codex skips these hooks until you approve them: start `codex` and type /hooks"
    return None


AGENTS = {
    agent.name: agent
    for agent in (
        Agent(_CLAUDE, ("claude",), ".claude", {"CLAUDE_CONFIG_DIR": ""}, ".claude", _claude_obstacle),
        Agent(_CODEX, ("codex",), ".codex", {"CODEX_HOME": ""}, ".codex", _codex_obstacle),
        Agent(_GEMINI, ("gemini",), ".gemini", {"GEMINI_CLI_HOME": ".gemini"}, ".gemini", _gemini_obstacle),
        Agent(_CURSOR, ("cursor", "cursor-agent"), ".cursor", {}, ".cursor"),
        Agent(
            Shim("opencode", "plugins/turnback.js"),
            ("opencode",),
            ".config/opencode",
            {"XDG_CONFIG_HOME": "opencode"},
            ".opencode",
        ),
        Agent(Shim("pi", "extensions/turnback.js"), ("pi",), ".pi/agent", {"PI_CODING_AGENT_DIR": ""}, ".pi"),
        Agent(ListedShim("dsh", "turnback.mjs"), ("dsh",), ".dsh", {"DSH_HOME": ""}, None),
    )
}
