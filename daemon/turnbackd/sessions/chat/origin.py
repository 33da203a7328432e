"""Whether a hook was run by a client that the user started, and not by something that a model did."""

import os
import re
from collections.abc import Sequence

import psutil

from turnback.protocol.agents import SHELL_VARIABLES
from turnbackd.history.open_turns import OpenTurn
from turnbackd.recording.processes import LAUNCHERS, environment_of
from turnbackd.supervision import PROCESS_ERRORS

_HOOK_PROGRAM = re.compile(r"turnback-hook|turnback hook \w+ shared")
# A client writes the payload to the hook's input. A command line with `<` or `|` supplies one of its own.
_FEEDS_INPUT = re.compile(r"<|(?<!\|)\|(?!\|)")
# Cursor is the exception: it appends the payload to our command.
_HERE_DOCUMENT = re.compile(r"(?<=\|\| true; \}) <<\s*['\"]?(\w+)['\"]?\n.*\n\1\s*\Z", re.DOTALL)


def doubt_about(agent: str, ancestor_pids: Sequence[int], open_turns: Sequence[OpenTurn]) -> str | None:
    """Why the user may not be behind this hook; None if nothing says so."""
    client = _client_of(agent, ancestor_pids)
    if client is None:
        return "no agent's client ran the hook"
    above = ancestor_pids[ancestor_pids.index(client) + 1 :]
    for turn in open_turns:
        if turn.process and turn.process.pid in above:
            return "this client was started by an agent"
        # A shell that is given one command becomes that command, and so is missing from the ancestors.
        commands = [call.command or "" for call in (*turn.calls.values(), *turn.background_calls)]
        if turn.process and turn.process.pid == client and any(map(_HOOK_PROGRAM.search, commands)):
            return "the agent is running the hook itself"
    if marks := SHELL_VARIABLES & environment_of(client).keys():
        return f"this client was started by an agent, as its variable {min(marks)} shows"
    return None


def _client_of(agent: str, ancestor_pids: Sequence[int]) -> int | None:
    """The program that ran the hook: by itself, or through a shell that does nothing else."""
    try:
        for pid in ancestor_pids[1:]:
            process = psutil.Process(pid)
            if pid == 1 or process.name() == "systemd":
                # These adopt a hook whose parent has gone. But in a container, the first may be the client.
                return pid if agent in map(os.path.basename, process.cmdline()[:2]) else None
            if process.name() not in LAUNCHERS:
                return pid
            line = " ".join(process.cmdline())
            if agent == "cursor" and SHELL_VARIABLES.isdisjoint(environment_of(pid)):
                line = _HERE_DOCUMENT.sub("", line)
            if not _HOOK_PROGRAM.search(line) or _FEEDS_INPUT.search(line):
                break
    except PROCESS_ERRORS:
        pass
    return None
