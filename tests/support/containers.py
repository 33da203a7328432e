"""Dev containers without Docker: user, mount and pid namespaces that do what a Feature's metadata asks.

An image is a folder that becomes the root, with this machine's /usr and /etc in it, read-only. Root is needed
to map more than one user id.
"""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

from turnback.launch import wait_until_gone

FEATURE = Path(__file__).parents[2] / "plugins/devcontainer/turnback"
METADATA = json.loads((FEATURE / "devcontainer-feature.json").read_text())
[VOLUME] = METADATA["mounts"]
_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
# Its arguments are the root, and then pairs of a source and its place in the container.
_BOOT = """
set -e; root=${1:?}; shift; mount --bind "$root" "$root"; cd "$root"
for name in usr etc; do mount --rbind /$name $name; mount -o remount,bind,ro $name; done
for name in null zero urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
mount -t proc proc proc; mount --bind local usr/local; mount --bind passwd etc/passwd
while [ $# != 0 ]; do mkdir -p "./$2"; mount --bind "$1" "./$2"; shift 2; done
pivot_root . host; umount --lazy /host; echo started
# Like many containers' first process, this one reaps no orphans.
exec sleep infinity
"""
# What pip needs to reach the index that this machine uses.
_BUILD_VARIABLES = ("PIP_", "SSL_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class Container:
    def __init__(self, pid, uid, home):
        self.pid, self.uid, self.home = pid, uid, home

    def command(self, script, *, as_root=False, env=None):
        """As with `docker exec`, the shell has no parent in the container."""
        uid = 0 if as_root else self.uid
        variables = {"PATH": _PATH, "HOME": self.home, **METADATA["containerEnv"], **(env or {})}
        return [
            *("nsenter", f"--target={self.pid}", "--user", "--mount", "--pid", f"-S{uid}", f"-G{uid}"),
            *("env", "-i", *(f"{name}={value}" for name, value in variables.items())),
            *("bash", "-ec", f"cd /workspaces/project\n{script}"),
        ]

    def run(self, script, *, status=0, **options):
        """Returns all that it printed."""
        finished = subprocess.run(
            self.command(script, **options), stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert finished.returncode == status, finished.stdout + finished.stderr
        return finished.stdout + finished.stderr

    def start(self, *, as_root=True):
        """`as_root` is false for an image whose `USER` is not root. No tool waits for the entrypoint."""
        with subprocess.Popen(self.command(METADATA["entrypoint"], as_root=as_root)) as entrypoint:
            output = self.run(METADATA["onCreateCommand"]) + self.run(METADATA["postStartCommand"])
        assert entrypoint.returncode == 0
        return output


def new_image(root, python):
    """A base image, whose Python is at the path `python`."""
    for name in ("usr", "etc", "dev", "proc", "host", "local/bin", "var/lib", "tmp", "workspaces/project"):
        (root / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    (root / "tmp").chmod(0o1777)
    (root / "dev/fd").symlink_to("/proc/self/fd")
    (link := root / python.lstrip("/")).parent.mkdir(parents=True)
    link.symlink_to("/usr/bin/python3")
    return root


def install_feature(image, feature, status=0, **options):
    """`feature` is a copy of the Feature's folder, with whatever the user has put there."""
    values = {name: option["default"] for name, option in METADATA["options"].items()} | options
    env = {name: value for name, value in os.environ.items() if name.upper().startswith(_BUILD_VARIABLES)}
    env |= {name.upper(): value for name, value in values.items()} | {"_REMOTE_USER": "dev"}
    with running(image, {"/tmp/feature": feature}) as container:
        return container.run("/tmp/feature/install.sh", as_root=True, env=env, status=status)


def copy_of(image, root):
    """A container's own root. It shares the image's files, none of which a test writes to."""
    subprocess.run(["cp", "-al", image, root], check=True)
    return root


@contextmanager
def running(root, mounts, uid=1000, home="/home/dev"):
    """`mounts` maps paths in the container to their sources. At the end, all in it is killed at once."""
    (root / "passwd").unlink(missing_ok=True)
    (root / "passwd").write_text(f"root:x:0:0::/root:/bin/sh\ndev:x:{uid}:{uid}::{home}:/bin/bash\n")
    (own := root / home.lstrip("/")).mkdir(parents=True, exist_ok=True)
    shutil.chown(own, uid, uid)
    pairs = [word for place, source in mounts.items() for word in (source, place)]
    once_mapped = ["sh", "-c", 'echo; read _; exec "$@"', "-"]
    inner = ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", _BOOT, "-", root, *pairs]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["unshare", "--user", *once_mapped, *inner], env={"PATH": _PATH}, **pipes) as outer:
        try:
            outer.stdout.readline()
            for name in ("uid_map", "gid_map"):
                Path(f"/proc/{outer.pid}/{name}").write_text("0 0 65536")
            print(file=outer.stdin, flush=True)
            assert outer.stdout.readline() == "started\n"
            [first] = psutil.Process(outer.pid).children()
            try:
                yield Container(first.pid, uid, home)
            finally:
                outer.kill()  # And with it its child, and so everything in the namespace.
                wait_until_gone(first.pid)
        finally:
            outer.kill()
