"""make's variables and functions. `$(shell …)` is not run, but left to the shell's reader."""

import copy
import glob
import posixpath
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence

from turnbackd.shell.model import UNKNOWN, is_credential
from turnbackd.shell.runners.project import Project, UnreadableError
from turnbackd.shell.words import MAX_BUILT_LENGTH

_BUILT_IN = {"RM": "rm -f", "CC": "cc", "CXX": "c++", "AR": "ar", "SHELL": "/bin/sh", "MAKE_VERSION": "4.4"}
_TIME_LIMIT_S = 1.0
_MAX_DEPTH = 40
_MAX_SUBSTITUTION = 200
_BRACKET = re.compile(r"[(){}]")
# Stands for the output of the nth `$(shell …)`, and is unknown to whatever looks at it.
_OUTPUT = re.compile(f"{UNKNOWN}\ue00a(\\d+)\ue00a")
_EACH_WORD: dict[str, Callable[[str], str]] = {
    "dir": lambda word: word[: word.rfind("/") + 1] or "./",
    "notdir": posixpath.basename,
    "basename": lambda word: posixpath.splitext(word)[0],
    "suffix": lambda word: posixpath.splitext(word)[1],
    "strip": str,
}


class Inputs:
    """What was looked at, so that it can be told whether reading again would give the same."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._files: dict[str, str | None] = {}
        self._variables: dict[str, str | None] = {}
        self._globs: dict[str, list[str]] = {}

    def read(self, path: str) -> str | None:
        return self._files.setdefault(path, self._project.read(path))

    def variable(self, name: str) -> str | None:
        return self._variables.setdefault(name, self._project.variable(name))

    def glob(self, pattern: str) -> list[str]:
        return self._globs.setdefault(pattern, sorted(glob.glob(pattern)))

    def are_as(self, project: Project) -> bool:
        return (
            all(project.read(path) == text for path, text in self._files.items())
            and all(project.variable(name) == value for name, value in self._variables.items())
            and all(sorted(glob.glob(pattern)) == found for pattern, found in self._globs.items())
        )


class Variables:
    def __init__(
        self, folder: str, inputs: Inputs, settings: Mapping[str, str], goals: Sequence[str], make: str
    ) -> None:
        self.folder = folder
        self.exported: set[str] = set()
        # What `$(shell …)` runs.
        self.commands: list[str] = []
        # An include is missing, so a variable that nothing has set may not be empty.
        self.is_partial = False
        self.evaluate: Callable[[str], None] = lambda text: None
        self._inputs = inputs
        self._settings = settings
        self._values = {"CURDIR": folder, "PWD": folder, "MAKE": make, "MAKECMDGOALS": " ".join(goals)}
        self._values |= {
            "MAKEFILE_LIST": "",
            ".DEFAULT_GOAL": "",
            ".FEATURES": "output-sync undefine",
            **settings,
        }
        # These were expanded when they were set.
        self._simple = {"MAKEFILE_LIST"}
        self._deadline = time.monotonic() + _TIME_LIMIT_S
        self._depth = 0

    @property
    def recipe_prefix(self) -> str:
        return self._values.get(".RECIPEPREFIX", "")[:1] or "\t"

    def assign(
        self, name: str, operator: str, value: str, *, overrides: bool = False, is_sure: bool = True
    ) -> None:
        earlier = self._raw(name) if operator in ("?=", "+=") or not is_sure else None
        if (name in self._settings and not overrides) or (operator == "?=" and earlier is not None):
            return
        if operator == "!=":
            value = f"$(shell {value})"
        is_simple = name in self._simple if operator == "+=" else operator not in ("=", "?=")
        value = self._expand(value) if is_simple else value
        if operator == "+=" and earlier:
            value = f"{earlier} {value}"
        elif not is_sure and earlier and earlier != value and re.search(r"^[/~]|\.\.|HOME", earlier):
            # Either branch may be taken, and the earlier value may lead out of the project.
            value = f"{earlier} {value}"
        self._values[name] = UNKNOWN if is_credential(name, value) and "$" not in value else value
        (self._simple.add if is_simple else self._simple.discard)(name)

    def for_target(self, assignments: Sequence[tuple[str, str, str]]) -> "Variables":
        inner = self.with_automatic({}) if assignments else self
        for assignment in assignments:
            inner.assign(*assignment)
        return inner

    def with_automatic(self, values: Mapping[str, str]) -> "Variables":
        inner = copy.copy(self)
        inner._values, inner._simple = self._values | dict(values), self._simple | values.keys()
        return inner

    def environment(self) -> dict[str, str]:
        """What a recipe's shell is given."""
        wanted = self._values.keys() if "*" in self.exported else self.exported
        values = {name: self._value(name) for name in [*wanted, *self._settings] if name.isidentifier()}
        values = {name: _OUTPUT.sub(UNKNOWN, value) for name, value in values.items()}
        return values | {"MAKEOVERRIDES": "\n".join(map("=".join, self._settings.items()))}

    def holds(self, keyword: str, arguments: str) -> bool | None:
        if keyword.endswith("def"):
            return bool(self._raw(self._expand(arguments).strip())) == (keyword == "ifdef")
        if arguments.startswith("("):
            sides = split_outside(arguments[1 : arguments.rfind(")")], ",", 1)
        else:
            sides = [side for _, side in re.findall(r"""(["'])(.*?)\1""", arguments)]
        values = [self._expand(side).strip() for side in sides]
        if len(values) != 2 or UNKNOWN in "".join(values):
            return None
        return (values[0] == values[1]) == (keyword == "ifeq")

    def expand(self, text: str) -> str:
        """With each `$(shell …)` as the shell's own `$(…)`."""
        return self._with_outputs(self._expand(text))

    def _with_outputs(self, text: str) -> str:
        def substitution(found: re.Match[str]) -> str:
            # Each may hold the earlier ones, as a compiler's flags do, and so double in length.
            command = self.commands[int(found[1])]
            return f"$({command})" if len(command) <= _MAX_SUBSTITUTION else UNKNOWN

        return _OUTPUT.sub(substitution, text)

    def _expand(self, text: str) -> str:
        if "$" not in text:
            return text
        if time.monotonic() > self._deadline:
            raise UnreadableError("the Makefile takes too long to read")
        if self._depth > _MAX_DEPTH:
            return UNKNOWN
        self._depth += 1
        parts, position = [], 0
        while (start := text.find("$", position)) >= 0 and start + 1 < len(text):
            parts.append(text[position:start])
            if text[start + 1] in "({":
                position = _closing(text, start + 1) + 1
                parts.append(self._reference(text[start + 2 : position - 1]))
            else:
                position = start + 2
                parts.append("$" if text[start + 1] == "$" else self._value(text[start + 1]))
        self._depth -= 1
        expanded = "".join(parts) + text[position:]
        return expanded if len(expanded) <= MAX_BUILT_LENGTH else UNKNOWN

    def _raw(self, name: str) -> str | None:
        if name in self._values:
            return self._values[name]
        value = self._inputs.variable(name) if name.isidentifier() and name != "SHELL" else None
        return _BUILT_IN.get(name) if value is None else value

    def _value(self, name: str) -> str:
        if len(name) == 2 and name[0] in "@<*^" and name[1] in "DF":
            path = self._value(name[0])
            return posixpath.basename(path) if name[1] == "F" else posixpath.dirname(path) or "."
        if (value := self._raw(name)) is None:
            return UNKNOWN if UNKNOWN in name or (self.is_partial and not name.isdigit()) else ""
        return value if name in self._simple else self._expand(value)

    def _reference(self, inside: str) -> str:
        if call := re.match(r"([a-z-]+)[ \t]+", inside):
            return self._function(call[1], inside[call.end() :])
        name, *substitution = split_outside(inside, ":", 1)
        value = self._value(self._expand(name))
        if not substitution:
            return value
        old, _, new = self._expand(substitution[0]).partition("=")
        return _substitute(old, new, value) if "%" in old else _substitute(f"%{old}", f"%{new}", value)

    def _function(self, name: str, text: str) -> str:
        written = split_outside(text, ",")
        match name, written:
            case "shell", _:
                command = self._with_outputs(self._expand(text).strip())
                if command not in self.commands:
                    self.commands.append(command)
                return f"{UNKNOWN}\ue00a{self.commands.index(command)}\ue00a"
            case "if", [condition, then, *otherwise]:
                truth = self._expand(condition).strip()
                return self._expand(then if truth else ",".join(otherwise))
            case "or" | "and", _:
                for argument in written:
                    if bool(value := self._expand(argument).strip()) == (name == "or"):
                        break
                return value
            case "foreach", [variable, words, *body]:
                items = self._expand(words).split()[:256]
                return " ".join(self._with({variable.strip(): item}, ",".join(body)) for item in items)
            case "call", [function, *arguments]:
                values = {str(at): self._expand(each) for at, each in enumerate(arguments, start=1)}
                return self._with(values, self._raw(self._expand(function).strip()) or "")
            case "eval", _:
                self._depth += 4
                self.evaluate(self._expand(text))
                self._depth -= 4
                return ""
            case "info" | "warning" | "error", _:
                return ""
        return self._of_words(name, [self._expand(each) for each in written])

    def _with(self, values: Mapping[str, str], text: str) -> str:
        hidden = {name: self._values.get(name) for name in values}
        self._values |= {name: value.replace("$", "$$") for name, value in values.items()}
        expanded = self._expand(text)
        for name, value in hidden.items():
            if value is None:
                del self._values[name]
            else:
                self._values[name] = value
        return expanded

    def _of_words(self, name: str, arguments: list[str]) -> str:
        words = arguments[-1].split()
        match name, arguments[:-1]:
            case "subst", [old, new]:
                return arguments[-1].replace(old, new) if old else arguments[-1]
            case "patsubst", [old, new]:
                return _substitute(old.strip(), new.strip(), arguments[-1])
            case "addprefix", [prefix]:
                return " ".join(prefix.strip() + word for word in words)
            case "addsuffix", [suffix]:
                return " ".join(word + suffix.strip() for word in words)
            case "filter" | "filter-out", [patterns]:
                return " ".join(
                    w for w in words if UNKNOWN in w or _fits(patterns.split(), w) == (name == "filter")
                )
            case "findstring", [part]:
                return part if part in arguments[-1] else UNKNOWN if UNKNOWN in arguments[-1] else ""
            case "word", [number] if number.strip().isdecimal():
                return "".join(words[int(number) - 1 : int(number)])
            case "firstword" | "lastword", []:
                return "".join(words[:1] if name == "firstword" else words[-1:])
            case "words", []:
                return str(len(words))
            case "sort", []:
                return " ".join(sorted(set(words)))
            case "abspath" | "realpath", []:
                return " ".join(map(self._absolute, words))
            case "wildcard", []:
                return " ".join(each for word in words for each in self._matches(word))
            case "value", []:
                return self._raw(arguments[0].strip()) or ""
            case "origin", []:
                variable = arguments[0].strip()
                return (
                    "command line"
                    if variable in self._settings
                    else "undefined"
                    if self._raw(variable) is None
                    else "file"
                )
            case _, [] if name in _EACH_WORD:
                return " ".join(
                    word if word.startswith(UNKNOWN) else _EACH_WORD[name](word) for word in words
                )
        return UNKNOWN

    def _absolute(self, word: str) -> str:
        return word if word.startswith(UNKNOWN) else posixpath.normpath(posixpath.join(self.folder, word))

    def _matches(self, pattern: str) -> list[str]:
        if UNKNOWN in pattern or pattern.startswith("~"):
            return [pattern]
        found = self._inputs.glob(posixpath.join(glob.escape(self.folder), pattern))
        return found if pattern.startswith("/") else [path[len(self.folder) + 1 :] for path in found]


