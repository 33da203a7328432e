"""The package scripts, recipes and script files that a check's command leads to. Trust covers them."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from turnbackd.audit.changes.disarming.settings import settings_in
from turnbackd.audit.sensitive import secret_kind
from turnbackd.checks.manifest import Check
from turnbackd.shell.analysis import analyse
from turnbackd.shell.interpreters import SHELLS, interpreter_of
from turnbackd.shell.model import Command, ProjectScript, origins
from turnbackd.shell.places import Places
from turnbackd.shell.runners import READERS
from turnbackd.shell.runners.project import UnreadableError, read_text

# A file's text by its absolute path, or None if there is no such file.
ReadText = Callable[[str], str | None]

_COMPARERS = frozenset({"grep", "egrep", "diff", "cmp", "test"})
# The analysis tells what `test` compares, but not what `[ … ]` does. So that is read as `test : [ … ]`.
_BRACKET, _AS_A_COMMAND = re.compile(r"(?<!\S)(?=\[\[? )"), "test : "
_UNREAD_RUNNERS = {
    "nox": ["noxfile.py"],
    "rake": ["Rakefile"],
    "tox": ["tox.ini", "tox.toml", "pyproject.toml"],
}
_TOX_RUNS = re.compile(r"^(?:tox|testenv|env).*\.(?:commands\w*|ignore_(?:outcome|errors)|legacy_tox_ini)$")
_NAMES_A_CHECK = re.compile(r"test|check|lint|verify|spec|\bci\b", re.IGNORECASE)


class CheckScript(NamedTuple):
    check: str
    # The file that holds it, from the root.
    path: str
    # The recipe's name, or for a whole file its path.
    name: str
    text: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:32]


def scripts_of(checks: Iterable[Check], places: Places, read: ReadText = read_text) -> list[CheckScript]:
    """What the checks run, as opposed to what they test. `read` may give the files of another time."""
    return list(dict.fromkeys(script for check in checks for script in _scripts_of(check, places, read)))


def digest_of_scripts(check: Check, scripts: Iterable[CheckScript]) -> str:
    digests = sorted(script.digest for script in scripts if script.check == check.id)
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]


class PresentScripts:
    """`scripts_of` for the files on disk. It analyses them again only once one of those read has changed."""

    def __init__(self) -> None:
        self._last: tuple[Sequence[Check], dict[str, str | None], list[CheckScript]] = ((), {}, [])

    def of(self, checks: Sequence[Check], places: Places) -> list[CheckScript]:
        known, texts, scripts = self._last
        if known == checks and all(_text_or_none(path) == text for path, text in texts.items()):
            return scripts
        texts = {}
        scripts = scripts_of(checks, places, lambda path: texts.setdefault(path, _text_or_none(path)))
        self._last = checks, texts, scripts
        return scripts


def _text_or_none(path: str) -> str | None:
    try:
        return read_text(path)
    except UnreadableError:
        return None


def _scripts_of(check: Check, places: Places, read: ReadText) -> Iterator[CheckScript]:
    def read_marked(path: str) -> str | None:
        text = read(path)
        is_shell = text and (re.match(r"#!.*sh\b", text) or path.endswith((".sh", ".bash")))
        return _BRACKET.sub(_AS_A_COMMAND, text) if text and is_shell else text

    whole = analyse(_BRACKET.sub(_AS_A_COMMAND, check.command), places.workspace, places, read=read_marked)
    under_test = _under_test(whole.commands)
    for command in whole.commands:
        yield from _unread_recipes(check, command, places, read)
    for script in whole.followed:
        way = [*script.caller.scripts, script]
        is_tested = any(each.caller in under_test or _is_started_by_a_test(each) for each in way)
        path = places.relative(script.path)
        if not (is_tested or posixpath.isabs(path) or secret_kind(path) or _is_built(script, places)):
            text = script.text.replace(f"{_AS_A_COMMAND}[", "[")
            # A recipe's variables may hold the root, which differs between worktrees.
            yield CheckScript(check.id, path, script.name, text.replace(places.workspace, "."))


def _unread_recipes(check: Check, command: Command, places: Places, read: ReadText) -> Iterator[CheckScript]:
    """Those of the runners that the analysis does not follow. Of tox's files, only the commands count."""
    for name in _UNREAD_RUNNERS.get(command.program, ()):
        with suppress(UnreadableError):
            path, text = places.relative(command.path(name)), read(command.path(name)) or ""
            if command.program == "tox":
                settings = settings_in("pyproject.toml" if name.endswith(".toml") else name, text).items()
                text = "\n".join(
                    f"{key} = {' '.join(values)}" for key, values in settings if _TOX_RUNS.search(key)
                )
            if text and not posixpath.isabs(path):
                yield CheckScript(check.id, path, path, text)


def _under_test(commands: Sequence[Command]) -> set[Command]:
    """The commands whose output the check compares with what it expects, as in `./app | grep -q ready`."""
    comparers = [command for command in commands if command.program in _COMPARERS]
    return {
        command
        for command in origins(comparers)
        if command.program not in _COMPARERS
        and (command.program == "node" or command.program not in READERS)
        and not any(_NAMES_A_CHECK.search(posixpath.basename(word)) for word in (command.name, *command.args))
    }


def _is_started_by_a_test(script: ProjectScript) -> bool:
    """Whether a program in another language than the shell's starts it, as a test starts its subject."""
    starter = script.caller.inside
    return bool(starter and not _is_shell(starter) and not _NAMES_A_CHECK.search(script.name))


def _is_built(script: ProjectScript, places: Places) -> bool:
    """Whether it is a build's output, such as `dist/test.js`, which changes with every source file."""
    return places.is_surely_derived(script.path) or (places.is_derived(script.path) and not _is_shell(script))


def _is_shell(script: ProjectScript) -> bool:
    caller, is_recipe = script.caller, not script.path.endswith(script.name)
    return is_recipe or (interpreter_of(script.text) if "/" in caller.name else caller.program) in SHELLS
