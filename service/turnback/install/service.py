"""Having a service manager run the daemon, so that it watches from login on and comes back after a crash."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass

from turnback import api
from turnback.client import Client
from turnback.install.receipts import Receipts
from turnback.launch import daemon_command
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import Edit, read_text
from turnback.system.managers import Manager

_PASSED_VARIABLES = ("PATH", "LANG", "XDG_CONFIG_HOME", "TURNBACK_HOME")
_START_PATIENCE_S = 5
_HAND_OVER_PATIENCE_S = 90
_POLL_S = 0.05


@dataclass
class ServiceStatus:
    manager: str
    file: str
    installed: bool
    # Its file runs this installation of Turnback, on this store.
    current: bool
    running: bool
    pid: int | None
    # Why the manager could not be asked.
    error: str | None


class Service:
    def __init__(self, manager: Manager, locations: Locations) -> None:
        self._manager = manager
        self._locations = locations
        self._receipts = Receipts(locations)
        self._command = [*daemon_command(locations), "--take-over"]

    def plan_install(self) -> Edit:
        passed = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
        file = self._manager.file
        return Edit(file, read_text(file), self._manager.render(self._command, passed))

    def plan_uninstall(self) -> Edit:
        return Edit(self._manager.file, read_text(self._manager.file), None)

    def install(self, edit: Edit, *, start: bool) -> None:
        """Writes the file and starts the service. A daemon that is already running hands over to it."""
        if edit.before != edit.after:
            self._receipts.note_folders(self._receipts.of("service", edit.path), [edit])
            edit.apply()
        self._locations.create_state_dir()
        self._locations.service_file.touch()
        if not start or (edit.before == edit.after and self.status().running):
            return
        try:
            self._manager.activate()
            self._wait_until_serving()
        except TurnbackError as error:
            raise TurnbackError(
                error.kind,
                f"wrote {edit.path}, but the service did not start: {error}",
                "Turnback works without it: any command or hook starts the daemon",
                f"the daemon's log is {self._locations.log_file}",
            ) from error

    def uninstall(self, edit: Edit) -> None:
        """Removes the service. If it was running, starts a daemon on demand, so that protection goes on."""
        if self.remove(edit):
            Client().close()

    def remove(self, edit: Edit) -> bool:
        """Returns whether this stopped a daemon."""
        was_running = self.status().running
        self._locations.service_file.unlink(missing_ok=True)
        if edit.before is None:
            return False
        try:
            self._manager.deactivate()
        except TurnbackError:
            if was_running:
                raise
        edit.apply()
        self._receipts.discard(self._receipts.of("service", edit.path))
        return was_running

    def status(self) -> ServiceStatus:
        manager, text = self._manager, read_text(self._manager.file)
        pid = error = None
        try:
            pid = manager.pid() if text is not None else None
        except TurnbackError as failure:
            error = failure.message
        is_current = text is not None and manager.runs(text, self._command)
        return ServiceStatus(
            manager.name, str(manager.file), text is not None, is_current, bool(pid), pid, error
        )

    def _wait_until_serving(self) -> None:
        """Waits until the service's daemon answers. Unlike systemd, launchd does not wait for that."""
        deadline = time.monotonic() + _START_PATIENCE_S
        while (pid := self._manager.pid()) is None and time.monotonic() < deadline:
            time.sleep(_POLL_S)
        deadline = time.monotonic() + _HAND_OVER_PATIENCE_S
        while pid and pid == self._manager.pid() and time.monotonic() < deadline:
            with suppress(TurnbackError), Client(start=False, timeout=_START_PATIENCE_S) as client:
                if api.ask(client, api.HELLO).pid == pid:
                    return
            time.sleep(_POLL_S)
        raise TurnbackError(ErrorKind.FAILED, f"{self._manager.name} has not brought the daemon up")
