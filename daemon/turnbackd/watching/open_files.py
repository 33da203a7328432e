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
from turnbackd.text.names import LOOSEST
from turnbackd.watching.names import is_same_path

# From macOS's <sys/proc_info.h> and <sys/fcntl.h>. `struct vnode_fdinfo` begins with the open flags.
_PROC_PIDFDVNODEINFO, _VNODE_FDINFO_BYTES, _FWRITE = 1, 176, 2


class Holder(NamedTuple):
    pid: int
    name: str
    writes: bool

    def __str__(self) -> str:
        return f"{readable(self.name)} (pid {self.pid})"


class _Descriptor(NamedTuple):
    process: psutil.Process
    path: str
    number: int
    # psutil gives them on Linux only.
    flags: int | None


class OpenFiles:
    """The first question takes one pass over all processes. Every further one is a dictionary look-up."""

    def holders(self, path: str) -> list[Holder]:
        """`path` is absolute, with no symlink in it."""
        found = set()
        for descriptor in self._descriptors.get(LOOSEST.key(path), ()):
            if is_same_path(descriptor.path, path):
                with suppress(psutil.Error):
                    found.add(Holder(descriptor.process.pid, descriptor.process.name(), _writes(descriptor)))
        return sorted(found)

    def writers(self, path: str) -> list[Holder]:
        return [holder for holder in self.holders(path) if holder.writes]

    @cached_property
    def _descriptors(self) -> dict[str, list[_Descriptor]]:
        by_key: dict[str, list[_Descriptor]] = {}
        for descriptor in _all_descriptors():
            by_key.setdefault(LOOSEST.key(descriptor.path), []).append(descriptor)
        return by_key


def _all_descriptors() -> Iterator[_Descriptor]:
    for pid in psutil.pids():
        # KeyError: psutil has no name for the access mode 3, which some drivers are opened with.
        with suppress(psutil.Error, OSError, KeyError):
            process = psutil.Process(pid)
            for file in process.open_files():
                yield _Descriptor(process, file.path, file.fd, getattr(file, "flags", None))


def _writes(descriptor: _Descriptor) -> bool:
    if descriptor.flags is not None:
        return descriptor.flags & os.O_ACCMODE != os.O_RDONLY
    flags = _macos_open_flags(descriptor.process.pid, descriptor.number)
    # In doubt it writes: a needless stop loses nothing.
    return flags is None or bool(flags & _FWRITE)


def _macos_open_flags(pid: int, number: int) -> int | None:
    info = ctypes.create_string_buffer(_VNODE_FDINFO_BYTES)
    ask = getattr(ctypes.CDLL(None), "proc_pidfdinfo", None)
    if ask is None or ask(pid, number, _PROC_PIDFDVNODEINFO, info, len(info)) <= 0:
        return None
    return int.from_bytes(info.raw[:4], sys.byteorder)
