"""For attribution: which files a command line plainly writes, and how likely it is to write others."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from turnbackd.shell.interpreters import SHELLS
from turnbackd.shell.model import UNKNOWN, Command, Script, WriteScope
from turnbackd.shell.options import names
from turnbackd.shell.places import real_spellings
from turnbackd.shell.programs.usual_writes import is_installer, usual_writes

# The analysis follows no more items than this through `xargs` or a pair of braces.
_MOST_WRITES = 15
_MAY_VARY = re.compile(r"\b(?:for|while|until|if|case|xargs)\b|\|\||[$`]")
_COMPILED = (".c", ".cc", ".cpp", ".s", ".f", ".y", ".l")
# With one of these set, a well-known name may run some other program.
_CHOOSES_PROGRAMS = re.compile(r"PATH|BASH_ENV|LD_PRELOAD|GIT_EXTERNAL_DIFF|GIT_CONFIG\w*")


# These do nothing but run the script or recipe that they are given.
_RUNS_SCRIPTS = SHELLS | names("make just task npm pnpm yarn bun")


class KnownWrites(NamedTuple):
    """All that a command is known to write besides what it names, though it is not safe to rely on that."""

    # Absolute paths or globs, each with all that is below it.
    patterns: frozenset[str]
    # It runs scripts, so if files are destroyed meanwhile, it is still the first suspect.
    may_destroy: bool


class Reach(NamedTuple):
    scope: WriteScope = WriteScope.ANYWHERE
    # Absolute paths or globs, each with all that is below it.
    writes: frozenset[str] = frozenset()
    # Those of `writes` that output is redirected to, and that are written for as long as it runs.
    outputs: frozenset[str] = frozenset()
    # It leaves something running, with `&`.
    detaches: bool = False
    known: KnownWrites | None = None


def reach_of(script: Script) -> Reach:
    # What the project's scripts do is left out: `npm test` is judged as a check, whatever it runs.
    script = replace(script, commands=script.own_commands)
    scope = max(
        (command.scope for command in script.commands), key=list(WriteScope).index, default=WriteScope.NAMED
    )
    writes = {path for command in script.commands for path in _written(command)}
    plain = {path for path in writes if not re.search(f"[{UNKNOWN}{{\0]", path)}
    # A loop's later rounds, and a `cd` that may not happen, lead to other paths than those that were seen.
    may_differ = writes and (script.has_branches or script.uses_environment)
    if script.gap or may_differ or plain != writes or len(writes) > _MOST_WRITES:
        scope = WriteScope.ANYWHERE
    if scope is WriteScope.NAMED and _hides_writes(script):
        scope = WriteScope.ANYWHERE
    outputs = plain & {path for command in script.commands for path in command.outputs}
    is_waited_for = any(command.program in ("wait", "kill", "pkill") for command in script.commands)
    # A change is recorded under a link's own name or under that of the file which it leads to.
    spellings = frozenset(each for path in plain for each in (path, *real_spellings(path)))
    return Reach(scope, spellings, frozenset(outputs), script.detaches and not is_waited_for)


def known_writes(script: Script, workspace: str) -> KnownWrites | None:
    """None unless every program in it, and in the scripts that it runs, is known."""
    if not script.is_read_to_end or _hides_writes(script):
        return None
    callers = {each.caller for each in script.followed}
    patterns: set[str] = set()
    for command in script.commands:
        usual = [] if command.scope is WriteScope.NAMED else usual_writes(command, workspace)
        is_runner = command.program in _RUNS_SCRIPTS or command.name.endswith((".sh", ".bash", ".zsh"))
        if usual is None and not (command in callers and is_runner and _is_plain_run(command, script)):
            return None
        patterns.update(usual or (), _written(command))
    is_vague = any(re.search(f"[{UNKNOWN}{{\0]", path) for path in patterns)
    has_own_writes = any(any(_written(command)) for command in script.commands)
    if is_vague or (has_own_writes and (script.has_branches or script.uses_environment)):
        return None
    spellings = frozenset(each for path in patterns for each in (path, *real_spellings(path)))
    return KnownWrites(spellings, bool(callers) or any(map(is_installer, script.commands)))


def _is_plain_run(caller: Command, script: Script) -> bool:
    """Loops, conditions and variables may lead a script to other paths than those that were seen."""
    texts = (each.text for each in script.followed if each.caller is caller)
    return not any(map(_MAY_VARY.search, texts)) and not _has_implicit_rules(caller)


def _has_implicit_rules(command: Command) -> bool:
    """`make` builds what no recipe names, if there is source code for its own rules."""
    if command.program != "make":
        return False
    with suppress(OSError, ValueError):
        return any(name.endswith(_COMPILED) for name in os.listdir(command.folder or command.location.cwd))
    return True


def _hides_writes(script: Script) -> bool:
    """Whether one command may change what another's words mean: its program, or where its path leads."""
    writers = [command.program for command in script.commands if any(_written(command))]
    assigned = script.assigned.union(*(command.environment for command in script.commands))
    return "ln" in writers[:-1] or any(map(_CHOOSES_PROGRAMS.fullmatch, assigned))


def _written(command: Command) -> Iterator[str]:
    for effect in command.effects:
        # `black .` and `git stash` change only some files of a folder, so they do not name all that is in it.
        is_partial = effect.verb == "add" or (
            effect.verb in ("edit", "revert") and command.scope is not WriteScope.NAMED
        )
        if effect.verb == "read" or effect.path.startswith("/dev/"):
            continue
        if effect.source or not (is_partial and os.path.isdir(effect.path)):
            yield effect.path
