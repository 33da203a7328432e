"""Seccomp's user notifications, as seccomp_unotify(2) describes them. All of the system calls are here."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import struct

from .syscalls import ARCHITECTURES, WRITING_FLAGS

_PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 36, 38
_CLONE, _CLONE_PARENT, _SIGCHLD = {"x86_64": 56, "aarch64": 220}, 0x8000, 17
_SET_MODE_FILTER = 1
NEW_LISTENER = 8
# The first spares the command a slower speculation mode. The second keeps signals from a call that we hold.
_FILTER_FLAGS = 4 | 32 | NEW_LISTENER
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_CONTINUE = _WAKE_ON_SAME_CORE = 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")

# Classic BPF: its instructions, the offsets in `struct seccomp_data`, and what a filter can answer.
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
# The calls that are held only if one argument has one of some bits.
_ONLY_IF = {"open": (1, WRITING_FLAGS), "openat": (2, WRITING_FLAGS), "seccomp": (1, NEW_LISTENER)}
_PAGE = 4096

_libc = ctypes.CDLL(None, use_errno=True)


def install_filter() -> int:
    """Puts this process, and all that it starts, under observation for good. Returns the listener."""
    if (machine := os.uname().machine) not in ARCHITECTURES:
        raise OSError(errno.ENOSYS, f"{machine} is not supported")
    architecture, numbers = ARCHITECTURES[machine]
    code = b"".join(struct.pack("HBBI", *each) for each in _filter(architecture, numbers))
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    listener: int = _libc.syscall(numbers["seccomp"], _SET_MODE_FILTER, _FILTER_FLAGS, program)
    if listener < 0 and ctypes.get_errno() == errno.EACCES:
        # All but root must first give up the privileges of set-uid programs.
        _prctl(_PR_SET_NO_NEW_PRIVS)
        listener = _libc.syscall(numbers["seccomp"], _SET_MODE_FILTER, _FILTER_FLAGS, program)
    if listener < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return listener


def _filter(architecture: int, numbers: dict[str, int]) -> list[tuple[int, int, int, int]]:
    """Each instruction is its code, how far to jump if true and if false, and its operand."""
    allow = (_RETURN, 0, 0, _ALLOW)
    code = [
        (_LOAD, 0, 0, _ARCHITECTURE_AT),
        (_IF_EQUAL, 1, 0, architecture),
        allow,
        (_LOAD, 0, 0, _NUMBER_AT),
    ]
    for name, number in numbers.items():
        body = [(_RETURN, 0, 0, _NOTIFY)]
        if name == "io_uring_setup":
            # Its operations would pass unseen. Programs fall back to plain calls, as they do in Docker.
            body = [(_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
        elif name in _ONLY_IF:
            argument, bits = _ONLY_IF[name]
            body = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * argument), (_IF_ANY_BIT, 0, 1, bits), *body, allow]
        code += [(_IF_EQUAL, 0, len(body), number), *body]
    return [*code, allow]


def adopt_orphans() -> None:
    """Keeps this process an ancestor of all that it starts, as Yama asks of one that reads their memory."""
    _prctl(_PR_SET_CHILD_SUBREAPER)


def fork_sibling() -> int:
    """Like `os.fork`, but the new process is a child of this one's parent, so `wait` here never sees it."""
    flags, nothing = ctypes.c_ulong(_CLONE_PARENT | _SIGCHLD), ctypes.c_ulong(0)
    pid: int = _libc.syscall(_CLONE[os.uname().machine], flags, nothing, nothing, nothing, nothing)
    return pid


def _prctl(option: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0)))


class Listener:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        try:  # noqa: SIM105 (contextlib is slow to import)
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_SAME_CORE)
        except OSError:
            pass  # Before Linux 6.6 each held call is only slower.

    def receive(self) -> tuple[int, int, int, tuple[int, ...]] | None:
        """A held call's id, thread, number and arguments. None if a signal has withdrawn it."""
        buffer = bytearray(_NOTIFICATION.size)
        try:
            fcntl.ioctl(self.descriptor, _RECEIVE, buffer)
        except (FileNotFoundError, InterruptedError):
            return None
        fields = _NOTIFICATION.unpack(buffer)
        return fields[0], fields[1], fields[3], fields[6:]

    def answer(self, call: int, error: int = 0) -> None:
        """Lets the call go ahead, or fails it with `error`."""
        try:  # noqa: SIM105
            fcntl.ioctl(self.descriptor, _SEND, _RESPONSE.pack(call, 0, -error, 0 if error else _CONTINUE))
        except OSError:
            pass  # Its process was killed meanwhile.


class Memory:
    """Reads the arguments of a held call from its process. Raises `OSError` if that hides its memory."""

    def __init__(self) -> None:
        self._buffer = ctypes.create_string_buffer(_PAGE)
        self._local = (ctypes.c_size_t * 2)(ctypes.addressof(self._buffer), _PAGE)
        self._remote = (ctypes.c_size_t * 2)()
        self._read, pointer, count = _libc.process_vm_readv, ctypes.c_void_p, ctypes.c_ulong
        self._read.argtypes = (ctypes.c_int, pointer, count, pointer, count, count)

    def read(self, thread: int, address: int, size: int) -> bytes:
        self._remote[0], self._remote[1] = address, size
        if (count := self._read(thread, self._local, 1, self._remote, 1, 0)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return ctypes.string_at(self._buffer, count)

    def text(self, thread: int, address: int, limit: int = _PAGE) -> str:
        found, size = b"", 256
        while len(found) < limit:
            # The next page may not be mapped.
            part = self.read(thread, address, min(size, _PAGE - address % _PAGE))
            text, end, _ = part.partition(b"\0")
            found, address, size = found + text, address + len(part), _PAGE
            if end:
                break
        return os.fsdecode(found)

    def texts(self, thread: int, address: int, most: int, longest: int) -> list[str]:
        """An array of strings, such as a program's arguments."""
        found: list[str] = []
        while address and len(found) < most:
            (pointer,) = struct.unpack("P", self.read(thread, address + 8 * len(found), 8))
            if not pointer:
                break
            found.append(self.text(thread, pointer, longest))
        return found
