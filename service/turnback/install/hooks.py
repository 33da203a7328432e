"""Planning `hooks install` and `hooks uninstall`, and finding out what is installed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from turnback.install.agents import AGENTS, Agent
from turnback.install.receipts import Receipts
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.hooks import HEARD_DIR
from turnback.system.edits import Edit, read_text
from turnback.system.hook_program import PROGRAM_NAME, SHARED, is_program_usable, program_path

# `outdated`: ours, but not what this version would write, or for another state folder.
State = Literal["installed", "outdated", "not installed", "unreadable"]


@dataclass
class Plan:
    """What to do for one agent. A fault in one agent's settings does not hold up the others."""

    agent: Agent
    file: Path | None = None
    edits: list[Edit] = field(default_factory=list)
    error: TurnbackError | None = None
    installs: bool = False

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except TurnbackError as error:
            self.error = error
        except OSError as error:
            self.error = TurnbackError(ErrorKind.IO_ERROR, f"cannot use {error.filename}: {error.strerror}")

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


def plan_install(
    names: Sequence[str], project: Path | None, locations: Locations, *, shared: bool = False
) -> list[Plan]:
    agents = _named(names) or [agent for agent in _usable(project, shared=shared) if agent.is_present()]
    if not agents:
        raise TurnbackError(
            ErrorKind.NOT_FOUND,
            "found no coding agent on this machine",
            f"name the ones that you use: `turnback hooks install {'|'.join(AGENTS)}`",
        )
    plans = [Plan(agent, installs=True) for agent in agents]
    for plan in plans:
        with plan.noting_errors():
            plan.file = _file(plan.agent, project, shared=shared)
            # Some agents have one file for a project, and the team's hooks in it must not get a path of ours.
            is_teams = shared or (project is not None and _is_shared(plan.agent, plan.file))
            program = SHARED if is_teams else _program_for(plan.agent, plan.file, locations)
            plan.edits = plan.agent.connection.install(plan.file, program, project=project is not None)
    return plans


def plan_uninstall(
    names: Sequence[str], project: Path | None, locations: Locations, *, shared: bool = False
) -> list[Plan]:
    plans = [Plan(agent) for agent in _named(names) or _usable(project, shared=shared)]
    for plan in plans:
        with plan.noting_errors():
            plan.file = _file(plan.agent, project, shared=shared)
            if shared or project is None or not _is_shared(plan.agent, plan.file):
                plan.edits = _removal(plan.agent, plan.file, locations)
            elif names:
                message = f"the hooks in {plan.file} are shared with everyone who clones the project"
                raise TurnbackError(ErrorKind.REFUSED, message, "`--shared` takes them out")
    return plans


def plan_uninstall_everywhere(projects: Sequence[Path], locations: Locations) -> list[Plan]:
    """Wherever a receipt says that hooks went. `projects` are searched too, since one may have moved."""
    places = [(AGENTS[name], file) for name, file in Receipts(locations).places() if name in AGENTS]
    for project in (None, *projects):
        with suppress(OSError):
            places += [(agent, agent.file(project)) for agent in _usable(project)]
    plans: dict[tuple[str, str], Plan] = {}
    for agent, file in places:
        plan = Plan(agent, file)
        with plan.noting_errors():
            is_teams = _is_shared(agent, file) and file != agent.file(None)
            plan.edits = [] if is_teams else _removal(agent, file, locations)
        if plan.edits or (plan.error and _may_hold_hooks(file)):
            plans.setdefault((agent.name, os.path.realpath(file)), plan)
    return list(plans.values())


def carry_out(plans: Sequence[Plan], locations: Locations) -> None:
    for plan in plans:
        with plan.noting_errors():
            if plan.file and not plan.error:
                _carry_out(plan, plan.file, Receipts(locations))


def statuses(names: Sequence[str], scopes: Sequence[Path | None], locations: Locations) -> list[Status]:
    """`scopes` are the projects to look at, with None for the user's own settings."""
    return [_status(agent, scopes, locations) for agent in _named(names) or AGENTS.values()]


