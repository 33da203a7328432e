"""Which processes hold a file open. Only those that this user may look into can be found."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import psutil

from turnback.protocol.base import readable
from turnbackd.paths import AbsolutePath
from turnbackd.paths.long_paths import opened_directory
from turnbackd.paths.names import LOOSEST
from turnbackd.supervision import PROCESS_ERRORS
from turnbackd.watching.names import is_same_path

_HAS_PROC = sys.platform == "linux"
# From macOS's <sys/proc_info.h> and <sys/fcntl.h>. `struct vnode_fdinfo` begins with the open flags.
_PROC_PIDFDVNODEINFO, _VNODE_FDINFO_BYTES, _FWRITE = 1, 176, 2


class Holder(NamedTuple):
    pid: int
    name: str
    writes: bool

    def __str__(self) -> str:
        return f"{readable(self.name)} (pid {self.pid})"


class OpenFiles:
    """The first question takes one pass over all processes. Further ones only ask the processes concerned."""

    def __init__(self) -> None:
        self._by_process: dict[int, dict[str, list[tuple[str, Holder]]]] = {}

    def holders(self, path: AbsolutePath) -> list[Holder]:
        """`path` has no symlink in it."""
        if (key := LOOSEST.key(path)) not in self._pids_by_key:
            return []
        opened = (each for pid in self._pids_by_key[key] for each in self._files_of(pid).get(key, ()))
        return sorted({holder for its_path, holder in opened if is_same_path(AbsolutePath(its_path), path)})

    def writers(self, path: AbsolutePath) -> list[Holder]:
        return [holder for holder in self.holders(path) if holder.writes]

    def below(self, directory: AbsolutePath) -> list[tuple[AbsolutePath, Holder]]:
        """The open files in a folder, at any depth."""
        prefix = f"{LOOSEST.key(directory)}/"
        return [
            (AbsolutePath(path), holder)
            for key, pids in self._pids_by_key.items()
            if key.startswith(prefix)
            for pid in pids - {os.getpid()}
            for path, holder in self._files_of(pid).get(key, ())
        ]

    @cached_property
    def _pids_by_key(self) -> dict[str, set[int]]:
        by_key: dict[str, set[int]] = {}
        for pid in psutil.pids():
            for key in map(LOOSEST.key, _linked_paths(pid)) if _HAS_PROC else self._files_of(pid):
                by_key.setdefault(key, set()).add(pid)
        return by_key

    def _files_of(self, pid: int) -> dict[str, list[tuple[str, Holder]]]:
        if pid not in self._by_process:
            files = self._by_process[pid] = {}
            # KeyError: psutil has no name for the access mode 3, which some drivers are opened with.
            with suppress(*PROCESS_ERRORS, OSError, KeyError):
                process = psutil.Process(pid)
                name = process.name()
                for file in process.open_files():
                    holder = Holder(pid, name, _writes(pid, file.fd, getattr(file, "flags", None)))
                    files.setdefault(LOOSEST.key(file.path), []).append((file.path, holder))
        return self._by_process[pid]


def _linked_paths(pid: int) -> Iterator[str]:
    """Several times quicker than psutil's list, and with no stat, which would hang on a dead mount."""
    with suppress(OSError), opened_directory(f"/proc/{pid}/fd") as directory:
        for number in os.listdir(directory):
            try:
                yield os.readlink(number, dir_fd=directory)
            except OSError:
                continue


def _writes(pid: int, number: int, flags: int | None) -> bool:
    """psutil gives `flags` on Linux only."""
    if flags is not None:
        return flags & os.O_ACCMODE != os.O_RDONLY
    flags = _macos_open_flags(pid, number)
    # If the flags cannot be read, assume that it writes: a needless stop loses nothing.
    return flags is None or bool(flags & _FWRITE)


def _macos_open_flags(pid: int, number: int) -> int | None:
    info = ctypes.create_string_buffer(_VNODE_FDINFO_BYTES)
    ask = getattr(ctypes.CDLL(None), "proc_pidfdinfo", None)
    if ask is None or ask(pid, number, _PROC_PIDFDVNODEINFO, info, len(info)) <= 0:
        return None
    return int.from_bytes(info.raw[:4], sys.byteorder)
