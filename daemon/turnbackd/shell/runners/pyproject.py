"""The tasks of Python's runners: Poe, PDM, Hatch, Rye, Pixi, Pipenv and taskipy."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from turnbackd.shell.model import Command
from turnbackd.shell.options import Options
from turnbackd.shell.runners.project import MAX_RECIPES, Project, Recipe, UnreadableError

# Each runner's files, with the table of tasks in each. `{}` is Hatch's environment.
_TABLES = {
    "poe": {"pyproject.toml": "tool.poe.tasks", "poe_tasks.toml": "tasks"},
    "pdm": {"pyproject.toml": "tool.pdm.scripts"},
    "hatch": {"hatch.toml": "envs.{}.scripts", "pyproject.toml": "tool.hatch.envs.{}.scripts"},
    "rye": {"pyproject.toml": "tool.rye.scripts"},
    "pixi": {"pixi.toml": "tasks", "pyproject.toml": "tool.pixi.tasks"},
    "pipenv": {"Pipfile": "scripts"},
    "task": {"pyproject.toml": "tool.taskipy.tasks"},
}
_ARGUMENTS = re.compile(r"\{args(?::([^}]*))?\}|\$\{?POE_EXTRA_ARGS\}?")


def recipes(command: Command, project: Project) -> Iterator[Recipe]:
    program = command.program
    options = Options(
        command.args, "-C --directory --root -p --project -e --env --environment", in_order=True
    )
    words = options.operands
    if words[:1] == ["run"] and program not in ("poe", "task"):
        words = Options(words[1:], "-e --environment -p --project", in_order=True).operands
    elif program not in ("poe", "task", "pdm"):
        return
    if not words or options.has("-d --dry-run -h --help"):
        return
    environment, _, name = words[0].rpartition(":") if program == "hatch" else ("", "", words[0])
    folder = command.path(options.value("-C --directory --root -p --project") or ".")
    for file, keys in _TABLES[program].items():
        if found := project.find(folder, [file]):
            tasks: dict[str, Any] = {}
            for each in ("default", environment or options.value("-e --env") or "default"):
                tasks |= _table_at(_parsed(*found), keys.format(each))
            variables = _table_at(_parsed(*found), "tool.taskipy.variables")
            yield from _Tasks(program, found[0], tasks, variables).run(name, words[1:])


class _Tasks:
    def __init__(
        self, program: str, path: str, tasks: Mapping[str, Any], variables: Mapping[str, Any]
    ) -> None:
        self._program, self._path, self._tasks, self._variables = program, path, tasks, variables
        self._seen: set[tuple[str, ...]] = set()

    def run(self, name: str, arguments: Sequence[str]) -> Iterator[Recipe]:
        if name not in self._tasks or (name, *arguments) in self._seen:
            return
        if len(self._seen) >= MAX_RECIPES // 2:
            raise UnreadableError(f"{self._path} leads to too many tasks")
        self._seen.add((name, *arguments))
        yield from self.run(f"pre_{name}", ())
        yield from self._task(name, self._tasks[name], arguments)
        yield from self.run(f"post_{name}", ())

    def _task(self, name: str, task: object, arguments: Sequence[str]) -> Iterator[Recipe]:
        if isinstance(task, list):
            task = {"cmd": task} if self._program in ("rye", "pixi") else {"sequence": task}
        fields = task if isinstance(task, dict) else {"cmd": task}
        for key in ("deps", "depends-on", "depends_on", "sequence", "parallel", "composite", "chain", "ref"):
            steps = fields.get(key, [])
            for step in steps if isinstance(steps, list) else [steps]:
                first, *rest = (step.removeprefix("- ").split() if isinstance(step, str) else []) or [""]
                passed = arguments if "{args" in str(step) else ()
                if first in self._tasks:
                    yield from self.run(first, [*rest, *passed])
                else:
                    yield from self._task(name, step, passed)
        text = fields.get("cmd") or fields.get("shell")
        if not text:
            return
        line = shlex.join(map(str, text)) if isinstance(text, list) else str(text).removeprefix("- ")
        first, *rest = line.split() or [""]
        if self._program == "hatch" and first in self._tasks and first != name:
            yield from self.run(first, rest)
            return
        folder = posixpath.dirname(self._path)
        line = re.sub(
            r"(?<!\$)\{(\w+)\}",
            lambda found: str({"root": folder, **self._variables}.get(found[1], found[0])),
            line,
        )
        line, filled = _ARGUMENTS.subn(lambda found: shlex.join(arguments) or found[1] or "", line)
        line += f" {shlex.join(arguments)}" if arguments and not filled else ""
        cwd = posixpath.normpath(
            posixpath.join(folder, str(fields.get("cwd") or fields.get("working_dir") or "."))
        )
        environment = {key: str(value) for key, value in _table_at(fields, "env").items()}
        yield Recipe(
            name, self._path, [line], cwd, {"POE_ROOT": folder, "PIXI_PROJECT_ROOT": folder, **environment}
        )


@lru_cache(maxsize=8)
def _parsed(path: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UnreadableError(f"{path} is not TOML: {error}") from None


def _table_at(table: Any, keys: str) -> dict[str, Any]:
    for key in keys.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else {}
