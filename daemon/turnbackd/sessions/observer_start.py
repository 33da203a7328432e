"""Gets a command under the observer, where reading it cannot tell what it will do."""

import os
import shlex
import shutil
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import turnback.paths
from turnback.paths import Locations
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.view import WorkspaceView
from turnbackd.shell.effects import CommandEffects
from turnbackd.shell.model import WriteScope
from turnbackd.shell.options import names
from turnbackd.workspace.worker import Worker

# They need privileges, or start a program that does.
_PRIVILEGED = names(
    "sudo su doas pkexec run0 podman buildah skopeo toolbox distrobox snap flatpak crontab at mount umount"
    " fusermount fusermount3 sshfs newgrp sg passwd chsh ping lxc apptainer singularity"
)
# A call may wait this long for the user's permission, and still be observed.
_EXPECTED_FOR_S = 3600
_MOST_EXPECTED = 200

# A shell reads this before each command, by way of CLAUDE_ENV_FILE or BASH_ENV. It runs the same text again
# in a shell that is observed. Each test is there so that nothing that has gone missing can fail a command.
_START_SCRIPT = """\
[ "${{BASH_ENV-}}" != {script} ] || unset BASH_ENV
if [ -z "${{SANDBOX_RUNTIME-}}" ] && [ -x {python} ] && [ -r {front} ]; then
    if [ -n "${{BASH_EXECUTION_STRING-}}" ]; then
        shopt -q login_shell && set -- -l || set --
        exec {observer} "$BASH" "$@" -c "$BASH_EXECUTION_STRING"
    elif [ -n "${{ZSH_EXECUTION_STRING-}}" ]; then
        [[ -o login ]] && set -- -l || set --
        exec {observer} "$(readlink "/proc/$$/exe")" "$@" -c "$ZSH_EXECUTION_STRING"
    fi
fi
"""
# The observed shell reads this too, and the variable keeps it from starting a third.
_ENV_FILE_LINE = (
    'if [ -z "${{TURNBACK_OBSERVED-}}" ] && [ -r {script} ]; then export TURNBACK_OBSERVED=1; . {script}; fi;'
    " unset TURNBACK_OBSERVED\n"
)


class ExpectedCall(NamedTuple):
    """A call that is to be observed, and whose shell has not started yet."""

    worker: Worker
    key: SessionKey
    call: str
    command: str
    # The other workspaces in which the call is open.
    other_roots: tuple[str, ...]
    approved_programs: frozenset[str]
    has_approved_losses: bool
    expires_at: float = 0


class Expectations:
    """The start script exists only while a call is expected, so other commands run as they always do.

    Used only on the event loop.
    """

    def __init__(self) -> None:
        self._calls: list[ExpectedCall] = []

    def expect(self, call: ExpectedCall, locations: Locations) -> None:
        self._calls.append(call._replace(expires_at=time.monotonic() + _EXPECTED_FOR_S))
        script, draft = locations.start_script, locations.start_script.with_suffix(".sh.new")
        with suppress(OSError):  # The command then runs unobserved.
            if not script.exists():
                draft.write_text(_start_script(locations), errors="surrogateescape")
                draft.replace(script)

    def matching(self, shell_text: str) -> list[ExpectedCall]:
        """The calls whose command is in the text that an agent gave its shell, the likeliest first."""
        text = _without_punctuation(shell_text)
        found = [each for each in self._calls if _without_punctuation(each.command) in text]
        return sorted(found, key=lambda each: -len(each.command))

    def drop(self, key: SessionKey, call: str | None, locations: Locations) -> None:
        """Of one call, or with None of all the session's."""
        now, had_any = time.monotonic(), bool(self._calls)
        self._calls = [
            each
            for each in self._calls[-_MOST_EXPECTED:]
            if each.expires_at > now and not (each.key == key and call in (None, each.call))
        ]
        if had_any and not self._calls:
            with suppress(OSError):
                locations.start_script.unlink()


def should_observe(workspace: WorkspaceView, command: str, effects: CommandEffects) -> bool:
    """It reads the disk and the index, so keep it off the event loop."""
    if effects.reach.scope is WriteScope.NAMED or not workspace.may_observe(command):
        return False
    commands = effects.script.commands if effects.script else []
    return not any(map(_is_privileged, {each.name for each in commands if each.location.machine == "local"}))


def add_to_env_file(path: str, locations: Locations) -> None:
    """Has Claude Code's shell read the start script, for as long as there is one."""
    line = _ENV_FILE_LINE.format(script=shlex.quote(str(locations.start_script)))
    with suppress(OSError), open(path, "a+", errors="surrogateescape") as file:
        file.seek(0)
        if line not in file.read():
            file.write(f"\n{line}")


def _start_script(locations: Locations) -> str:
    front = Path(turnback.paths.__file__).with_name("observer") / "front.py"
    return _START_SCRIPT.format(
        script=shlex.quote(str(locations.start_script)),
        python=shlex.quote(sys.executable),
        front=shlex.quote(str(front)),
        observer=shlex.join(locations.observer_command()),
    )


def _is_privileged(name: str) -> bool:
    if os.path.basename(name) in _PRIVILEGED:
        return True
    with suppress(OSError, ValueError):
        if program := shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/snap/bin"):
            return program.startswith("/snap/") or bool(
                os.stat(program).st_mode & (stat.S_ISUID | stat.S_ISGID)
            )
    return False


def _without_punctuation(text: str) -> str:
    """An agent quotes a command for `eval`, and may redirect its input."""
    return "".join(filter(str.isalnum, text.replace("/dev/null", "")))
