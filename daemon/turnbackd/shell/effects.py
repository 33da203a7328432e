"""Reads a command line once, for attribution, saving and the audit."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from turnbackd.paths import is_within
from turnbackd.shell.analysis import analyse
from turnbackd.shell.model import MAYBE_EMPTY, SECRET_VARIABLE, UNKNOWN, Script, WriteScope, is_credential
from turnbackd.shell.options import names
from turnbackd.shell.places import Places
from turnbackd.shell.reach import Reach, known_writes, reach_of
from turnbackd.shell.targets import Targets, targets_of

log = logging.getLogger(__name__)

_SETS_VARIABLES = names("eval source . dotenv direnv doppler op mise")


class CommandEffects(NamedTuple):
    # The audit judges this, and the other two are derived from it.
    script: Script | None = None
    reach: Reach = Reach()
    targets: Targets = Targets()


def effects_of(
    command: str,
    cwd: str,
    places: Places,
    environment: Callable[[], Mapping[str, str]] = dict,
    shell: str = "",
    *,
    keeps_shell: bool = False,
) -> CommandEffects:
    """Needs the whole command: the journal's copy is cut short, and `git push` tends to come last.

    `environment` gives the agent's variables. Without a `shell`, the one that they name runs the command.
    With `keeps_shell`, that shell may also have variables that earlier calls set.
    """
    script, reach, targets = Script(gap="Turnback failed on it"), Reach(), Targets()
    variables = cache(environment)

    def variable(name: str) -> str | None:
        """Credentials and addresses stay unknown. The audit follows them by name."""
        value = None if name in ("OLDPWD", "PATH") else variables().get(name)
        return None if value is None or is_credential(name, value) else value

    try:
        shell = shell or variables().get("CLAUDE_CODE_SHELL") or variables().get("SHELL", "")
        script = analyse(command, os.path.realpath(cwd), places, variable, shell=shell)
        targets, reach = targets_of(script, places), reach_of(script)
        if reach.scope is not WriteScope.NAMED and is_within(cwd, places.workspace):
            reach = reach._replace(known=known_writes(script, places.workspace))
        if variables() and not keeps_shell:
            _forget_empty_operands(script)
        if not is_within(cwd, places.workspace) and reach.writes:
            # Not every agent reports the folder that a command really runs in.
            from_root = analyse(command, places.workspace, places, shell=shell)
            reach = reach._replace(writes=reach.writes | reach_of(from_root).writes)
    except Exception:
        log.exception("a command was not understood, so it may change anything")
    return CommandEffects(script, reach, targets)


def _forget_empty_operands(script: Script) -> None:
    """In a new shell, `rm -rf "$dir"` deletes nothing unless something may have set the variable."""
    if script.gap or any(each.program in _SETS_VARIABLES for each in script.commands):
        return
    for command in script.own_commands:
        is_withheld = any(SECRET_VARIABLE.search(name) for word in command.args for name in word.variables)
        if command.location.machine == "local" and not is_withheld:
            command.untold = [each for each in command.untold if each.path != UNKNOWN + MAYBE_EMPTY]
