"""Planning `hooks install` and `hooks uninstall`, and finding out what is installed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from turnback.install.agents import AGENTS, Agent
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.hooks import HEARD_DIR
from turnback.system.edits import Edit
from turnback.system.hook_program import is_program_usable, program_path

# `outdated`: ours, but not what this version would write, or for another state folder.
State = Literal["installed", "outdated", "not installed", "unreadable"]


@dataclass
class Plan:
    """What to do for one agent. A fault in one agent's settings does not hold up the others."""

    agent: Agent
    file: Path | None = None
    edits: list[Edit] = field(default_factory=list)
    error: TurnbackError | None = None

    def obstacle(self) -> str | None:
        return self.agent.obstacle(self.file) if self.file else None


@dataclass
class Status:
    agent: str
    present: bool
    installed: bool
    state: State
    # The files that hold our hooks: the user's, the project's or both.
    files: list[str]
    last_heard: str | None
    notes: list[str]
    # Some of the hooks call a program that is gone, or another state folder's.
    broken: bool = False


def plan_install(names: Sequence[str], project: Path | None, locations: Locations) -> list[Plan]:
    agents = _named(names) or [agent for agent in _usable(project) if agent.is_present()]
    if not agents:
        raise TurnbackError(
            ErrorKind.NOT_FOUND,
            "found no coding agent on this machine",
            f"name the ones that you use: `turnback hooks install {'|'.join(AGENTS)}`",
        )
    return [_plan(agent, project, program_path(locations)) for agent in agents]


def plan_uninstall(names: Sequence[str], project: Path | None) -> list[Plan]:
    return [_plan(agent, project, None) for agent in _named(names) or _usable(project)]


def statuses(names: Sequence[str], scopes: Sequence[Path | None], locations: Locations) -> list[Status]:
    """`scopes` are the projects to look at, with None for the user's own settings."""
    return [_status(agent, scopes, locations) for agent in _named(names) or AGENTS.values()]


def project_root(folder: Path) -> Path:
    """The repository that `folder` is in, else `folder`. A repository of dotfiles is no project."""
    home = Path.home().resolve()
    for candidate in (folder, *folder.parents):
        if candidate == home:
            break
        if (candidate / ".git").is_file() or (candidate / ".git/HEAD").is_file():
            return candidate
    return folder


def _named(names: Sequence[str]) -> list[Agent]:
    return [AGENTS[name] for name in dict.fromkeys(names)]


def _usable(project: Path | None) -> list[Agent]:
    return [agent for agent in AGENTS.values() if project is None or agent.project_folder]


def _plan(agent: Agent, project: Path | None, program: Path | None) -> Plan:
    plan = Plan(agent)
    try:
        plan.file = file = agent.file(project)
        plan.edits = agent.connection.install(file, program) if program else agent.connection.uninstall(file)
    except TurnbackError as error:
        plan.error = error
    return plan


def _status(agent: Agent, scopes: Sequence[Path | None], locations: Locations) -> Status:
    status = Status(
        agent.name, agent.is_present(), False, "not installed", [], _last_heard(agent, locations), []
    )
    program = program_path(locations)
    for file in dict.fromkeys(agent.file(scope) for scope in scopes if agent in _usable(scope)):
        try:
            if not agent.connection.uninstall(file):
                continue
            status.installed = True
            status.files.append(str(file))
            if agent.connection.install(file, program) or not is_program_usable(locations):
                status.state = "outdated"
                status.notes.append(f"run `turnback hooks install {agent.name}` again to update {file}")
                if is_program_usable(locations) and agent.connection.calls(file, program):
                    status.notes.append("hooks from an older release keep working, but hear fewer events")
                else:
                    status.broken = True
            elif status.state == "not installed":
                status.state = "installed"
            if obstacle := agent.obstacle(file):
                status.notes.append(obstacle)
        except TurnbackError as error:
            status.state = "unreadable"
            status.notes.append(error.message)
    return status


def _last_heard(agent: Agent, locations: Locations) -> str | None:
    try:
        touched = (locations.state_dir / HEARD_DIR / agent.name).stat().st_mtime
    except OSError:
        return None
    return datetime.fromtimestamp(touched, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
