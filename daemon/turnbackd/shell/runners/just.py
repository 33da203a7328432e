"""The recipes of a justfile."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import dedent

from turnbackd.shell.budget import MAX_SCRIPT_DEPTH
from turnbackd.shell.interpreters import interpreter_of
from turnbackd.shell.model import UNKNOWN, Command
from turnbackd.shell.options import Options
from turnbackd.shell.runners.project import MAX_RECIPES, Project, Recipe, UnreadableError

_STRING = r"""'[^']*'|"(?:[^"\\]|\\.)*"|`[^`]*`"""
_HEADER = re.compile(rf"@?([\w-]+)((?:{_STRING}|[^:'\"`])*+):(?!=)([^#]*).*")
_PARAMETER = re.compile(rf"([+*]?)(\$?)([\w-]+)(?:\s*=\s*({_STRING}|\([^)]*\)|[\w-]+))?")
_TOKEN = re.compile(rf"{_STRING}|[\w-]+\s*\((?:{_STRING}|[^()'\"]|\([^()]*\))*+\)|[\w-]+|\S")
_ONLY_LOOKS = (
    "-n --dry-run -l --list -s --show --summary --dump --evaluate --variables --fmt --version -h --help"
)


@dataclass
class _Definition:
    path: str
    parameters: str
    needs: str
    attributes: str
    body: list[str] = field(default_factory=list)


def recipes(command: Command, project: Project) -> Iterator[Recipe]:
    args, settings = list(command.args), {}
    while "--set" in args[:-2]:
        at = args.index("--set")  # type: ignore[arg-type]
        settings[str(args[at + 1])] = str(args[at + 2])
        del args[at : at + 3]
    options = Options(args, "-f --justfile -d --working-directory --shell --dotenv-path", in_order=True)
    words = list(map(str, options.operands))
    while words and "=" in words[0]:
        name, _, settings[name] = words.pop(0).partition("=")
    folder, file = command.path("."), options.value("-f --justfile")
    if words and "/" in words[0]:
        folder, words[0] = command.path(posixpath.dirname(words[0])), posixpath.basename(words[0])
    found = project.find(folder, [file] if file else ["justfile", "Justfile", ".justfile", "JUSTFILE"])
    if found and not options.has(_ONLY_LOOKS):
        directory = options.value("-d --working-directory")
        justfile = _Justfile(project, *found, command.path("."), settings)
        justfile.folder = command.path(directory) if directory else justfile.folder
        yield from justfile.run(list(filter(None, words)))


