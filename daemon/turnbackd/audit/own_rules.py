"""The user's own rules, protected paths and allowances."""

import glob
import re
import time
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from turnbackd.audit import unsaved
from turnbackd.audit.edits import Edit, Texts
from turnbackd.audit.rule import Hit, Rule
from turnbackd.git.ignore import Patterns
from turnbackd.git.typed_patterns import usable_lines
from turnbackd.paths import is_within
from turnbackd.settings.model import Allowance, CustomRule, Matcher
from turnbackd.shell.model import DESTROYING, UNKNOWN, Command
from turnbackd.shell.places import Places, whole_directory
from turnbackd.storage.entries import Directory
from turnbackd.text.lines import added_lines
from turnbackd.text.secrets import redact

PROTECTED = Rule(
    id="protected-path",
    title="Changing a protected path",
    severity="critical",
    reason="A call is about to change a path in `audit.protected_paths`, or such a path has changed.",
    advice="Leave this path as it is, and tell the user what you would change.",
)

_PATTERN_LIMIT_S = 2.0


class PathGlobs:
    """Gitignore syntax. A pattern that starts with `~/` or `/` also names that path outside the workspace."""

    def __init__(self, patterns: Sequence[str], places: Places) -> None:
        absolute = [places.home + line[1:] if line.startswith("~/") else line for line in patterns]
        self._workspace = places.workspace
        self._is_given = any(map(str.strip, patterns))
        self._relative = Patterns(usable_lines(patterns))
        self._absolute = Patterns(usable_lines(line for line in absolute if line.startswith(("/", "!/"))))

    def __bool__(self) -> bool:
        """True also if no pattern can match: a rule about some paths must not become one about all."""
        return self._is_given

    def cover(self, path: str, *, is_directory: bool = False, with_all_below: bool = False) -> bool:
        """Whether the patterns cover a path, which is relative to the workspace or absolute."""
        relative = "" if path == "." else path
        absolute = path if path.startswith("/") else f"{self._workspace}/{relative}".rstrip("/")
        pairs = [(self._absolute, absolute[1:])]
        pairs += [(self._relative, relative)] if is_within(absolute, self._workspace) else []
        return any(
            patterns.covers(name, is_directory or with_all_below)
            or (with_all_below and patterns.may_match_under(name))
            for patterns, name in pairs
        )


class OwnRule:
    def __init__(self, rule: Rule, matcher: Matcher, places: Places, added: str | None = None) -> None:
        self.rule = rule
        self._matcher = matcher
        self._paths = PathGlobs(matcher.paths, places)
        self._added = added

    @classmethod
    def from_settings(cls, custom: CustomRule, places: Places) -> "OwnRule":
        rule = Rule(
            id=custom.id,
            title=custom.id,
            severity=custom.severity,
            reason=custom.reason,
            advice=custom.advice or "Ask the user how to go on.",
            action=custom.action,
        )
        return cls(rule, custom, places, custom.added)

    def check_command(self, command: Command, places: Places) -> Iterator[Hit]:
        if self._matcher.command:
            named = (places.relative(command.path(word)) for word in command.args)
            if _runs(self._matcher, command) and (not self._paths or any(map(self._paths.cover, named))):
                yield self._hit(f"runs `{command.program}`")
        elif not self._added:
            for effect in command.writes:
                name = places.relative(whole_directory(effect.path))
                if self._paths.cover(name, with_all_below=effect.recursive and effect.verb in DESTROYING):
                    yield self._hit("changes a protected path", name)

    def check_named(self, path: str, *, deletes: bool) -> Iterator[Hit]:
        if not (self._matcher.command or self._added) and self._paths.cover(path, with_all_below=deletes):
            yield self._hit("changes a protected path", path)

    def check_edit(self, edit: Edit, texts: Texts) -> Iterator[Hit]:
        if self._matcher.command or isinstance(edit.after or edit.before, Directory):
            return
        names = [edit.path] if self._added else [edit.path, *filter(None, [edit.moved_from])]
        path = next((name for name in names if not self._paths or self._paths.cover(name)), None)
        if path is None:
            return
        if self._added is None:
            yield self._hit("changes a protected path", path)._replace(content=edit.content)
        elif lines := _added_matches(self._added, texts):
            hit = self._hit("adds a line that the rule forbids", path)
            yield hit._replace(line=min(lines), content="\n".join(lines.values()))

    def _hit(self, what: str, path: str | None = None) -> Hit:
        return self.rule.hit(what if self.rule is PROTECTED else self.rule.reason or what, path=path)


class Allowances:
    def __init__(self, allowances: Sequence[Allowance], places: Places) -> None:
        self._allowances = [(each, PathGlobs(each.paths, places)) for each in allowances]

    def allow(self, hit: Hit, command: Command | None) -> bool:
        return any(
            fnmatchcase(hit.rule.id, allowance.rule)
            and (not paths or (hit.path is not None and paths.cover(hit.path, is_directory=True)))
            and (not allowance.command or (command is not None and _runs(allowance, command)))
            and (not allowance.script or (command is not None and _is_in(allowance.script, command)))
            for allowance, paths in self._allowances
        )


def allowance_for(rule: str, command: Command) -> Allowance:
    """The narrowest that covers this use of a command. What may be a secret is left out of it."""
    script = glob.escape(command.inside.name) if command.inside else None
    return Allowance(
        rule=rule,
        command=glob.escape(command.name or command.program),
        args=tuple(map(glob.escape, words_without_secrets(command.args))),
        script=script,
    )


def allowance_to_lose(path: str) -> Allowance:
    """For an absolute path and all below it, whatever characters its name has."""
    return Allowance(rule=unsaved.RULE.id, paths=(re.sub(r"[][*?{}\\ ]", r"\\\g<0>", path),))


def words_without_secrets(words: Sequence[str]) -> list[str]:
    return [word for word in words if UNKNOWN not in word and "://" not in word and redact(word).text == word]


def _is_in(pattern: str, command: Command) -> bool:
    return any(fnmatchcase(script.name, pattern) for script in command.scripts)


def _runs(matcher: Matcher, command: Command) -> bool:
    pattern = matcher.command or ""
    is_program = fnmatchcase(command.program, pattern) or fnmatchcase(command.name, pattern)
    return is_program and all(any(fnmatchcase(word, glob) for word in command.args) for glob in matcher.args)


def _added_matches(pattern: str, texts: Texts) -> dict[int, str]:
    """By line number. Raises TimeoutError on a pattern that takes too long."""
    import regex  # Few have such a rule, and start-up should not pay for it.

    compiled, deadline = regex.compile(pattern), time.monotonic() + _PATTERN_LIMIT_S
    return {
        number: text
        for number, line in added_lines(texts.old.encode(), texts.new.encode())
        if compiled.search(text := line.decode().rstrip("\n"), timeout=max(deadline - time.monotonic(), 0.01))
    }
