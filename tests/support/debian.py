"""Debian's packages, for the tests that need a program which pip does not have."""

import fcntl
import os
import shutil
import subprocess

from tests.support.npm import tools_dir


def install_unless(is_there, *packages):
    """Only root installs anything. The caller says what is missing otherwise."""
    tools_dir().mkdir(parents=True, exist_ok=True)
    with open(tools_dir() / "apt.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_there() and os.geteuid() == 0 and shutil.which("apt-get"):
            _apt_get("update")
            _apt_get("install", "--yes", "--no-install-recommends", *packages)


def _apt_get(*arguments):
    command = ["apt-get", "--quiet", "-o", "DPkg::Lock::Timeout=300", *arguments]
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, f"{' '.join(command)} failed:\n{finished.stderr}"
