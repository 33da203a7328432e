"""The process that answers the kernel for each held call, until the last observed process has ended."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import errno
import os
import select
import time

from . import channel
from .channel import Trail
from .decoding import Decoder, ElsewhereError
from .judging import Judge
from .kernel import Listener
from .syscalls import ARCHITECTURES, EXECS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from mmap import mmap

# A command that fails this soon after a signal withdrew a held call may have failed of that.
_SUSPECT_FOR_S = 1.0
_PROBE_WAIT_S = 0.5
# What the front process is told, one line each.
STARTED, STOPPED, EXITED, MESSAGE = "started", "stopped", "exited", "message"


def report(front: int, kind: str, text: object = "") -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.write(front, os.fsencode(f"{kind} {text}\0"))
    except OSError:
        pass  # It has gone, with the command's shell.


class Family:
    """Waits for the command and its orphans, and answers their held calls by way of `on_call`."""

    def __init__(self, listener: Listener, command: int, front: int, trail: Trail) -> None:
        self._listener, self._command, self._front, self._trail = listener, command, front, trail
        self._is_running = True

    def serve(
        self, on_call: Callable[[], None], on_exit: Callable[[int], None] = lambda status: None
    ) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        _signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGCHLD])
        poller = select.poll()
        poller.register(self._listener.descriptor, select.POLLIN)
        poller.register(woken, select.POLLIN)
        poller.register(self._front, 0)
        has_children = self._reap(on_exit)
        while has_children:
            for descriptor, events in poller.poll():
                if descriptor == woken:
                    os.read(woken, 4096)
                    has_children = self._reap(on_exit)
                elif descriptor == self._front:
                    poller.unregister(descriptor)
                    # Whoever killed the front process took it for the command.
                    if self._is_running and self._is_parent_of_command():
                        os.kill(self._command, _signal.SIGKILL)
                elif events & select.POLLIN:
                    on_call()
                else:
                    poller.unregister(descriptor)

    def _is_parent_of_command(self) -> bool:
        try:
            os.waitid(os.P_PID, self._command, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
        return True

    def _reap(self, on_exit: Callable[[int], None]) -> bool:
        """Returns whether any process is left."""
        status, has_children = None, True
        try:
            while (waited := os.waitpid(-1, os.WNOHANG | os.WUNTRACED))[0]:
                if waited[0] == self._command and os.WIFSTOPPED(waited[1]):
                    report(self._front, STOPPED)
                elif waited[0] == self._command:
                    status, self._is_running = os.waitstatus_to_exitcode(waited[1]), False
                    on_exit(status)
        except ChildProcessError:
            has_children = False
        if not has_children:
            self._trail.note(channel.ENDED)
        elif status is not None:
            self._trail.note(channel.LEFT_RUNNING, str(os.getpid()))
        if status is not None:
            report(self._front, EXITED, status)
        return has_children


class Supervisor:
    def __init__(
        self, listener: Listener, judge: Judge, latest_call: mmap, probe: int, wake_probe: Callable[[], None]
    ) -> None:
        """`latest_call` is memory that the guardian shares, so that it can answer a call that we left."""
        self._probe, self._wake_probe = probe, wake_probe
        self._listener, self._judge, self._latest_call = listener, judge, latest_call
        self._names = {number: name for name, number in ARCHITECTURES[os.uname().machine][1].items()}
        self._decoder = Decoder()
        self._next_call: int | None = None
        self._interrupted_at = -_SUSPECT_FOR_S

    def on_call(self) -> None:
        if (held := self._listener.receive()) is None:
            self._interrupted_at = time.monotonic()
            return
        call, thread, number, arguments = held
        self._latest_call[:8] = call.to_bytes(8, "little")
        # Calls are numbered in a row, so a gap is one that a signal withdrew.
        if self._next_call not in (None, call):
            self._interrupted_at = time.monotonic()
        self._next_call, is_allowed = call + 1, True
        try:
            is_allowed = self._judge.is_released or self._look(self._names[number], thread, arguments)
        except ElsewhereError as error:
            if not str(error).startswith(("/tmp", "/dev", "/proc", "/run", "/sys")):
                self._judge.missed("a process had mounts of its own")
        except PermissionError as error:
            if error.errno == errno.EPERM:
                self._judge.missed("a process hid its memory")
        except OSError:
            pass  # The process has gone, or gave a path or address that makes its call fail anyway.
        finally:
            self._listener.answer(call, 0 if is_allowed else errno.EPERM)

    def on_exit(self, status: int) -> None:
        self._end_probe(wants_its_call=status > 0)
        if status > 0 and time.monotonic() - self._interrupted_at < _SUSPECT_FOR_S:
            self._judge.hindered("a signal interrupted one of its calls")

    def _end_probe(self, *, wants_its_call: bool) -> None:
        """A withdrawn call shows only as a gap before the next, and a program that fails of it makes none."""
        if self._probe < 0:
            return  # It could not be started.
        poller, until = select.poll(), time.monotonic() + (_PROBE_WAIT_S if wants_its_call else 0)
        poller.register(self._listener.descriptor, select.POLLIN)
        self._wake_probe()
        try:
            while not os.waitpid(self._probe, os.WNOHANG)[0]:
                if time.monotonic() >= until:
                    os.kill(self._probe, _signal.SIGKILL)
                    os.waitpid(self._probe, 0)
                    return
                if any(events & select.POLLIN for _, events in poller.poll(1)):
                    self.on_call()
        except ChildProcessError:
            pass  # Someone has killed it.

    def _look(self, name: str, thread: int, arguments: tuple[int, ...]) -> bool:
        judge, decoder = self._judge, self._decoder
        if name in EXECS:
            program = decoder.program(name, thread, arguments)
            return not program or judge.program(
                thread, program, lambda: decoder.program_arguments(name, thread, arguments)
            )
        if name == "connect":
            if not judge.has_asked_server and (address := decoder.local_server(thread, arguments)):
                judge.server(address)
        elif name == "seccomp":
            judge.listener(thread)
        elif changes := decoder.changes(name, thread, arguments):
            return judge.changes(thread, changes)
        return True