def programs_called(scopes: Sequence[Path | None], locations: Locations) -> set[Path]:
    """The programs of the installed hooks, but for those that their agent is known to skip."""
    return {
        SHARED if _is_shared(agent, file) else program_path(locations)
        for status in statuses([], scopes, locations)
        if status.state in ("installed", "outdated") and (agent := AGENTS[status.agent])
        for file in map(Path, status.files)
        if not agent.obstacle(file)
    }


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


def _usable(project: Path | None, *, shared: bool = False) -> list[Agent]:
    usable = [agent for agent in AGENTS.values() if project is None or agent.project_folder]
    return [agent for agent in usable if agent.can_share or not shared]


def _file(agent: Agent, project: Path | None, *, shared: bool) -> Path:
    return agent.shared_file(project) if shared and project else agent.file(project)


def _program_for(agent: Agent, file: Path, locations: Locations) -> Path:
    """The program that its hooks run. Settings that a container mounts must go on working on its host."""
    import psutil

    program, home = program_path(locations), Path.home()
    # `os.path.ismount` would miss a folder that is mounted from the same device.
    mounts = (Path(mount.mountpoint) for mount in psutil.disk_partitions(all=True))
    if not any(home in mount.parents and file.is_relative_to(mount) for mount in mounts):
        return program
    texts = [edit.before or "" for edit in agent.connection.uninstall(file, {})]
    if not texts or any(str(program) in text for text in texts):
        return program
    if agent.can_share:
        return SHARED
    raise TurnbackError(
        ErrorKind.REFUSED,
        f"{agent.name} is not recorded here: {file} is mounted, and holds the hooks of another machine",
        f"give this container its own copy of {agent.folder()}",
    )


def _is_shared(agent: Agent, file: Path) -> bool:
    return agent.can_share and f"turnback hook {agent.name} shared" in (read_text(file) or "")


def _removal(agent: Agent, file: Path, locations: Locations) -> list[Edit]:
    receipt = Receipts(locations).of(agent.name, file)
    return list(map(receipt.restoring, agent.connection.uninstall(file, receipt.originals)))


def _carry_out(plan: Plan, file: Path, receipts: Receipts) -> None:
    connection, receipt = plan.agent.connection, receipts.of(plan.agent.name, file)
    if plan.installs:
        with_our_hooks = [edit.path for edit in connection.uninstall(file, {})]
        receipts.note_originals(receipt, [edit for edit in plan.edits if edit.path not in with_our_hooks])
    for edit in plan.edits:
        edit.apply()
    if plan.installs:
        receipts.note_remainders(receipt, connection.uninstall(file, receipt.originals))
    else:
        receipts.discard(receipt)


def _may_hold_hooks(file: Path) -> bool:
    """Whether a file that cannot be parsed mentions our hook program."""
    try:
        # Without the zero bytes of UTF-16.
        return file.is_file() and PROGRAM_NAME.encode() in file.read_bytes().replace(b"\0", b"")
    except OSError:
        return True


def _status(agent: Agent, scopes: Sequence[Path | None], locations: Locations) -> Status:
    status = Status(
        agent.name, agent.is_present(), False, "not installed", [], _last_heard(agent, locations), []
    )
    files = [(agent.file(scope), scope is not None) for scope in scopes if agent in _usable(scope)]
    files += [(agent.shared_file(scope), True) for scope in scopes if scope and agent.can_share]
    for file in dict(files):
        is_projects = (file, False) not in files
        try:
            if not agent.connection.uninstall(file, {}):
                continue
            status.installed = True
            status.files.append(str(file))
            is_shared = _is_shared(agent, file)
            program = SHARED if is_shared else program_path(locations)
            is_usable = is_shared or is_program_usable(locations)
            if agent.connection.install(file, program, project=is_projects) or not is_usable:
                status.state = "outdated"
                command = f"turnback hooks install {agent.name}{' --shared' * (is_shared and is_projects)}"
                status.notes.append(f"run `{command}` again to update {file}")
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