def stem_of(pattern: str, word: str) -> str | None:
    """What the pattern's `%` stands for in the word, or None if it does not fit."""
    start, percent, end = pattern.partition("%")
    fits = percent and len(word) >= len(start) + len(end) and word.startswith(start) and word.endswith(end)
    return word[len(start) : len(word) - len(end)] if fits else None


def split_outside(text: str, separator: str, limit: int = -1) -> list[str]:
    """Splits where no bracket is open."""
    parts, depth, start = list[str](), 0, 0
    for found in re.finditer(rf"[(){{}}{separator}]", text):
        depth += (found[0] in "({") - (found[0] in ")}")
        if found[0] == separator and depth <= 0 and len(parts) != limit:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def _closing(text: str, start: int) -> int:
    pair, depth = "()" if text[start] == "(" else "{}", 0
    for found in _BRACKET.finditer(text, start):
        depth += (found[0] == pair[0]) - (found[0] == pair[1])
        if depth == 0:
            return found.start()
    return len(text)


def _fits(patterns: Iterable[str], word: str) -> bool:
    return any(pattern == word or stem_of(pattern, word) is not None for pattern in patterns)


def _substitute(old: str, new: str, text: str) -> str:
    stems = ((word, "" if word == old else stem_of(old, word)) for word in text.split())
    return " ".join(word if stem is None else new.replace("%", stem, 1) for word, stem in stems)
