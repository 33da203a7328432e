"""Reads a Makefile's rules, assignments, conditions and includes, as GNU make does."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from turnbackd.shell.budget import MAX_SCRIPT_DEPTH
from turnbackd.shell.model import UNKNOWN
from turnbackd.shell.runners.make_variables import Inputs, Variables, split_outside, stem_of

_MODIFIERS = r"(?P<modifiers>(?:(?:export|override|private)\s+)*)"
_ASSIGNMENT = re.compile(
    rf"{_MODIFIERS}(?P<name>(?:[^\s:=#$?+!]|\$[({{][^=]*?[)}}])+)\s*(?P<operator>:{{0,3}}=|[?+!]=)\s*(?P<value>.*)",
    re.DOTALL,
)
_DEFINE = re.compile(rf"{_MODIFIERS}define\s+(?P<name>[^\s:=?+]+)\s*(?P<operator>[:?+]*=)?")
_CONDITION = re.compile(r"(else\s+)?(ifn?eq|ifn?def)\b\s*(.*)|(else|endif)\b.*", re.DOTALL)
_COMMENT = re.compile(r"(?<!\\)#.*", re.DOTALL)
_MAX_INCLUDES = 64


@dataclass
class Rule:
    path: str
    needs: list[str]
    # With a `%`, for a pattern rule.
    pattern: str = ""
    lines: list[str] = field(default_factory=list)


@dataclass
class _Conditional:
    # None where the condition cannot be told, and then every branch is read.
    is_taken: bool | None
    was_taken: bool | None


class Makefile:
    def __init__(self, variables: Variables, inputs: Inputs) -> None:
        self.rules: dict[str, list[Rule]] = {}
        self.pattern_rules: list[Rule] = []
        self.unread: list[str] = []
        # In characters, with all that it includes.
        self.size = 0
        self._variables = variables
        self._inputs = inputs
        self._settings: list[tuple[str, re.Match[str]]] = []
        self._including: list[str] = []
        self._includes = 0
        variables.evaluate = lambda text: self._read(text, "".join(self._including[-1:]))

    def default_goal(self) -> list[str]:
        ordinary = (name for name in self.rules if not name.startswith(".") or "/" in name)
        return self._variables.expand("$(.DEFAULT_GOAL)").split() or [next(ordinary, "")]

    def settings_for(self, target: str) -> list[tuple[str, str, str]]:
        """The assignments that hold for one target and its prerequisites."""
        return [
            (found["name"], found["operator"], found["value"])
            for pattern, found in self._settings
            if pattern == target or stem_of(pattern, target)
        ]

    def include(self, path: str, *, is_optional: bool) -> None:
        self._includes += 1
        if (
            path in self._including
            or len(self._including) >= MAX_SCRIPT_DEPTH
            or self._includes > _MAX_INCLUDES
        ):
            self.unread.append(f"{path} includes itself, or is one include too many")
        elif UNKNOWN not in path and (text := self._inputs.read(path)) is not None:
            self.size += len(text)
            self._including.append(path)
            self._variables.assign("MAKEFILE_LIST", "+=", path)
            self._read(text, path)
            self._including.pop()
        elif not is_optional or UNKNOWN in path:
            self.unread.append(f"{path} is not there to be read")
            self._variables.is_partial = True

    def _read(self, text: str, path: str) -> None:
        conditionals: list[_Conditional] = []
        current: list[Rule] = []
        lines = iter(re.split(r"(?<!\\)\n", text))
        for written in lines:
            is_skipped = any(each.is_taken is False for each in conditionals)
            if current and written.startswith(self._variables.recipe_prefix):
                if not is_skipped:
                    for rule in current:
                        rule.lines.append(written[1:].replace("\\\n\t", "\\\n"))
                continue
            line = re.sub(r"\s*\\\n\s*", " ", _COMMENT.sub("", written)).strip().replace("\\#", "#")
            if not line:
                continue
            is_sure = all(each.is_taken for each in conditionals)
            if found := _CONDITION.fullmatch(line):
                self._branch(found, conditionals)
            elif found := _DEFINE.fullmatch(line):
                body = "\n".join(_until_endef(lines))
                if not is_skipped:
                    self._variables.assign(
                        self._variables.expand(found["name"]), found["operator"] or "=", body
                    )
            elif not is_skipped:
                current = self._statement(line, path, is_sure=is_sure)

    def _branch(self, found: re.Match[str], conditionals: list[_Conditional]) -> None:
        is_else = bool(found[1]) or found[4] == "else"
        if found[4] == "endif":
            del conditionals[-1:]
            return
        earlier = conditionals.pop().was_taken if is_else and conditionals else False
        if earlier or any(each.is_taken is False for each in conditionals):
            conditionals.append(_Conditional(False, True))
            return
        truth = self._variables.holds(found[2], found[3]) if found[2] else True
        is_taken = None if earlier is None and truth else truth
        conditionals.append(_Conditional(is_taken, truth or (None if earlier is None else truth)))

    def _statement(self, line: str, path: str, *, is_sure: bool) -> list[Rule]:
        """Returns the rules that the next lines' recipe belongs to."""
        variables, (keyword, _, rest) = self._variables, line.replace("\t", " ").partition(" ")
        if found := _ASSIGNMENT.fullmatch(line):
            name, modifiers = variables.expand(found["name"]), found["modifiers"]
            variables.assign(
                name, found["operator"], found["value"], overrides="override" in modifiers, is_sure=is_sure
            )
            variables.exported.update([name] if "export" in modifiers else [])
        elif keyword in ("include", "-include", "sinclude"):
            for word in variables.expand(rest).split():
                whole = (
                    word
                    if word.startswith(UNKNOWN)
                    else posixpath.normpath(posixpath.join(variables.folder, word))
                )
                for each in self._inputs.glob(whole) if "*" in whole else [whole]:
                    self.include(each, is_optional=keyword != "include")
        elif keyword == "export":
            variables.exported.update(variables.expand(rest).split() or ["*"])
        elif len(parts := split_outside(line, ":", 1)) == 2:
            return self._rules(variables.expand(parts[0]).split(), parts[1].removeprefix(":").strip(), path)
        elif keyword not in ("unexport", "vpath", "undefine"):
            variables.expand(line)  # For what `$(eval …)` and `$(shell …)` do.
        return []

    def _rules(self, targets: list[str], rest: str, path: str) -> list[Rule]:
        if found := _ASSIGNMENT.fullmatch(rest):
            self._settings += [(target, found) for target in targets]
            self._variables.exported.update([found["name"]] if "export" in found["modifiers"] else [])
            return []
        needed, *recipe = split_outside(rest, ";", 1)
        *pattern, needed = self._variables.expand(needed).split(":", 1)
        needs, rules = needed.replace("|", " ").split(), []
        for target in targets:
            rules.append(
                Rule(path, needs, target if "%" in target else "".join(pattern).strip(), list(recipe))
            )
            (self.pattern_rules if "%" in target else self.rules.setdefault(target, [])).append(rules[-1])
        # Where a recipe belongs to no target, its lines must still be passed over.
        return rules or [Rule(path, [])]


def _until_endef(lines: Iterator[str]) -> Iterator[str]:
    depth = 1
    for line in lines:
        depth += bool(_DEFINE.match(line.strip())) - (line.split()[:1] == ["endef"])
        if depth == 0:
            return
        yield line
