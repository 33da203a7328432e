"""Runs one command to its end, its time limit or its cancellation, on the caller's thread."""

import os
import secrets
import selectors
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import psutil

from turnbackd.paths.icloud import allowing_fetches
from turnbackd.storage.disk import trying_to
from turnbackd.supervision import PROCESS_ERRORS

# Marks every process of one run, so that those which left its process group can still be found.
_MARKER = "TURNBACK_MARK"
_TICK_S = 0.05
_GRACE_S = 1.0
_READ_BYTES = 64 * 1024


class CommandResult(NamedTuple):
    # None if it was ended by us.
    exit_code: int | None
    cancelled: bool
    duration_ms: int


def run_command(
    command: str | Sequence[str],
    *,
    cwd: str,
    environment: Mapping[str, str],
    timeout_s: float,
    on_output: Callable[[bytes], None],
    is_cancelled: Callable[[], bool],
    mark: str | None = None,
    stdin: int | None = None,
    on_start: Callable[[int], None] = lambda pid: None,
) -> CommandResult:
    """Runs a program, or a string as a line of shell.

    A caller that gives a `mark` must itself call `end_marked` after a crash.
    """
    is_tracked = mark is not None
    started, mark = time.monotonic(), mark or secrets.token_hex(8)
    is_check = isinstance(command, str)
    with trying_to(f"start {'a check' if is_check else command[0]} in {cwd}"):
        process = subprocess.Popen(
            ["/bin/sh", "-c", command] if isinstance(command, str) else command,
            cwd=cwd,
            env={**environment, "PWD": cwd, _MARKER: mark},
            stdin=subprocess.DEVNULL if stdin is None else stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            preexec_fn=allowing_fetches(),
        )
    assert process.stdout
    exit_code, cancelled = None, False
    with process, selectors.DefaultSelector() as selector, ExitStack() as stack:
        selector.register(process.stdout, selectors.EVENT_READ)
        try:
            if not is_tracked:
                stack.enter_context(_ended_with_daemon(mark, process.pid))
            on_start(process.pid)
            while (exit_code := process.poll()) is None and time.monotonic() - started < timeout_s:
                if cancelled := is_cancelled():
                    break
                if selector.get_map():
                    _pass_on(selector, _TICK_S, on_output)
                else:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(_TICK_S)
        finally:
            if exit_code is None:
                end_marked(mark, process.pid)
            # A job that it left in the background would go on writing, with nothing to credit that to.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        drained_by = time.monotonic() + _GRACE_S
        while _pass_on(selector, 0, on_output) and time.monotonic() < drained_by:
            pass
    return CommandResult(exit_code, cancelled, round((time.monotonic() - started) * 1000))


@contextmanager
def _ended_with_daemon(mark: str, leader: int) -> Iterator[None]:
    """Ends the run should the daemon be killed: the kernel then closes the pipe that a shell waits on."""
    end_it = [sys.executable, "-P", "-m", __name__, mark, str(leader)]
    with trying_to("start a shell"):
        shell = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; exec "$@"', "turnback-check", *end_it],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    with shell:
        try:
            yield
        finally:
            shell.kill()


def _pass_on(selector: selectors.BaseSelector, patience_s: float, on_output: Callable[[bytes], None]) -> bool:
    for key, _ in selector.select(patience_s):
        if data := os.read(key.fd, _READ_BYTES):
            on_output(data)
            return True
        selector.unregister(key.fileobj)
    return False


def end_marked(mark: str, leader: int | None = None) -> None:
    """Sends SIGTERM first, so that a test runner can clean up. Then it kills whatever is left or new."""
    asked = _members(leader, mark)
    _send(asked, signal.SIGTERM)
    give_up_at = time.monotonic() + _GRACE_S
    while any(map(_is_running, asked)) and time.monotonic() < give_up_at:
        time.sleep(_TICK_S / 5)
    _send(asked | _members(leader, mark), signal.SIGKILL)


def _members(leader: int | None, mark: str) -> set[psutil.Process]:
    members = set()
    with suppress(*PROCESS_ERRORS):
        if leader:
            top = psutil.Process(leader)
            members = {top, *top.children(recursive=True)}
    for pid in set(psutil.pids()) - {os.getpid()}:
        with suppress(*PROCESS_ERRORS, OSError):
            process = psutil.Process(pid)
            if os.getsid(pid) == leader or process.environ().get(_MARKER) == mark:
                members.add(process)
    return members


def _send(processes: set[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with suppress(*PROCESS_ERRORS):
            process.send_signal(number)


def _is_running(process: psutil.Process) -> bool:
    with suppress(*PROCESS_ERRORS):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":  # What `_ended_with_daemon` runs.
    end_marked(sys.argv[1], int(sys.argv[2]))
