"""The files that decide what a check runs, as opposed to those that it tests. A task may not change them."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from turnbackd.checks.manifest import Check
from turnbackd.shell.analysis import analyse
from turnbackd.shell.interpreters import SHELLS, read_source
from turnbackd.shell.model import Command, origins
from turnbackd.shell.options import Options
from turnbackd.shell.places import Places

# A file's text by its path from the root; empty if there is none.
ReadText = Callable[[str], str]

_MAX_DEPTH = 6
_PACKAGE_MANAGERS = frozenset({"npm", "pnpm", "yarn", "bun"})
_COMPARERS = frozenset({"grep", "egrep", "diff", "cmp", "test"})
# `[ … ]` is rewritten as `test …`, since the shell's analysis keeps only that form's sources.
_BRACKET = re.compile(r"(?<!\S)\[\[? ")
_NAMES_A_CHECK = re.compile(r"test|check|lint|verify|spec|\bci\b", re.IGNORECASE)
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
_PYTEST_FILES = (
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml"),
    *("pyproject.toml", "setup.cfg", "tox.ini"),
)
_JS_CONFIG = ("js", "cjs", "mjs", "ts", "cts", "mts", "json")
_RECIPE_FILES = {
    "make": _MAKEFILES,
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "rake": ("Rakefile",),
    "tox": ("tox.ini", "tox.toml", "pyproject.toml"),
    "nox": ("noxfile.py",),
    "pytest": _PYTEST_FILES,
    "ruff": ("ruff.toml", ".ruff.toml", "pyproject.toml"),
    "mypy": ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg"),
    "cargo": (".cargo/config.toml", ".cargo/config"),
    "mocha": tuple(f".mocharc.{suffix}" for suffix in (*_JS_CONFIG, "yml", "yaml")),
    **{
        name: tuple(f"{name}.config.{suffix}" for suffix in _JS_CONFIG)
        for name in ("jest", "vitest", "eslint")
    },
    **dict.fromkeys(_PACKAGE_MANAGERS, ("package.json",)),
}
_RUNNERS_IN_PYPROJECT = ("pytest", "tox", "ruff", "mypy")
_RUNNERS_IN_PACKAGE = ("jest", "mocha", "eslintConfig")
_RUNNER_SECTION = re.compile(r"^\[(?:tool:pytest|mypy)[^\]\n]*\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
# What lets a conftest.py choose the tests or their outcome, as opposed to offering fixtures.
_PYTEST_OVERRIDE = re.compile(
    r"^[^#\n]*\b(?:collect_ignore(?:_glob)?|exitstatus|os\._exit|pytest\.exit|pytest_(?:ignore_collect"
    r"|collection(?:_modifyitems)?|pycollect_makeitem|cmdline_main|pyfunc_call"
    r"|runtest(?:loop|_protocol|_call|_makereport)))\b.*",
    re.MULTILINE,
)


def scripts_of(
    checks: Iterable[Check], places: Places, read: ReadText, follow: Callable[[str], str] = str
) -> dict[str, str]:
    """Each path, with the id of a check that runs it.

    `read` gives the files as they were before the task, and `follow` where a path leads through links.
    """
    scripts: dict[str, str] = {}
    for check in checks:
        waiting, seen = [(check.command, places.workspace, 0)], set()
        for text, cwd, depth in waiting:
            if (text, cwd) in seen or depth > _MAX_DEPTH:
                continue
            seen.add((text, cwd))
            script = _BRACKET.sub("test ", text)
            commands = analyse(script, cwd, places, read=lambda path: None).commands
            under_test = _under_test(commands)
            for command in (each for each in commands if each not in under_test):
                for name, is_run in _files_of(command):
                    path = places.relative(command.path(name))
                    if path.startswith("/"):
                        continue
                    real = follow(path)
                    scripts = {path: check.id, real: check.id} | scripts
                    inner = _commands_in(real, read(real), command) if is_run else ()
                    is_recipe = posixpath.basename(path) in _RECIPE_FILES.get(command.program, ())
                    where = posixpath.dirname(command.path(name)) if is_recipe else command.location.cwd
                    waiting += [(each, where, depth + 1) for each in inner]
    return scripts


def check_altered_by(path: str, scripts: Mapping[str, str], texts: Callable[[], Iterable[str]]) -> str | None:
    """The id of a check that no longer runs what it did. `texts` gives the file before and after."""
    name = posixpath.basename(path)
    by_name = {posixpath.basename(script): check for script, check in scripts.items()}
    # pytest takes these from the folders of its tests too.
    check = scripts.get(path) or (
        by_name.get("pytest.ini") if name in ("conftest.py", *_PYTEST_FILES) else None
    )
    if check is None:
        return None
    in_use = [runner for runner in _RUNNERS_IN_PYPROJECT if _RECIPE_FILES[runner][0] in by_name]
    before, after = texts()
    return check if changes_what_runs(path, before, after, in_use) else None


def changes_what_runs(
    path: str, before: str, after: str, runners: Iterable[str] = _RUNNERS_IN_PYPROJECT
) -> bool:
    """Whether this edit changes what a check runs. In a shared file, only the runner's part counts."""
    name = posixpath.basename(path)
    if name == "setup.cfg":
        return _RUNNER_SECTION.findall(before) != _RUNNER_SECTION.findall(after)
    if name == "conftest.py":
        return not set(_PYTEST_OVERRIDE.findall(after)) <= set(_PYTEST_OVERRIDE.findall(before))
    try:
        if name == "package.json":
            # A new script runs only if an old one is changed to call it, or it is another's `pre` or `post`.
            old, new = _package_scripts(before), _package_scripts(after)
            hooks = {f"{when}{script}" for script in old for when in ("pre", "post")}
            packages = [json.loads(text or "{}") for text in (before, after)]
            return _differ(old, new, old.keys() | hooks) or _differ(
                packages[0], packages[1], _RUNNERS_IN_PACKAGE
            )
        if name == "pyproject.toml":
            old, new = (tomllib.loads(text).get("tool", {}) for text in (before, after))
            return _differ(old, new, runners)
    except (ValueError, AttributeError, TypeError):
        return False  # The check itself will fail on it.
    return True


