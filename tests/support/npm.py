"""Pinned npm packages, installed on first use into `.tools/` (or `$TURNBACK_TEST_TOOLS`)."""

import fcntl
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

NODE = "node@24.24.0"
PNPM = "pnpm@10.18.0"


def tools_dir():
    return Path(os.environ.get("TURNBACK_TEST_TOOLS") or Path(__file__).parents[2] / ".tools").absolute()


def npm_install(package, *flags):
    """The folder that holds the programs of `package`, given as `name@version`."""

    def install(prefix):
        assert shutil.which("npm"), "the tests with real clients need npm"
        command = ["npm", "install", "--prefix", prefix, "--no-audit", "--no-fund", "--no-package-lock"]
        return subprocess.run([*command, *flags, package], capture_output=True, text=True)

    return _install_once(package, install)


def pnpm_install(package, overrides):
    """Like `npm_install`, with the versions of some dependencies fixed. No install script runs."""

    def install(prefix):
        (prefix / "package.json").write_text(json.dumps({"pnpm": {"overrides": overrides}}))
        command = [npm_install(PNPM) / "pnpm", "add", "--store-dir", prefix / "store", package]
        return subprocess.run(command, cwd=prefix, capture_output=True, text=True)

    return _install_once(package, install)


def _install_once(package, install):
    prefix = tools_dir() / re.sub("[/@]", "-", package.removeprefix("@"))
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".installed").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            finished = install(prefix)
            assert finished.returncode == 0, f"cannot install {package}:\n{finished.stdout}{finished.stderr}"
            (prefix / ".installed").touch()
    return prefix / "node_modules" / ".bin"


def node_bin():
    """The folder of a Node that is recent enough for every client."""
    return npm_install(NODE)
