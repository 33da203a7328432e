"""systemd and launchd: the file that each reads, and the commands that drive it."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.shipped import shipped

# A restart or a stop waits for a last checkpoint. A start on demand gets less time, so that a daemon can
# still be spawned if it fails.
_PATIENCE_S = 150
_QUICK_PATIENCE_S = 15
_POLL_S = 0.2


class Manager(Protocol):
    name: str

    @property
    def file(self) -> Path: ...

    def render(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        """The shipped file, made to run `command`."""

    def runs(self, text: str, command: Sequence[str]) -> bool:
        """Whether a file with this text runs `command`."""

    def activate(self) -> None:
        """Starts it anew from its file, now and at every login."""

    def deactivate(self) -> None: ...

    def start(self) -> None: ...

    def pid(self) -> int | None:
        """The pid of the daemon that it runs, if any."""


class Systemd(Manager):
    name = "systemd"
    _UNIT = "turnback.service"

    @property
    def file(self) -> Path:
        return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd/user", self._UNIT)

    def render(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        assignments = " ".join(_quoted(f"{name}={value}") for name, value in environment.items())
        replaced = {"ExecStart": self._command_line(command), "Environment": f"Environment={assignments}"}
        _, _, unit = shipped(f"systemd/{self._UNIT}").read_text().partition("\n\n")
        lines = [replaced.get(line.partition("=")[0], line) for line in unit.split("\n")]
        return "\n".join(["# Written by `turnback service install`.", "", *lines])

    def runs(self, text: str, command: Sequence[str]) -> bool:
        return self._command_line(command) in text.splitlines()

    def activate(self) -> None:
        self._control("daemon-reload")
        self._control("enable", self._UNIT)
        self._control("restart", self._UNIT)

    def deactivate(self) -> None:
        self._control("disable", "--now", self._UNIT)

    def start(self) -> None:
        self._control("start", self._UNIT, patience_s=_QUICK_PATIENCE_S)

    def pid(self) -> int | None:
        shown = self._control("show", "--property=MainPID", self._UNIT, patience_s=_QUICK_PATIENCE_S)
        return _number_after("MainPID=", shown)

    def _command_line(self, command: Sequence[str]) -> str:
        # systemd expands variables in the arguments, but not in the program's path.
        words = [command[0], *(argument.replace("$", "$$") for argument in command[1:])]
        return f"ExecStart={' '.join(map(_quoted, words))}"

    def _control(self, *arguments: str, patience_s: float = _PATIENCE_S) -> str:
        # Agents start their hooks with few variables, and systemctl finds the manager by this one.
        environment = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
        return _run(["systemctl", "--user", *arguments], patience_s, environment)


class Launchd(Manager):
    name = "launchd"
    _LABEL = "local.turnback.daemon"

    @property
    def file(self) -> Path:
        return Path.home() / "Library/LaunchAgents" / f"{self._LABEL}.plist"

    def render(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        import plistlib

        job = plistlib.loads(shipped(f"launchd/{self._LABEL}.plist").read_bytes())
        job |= {"ProgramArguments": list(command), "EnvironmentVariables": dict(environment)}
        return plistlib.dumps(job, sort_keys=False).decode()

    def runs(self, text: str, command: Sequence[str]) -> bool:
        import plistlib
        from xml.parsers.expat import ExpatError

        try:
            return bool(plistlib.loads(text.encode())["ProgramArguments"] == list(command))
        except (ValueError, KeyError, TypeError, ExpatError):
            return False

    def activate(self) -> None:
        self.deactivate()
        _run(["launchctl", "enable", self._target], _QUICK_PATIENCE_S)
        _run(["launchctl", "bootstrap", self._domain, str(self.file)], _PATIENCE_S)

    def deactivate(self) -> None:
        if self._description() is not None:
            _run(["launchctl", "bootout", self._target], _PATIENCE_S)
        # `bootout` can return before the job has gone, and until then it cannot be loaded again.
        deadline = time.monotonic() + _PATIENCE_S
        while self._description() is not None and time.monotonic() < deadline:
            time.sleep(_POLL_S)

    def start(self) -> None:
        _run(["launchctl", "kickstart", self._target], _QUICK_PATIENCE_S)

    def pid(self) -> int | None:
        return _number_after("pid = ", self._description() or "")

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def _target(self) -> str:
        return f"{self._domain}/{self._LABEL}"

    def _description(self) -> str | None:
        """None unless the job is loaded."""
        try:
            return _run(["launchctl", "print", self._target], _QUICK_PATIENCE_S)
        except TurnbackError:
            return None


def this_manager() -> Manager:
    return Launchd() if sys.platform == "darwin" else Systemd()


def _quoted(word: str) -> str:
    """As one word of a unit file, which is UTF-8 and gives `%` a meaning."""

    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\x{byte:02x}" for byte in os.fsencode(found[0]))

    escaped = re.sub(r'[\x00-\x1f\x7f"\\\udc80-\udcff]', escape, word.replace("%", "%%"))
    return escaped if re.fullmatch(r"[\w./:=+-]+", escaped, re.ASCII) else f'"{escaped}"'


def _number_after(label: str, text: str) -> int | None:
    found = re.search(rf"^\s*{label}([0-9]+)$", text, re.MULTILINE)
    return (int(found[1]) or None) if found else None


def _run(command: list[str], patience_s: float, environment: Mapping[str, str] | None = None) -> str:
    try:
        finished = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=patience_s,
        )
        if finished.returncode == 0:
            return finished.stdout
        cause = " ".join(finished.stderr.split()) or f"it exited with {finished.returncode}"
    except FileNotFoundError:
        cause = f"there is no {command[0]} on this machine"
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = str(error)
    raise TurnbackError(ErrorKind.FAILED, f"`{' '.join(command)}` failed: {cause}")
