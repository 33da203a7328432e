"""Questions about processes: whether one is alive, and which descends from which."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

import psutil

from turnbackd.history.records import Process
from turnbackd.supervision import PROCESS_ERRORS

# Start times are compared loosely: they derive from the time of boot, which moves when the clock is set.
_SAME_START_S = 2.0
# The programs that an agent may start a hook through.
LAUNCHERS = frozenset({"sh", "bash", "dash", "zsh", "fish", "ksh", "env", "timeout", "uv", "uvx", "pipx"})


def process_of(pid: int | None) -> Process | None:
    with suppress(*PROCESS_ERRORS):
        return Process(pid, psutil.Process(pid).create_time()) if pid else None
    return None


def cwd_of(pid: int | None) -> str:
    with suppress(*PROCESS_ERRORS):
        return psutil.Process(pid).cwd() if pid else ""
    return ""


def is_alive(process: Process) -> bool:
    try:
        found = psutil.Process(process.pid)
        is_same = abs(found.create_time() - process.started) < _SAME_START_S
        return is_same and found.status() != psutil.STATUS_ZOMBIE
    except PROCESS_ERRORS:
        return False


def agent_process(hook_ancestors: Sequence[int], earlier_ancestors: Collection[int]) -> Process | None:
    """The agent: the nearest ancestor of a hook that was not started just to run that hook.

    A process that was also an ancestor of an earlier hook has outlived it, so it is more than a launcher.
    """
    with suppress(*PROCESS_ERRORS):
        for pid in hook_ancestors[1:]:
            found = psutil.Process(pid)
            if pid in earlier_ancestors or not _launches_hook(found):
                return Process(pid, found.create_time()) if pid != 1 else None
    return None


def _launches_hook(process: psutil.Process) -> bool:
    """Checks the first argument too, since a shell that runs a script may take the script's name."""
    words = process.cmdline()
    names = {process.name(), *map(os.path.basename, words[:1])}
    return bool(names & LAUNCHERS) and "hook" in " ".join(words).lower()


def running_command(agent: Process | None, command: str) -> Process | None:
    """The process below the agent that runs this shell command, if there is one."""
    if not (agent and command):
        return None
    with suppress(*PROCESS_ERRORS):
        for child in psutil.Process(agent.pid).children(recursive=True):
            with suppress(*PROCESS_ERRORS):
                # A shell that is given one command becomes that command.
                if command.strip() in " ".join(child.cmdline()) and child.status() != psutil.STATUS_ZOMBIE:
                    return Process(child.pid, child.create_time())
    return None


def ancestor_pids(pid: int | None) -> list[int]:
    """`pid`, its parent, and so on up."""
    pids: list[int] = []
    with suppress(*PROCESS_ERRORS):
        while pid and pid not in pids:
            pids.append(pid)
            pid = psutil.Process(pid).ppid()
    return pids


def environment_of(pid: int) -> dict[str, str]:
    try:
        return psutil.Process(pid).environ()
    except PROCESS_ERRORS:
        return {}
