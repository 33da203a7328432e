"""Runs a command for which a copy stands in the workspace's place, in a mount namespace of its own.

Whichever path leads the command to the workspace, it finds the copy there. Only Linux can do this, and only
for root or where user namespaces are allowed. This file is also the program that does it, so it imports only
the standard library.
"""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

# From Linux's <sched.h> and <sys/mount.h>.
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE = 1, 32, 0x1000, 0x4000, 0x80000
# nosuid, nodev and noexec, which a user namespace may not take off a mount. `statvfs` has the same bits.
_LOCKED_FLAGS = 2 | 4 | 8


def launcher(workspace: str, copy: Path, read_only: Sequence[str]) -> list[str] | None:
    """The words to put before a command. None if this system cannot confine one."""
    if sys.platform != "linux" or copy.is_relative_to(workspace):
        return None
    words = [sys.executable, "-I", "-S", __file__, workspace, str(copy), *read_only, "--"]
    trial = subprocess.run([*words, "/bin/sh", "-c", ":"], capture_output=True, check=False)
    return None if trial.returncode else words


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _mount(source: str, target: str, flags: int) -> None:
    _call("mount", os.fsencode(source), os.fsencode(target), None, ctypes.c_ulong(flags), None)


def _enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        _call("unshare", _CLONE_NEWNS)
    except PermissionError:
        _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    # Otherwise the mounts below could show in the rest of the system.
    _mount("none", "/", _MS_REC | _MS_SLAVE)


def _main(workspace: str, copy: str, *rest: str) -> None:
    read_only, command = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    _enter_namespace()
    for path in filter(os.path.exists, read_only):
        _mount(path, path, _MS_BIND | _MS_REC)
        _mount("none", path, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | os.statvfs(path).f_flag & _LOCKED_FLAGS)
    _mount(copy, workspace, _MS_BIND)
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], command)


if __name__ == "__main__":
    _main(*sys.argv[1:])
