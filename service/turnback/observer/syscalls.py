"""The system calls that are held, and what each does to the paths among its arguments. Pure."""

from __future__ import annotations

import os

# What a call does to a path.
CREATE = "create"  # Makes it, and fails if it exists.
APPEND = "append"
CHMOD = "chmod"
REWRITE = "rewrite"  # Opens it for writing anywhere.
TRUNCATE = "truncate"
REMOVE = "remove"
MOVE = "move"  # Takes it to another name, with all that it holds.
REPLACE = "replace"  # Puts another file in its place.
LINK = "link"  # Gives it another name, by which it can be overwritten.

WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# For a path that is relative to the working directory, or a call that has only a descriptor.
NO_ARGUMENT = -1

_SINCE_LINUX_5 = {"io_uring_setup": 425, "openat2": 437, "fchmodat2": 452}
# By machine: its AUDIT_ARCH value, and the numbers of the calls.
ARCHITECTURES = {
    "x86_64": (
        0xC000003E,
        {"openat": 257, "open": 2, "connect": 42, "execve": 59, "truncate": 76, "rename": 82, "mkdir": 83}
        | {"rmdir": 84, "creat": 85, "link": 86, "unlink": 87, "symlink": 88, "chmod": 90, "fchmod": 91}
        | {"mknod": 133, "mkdirat": 258, "mknodat": 259, "unlinkat": 263, "renameat": 264, "linkat": 265}
        | {"symlinkat": 266, "fchmodat": 268, "renameat2": 316, "seccomp": 317, "execveat": 322}
        | {"ftruncate": 77}
        | _SINCE_LINUX_5,
    ),
    "aarch64": (
        0xC00000B7,
        {"openat": 56, "mknodat": 33, "mkdirat": 34, "unlinkat": 35, "symlinkat": 36, "linkat": 37}
        | {"renameat": 38, "truncate": 45, "fchmod": 52, "fchmodat": 53, "connect": 203, "execve": 221}
        | {"renameat2": 276, "seccomp": 277, "execveat": 281, "ftruncate": 46}
        | _SINCE_LINUX_5,
    ),
}

# For each path of a call: what is done to it, and which arguments are its folder's descriptor and its name.
PATHS: dict[str, list[tuple[str, int, int]]] = {
    "unlink": [(REMOVE, NO_ARGUMENT, 0)],
    "rmdir": [(REMOVE, NO_ARGUMENT, 0)],
    "unlinkat": [(REMOVE, 0, 1)],
    "rename": [(MOVE, NO_ARGUMENT, 0), (REPLACE, NO_ARGUMENT, 1)],
    "renameat": [(MOVE, 0, 1), (REPLACE, 2, 3)],
    "renameat2": [(MOVE, 0, 1), (REPLACE, 2, 3)],
    "mkdir": [(CREATE, NO_ARGUMENT, 0)],
    "mkdirat": [(CREATE, 0, 1)],
    "mknod": [(CREATE, NO_ARGUMENT, 0)],
    "mknodat": [(CREATE, 0, 1)],
    "link": [(LINK, NO_ARGUMENT, 0), (CREATE, NO_ARGUMENT, 1)],
    "linkat": [(LINK, 0, 1), (CREATE, 2, 3)],
    "symlink": [(CREATE, NO_ARGUMENT, 1)],
    "symlinkat": [(CREATE, 1, 2)],
    "chmod": [(CHMOD, NO_ARGUMENT, 0)],
    "fchmod": [(CHMOD, 0, NO_ARGUMENT)],
    "fchmodat": [(CHMOD, 0, 1)],
    "fchmodat2": [(CHMOD, 0, 1)],
    "truncate": [(TRUNCATE, NO_ARGUMENT, 0)],
    "ftruncate": [(TRUNCATE, 0, NO_ARGUMENT)],
    "creat": [(TRUNCATE, NO_ARGUMENT, 0)],
}
# With this flag `renameat2` swaps its two paths.
EXCHANGE_FLAG, EXCHANGE = 2, [(MOVE, 0, 1), (MOVE, 2, 3)]
# Likewise, with the argument that holds the flags. For `openat2` that one points to them.
OPENS = {"open": (NO_ARGUMENT, 0, 1), "openat": (0, 1, 2), "openat2": (0, 1, 2)}
# Likewise, with the argument that holds the program's arguments.
EXECS = {"execve": (NO_ARGUMENT, 0, 1), "execveat": (0, 1, 2)}
# These act on the file that a symlink leads to. The others act on the link.
FOLLOWING_LINKS = frozenset({APPEND, CHMOD, REWRITE, TRUNCATE})


def verb_of_open(flags: int) -> str | None:
    """None if it changes no file that has a name."""
    if flags & os.O_PATH or flags & os.O_TMPFILE == os.O_TMPFILE or not flags & WRITING_FLAGS:
        return None
    if flags & os.O_TRUNC and not (flags & os.O_CREAT and flags & os.O_EXCL):
        return TRUNCATE
    if flags & os.O_CREAT and (flags & os.O_EXCL or not flags & os.O_ACCMODE):
        return CREATE
    return APPEND if flags & os.O_APPEND else REWRITE
