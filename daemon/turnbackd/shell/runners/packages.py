"""Package scripts: those of package.json, composer.json and deno.json."""

import glob
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import orjson

from turnbackd.shell.model import UNKNOWN, Command
from turnbackd.shell.options import Options, names
from turnbackd.shell.runners.project import MAX_RECIPES, Project, Recipe, UnreadableError

_FOLDER = "--prefix -C --dir --cwd"
_RUN = names("run run-script rum urn")
_ALIASES = {"t": "test", "tst": "test", "i": "install", "ci": "install", "it": "install-test"}
_INSTALL = "preinstall install postinstall prepublish preprepare prepare postprepare"
# The scripts that a package manager's own commands run.
_LIFE_CYCLES = {
    "install": _INSTALL,
    "install-test": f"{_INSTALL} pretest test posttest",
    "pack": "prepack prepare postpack",
    "publish": "prepublishOnly prepack prepare postpack publish postpublish",
    "version": "preversion version postversion",
}
_OWN_COMMANDS = names(
    "add remove exec dlx x create init link list ls why outdated update upgrade audit info config"
)
_PROGRAM = re.compile(r"[\w-]+")
# The package managers' other commands, and the usual names of scripts, which a package may lack.
_NO_PROGRAMS = _RUN | names(
    "rm un uninstall unlink up prune store cache env pm patch import deploy fetch dedupe rebuild set plugin"
    " global owner tag team login logout bin root setup server test start build lint check typecheck"
)
_COMPOSER_EVENTS = {
    "install": "pre-install-cmd pre-autoload-dump post-autoload-dump post-install-cmd",
    "update": "pre-update-cmd pre-autoload-dump post-autoload-dump post-update-cmd",
    "dump-autoload": "pre-autoload-dump post-autoload-dump",
}


class _Package(NamedTuple):
    path: str
    fields: dict[str, Any]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    def table(self, name: str) -> dict[str, Any]:
        return table if isinstance(table := self.fields.get(name), dict) else {}

    def script(self, name: str, arguments: Sequence[str] = ()) -> Iterator[Recipe]:
        if isinstance(text := self.table("scripts").get(name), str):
            environment = {
                f"npm_package_config_{key}": str(value) for key, value in self.table("config").items()
            }
            environment |= {
                f"npm_package_{key}": str(self.fields.get(key, "")) for key in ("name", "version")
            }
            environment["npm_execpath"] = "npm"
            lines = self._wired(name) if text.strip() == "wireit" else [text]
            lines[-1] = _with(lines[-1], arguments)
            yield Recipe(name, self.path, lines, self.folder, environment)

    def _wired(self, name: str) -> list[str]:
        """Wireit keeps a script's command, and the scripts that must run first, in a table of its own."""
        task = task if isinstance(task := self.table("wireit").get(name), dict) else {}
        needed = (shlex.join(["npm", "run", str(each)]) for each in task.get("dependencies", ()))
        return [*needed, str(task.get("command", ":"))]

    def run(self, name: str, arguments: Sequence[str] = (), *, with_hooks: bool = True) -> Iterator[Recipe]:
        if UNKNOWN in name:
            raise UnreadableError("the name of a package script cannot be told")
        if name in self.table("scripts"):
            for each in (f"pre{name}", name, f"post{name}") if with_hooks else (name,):
                yield from self.script(each, arguments if each == name else ())


