"""Reads a command line once, for attribution, saving and the audit."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from turnbackd.paths import is_within
from turnbackd.shell.analysis import analyse
from turnbackd.shell.model import SECRET_VARIABLE, Script
from turnbackd.shell.places import Places
from turnbackd.shell.reach import Reach, reach_of
from turnbackd.shell.targets import Targets, targets_of

log = logging.getLogger(__name__)

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


class CommandEffects(NamedTuple):
    # The audit judges this, and the other two are derived from it.
    script: Script | None = None
    reach: Reach = Reach()
    targets: Targets = Targets()


def effects_of(
    command: str, cwd: str, places: Places, environment: Callable[[], Mapping[str, str]] = dict
) -> CommandEffects:
    """Needs the whole command: the journal's copy is cut short, and `git push` tends to come last.

    `environment` gives the agent's variables. It is called only if the command uses one.
    """
    script, reach, targets = Script(gap="Turnback failed on it"), Reach(), Targets()
    try:
        script = analyse(command, os.path.realpath(cwd), places, _variables(command, environment))
        targets, reach = targets_of(script, places), reach_of(script)
        if not is_within(cwd, places.workspace) and reach.writes:
            # Not every agent reports the folder that a command really runs in.
            reach = reach._replace(
                writes=reach.writes | reach_of(analyse(command, places.workspace, places)).writes
            )
    except Exception:
        log.exception("a command was not understood, so it may change anything")
    return CommandEffects(script, reach, targets)


def _variables(command: str, environment: Callable[[], Mapping[str, str]]) -> dict[str, str]:
    """The values of the variables that the command uses, since they may hold paths.

    Credentials and addresses stay unknown: no finding may quote them, and the audit follows them by name.
    """
    used = set(_VARIABLE.findall(command)) - {"HOME", "PWD", "OLDPWD", "PATH"}
    if not used:
        return {}
    return {
        name: value
        for name, value in environment().items()
        if name in used and (os.path.lexists(value) or not (SECRET_VARIABLE.search(name) or "://" in value))
    }
