"""Starts a command under observation, and stands in for it. Whatever fails, the command still runs.

    front         stays in the caller's place: passes signals on, and exits as the command does
      guardian    lets all calls go ahead if the supervisor dies, since they would fail with nobody to answer
        supervisor
          command
          probe     makes a last call if the command fails, to show whether a signal withdrew the one before

The guardian, the supervisor and the probe have sessions of their own, so that they outlast Ctrl-C and
serve what is left running.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import errno
import os
import sys

from . import channel
from .channel import Daemon, Trail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from mmap import mmap
    from typing import Any, NoReturn

_FROM_KEYBOARD = {_signal.SIGINT, _signal.SIGQUIT, _signal.SIGTSTP}
_PASSED_ON = {*_FROM_KEYBOARD, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGUSR1, _signal.SIGUSR2}
_AWAITED = {*_PASSED_ON, _signal.SIGIO}
# A pending SIGCONT shows that we were stopped along with the command, and that both are running again.
_BLOCKED = {*_AWAITED, _signal.SIGCONT}
# How many calls after the supervisor's last one may have been received and not answered.
_CALLS_IN_FLIGHT = 16
_MOST_MESSAGES = 10


def main() -> NoReturn:
    """The arguments are the state folder, the id of a run or nothing, and the command."""
    state_dir, run, *command = sys.argv[1:]
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _BLOCKED)
    try:
        daemon = Daemon(state_dir)
        told = daemon.ask("observe.begin", run=run or None, command=command[-1] if not run else "")
        if told and told["trail"]:
            _stand_in(_start_guardian(command, told, daemon, mask))
    except Exception:
        pass  # The command has not started.
    _become(command, mask)


def _become(command: list[str], mask: set[int]) -> NoReturn:
    """Runs the command with the signals and variables that Python was given, and not those that it set."""
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    if _signal.getsignal(_signal.SIGINT) != _signal.SIG_IGN:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    environment = dict(os.environb)
    try:
        with open("/proc/self/environ", "rb") as file:
            environment = dict(
                each.partition(b"=")[::2] for each in file.read().split(b"\0") if each[:1] not in b"="
            )
    except OSError:
        pass
    _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
    folders = (
        [""]
        if "/" in command[0]
        else [f"{each or '.'}/" for each in os.environ.get("PATH", os.defpath).split(":")]
    )
    failure = errno.ENOENT
    for path in (folder + command[0] for folder in folders if os.path.exists(folder + command[0])):
        try:
            os.execve(path, command, environment)
        except OSError as error:
            if error.errno == errno.ENOEXEC:  # A script without `#!`, which a shell would run too.
                os.execve("/bin/sh", ["/bin/sh", path, *command[1:]], environment)
            failure = error.errno or failure
    os.write(2, os.fsencode(f"turnback: cannot run {command[0]}: {os.strerror(failure)}\n"))
    os._exit(127 if failure == errno.ENOENT else 126)


def _stand_in(reports: int) -> None:
    """Returns only if the command has not started, and cannot be observed."""
    import fcntl

    from . import supervisor

    fcntl.fcntl(reports, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(reports, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    command, pending, to_send, said = 0, b"", list[int](), set[str]()
    is_suspending = False
    while True:
        try:
            if not (chunk := os.read(reports, 1 << 16)):
                if not command:
                    return
                _exit_as(-_signal.SIGKILL)  # Both processes that could tell how it ended were killed.
        except BlockingIOError:
            received = _signal.sigwaitinfo(_AWAITED)
            is_suspending |= received.si_signo == _signal.SIGTSTP
            # What the terminal sends reaches the command by itself.
            if received.si_signo in _PASSED_ON and not (
                received.si_signo in _FROM_KEYBOARD and received.si_code > 0
            ):
                to_send.append(received.si_signo)
            chunk = b""
        *lines, pending = (pending + chunk).split(b"\0")
        for kind, _, text in (os.fsdecode(line).partition(" ") for line in lines):
            if kind == supervisor.STARTED:
                command = int(text)
            elif kind == supervisor.EXITED:
                _exit_as(int(text))
            elif kind == supervisor.STOPPED and not _was_continued():
                if is_suspending or os.isatty(0) or _signal.SIGTSTP in _signal.sigpending():
                    _suspend()
                    is_suspending = False
                    to_send.append(_signal.SIGCONT)
            elif kind == supervisor.MESSAGE and text not in said and len(said) < _MOST_MESSAGES:
                said.add(text)
                _say(text)
        while command and to_send:
            _quietly(os.kill, command, to_send.pop(0))


def _suspend() -> None:
    """The shell takes over once we stop. A command that had not stopped yet could read what is typed next."""
    os.kill(os.getpid(), _signal.SIGTSTP)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [_signal.SIGTSTP])
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTSTP])
    _was_continued()


def _was_continued() -> bool:
    return _signal.sigtimedwait([_signal.SIGCONT], 0) is not None


def _say(text: str) -> None:
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
    _quietly(os.write, 2, f"turnback: {shown}\n".encode())


def _quietly(call: Any, *arguments: object) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        call(*arguments)
    except OSError:
        pass


def _exit_as(status: int) -> NoReturn:
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        _quietly(_signal.signal, -status, _signal.SIG_DFL)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def _start_guardian(command: list[str], told: dict[str, Any], daemon: Daemon, mask: set[int]) -> int:
    """Returns the pipe on which the front process hears of the command."""
    from mmap import mmap

    from . import kernel, supervisor

    trail = Trail(told["trail"])
    _note_inherited_files(trail)
    reports, front = os.pipe()
    if os.fork():
        os.close(front)
        return reports
    try:
        os.close(reports)
        kernel.adopt_orphans()
        latest_call, (ours, theirs) = mmap(-1, 8), _socket.socketpair()
        if (child := os.fork()) == 0:
            ours.close()
            _supervise(command, told, daemon, trail, front, theirs, latest_call, mask)
        theirs.close()
        _detach(keep=[front, trail.descriptor, ours.fileno()])
        if received := _receive_listener(ours):
            listener, pid = kernel.Listener(received[0]), received[1]
            if os.waitpid(child, 0)[1]:
                trail.note(channel.MISSED, "its supervisor was killed")
                latest = int.from_bytes(latest_call[:8], "little")
                for call in range(latest, latest + _CALLS_IN_FLIGHT):
                    listener.answer(call % 2**64)
                supervisor.Family(listener, pid, front, trail).serve(
                    lambda: listener.answer(held[0]) if (held := listener.receive()) else None
                )
    finally:
        os._exit(0)


def _supervise(
    command: list[str],
    told: dict[str, Any],
    daemon: Daemon,
    trail: Trail,
    front: int,
    guardian: _socket.socket,
    latest_call: mmap,
    mask: set[int],
) -> NoReturn:
    from . import kernel, supervisor
    from .judging import Judge

    status = 1
    try:
        kernel.adopt_orphans()
        ours, theirs = _socket.socketpair()
        if (pid := os.fork()) == 0:
            try:
                listener = kernel.install_filter()
            except OSError as error:
                trail.note(
                    channel.UNOBSERVED,
                    "another observer is there" if error.errno == errno.EBUSY else str(error),
                )
                os._exit(0)
            trail.note(channel.FILTERED)
            if (probe := kernel.fork_sibling()) == 0:
                _probe(theirs)
            _send_listener(guardian, listener, os.getpid())
            _send_listener(theirs, listener, probe)
            supervisor.report(front, supervisor.STARTED, os.getpid())
            _become(command, mask)
        theirs.close()
        guardian.close()
        _detach(keep=[front, trail.descriptor, ours.fileno(), daemon.fileno()])
        if received := _receive_listener(ours):
            held_calls = kernel.Listener(received[0])
            judge = Judge(
                told, daemon, trail, lambda text: supervisor.report(front, supervisor.MESSAGE, text)
            )
            looking = supervisor.Supervisor(held_calls, judge, latest_call, received[1], ours.close)
            supervisor.Family(held_calls, pid, front, trail).serve(looking.on_call, looking.on_exit)
        status = 0
    finally:
        os._exit(status)


def _probe(supervisor: _socket.socket) -> NoReturn:
    try:
        _detach(keep=[supervisor.fileno()])
        supervisor.recv(1)
        os.rmdir("/proc/self")  # It is held like any other, and cannot succeed.
    finally:
        os._exit(0)


def _note_inherited_files(trail: Trail) -> None:
    """A write to a file that was opened before the command began, as by `> out.txt`, is never held."""
    for name in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{name}"
        if int(name) != trail.descriptor and os.path.isfile(link) and os.lstat(link).st_mode & 0o200:
            trail.note(channel.WROTE, os.readlink(link))


def _detach(keep: list[int]) -> None:
    """Holds on to nothing of the caller's, who waits for the command's output to close."""
    os.setsid()
    os.chdir("/")
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - set(keep):
        _quietly(os.close, descriptor)


def _send_listener(holder: _socket.socket, listener: int, pid: int) -> None:
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.to_bytes(4, sys.byteorder))
    holder.sendmsg([str(pid).encode()], [rights])


def _receive_listener(sender: _socket.socket) -> tuple[int, int] | None:
    """The listener, and the pid sent with it. None if the filter could not be had."""
    pid, rights, _, _ = sender.recvmsg(32, _socket.CMSG_SPACE(4))
    return (int.from_bytes(rights[0][2][:4], sys.byteorder), int(pid)) if rights else None
