"""Our scripts in a folder where Cline looks for a program named for each event."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from turnback.install.receipts import Originals
from turnback.protocol.agents import HookFolder
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import Edit, read_text
from turnback.system.hook_program import hook_command, is_hook_command, reply_if_missing

_SIGNATURE = "# Written by `turnback hooks install`, and removed by `turnback hooks uninstall`."
_ONLY_SHEBANG = re.compile(r"\ufeff?(#!.*)?\s*")
# The CLI runs a script with any of these endings, so ours can stand beside one of the user's.
_ENDINGS = ("", ".sh", ".bash")


@dataclass(frozen=True, kw_only=True)
class HookScripts(HookFolder):
    agent: str

    def path(self, folder: Path, *, project: bool) -> Path:
        if not project:
            return folder / self.folder
        # `.clinerules` may be a single file of rules. That leaves the folder that only the CLI reads.
        return (folder.with_name(".cline") if os.path.isfile(folder) else folder) / self.folder.lower()

    def install(self, path: Path, program: Path, *, project: bool) -> list[Edit]:
        edits = []
        for event in self.events.split():
            if_missing = reply_if_missing(self.if_missing, event)
            command = hook_command(program, self.agent, project=project, if_missing=if_missing)
            names = _names(path, event)
            file = next((name for name in names if _our_script(name)), None) or _first_free(names)
            before = _our_script(file)
            lines = (before or f"#!/bin/sh\n{_SIGNATURE}\n{command}\n").split("\n")
            script = "\n".join(command if is_hook_command(line) else line for line in lines)
            if script != before:
                # The extension turns a hook off by its mode, so an update leaves that as it is.
                edits.append(Edit(file, before, script, is_program=before is None))
        return edits

    def uninstall(self, path: Path, originals: Originals) -> list[Edit]:
        return [Edit(file, text, _users_part(text)) for file, text in self._ours(path).items()]

    def obstacle(self, path: Path) -> str | None:
        taken = [str(file.with_suffix("")) for file in self._ours(path) if file.suffix]
        if not taken:
            return None
        return (
            f"Cline's editor extension runs one script for each event, and you have {', '.join(taken)}. "
            "Its CLI runs both; for the extension, also run `turnback hooks install cline"
            f"{' --project' if path.name == self.folder else ''}`"
        )

    def _ours(self, path: Path) -> dict[Path, str]:
        files = [file for event in self.events.split() for file in _names(path, event)]
        return {file: text for file in files if (text := _our_script(file))}


def _names(folder: Path, event: str) -> list[Path]:
    return [folder / f"{event}{ending}" for ending in _ENDINGS]


def _first_free(names: list[Path]) -> Path:
    for name in names:
        if not os.path.lexists(name):
            return name
    message = f"{', '.join(map(str, names))} were not written by Turnback, and were left alone"
    raise TurnbackError(ErrorKind.REFUSED, message, "rename one of them")


def _our_script(file: Path) -> str | None:
    with suppress(TurnbackError):  # The user's may be any kind of program.
        if (text := read_text(file)) and _SIGNATURE in text:
            return text
    return None


def _users_part(script: str) -> str | None:
    """One of our scripts without our lines; None if the user has added none."""
    lines = script.splitlines(keepends=True)
    rest = "".join(line for line in lines if line.strip() != _SIGNATURE and not is_hook_command(line))
    return None if _ONLY_SHEBANG.fullmatch(rest) else rest