def of_package_manager(command: Command, project: Project) -> Iterator[Recipe]:
    program = command.program
    selectors = "--filter -F --workspace" + (" -w" if program == "npm" else "")
    valued = f"{_FOLDER} {selectors} --loglevel --registry --reporter --run --from --include --exclude"
    # npm takes options from anywhere before `--`. The others pass on all that follows the script's name.
    options = Options(command.args, valued, in_order=program != "npm")
    given, words, wanted = [options], options.operands, options.values(selectors)
    is_everywhere = False
    if program == "node":
        if not (task := options.value("--run")):
            return
        words = [task.reworded("run"), task, *words]
    elif program == "yarn" and words[:1] == ["workspace"]:
        wanted, words = words[1:2], words[2:]
    elif program == "yarn" and words[:1] == ["workspaces"]:
        is_everywhere, words = (
            True,
            Options(words[1 + (words[1:2] == ["foreach"]) :], valued, in_order=True).operands,
        )
    verb, *rest = list(map(str, words)) or ["install" if program == "yarn" else ""]
    if verb in _RUN and program != "npm":
        given.append(Options(words[1:], valued, in_order=True))
        wanted, rest = wanted + given[-1].values(selectors), list(given[-1].operands)
    if not verb or verb in _OWN_COMMANDS or options.has("--help -h --version -v"):
        return
    folder = next(filter(None, (each.value(_FOLDER) for each in given)), ".")
    start = command.path(folder)
    root = _find(project, start, "package.json") or _Package(f"{start}/package.json", {})
    is_everywhere |= "-ws" in command.args or any(each.has("-r --recursive --workspaces") for each in given)
    has_hooks = not options.has("--ignore-scripts") and program != "node"
    verb = _ALIASES.get(verb, verb)
    for package in _members(root, project, wanted) if wanted or is_everywhere else [root]:
        if verb in _RUN and rest:
            yield from package.run(rest[0], rest[1 + (rest[1:2] == ["--"]) :], with_hooks=has_hooks)
        elif verb in _LIFE_CYCLES:
            if has_hooks and not (verb == "install" and Options(words[1:]).operands):
                for name in _LIFE_CYCLES[verb].split():
                    yield from package.script(name)
        elif _is_script_name(program, verb):
            yield from package.run(verb, rest[rest[:1] == ["--"] :], with_hooks=has_hooks)
        # These also run a dependency's program by its name.
        name, *arguments = rest if verb in _RUN and rest else [verb, *rest]
        is_own = name in _NO_PROGRAMS or name in _LIFE_CYCLES or name in package.table("scripts")
        if program in ("yarn", "pnpm", "bun") and _PROGRAM.fullmatch(name) and not (is_own or is_everywhere):
            yield Recipe(name, package.path, [shlex.join([name, *arguments])], package.folder)


def _is_script_name(program: str, verb: str) -> bool:
    """Whether the package manager takes this word for a script's name even without `run`."""
    if program == "npm":
        return verb in ("test", "start", "stop", "restart")
    return not (program == "bun" and verb in ("test", "build"))


def of_run_all(command: Command, project: Project) -> Iterator[Recipe]:
    if package := _find(project, command.path("."), "package.json"):
        for word in Options(command.args, "--max-parallel --npm-path").operands:
            pattern, *arguments = word.split() or [""]
            # One star does not cross a colon.
            wanted = re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^:]*")
            for name in package.table("scripts"):
                if re.fullmatch(wanted, name):
                    yield from package.run(name, [each for each in arguments if each != "--"])


def of_concurrently(command: Command, project: Project) -> Iterator[Recipe]:
    options = Options(command.args, "-n --names -c --prefix-colors -p --prefix -s --success -m")
    if package := _find(project, command.path("."), "package.json"):
        for word in options.operands:
            if short := re.fullmatch(r"(?:npm|pnpm|yarn|bun):(\S+).*", word):
                for name in package.table("scripts"):
                    if fnmatchcase(name, short[1]):
                        yield from package.run(name)
            else:
                yield Recipe("concurrently", package.path, [word], command.path("."))


def of_monorepo(command: Command, project: Project) -> Iterator[Recipe]:
    options = Options(command.args, "--filter -F --scope --concurrency")
    tasks = options.operands[options.operands[:1] == ["run"] : options.separator]
    if root := _find(project, command.path("."), "package.json"):
        for package in _members(root, project, options.values("--filter -F --scope")):
            for name in tasks:
                yield from package.run(name)


