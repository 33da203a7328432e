"""Edits a settings file for the user: all changes or none, and never over someone else's edit."""

import hashlib
import os
import secrets
import stat
import threading
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import is_within
from turnbackd.paths.small_files import read_regular
from turnbackd.settings.document import MAX_FILE_BYTES, bad_config
from turnbackd.storage.disk import trying_to
from turnbackd.workspace.writer import WorkspaceWriter

# The user's file is shared by all workspaces, and so by their workers.
_SAVING = threading.Lock()
_NOT_SAVED = "nothing was saved"


class EditableFile:
    """A settings file, as it was when this object was made."""

    def __init__(self, workspace: WorkspaceWriter, name: str | None, read_from: str | None = None) -> None:
        """`name` is the path of a project's file from its root. None means the user's own file.

        `read_from` is the file that stands in for it while it does not exist.
        """
        self._workspace = workspace
        self.path = Path(workspace.root, name) if name else Path(workspace.shared.locations.config_file)
        self._target = Path(os.path.realpath(self.path))
        if name and not is_within(str(self._target), workspace.root):
            message = f"{name} leads out of the workspace, through a symlink"
            raise TurnbackError(ErrorKind.REFUSED, message, "edit that file yourself")
        self._content = self._read()
        self._stand_in = Path(workspace.root, read_from) if read_from and not self.path.exists() else None
        shown = self._content
        if self._stand_in:
            with suppress(OSError):
                shown = read_regular(self._stand_in, limit=MAX_FILE_BYTES)
        self.revision = hashlib.sha256(shown).hexdigest()[:32]

    def save(
        self, revision: str, values: Mapping[str, Any], check: Callable[[dict[str, Any]], object]
    ) -> None:
        """`check` raises if the document that would result is wrong. Runs on the worker."""
        with _SAVING:
            if revision != self.revision or self._read() != self._content:
                changed = self._stand_in if self._stand_in and self._stand_in.exists() else self.path
                message = f"{changed} has changed since it was read; {_NOT_SAVED}"
                raise TurnbackError(ErrorKind.STALE, message, "load it again, and repeat your changes")
            content = self._edited(values, check)
            if content != self._content:
                self._workspace.calls.announce_save(str(self._target))
                self._replace(content)
        self._workspace.catch_up()

    def _read(self) -> bytes:
        with trying_to(f"read {self.path}"), suppress(FileNotFoundError):
            return read_regular(self._target, limit=MAX_FILE_BYTES)
        return b""

    def _edited(self, values: Mapping[str, Any], check: Callable[[dict[str, Any]], object]) -> bytes:
        # Imported late, since tomlkit would slow down the daemon's start.
        from turnbackd.settings.editing import edited

        try:
            document = tomllib.loads(self._content.decode("utf-8-sig"))
        except ValueError as error:
            raise bad_config(self.path, f"is not valid TOML: {error}", "correct it in an editor") from error
        for key, value in values.items():
            _put(document, key.split("."), value)
        try:
            check(document)
        except TurnbackError as error:
            raise TurnbackError(error.kind, error.message, _NOT_SAVED) from error
        # Whatever the layout, what is written must read back as what was checked.
        with suppress(ValueError, TypeError, LookupError):
            content = edited(self._content.decode(), values).encode()
            if len(content) > MAX_FILE_BYTES:
                raise bad_config(self.path, "would be larger than the limit of 1 MiB", _NOT_SAVED)
            if _without_empty(tomllib.loads(content.decode("utf-8-sig"))) == _without_empty(document):
                return content
        raise bad_config(self.path, "cannot be changed in place as it is written", "change it in an editor")

    def _replace(self, content: bytes) -> None:
        disk, target = self._workspace.shared.disk, self._target
        temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
        with trying_to(f"write {self.path}"):
            target.parent.mkdir(parents=True, exist_ok=True)
            is_shared = is_within(str(target), self._workspace.root)
            mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o644 if is_shared else 0o600
            try:
                disk.create(temporary, [content], mode)
                disk.sync(temporary)
                disk.rename(temporary, target)
            finally:
                temporary.unlink(missing_ok=True)
            disk.sync(target.parent)


def _put(table: Any, key: list[str], value: Any) -> None:
    name, *inner = key
    if not isinstance(table, dict):
        raise TurnbackError(
            ErrorKind.BAD_CONFIG, f"`{name[:64]}` is inside a value that is no table", _NOT_SAVED
        )
    if inner and (name in table or value is not None):
        _put(table.setdefault(name, {}), inner, value)
    elif value is None:
        table.pop(name, None)
    else:
        table[name] = value


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    """Drops empty tables, since removing a table's last key may or may not remove its header."""
    inner = {
        name: _without_empty(value) if isinstance(value, dict) else value for name, value in table.items()
    }
    return {name: value for name, value in inner.items() if value != {}}
