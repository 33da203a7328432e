"""The recipes that `make` would run. Even `make -n` runs some of them, so the Makefile is read instead.

Every target counts as out of date.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnbackd.shell.model import UNKNOWN, Command
from turnbackd.shell.options import Options
from turnbackd.shell.runners.make_variables import Inputs, Variables, stem_of
from turnbackd.shell.runners.makefile import Makefile, Rule
from turnbackd.shell.runners.project import MAX_RECIPES, Project, Recipe

_NAMES = ("GNUmakefile", "makefile", "Makefile")
_VALUED = "-C --directory -f --file --makefile -I --include-dir -o -W --eval"
_ASSIGNMENT = re.compile(r"([\w.-]+):?=(.*)", re.DOTALL)
_MAX_DEPTH = 32
_MAX_LINES = 100
_MAX_SIZE = 64 * 1024
# A deletion counts only if it may lead out of the folder.
_DESTROYS = re.compile(
    r"(?i)(?<![\w./-])(?:drop|delete|destroy|down\b|reset|prune|purge|flush|truncate|wipe)"
    r"|\b(?:rm|mv|rsync)\s(?:[^;&|]*\s)?[\"']?(?:/|~|\.\.|\$\{?HOME)"
)
_KEPT_PLANS = 32


class _Plan(NamedTuple):
    recipes: list[Recipe]
    unread: list[str]
    inputs: Inputs


# A large Makefile takes far longer to read than a hook may, and seldom changes.
_plans: dict[tuple[str, ...], _Plan] = {}


def recipes(command: Command, project: Project) -> list[Recipe]:
    options = Options(command.args, _VALUED)
    if options.has("-v --version -h --help"):
        return []
    folder = command.path(posixpath.join(".", *options.values("-C --directory")))
    files = options.values("-f --file --makefile")
    if not files and not (found := project.find(folder, _NAMES, upwards=False)):
        return []
    paths = [posixpath.normpath(posixpath.join(folder, file)) for file in files] or [
        found[0] if found else ""
    ]
    key = (folder, *paths, *command.args)
    plan = _plans.get(key)
    if plan is None or not plan.inputs.are_as(project):
        if len(_plans) >= _KEPT_PLANS:
            _plans.clear()
        plan = _plans[key] = _plan(folder, paths, options, project)
    for reason in plan.unread:
        project.note_unread(reason)
    return plan.recipes


def _plan(folder: str, paths: Sequence[str], options: Options, project: Project) -> _Plan:
    inputs = Inputs(project)
    # A `make` that a recipe starts inherits the variables of the command line.
    inherited = (inputs.variable("MAKEOVERRIDES") or "").split("\n")
    words = [*filter(None, inherited), *options.operands]
    settings = {found[1]: found[2] for word in words if (found := _ASSIGNMENT.fullmatch(word))}
    goals = [str(word) for word in options.operands if not _ASSIGNMENT.fullmatch(word) and not word.isdigit()]
    only_prints = options.has("-n --just-print --dry-run --recon -q --question -t --touch")
    variables = Variables(folder, inputs, settings, goals, "make -n" if only_prints else "make")
    makefile = Makefile(variables, inputs)
    for path in paths:
        makefile.include(path, is_optional=False)
    if any(UNKNOWN in goal for goal in goals):
        makefile.unread.append("a target of `make` cannot be told")
    planner = _Planner(makefile, only_prints)
    planned = [Recipe("$(shell …)", paths[0], list(variables.commands), folder)] if variables.commands else []
    for goal in goals or makefile.default_goal():
        planned += planner.build(goal, variables, 0)
    if sum(len(recipe.lines) for recipe in planned) > _MAX_LINES or makefile.size > _MAX_SIZE:
        makefile.unread.append("the build is too large to be followed whole")
        planned = _worth_following(planned, goals)
    return _Plan(planned, list(dict.fromkeys(makefile.unread)), inputs)


def _worth_following(planned: list[Recipe], goals: Sequence[str]) -> list[Recipe]:
    """Of a large build: the recipes of the targets that were named, and the lines that look destructive."""
    kept = (
        recipe._replace(
            lines=[line for line in recipe.lines if recipe.name in goals or _DESTROYS.search(line)]
        )
        for recipe in planned
    )
    return [recipe for recipe in kept if recipe.lines]


class _Planner:
    def __init__(self, makefile: Makefile, only_prints: bool) -> None:
        self._makefile = makefile
        self._only_prints = only_prints
        self._seen: set[str] = set()

    def build(self, target: str, outer: Variables, depth: int) -> Iterator[Recipe]:
        if target in self._seen:
            return
        if len(self._seen) >= MAX_RECIPES * 10 or depth > _MAX_DEPTH:
            self._makefile.unread[-1:] = ["the Makefile has too many targets, or nests them too deeply"]
            return
        self._seen.add(target)
        variables = outer.for_target(self._makefile.settings_for(target))
        for rule, stem, needs in self._rules_for(target, depth):
            for need in needs:
                yield from self.build(need, variables, depth + 1)
            if rule.lines:
                automatic = {"@": target, "*": stem, "<": "".join(needs[:1])} | dict.fromkeys(
                    "^+?", " ".join(needs)
                )
                if lines := self._lines(rule, variables.with_automatic(automatic)):
                    yield Recipe(target, rule.path, lines, variables.folder, variables.environment())

    def _rules_for(self, target: str, depth: int) -> list[tuple[Rule, str, list[str]]]:
        """Each with its stem and prerequisites. Those with a recipe come last, as they run last."""
        explicit = self._makefile.rules.get(target, [])
        found = [(rule, stem_of(rule.pattern, target) or "") for rule in explicit]
        if not any(rule.lines for rule in explicit):
            fitting = [(rule, stem_of(rule.pattern, target)) for rule in self._makefile.pattern_rules]
            # A rule for any name at all would also fit each of its own prerequisites.
            usable = [
                (rule, stem)
                for rule, stem in fitting
                if stem and rule.lines and (rule.pattern != "%" or not depth)
            ]
            found += sorted(usable, key=lambda pair: len(pair[1]))[:1]
        found.sort(key=lambda pair: bool(pair[0].lines))
        return [(rule, stem, [need.replace("%", stem, 1) for need in rule.needs]) for rule, stem in found]

    def _lines(self, rule: Rule, variables: Variables) -> list[str]:
        lines = []
        for written in rule.lines:
            # `-n` does not hold back a line that starts with `+`, or that starts another `make`.
            if self._only_prints and not re.search(r"^[@\s-]*\+|\$[({]MAKE[)}]", written):
                continue
            for line in re.split(r"(?<!\\)\n", variables.expand(written)):
                # An unknown start is most often `$(Q)`, which is `@` or nothing.
                if line := re.sub(rf"^(?:[@+\s-]|{UNKNOWN}(?=\w))+", "", line):
                    lines.append(line)
        return ["\n".join(lines)] if lines and ".ONESHELL" in self._makefile.rules else lines
