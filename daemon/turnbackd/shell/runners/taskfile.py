"""The tasks of a Taskfile."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from turnbackd.shell.model import UNKNOWN, Command
from turnbackd.shell.options import Options
from turnbackd.shell.runners.project import MAX_RECIPES, Project, Recipe, UnreadableError

_NAMES = [f"{t}askfile{dist}.{end}" for dist in ("", ".dist") for end in ("yml", "yaml") for t in "Tt"]
_TEMPLATE = re.compile(r"\{\{-?\s*(.*?)\s*-?\}\}")
_VARIABLE = re.compile(r"""\.(\w+)(?:\s*\|\s*default\s+"([^"]*)")?|default\s+"([^"]*)"\s+\.(\w+)""")


def recipes(command: Command, project: Project) -> Iterator[Recipe]:
    options = Options(command.args, "-t --taskfile -d --dir -o --output -C --concurrency")
    file = options.value("-t --taskfile")
    found = project.find(command.path(options.value("-d --dir") or "."), [file] if file else _NAMES)
    if not found or options.has("-n --dry -l --list -a --list-all --summary --status --version -h --help"):
        return
    words = options.operands[: options.separator]
    settings = dict(word.split("=", 1) for word in words if "=" in word)
    settings |= {
        "CLI_ARGS": shlex.join(options.operands[len(words) :]),
        "USER_WORKING_DIR": command.path("."),
    }
    settings["ROOT_DIR"] = folder = posixpath.dirname(found[0])
    taskfile = _Taskfile(project, *found, folder, settings, set())
    for name in [str(word) for word in words if "=" not in word] or ["default"]:
        yield from taskfile.run(name, {})


class _Taskfile:
    def __init__(
        self, project: Project, path: str, text: str, folder: str, settings: Mapping[str, str], seen: set[str]
    ) -> None:
        self._project, self._path, self._folder, self._seen = project, path, folder, seen
        self._fields = _parsed(path, text)
        self._settings = {**settings, "TASKFILE_DIR": posixpath.dirname(path)}
        self._variables = self._filled(self._fields.get("vars"), self._settings) | self._settings

    def run(self, name: str, given: Mapping[str, str]) -> Iterator[Recipe]:
        if (key := f"{self._path} {name} {given}") in self._seen:
            return
        if len(self._seen) >= MAX_RECIPES // 2:
            raise UnreadableError(f"{self._path} leads to too many tasks")
        self._seen.add(key)
        tasks = _table(self._fields.get("tasks"))
        name = next(
            (str(each) for each, task in tasks.items() if name in _list(_table(task).get("aliases"))), name
        )
        if name not in tasks:
            yield from self._run_included(name, given)
            return
        task = tasks[name] if isinstance(tasks[name], dict) else {"cmds": tasks[name]}
        variables = self._filled(task.get("vars"), {**self._variables, **given, "TASK": name})
        cwd = posixpath.normpath(posixpath.join(self._folder, self._text(task.get("dir", "."), variables)))
        wanted = _table(self._fields.get("env")) | _table(task.get("env"))
        environment = {key: value for key, value in self._filled(wanted, variables).items() if key in wanted}
        needs = [each if isinstance(each, dict) else {"task": each} for each in _list(task.get("deps"))]
        for step in (*needs, *_list(task.get("status")), *_list(task.get("cmds")), *_list(task.get("cmd"))):
            step = _table(step).get("defer", step)
            looped = _table(step).get("for")
            for item in looped[:16] if isinstance(looped, list) else [UNKNOWN]:
                values = {**variables, "ITEM": str(item)}
                if called := _table(step).get("task"):
                    passed = self._filled(step.get("vars"), values)
                    passed = {key: passed[key] for key in map(str, _table(step.get("vars")))}
                    yield from self.run(self._text(called, values).lstrip(":"), passed)
                else:
                    line = self._text(_table(step).get("cmd", step), values)
                    yield Recipe(name, self._path, [line], cwd, environment)

    def _run_included(self, name: str, given: Mapping[str, str]) -> Iterator[Recipe]:
        prefix, _, rest = name.partition(":")
        entry = _table(self._fields.get("includes")).get(prefix)
        file = self._text(_table(entry).get("taskfile", entry), self._variables)
        candidates = [file, *(f"{file}/{each}" for each in _NAMES)]
        if not entry or not (
            found := self._project.find(posixpath.dirname(self._path), candidates, upwards=False)
        ):
            raise UnreadableError(f"{self._path} has no task `{name}` that can be read")
        folder = posixpath.normpath(posixpath.join(self._folder, str(_table(entry).get("dir", "."))))
        settings = self._filled(_table(entry).get("vars"), self._variables)
        yield from _Taskfile(self._project, *found, folder, settings, self._seen).run(
            rest or "default", given
        )

    def _filled(self, table: object, outer: Mapping[str, str]) -> dict[str, str]:
        values = dict(outer)
        for name, value in _table(table).items():
            is_dynamic = "sh" in _table(value)
            text = self._text(value["sh"] if is_dynamic else value, values)[:4096]
            values[str(name)] = f"$({text})" if is_dynamic else text
        return values

    def _text(self, template: object, variables: Mapping[str, str]) -> str:
        def value(found: re.Match[str]) -> str:
            if not (used := _VARIABLE.fullmatch(found[1])):
                return "" if re.match(r"(?:if|else|end)\b", found[1]) else UNKNOWN
            name = used[1] or used[4]
            return variables.get(name) or self._project.variable(name) or used[2] or used[3] or ""

        return UNKNOWN if isinstance(template, dict | list) else _TEMPLATE.sub(value, str(template))


@lru_cache(maxsize=8)
def _parsed(path: str, text: str) -> dict[Any, Any]:
    import yaml  # Few projects have a Taskfile, and start-up should not pay for it.

    try:
        return _table(yaml.load(text, yaml.BaseLoader))
    except yaml.YAMLError:
        raise UnreadableError(f"{path} is not YAML") from None


def _table(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
