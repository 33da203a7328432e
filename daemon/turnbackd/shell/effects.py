"""Reads a command line once, for attribution, saving and the audit."""

import logging
import os
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from turnbackd.paths import is_within
from turnbackd.shell.analysis import analyse
from turnbackd.shell.model import Script, is_credential
from turnbackd.shell.places import Places
from turnbackd.shell.reach import Reach, reach_of
from turnbackd.shell.targets import Targets, targets_of

log = logging.getLogger(__name__)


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
) -> CommandEffects:
    """Needs the whole command: the journal's copy is cut short, and `git push` tends to come last.

    `environment` gives the agent's variables. Without a `shell`, the one that they name runs the command.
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
        if not is_within(cwd, places.workspace) and reach.writes:
            # Not every agent reports the folder that a command really runs in.
            from_root = analyse(command, places.workspace, places, shell=shell)
            reach = reach._replace(writes=reach.writes | reach_of(from_root).writes)
    except Exception:
        log.exception("a command was not understood, so it may change anything")
    return CommandEffects(script, reach, targets)
