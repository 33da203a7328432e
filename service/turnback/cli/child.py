"""Running a command as if no wrapper stood between it and the shell.

It shares our terminal and process group, so the keyboard's signals reach it directly. Others are passed on.
"""

import errno
import os
import resource
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

from turnback.display.terminal import is_terminal

_FROM_KEYBOARD = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP}
_AWAITED = {*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2, signal.SIGCHLD}
# Python ignores these for itself, and a child would inherit that.
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


@contextmanager
def signals_held() -> Iterator[None]:
    """Blocks the signals that `run_child` waits for."""
    # macOS drops a signal that has no handler and is ignored by default, even while it is blocked.
    handler = signal.signal(signal.SIGCHLD, lambda *_: None)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    try:
        yield
    finally:
        # Signals still pending were meant for the child, which has ended.
        for number in signal.sigpending() & _AWAITED:
            signal.sigwait({number})
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGCHLD, handler)


def run_child(command: Sequence[str]) -> int:
    """Returns the exit code, or minus the signal that ended it. Call this within `signals_held`."""
    pid, is_suspending = _spawn(command), False
    while True:
        number, reached_child = _next_signal()
        is_suspending |= number == signal.SIGTSTP
        if number != signal.SIGCHLD and not reached_child:
            with suppress(PermissionError):
                os.kill(pid, number)
        changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
        if changed and not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        if changed and (is_suspending or is_terminal(sys.stdin) or signal.SIGTSTP in signal.sigpending()):
            _suspend()
            is_suspending = False
            os.kill(pid, signal.SIGCONT)


def _suspend() -> None:
    """The shell takes over once we stop. A child that had not stopped yet could read what is typed next."""
    os.kill(os.getpid(), signal.SIGTSTP)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTSTP})
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP})


def exit_as(status: int) -> NoReturn:
    """Exits as the child did, by the same signal if any, so that Ctrl-C still breaks a shell's loop."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(shell_status(status))


def shell_status(status: int) -> int:
    return status if status >= 0 else 128 - status


def _spawn(command: Sequence[str]) -> int:
    try:
        return os.posix_spawnp(
            command[0], list(command), os.environ, setsigmask=(), setsigdef=_IGNORED_BY_PYTHON
        )
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    # A script without `#!`, which a shell would run too.
    return _spawn(["/bin/sh", shutil.which(command[0]) or command[0], *command[1:]])


def _next_signal() -> tuple[int, bool]:
    """The next signal, and whether the terminal sent it, in which case the child got it too."""
    if sys.platform == "linux":
        received = signal.sigwaitinfo(_AWAITED)
        return received.si_signo, received.si_signo in _FROM_KEYBOARD and received.si_code > 0
    number = signal.sigwait(_AWAITED)
    return number, number in _FROM_KEYBOARD and is_terminal(sys.stdin)
