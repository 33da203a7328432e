"""Turns the arguments of a held call into real paths, as its own process would resolve them."""

from __future__ import annotations

import os
import struct

from .kernel import Memory
from .syscalls import EXCHANGE, EXCHANGE_FLAG, EXECS, FOLLOWING_LINKS, NO_ARGUMENT, OPENS, PATHS, verb_of_open

_AT_FDCWD = -100 & 0xFFFFFFFF
_AF_UNIX, _AF_INET, _AF_INET6, _DNS_PORT = 1, 2, 10, 53
_MOST_ARGUMENTS, _LONGEST_ARGUMENT = 200, 20_000
_MOST_LINKS = 40
# These lead to the descriptors of whoever looks them up.
_OWN_DESCRIPTORS = {
    "/proc/self/": "",
    "/proc/thread-self/": "",
    "/dev/fd/": "fd/",
    "/dev/stdin": "fd/0",
    "/dev/stdout": "fd/1",
    "/dev/stderr": "fd/2",
}


class ElsewhereError(Exception):
    """The path lies in a mount that only the observed process has, so it has no name here."""


class Decoder:
    def __init__(self) -> None:
        self._memory = Memory()

    def changes(self, name: str, thread: int, arguments: tuple[int, ...]) -> list[tuple[str, str]]:
        """What the call does, and to which paths. Empty if it is bound to fail, or can destroy nothing."""
        if name in OPENS:
            folder, text, at = OPENS[name]
            flags = arguments[at]
            if name == "openat2":
                (flags,) = struct.unpack("Q", self._memory.read(thread, flags, 8))
            paths = [(verb, folder, text)] if (verb := verb_of_open(flags)) else []
            needs_file = not flags & os.O_CREAT
        else:
            paths = EXCHANGE if name == "renameat2" and arguments[4] & EXCHANGE_FLAG else PATHS[name]
            needs_file = name.startswith(("rename", "truncate", "ftruncate"))
        try:
            changes = [
                (verb, self._path(thread, arguments, folder, text, follow=verb in FOLLOWING_LINKS))
                for verb, folder, text in paths
            ]
            size = os.lstat(changes[0][1]).st_size if changes and needs_file else 0
        except (FileNotFoundError, NotADirectoryError):
            return []
        # Its file was judged when it was opened. Only cutting most of it off is more than was expected then.
        return [] if name == "ftruncate" and 2 * arguments[1] >= size else changes

    def program(self, name: str, thread: int, arguments: tuple[int, ...]) -> str | None:
        """The file that is to be run. None if there is none, as in most tries along the `PATH`."""
        folder, text, _ = EXECS[name]
        try:
            path = self._path(thread, arguments, folder, text, follow=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        return path if os.path.exists(path) else None

    def program_arguments(self, name: str, thread: int, arguments: tuple[int, ...]) -> list[str]:
        return self._memory.texts(thread, arguments[EXECS[name][2]], _MOST_ARGUMENTS, _LONGEST_ARGUMENT)

    def local_server(self, thread: int, arguments: tuple[int, ...]) -> str | None:
        """The address that `connect` is given, if it is of a server on this machine."""
        address = self._memory.read(thread, arguments[1], min(arguments[2] & 0xFFFFFFFF, 128)).ljust(
            24, b"\0"
        )
        (family,), (port,) = struct.unpack_from("H", address), struct.unpack_from("!H", address, 2)
        if family == _AF_UNIX:
            return os.fsdecode(address[2:].lstrip(b"\0").partition(b"\0")[0])
        is_loopback = (family == _AF_INET and address[4] in (0, 127)) or (
            family == _AF_INET6 and not any(address[8:18])
        )
        return f"port {port}" if is_loopback and port not in (0, _DNS_PORT) else None

    def _path(self, thread: int, arguments: tuple[int, ...], folder: int, text: int, *, follow: bool) -> str:
        path = "" if text == NO_ARGUMENT else self._memory.text(thread, arguments[text])
        descriptor = _AT_FDCWD if folder == NO_ARGUMENT else arguments[folder] & 0xFFFFFFFF
        start = f"/proc/{thread}/cwd" if descriptor == _AT_FDCWD else f"/proc/{thread}/fd/{descriptor}"
        if not path:
            return os.readlink(start)
        for _ in range(_MOST_LINKS):
            directory, slash, name = (path.rstrip("/") or "/.").rpartition("/")
            if path[0] == "/":
                own = next((each for each in _OWN_DESCRIPTORS if path.startswith(each)), None)
                if own and follow:
                    return _real(f"/proc/{thread}/{_OWN_DESCRIPTORS[own]}{path[len(own) :]}")
                start = f"/proc/{thread}/root"
                if own:
                    start, directory = f"/proc/{thread}/{_OWN_DESCRIPTORS[own]}", directory[len(own) :]
            if name in (".", ".."):
                return _real(f"{start}/{directory}/{name}")
            start = _real(f"{start}/{directory}") if slash else os.readlink(start)
            found = f"{start}/{name}" if start != "/" else f"/{name}"
            if not follow:
                break
            try:
                path = os.readlink(found)
            except OSError:
                break
        return found


def _real(path: str) -> str:
    """Quicker than `realpath`, and it follows the links in /proc into another mount namespace."""
    descriptor = os.open(path, os.O_PATH)
    try:
        real = os.readlink(f"/proc/self/fd/{descriptor}")
        try:
            is_here = not real.startswith("/") or os.path.samestat(os.fstat(descriptor), os.stat(real))
        except FileNotFoundError:
            is_here = real.endswith(" (deleted)")
    finally:
        os.close(descriptor)
    if not is_here:
        raise ElsewhereError(real)
    return real
