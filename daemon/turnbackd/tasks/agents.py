"""The agents that a task can drive: their commands, their environments, and which one `auto` picks."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from turnback.protocol.agents import KNOWN_AGENTS
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import Routing
from turnbackd.checks.globs import Globs
from turnbackd.checks.trust import toolchain_variables
from turnbackd.settings.model import Route, Settings

_PLACEHOLDER = re.compile(r"\{(prompt|prompt_file|repo)\}")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|AUTH|PROXY", re.IGNORECASE)
_OFF = ("", "0", "false")
_SHORTEST_SECRET = 8
_FOR_EVERY_AGENT = ("TURNBACK_HOME", "NO_COLOR", "*_PROXY", "*_proxy", "REQUESTS_CA_BUNDLE")


class Agent(NamedTuple):
    name: str
    command: tuple[str, ...]
    # Patterns for the names of the variables that it gets, besides the toolchain's.
    variables: tuple[str, ...]
    is_preset: bool = True
    # More such patterns, by the variable that must be set for them to count.
    variables_if: Mapping[str, str] = {}

    def is_installed(self, environment: Mapping[str, str], repo: str) -> bool:
        program = self.command[0].replace("{repo}", repo)
        in_repo = f"{repo}/{program}" if "/" in program and not program.startswith("/") else program
        return shutil.which(in_repo, path=environment.get("PATH")) is not None

    @property
    def reads_stdin(self) -> bool:
        return not any("{prompt}" in word or "{prompt_file}" in word for word in self.command)

    def arguments(self, checks: Sequence[str] = (), **values: str) -> list[str]:
        """The command with its placeholders filled in one pass, so that any in the prompt stay text."""
        program, *words = (_PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self.command)
        return [
            program,
            *(_claude_may_run(checks) if self.is_preset and self.name == "claude" else ()),
            *words,
        ]

    def environment(self, callers: Mapping[str, str]) -> dict[str, str]:
        more = [names for switch, names in self.variables_if.items() if callers.get(switch, "") not in _OFF]
        patterns = (*_FOR_EVERY_AGENT, *self.variables, *" ".join(more).split())
        return toolchain_variables(callers)[0] | {
            name: value
            for name, value in callers.items()
            if any(fnmatchcase(name, pattern) for pattern in patterns)
            and "=" not in name
            and "\0" not in name + value
        }


def _claude_may_run(commands: Sequence[str]) -> list[str]:
    """Arguments that let a headless Claude Code run the checks.

    They use `--settings`, since its flag for allowed tools would split a command at its commas.
    """
    escaped = [re.sub(r"[\\()]", r"\\\g<0>", command.strip()) for command in commands]
    rules = [f"Bash({command}{more})" for command in escaped for more in ("", " *")]
    return ["--settings", json.dumps({"permissions": {"allow": rules}})] if rules else []


PRESETS = {
    row.name: Agent(
        row.name,
        (*row.task_command.split(), "{prompt}"),
        tuple(row.task_variables.split()),
        variables_if=row.task_variables_if,
    )
    for row in KNOWN_AGENTS
    if row.task_command
}


def known_agents(settings: Settings) -> dict[str, Agent]:
    """The user's agents, then the presets. One with a preset's name extends or overrides that preset."""
    agents = {}
    for name, own in settings.agents.items():
        preset = PRESETS.get(name, Agent(name, (), ()))
        if not (command := own.command or preset.command):
            raise TurnbackError(ErrorKind.BAD_CONFIG, f"`agents.{name}` in your settings needs a `command`")
        agents[name] = preset._replace(
            command=command, variables=preset.variables + own.env, is_preset=not own.command
        )
    return agents | {name: preset for name, preset in PRESETS.items() if name not in agents}


def secret_values(environment: Mapping[str, str]) -> list[str]:
    """What to mask in an agent's output, whether or not it looks like a secret."""
    values = [value for name, value in environment.items() if _SECRET_NAME.search(name)]
    return sorted((value for value in values if len(value) >= _SHORTEST_SECRET), key=len, reverse=True)


def choose(
    requested: str,
    goal: str,
    scope: Sequence[str],
    settings: Settings,
    environment: Mapping[str, str],
    repo: str,
) -> tuple[Agent, Routing]:
    agents = known_agents(settings)
    installed = [name for name, agent in agents.items() if agent.is_installed(environment, repo)]

    def chosen(name: str, reason: str, *, fallback: bool = False) -> tuple[Agent, Routing]:
        routing = Routing(requested_agent=requested, selected_agent=name, reason=reason, fallback=fallback)
        return agents[name], routing

    hint = (
        f"installed: {', '.join(installed)}" if installed else "add yours as `[agents.NAME]` in config.toml"
    )
    if requested != "auto":
        if requested not in agents:
            raise TurnbackError(ErrorKind.NOT_FOUND, f"there is no agent {requested[:64]!r}", hint)
        if requested not in installed:
            message = f"{requested} is not installed: there is no program {agents[requested].command[0]!r}"
            raise TurnbackError(ErrorKind.NOT_FOUND, message, hint)
        return chosen(requested, "it was asked for")
    passed_over = ""
    for number, route in enumerate(settings.tasks.routes, start=1):
        if why := _why_it_fits(route, goal, scope):
            if route.agent in installed:
                return chosen(route.agent, f"{passed_over}route {number}: {why}")
            passed_over += f"route {number} fits, but {route.agent} is not installed; "
    if not installed:
        raise TurnbackError(
            ErrorKind.NOT_FOUND, f"no agent is installed; these are known: {', '.join(agents)}", hint
        )
    return chosen(installed[0], f"{passed_over or 'no route fits; '}the first installed agent", fallback=True)


def _why_it_fits(route: Route, goal: str, scope: Sequence[str]) -> str | None:
    if not (route.scope or route.keywords):
        return "it takes every task"
    try:
        globs = Globs(route.scope)
    except ValueError as error:
        raise TurnbackError(ErrorKind.BAD_CONFIG, f"in `tasks.routes`, {error}") from error
    if route.scope:
        for each in scope:
            path = each.removeprefix("./").rstrip("/")
            if globs.match(path) or globs.match(f"{path}/*"):
                return f"the scope has {path}"
    for word in route.keywords:
        if re.search(rf"(?<!\w){re.escape(word)}", goal, re.IGNORECASE):
            return f"the goal says {word!r}"
    return None
