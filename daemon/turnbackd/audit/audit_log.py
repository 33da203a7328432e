"""The optional `audit.log_path`: a line is appended for each call or path with findings."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage import codec

log = logging.getLogger(__name__)


class AuditLog:
    """A relative path starts at `base`: a log inside the workspace would be a change to it."""

    def __init__(self, base: Path, home: Path) -> None:
        self._base = base
        self._home = home
        # Why the last write failed. A write that succeeds clears it.
        self.error: TurnbackError | None = None

    def append(self, setting: str, lines: Sequence[dict[str, Any]]) -> None:
        path = self._home / setting[2:] if setting.startswith("~/") else self._base / setting
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # One write, so that workspaces which share the file do not mix their lines.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
            with open(descriptor, "ab") as file:
                file.write(b"".join(codec.encode(line) + b"\n" for line in lines))
            self.error = None
        except (OSError, ValueError) as error:
            hint = "correct `audit.log_path`; `turnback audit --format jsonl` gives the lines that it missed"
            self.error = TurnbackError(ErrorKind.IO_ERROR, f"cannot write the audit log: {error}", hint)
            log.warning("%s", self.error)