def of_deno(command: Command, project: Project) -> Iterator[Recipe]:
    verb, name, *arguments = [*Options(command.args, "--cwd -c --config").operands, "", ""]
    if verb == "task" and (package := _find(project, command.path("."), "deno.json", "package.json")):
        task = package.table("tasks").get(name)
        for needed in task.get("dependencies", ()) if isinstance(task, dict) else ():
            yield Recipe(name, package.path, [shlex.join(["deno", "task", str(needed)])], package.folder)
        if isinstance(text := task.get("command") if isinstance(task, dict) else task, str):
            yield Recipe(name, package.path, [_with(text, list(filter(None, arguments)))], package.folder)
        yield from package.script(name)


def of_composer(command: Command, project: Project) -> Iterator[Recipe]:
    options = Options(command.args, "-d --working-dir --timeout")
    words = options.operands[bool(options.operands) and options.operands[0] in _RUN :]
    folder = command.path(options.value("-d --working-dir") or ".")
    if not words or not (package := _find(project, folder, "composer.json")):
        return
    events = [] if options.has("--no-scripts") else _COMPOSER_EVENTS.get(words[0], "").split()
    for name in events or [f"pre-{words[0]}", words[0], f"post-{words[0]}"]:
        steps = package.table("scripts").get(name, [])
        arguments = words[1:] if name == words[0] else []
        lines = [
            _composer_line(str(step), arguments) for step in (steps if isinstance(steps, list) else [steps])
        ]
        if lines:
            yield Recipe(name, package.path, lines, package.folder)


def _composer_line(step: str, arguments: Sequence[str]) -> str:
    if step.startswith("@"):
        step = step[1:] if step.split()[0] in ("@php", "@composer", "@putenv") else f"composer run {step[1:]}"
    return _with(step, arguments)


def _with(text: str, arguments: Sequence[str]) -> str:
    return f"{text} {shlex.join(arguments)}" if arguments else text


def _find(project: Project, folder: str, *files: str, upwards: bool = True) -> _Package | None:
    if not (found := project.find(folder, files, upwards=upwards)):
        return None
    try:
        fields = orjson.loads(found[1])
    except orjson.JSONDecodeError as error:
        raise UnreadableError(f"{found[0]} is not JSON: {error}") from None
    return _Package(found[0], fields if isinstance(fields, dict) else {})


def _members(start: _Package, project: Project, wanted: Sequence[str]) -> Iterator[_Package]:
    """The packages of a monorepo that these names, folders or globs select. With none, all of them."""
    root: _Package | None = start
    while root and not (patterns := _member_patterns(root, project)):
        above = posixpath.dirname(root.folder)
        root = _find(project, above, "package.json") if above != root.folder else None
    if root is None:
        return
    folders = sorted({each for pattern in patterns for each in glob.glob(pattern, root_dir=root.folder)})
    if folders[MAX_RECIPES:]:
        project.note_unread(f"{root.path} has more than {MAX_RECIPES} packages")
    # A selector may also bring in dependents or what has changed, which may be any package.
    is_any = not wanted or any(re.search(r"\.\.\.|[\[!]", each) for each in wanted)
    for folder in folders[:MAX_RECIPES]:
        if package := _find(project, f"{root.folder}/{folder}", "package.json", upwards=False):
            name, path = str(package.fields.get("name")), posixpath.normpath(folder)
            spellings = (name, name.rpartition("/")[2], path, posixpath.dirname(path))
            if is_any or any(fnmatchcase(each, posixpath.normpath(w)) for each in spellings for w in wanted):
                yield package


def _member_patterns(root: _Package, project: Project) -> list[str]:
    listed = root.table("workspaces").get("packages") or root.fields.get("workspaces")
    if not isinstance(listed, list):
        text = project.read(f"{root.folder}/pnpm-workspace.yaml") or ""
        listed = re.findall(r"""^\s*-\s*['"]?([^'"#\s]+)""", text, re.MULTILINE)
    plain = [str(each) for each in listed if not str(each).startswith("!")]
    return [each.replace("**", depth) for each in plain for depth in ("*", "*/*")]
