"""Pinned programs from conda-forge, installed on first use beside the npm ones."""

import fcntl
import shutil
import subprocess

from tests.support.npm import tools_dir


def conda_install(package):
    """The folder that holds the programs of `package`, given as `name=version`."""
    tools_dir().mkdir(parents=True, exist_ok=True)
    prefix = tools_dir().resolve() / package.replace("=", "-")
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            assert shutil.which("micromamba"), f"{package} is installed with micromamba, which is missing"
            shutil.rmtree(prefix, ignore_errors=True)
            places = ["--root-prefix", prefix.parent / "micromamba", "--prefix", prefix]
            channel = ["--override-channels", "--channel", "conda-forge"]
            command = ["micromamba", "create", "--yes", "--quiet", *places, *channel, package]
            finished = subprocess.run(command, capture_output=True, text=True)
            assert finished.returncode == 0, f"cannot install {package}:\n{finished.stderr}"
            (prefix / ".installed").touch()
    return prefix / "bin"