def _differ(old: Mapping[str, object], new: Mapping[str, object], keys: Iterable[str]) -> bool:
    return any(old.get(key) != new.get(key) for key in keys)


def _under_test(commands: Sequence[Command]) -> set[Command]:
    """The commands whose output the check compares with what it expects, as in `./app | grep -q ready`."""
    comparers = [command for command in commands if command.program in _COMPARERS]
    return {
        command
        for command in origins(comparers)
        if command.program not in (*_COMPARERS, *_RECIPE_FILES)
        and not any(_NAMES_A_CHECK.search(posixpath.basename(word)) for word in (command.name, *command.args))
    }


def _files_of(command: Command) -> Iterator[tuple[str, bool]]:
    """The files that decide what a command runs, each with whether it may hold more commands."""
    program = command.program
    if "/" in command.name:
        yield command.name, True
    if source := read_source(command):
        if source.file:
            yield source.file, program in SHELLS
        if source.module:
            # A new file of that name would take the place of an installed module.
            module, program = source.module.replace(".", "/"), source.module
            yield from ((f"{module}.py", False), (f"{module}/__main__.py", False))
    options = Options(command.args, "-C -f --directory --file --prefix --dir --cwd")
    takes_folder = program == "make" or program in _PACKAGE_MANAGERS
    folder = (takes_folder and options.value("-C --directory --prefix --dir --cwd")) or "."
    named = options.values("-f --file") if program == "make" else ()
    for name in named or _RECIPE_FILES.get(program, ()):
        yield posixpath.join(folder, name), takes_folder


def _commands_in(path: str, text: str, runner: Command) -> list[str]:
    if runner.program in _PACKAGE_MANAGERS:
        try:
            scripts = _package_scripts(text)
        except (ValueError, AttributeError, TypeError):
            return []
        asked = ["test" if word == "t" else word for word in runner.args]
        names = [f"{when}{word}" for word in asked for when in ("pre", "", "post")]
        return [str(scripts[name]) for name in names if name in scripts]
    if runner.program == "make":
        return [_as_shell(line, text) for line in _recipes(text, runner)]
    is_shell = runner.program in SHELLS or re.match(r"#!.*sh\b", text) or path.endswith(".sh")
    return [text] if is_shell else []


def _recipes(makefile: str, make: Command) -> list[str]:
    """The lines of the targets that are asked for, and of those that they need."""
    rules = re.findall(r"^([\w./ -]+):(?!=)(.*)\n((?:\t.*\n?)*)", makefile, re.MULTILINE)
    targets = {name: (needs, recipe) for names, needs, recipe in rules for name in names.split()}
    default = [name for name in targets if not name.startswith(".")][:1]
    wanted = [str(word) for word in make.args if word in targets] or default
    for name in wanted:
        wanted += [need for need in targets[name][0].split() if need in targets and need not in wanted]
    return [line for name in wanted for line in targets[name][1].splitlines()]


def _as_shell(recipe: str, makefile: str) -> str:
    """With make's plain variables filled in, as for `$(PYTHON) check.py`."""
    values = {"MAKE": "make", **dict(re.findall(r"^(\w+) *[:?]?= *(.*)", makefile, re.MULTILINE))}
    filled = re.sub(
        r"\$\$|\$[({](\w+)[)}]", lambda found: values.get(found[1], "") if found[1] else "$", recipe
    )
    return filled.lstrip("\t@-+")


def _package_scripts(text: str) -> dict[str, object]:
    return dict(json.loads(text or "{}").get("scripts", {}))
