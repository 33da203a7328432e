"""The file system under a path."""

import os

import psutil

from turnbackd.paths import AbsolutePath, ancestors, is_within

# Others may write to these without our kernel hearing of it.
_REMOTE_TYPES = (
    *("nfs", "cifs", "smb", "fuse", "9p", "virtiofs", "vboxsf", "prl_fs", "drvfs", "afs", "ceph"),
    *("lustre", "gpfs", "beegfs", "gfs2", "ocfs2", "fakeowner"),
)


def file_system_type(path: AbsolutePath) -> str:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if is_within(path, mount.mountpoint)]
    # Of two mounts on one point, the later hides the earlier.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""


def is_remote(path: AbsolutePath) -> bool:
    return file_system_type(path).startswith(_REMOTE_TYPES)


def mount_point(path: AbsolutePath) -> AbsolutePath:
    return next(candidate for candidate in (path, *ancestors(path)) if os.path.ismount(candidate))


def is_unmounted(root: AbsolutePath, its_mount_point: AbsolutePath) -> bool:
    """Whether `root` is missing or empty only because its volume is away."""
    if its_mount_point == "/" or os.path.ismount(its_mount_point):
        return False
    try:
        return not os.listdir(root)
    except OSError:
        return True
