"""What a folder holds, read without any of Turnback's code."""

import hashlib
import os
import stat
import sys

# The oddest name that the system takes. A Mac's disk refuses names that are not UTF-8.
ODD_NAME = "caf\udce9" if sys.platform == "linux" else "café"


def read_tree(root):
    """Names, bytes, permission bits, link targets and empty directories, outside `.git`."""
    tree = {}
    pending = [""] if os.path.lexists(root) else []
    while pending:
        name = pending.pop()
        path = os.path.join(root, name) if name else root
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            tree[name] = ("link", os.readlink(path))
        elif stat.S_ISDIR(mode):
            tree[name] = ("dir", stat.S_IMODE(mode))
            pending += [os.path.join(name, child) for child in os.listdir(path) if child != ".git"]
        elif stat.S_ISREG(mode):
            with open(path, "rb") as file:
                tree[name] = ("file", stat.S_IMODE(mode), hashlib.file_digest(file, "sha256").hexdigest())
        else:
            tree[name] = ("special",)
    return tree
