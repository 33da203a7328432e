"""A real disk that ignores case: exFAT on a loop device, through FUSE. Mounting it takes root.

It has no symlinks, hard links or permission bits, its times are whole seconds, and each spelling of a name
has an inode number of its own.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager

from tests.support.debian import install_unless

_PROGRAMS = ("mkfs.exfat", "mount.exfat-fuse", "losetup")


@contextmanager
def mounted_exfat(folder):
    """Gives the mount point. The image is a sparse file in `folder`."""
    install_unless(_has_programs, "exfat-fuse", "exfatprogs", "mount")
    assert _has_programs() and os.geteuid() == 0, "the exFAT tests need root, exfat-fuse and exfatprogs"
    image, mount_point = folder / "exfat.img", folder.resolve() / "exfat"
    mount_point.mkdir()
    image.touch()
    os.truncate(image, 4 * 1024**3)
    _run("mkfs.exfat", "--cluster-size=4K", image)
    device = _run("losetup", "--find", "--show", image)
    try:
        _run("mount.exfat-fuse", device, mount_point)
    finally:
        # While it is mounted, this only marks the device to be detached at the unmount.
        _run("losetup", "--detach", device)
    try:
        yield mount_point
    finally:
        _run("umount", "--lazy", mount_point)
        image.unlink()


def _has_programs():
    return all(map(shutil.which, _PROGRAMS))


def _run(*command):
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, f"{command} failed:\n{finished.stdout}{finished.stderr}"
    return finished.stdout.strip()
