"""A real volume with clones, as a Mac has: XFS on a loop device. Mounting it takes root."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.debian import install_unless


@contextmanager
def mounted_xfs(folder, size=4 * 1024**3):
    """Gives the mount point. The image is a sparse file in `folder`."""
    if "xfs" not in Path("/proc/filesystems").read_text():
        pytest.skip("this kernel has no XFS")
    install_unless(lambda: shutil.which("mkfs.xfs"), "xfsprogs", "mount")
    image, volume = folder / "xfs.img", folder.resolve() / "xfs"
    volume.mkdir()
    image.touch()
    os.truncate(image, size)
    subprocess.run(["mkfs.xfs", "-q", image], check=True)
    subprocess.run(["mount", "-o", "loop", image, volume], check=True)
    try:
        yield volume
    finally:
        subprocess.run(["umount", "--lazy", volume], check=True)
        image.unlink()
