"""A stand-in for `systemctl --user` and `launchctl`, run as a program. It really starts the unit's command.

As systemd does for `Type=notify`, it waits for READY=1 on a notify socket. As launchd, it does not wait.
"""

import os
import plistlib
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from turnback.launch import wait_until_gone

HOME = Path(os.environ["HOME"])


def install(box):
    """Puts both programs first on the sandbox's PATH. Returns the file that lists their calls."""
    programs = box.out / "bin"
    programs.mkdir()
    for name in ("systemctl", "launchctl"):
        (programs / name).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, __file__, name])} "$@"\n')
        (programs / name).chmod(0o755)
    box.env["PATH"] = f"{programs}:{box.env['PATH']}"
    return box.user.home / "manager.calls"


def _pid():
    try:
        pid = int((HOME / "manager.pid").read_text())
        return 0 if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE else pid
    except (OSError, psutil.NoSuchProcess):
        return 0


def _launch(command, environment):
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    child = subprocess.Popen(command, env={"HOME": str(HOME), **environment}, start_new_session=True, **quiet)
    (HOME / "manager.pid").write_text(str(child.pid))


def _stop():
    if pid := _pid():
        os.kill(pid, 15)
        wait_until_gone(pid)


def _start_unit():
    lines = (HOME / ".config/systemd/user/turnback.service").read_text().splitlines()
    unit = dict(line.replace("%%", "%").split("=", 1) for line in lines if "=" in line)
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notify:
        notify.bind(f"{folder}/notify")
        notify.settimeout(60)
        environment = dict(each.split("=", 1) for each in shlex.split(unit["Environment"]))
        _launch(shlex.split(unit["ExecStart"]), environment | {"NOTIFY_SOCKET": f"{folder}/notify"})
        assert notify.recv(100) == b"READY=1"


def _systemctl(_user, verb, *_):
    if verb in ("restart", "disable"):
        _stop()
    if verb in ("restart", "start") and not _pid():
        _start_unit()
    if verb == "show":
        print(f"MainPID={_pid()}")


def _launchctl(verb, *arguments):
    loaded = HOME / "manager.loaded"
    if verb == "bootstrap":
        loaded.write_bytes(Path(arguments[1]).read_bytes())
    elif verb != "enable" and not loaded.exists():
        sys.exit("Could not find service")
    if verb in ("bootstrap", "kickstart") and not _pid():
        job = plistlib.loads(loaded.read_bytes())
        _launch(job["ProgramArguments"], job["EnvironmentVariables"])
    if verb == "bootout":
        _stop()
        loaded.unlink()
    if verb == "print" and _pid():
        print(f"\tpid = {_pid()}")


if __name__ == "__main__":
    with open(HOME / "manager.calls", "a") as calls:
        print(*sys.argv[1:], file=calls)
    if (HOME / "manager.down").exists():
        sys.exit("Failed to connect to bus: No medium found")
    {"systemctl": _systemctl, "launchctl": _launchctl}[sys.argv[1]](*sys.argv[2:])