class _Justfile:
    def __init__(self, project: Project, path: str, text: str, cwd: str, settings: Mapping[str, str]) -> None:
        self.folder = self._home = posixpath.dirname(path)
        self._project, self._cwd, self._settings = project, cwd, settings
        self._definitions: dict[str, _Definition] = {}
        self._variables: dict[str, str] = {}
        self._evaluated: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        self._modules: dict[str, list[str]] = {}
        self._exported: set[str] = set()
        self._exports_all = False
        self._seen: set[tuple[str, ...]] = set()
        self._read(path, text, ())

    def run(self, words: list[str]) -> Iterator[Recipe]:
        words = words or list(self._definitions)[:1]
        while words:
            name, *words = [*words[0].split("::"), *words[1:]]
            if found := self._project.find(self._home, self._modules.get(name, ()), upwards=False):
                yield from _Justfile(self._project, *found, self._cwd, {}).run(words)
                return
            name = self._aliases.get(name, name)
            if name not in self._definitions:
                raise UnreadableError(f"the justfile has no recipe `{name}`")
            parameters = _PARAMETER.findall(self._definitions[name].parameters)
            count = len(words) if any(many for many, *_ in parameters) else len(parameters)
            yield from self._recipe(name, words[:count])
            words = words[count:]

    def _read(self, path: str, text: str, importers: tuple[str, ...]) -> None:
        if path in importers or len(importers) >= MAX_SCRIPT_DEPTH:
            raise UnreadableError(f"{path} imports itself, or is one import too many")
        current, attributes = None, ""
        for line in text.split("\n"):
            if not line.strip() or line[0] in " \t":
                if current:
                    current.body.append(line)
            elif line.startswith("["):
                attributes += line
            elif not line.startswith("#"):
                current = None
                if found := re.match(
                    r"(export\s+|alias\s+|set\s+)?([\w-]+)\s*:=\s*(.*)|(set\s+)([\w-]+)", line
                ):
                    self._assign(
                        (found[1] or found[4] or "").strip(), found[2] or found[5], found[3] or "true"
                    )
                elif found := re.match(r"""import\??\s+['"](.+?)['"]""", line):
                    if imported := self._project.find(posixpath.dirname(path), [found[1]], upwards=False):
                        self._read(*imported, (*importers, path))
                elif found := re.fullmatch(r"""mod\??\s+([\w-]+)(?:\s+['"](.+?)['"])?\s*""", line):
                    start = found[2] or found[1]
                    self._modules[found[1]] = [
                        start,
                        f"{start}.just",
                        f"{start}/mod.just",
                        f"{start}/justfile",
                    ]
                elif (found := _HEADER.fullmatch(line)) and "windows" not in attributes:
                    current = self._definitions[found[1]] = _Definition(path, found[2], found[3], attributes)
                attributes = ""

    def _assign(self, keyword: str, name: str, value: str) -> None:
        if keyword == "alias":
            self._aliases[name] = value.split()[0]
        elif keyword != "set":
            self._variables[name] = value
            self._exported.update([name] if keyword else [])
        elif name == "working-directory":
            self.folder = posixpath.normpath(posixpath.join(self.folder, self._value(value, {})))
        elif name == "export":
            self._exports_all = value.startswith("true")

    def _recipe(self, name: str, arguments: Sequence[str]) -> Iterator[Recipe]:
        if (name, *arguments) in self._seen or not (definition := self._definitions.get(name)):
            return
        if len(self._seen) >= MAX_RECIPES:
            raise UnreadableError("the justfile leads to too many recipes")
        self._seen.add((name, *arguments))
        values, exported = dict[str, str](), set(self._exported)
        for at, (many, dollar, parameter, default) in enumerate(_PARAMETER.findall(definition.parameters)):
            given = arguments[at:] if many else arguments[at : at + 1]
            values[parameter] = " ".join(given) if given else self._value(default, values)
            exported.update([parameter] if dollar else [])
        before, _, after = definition.needs.partition("&&")
        yield from self._needed(before, values)
        body = re.sub(
            r"\{\{(.*?)\}\}", lambda found: self._value(found[1], values), "\n".join(definition.body)
        )
        body, cwd = dedent(body).strip(), self._cwd if "no-cd" in definition.attributes else self.folder
        if found := re.search(r"""working-directory\s*[:(]\s*['"](.+?)['"]""", definition.attributes):
            cwd = posixpath.normpath(posixpath.join(cwd, found[1]))
        is_script = body.startswith("#!") or "script" in definition.attributes
        lines = [body] if is_script else [line.lstrip("@- \t") for line in re.split(r"(?<!\\)\n", body)]
        exported |= {*values, *self._variables} if self._exports_all else set()
        environment = {each: self._value(each, values) for each in exported}
        environment = {name: UNKNOWN if "$(" in value else value for name, value in environment.items()}
        yield Recipe(name, definition.path, lines, cwd, environment, arguments, interpreter_of(body) or "sh")
        yield from self._needed(after, values)

    def _needed(self, text: str, values: Mapping[str, str]) -> Iterator[Recipe]:
        for call, plain in re.findall(rf"\(((?:{_STRING}|[^()'\"])*+)\)|([\w-]+)", text):
            name, *arguments = _TOKEN.findall(call) or [plain]
            yield from self._recipe(name, [self._value(each, values) for each in arguments])

    def _value(self, expression: str, values: Mapping[str, str], depth: int = 0) -> str:
        """Of strings, variables and the functions on paths, joined by `+` and `/`."""
        parts = []
        for token in _TOKEN.findall(expression):
            name, is_call, inside = token.partition("(")
            if token == "#":
                break
            if token[0] in "'\"`" and len(token) > 1:
                parts.append(f"$({token[1:-1]})" if token[0] == "`" else token[1:-1])
            elif token in "+/()":
                parts.append(token.strip("+()"))
            elif is_call and depth < MAX_SCRIPT_DEPTH:
                arguments = [self._value(each, values, depth + 1) for each in inside[:-1].split(",")]
                parts.append(self._function(name.strip(), arguments))
            elif token in values or token in self._settings:
                parts.append(values[token] if token in values else self._settings[token])
            elif token in self._variables and depth < MAX_SCRIPT_DEPTH:
                if token not in self._evaluated:
                    self._evaluated[token] = UNKNOWN  # In case it refers to itself.
                    self._evaluated[token] = self._value(self._variables[token], {}, depth + 1)[:4096]
                parts.append(self._evaluated[token])
            else:
                return UNKNOWN
        return "".join(parts)

    def _function(self, name: str, arguments: list[str]) -> str:
        match re.sub(r"_dir(?:ectory)?(?:_native)?$", "", name), arguments:
            case "justfile" | "source", _:
                return self._home if name != "justfile" else f"{self._home}/justfile"
            case "invocation", _:
                return self._cwd
            case "home", _:
                return self._project.variable("HOME") or UNKNOWN
            case "env" | "env_var" | "env_var_or_default", [variable, *default]:
                return self._project.variable(variable) or (default[0] if default else UNKNOWN)
            case "parent", [path]:
                return posixpath.dirname(path)
            case "join" | "absolute_path" | "clean", _:
                return posixpath.join(*arguments)
            case "quote", [text]:
                return shlex.quote(text)
            case "just_executable", _:
                return "just"
        return UNKNOWN
