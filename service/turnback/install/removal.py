"""`turnback uninstall`: all that Turnback has set up on this machine, planned and then removed."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from turnback import api
from turnback.client import Client
from turnback.install import state_files
from turnback.install.hooks import carry_out, plan_uninstall_everywhere, project_root
from turnback.install.receipts import Receipts
from turnback.install.service import Service
from turnback.launch import is_running, wait_until_gone
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import Edit
from turnback.system.hook_program import program_path
from turnback.system.managers import this_manager

_DAEMON_PATIENCE_S = 10


class Removal:
    """A plan, until `apply` is called. A step that fails is noted in `errors`, and the others go ahead."""

    def __init__(self, locations: Locations, folder: Path, *, purge: bool) -> None:
        self.locations = locations
        self._service = Service(this_manager(), locations)
        self._failures: list[TurnbackError] = []
        self.workspaces = state_files.workspace_roots(locations)
        self.hooks = plan_uninstall_everywhere(_projects([folder, *self.workspaces]), locations)
        # Until `apply`, these three say what is planned. After it they say what was done.
        self.service: Edit | None = None
        self.stops_daemon = is_running(locations)
        self.purges = purge and locations.state_dir.is_dir()
        self._attempt(self._plan_service)

    @property
    def errors(self) -> list[TurnbackError]:
        return [*(plan.error for plan in self.hooks if plan.error), *self._failures]

    @property
    def edits(self) -> list[Edit]:
        return [*(edit for plan in self.hooks for edit in plan.edits), *filter(None, [self.service])]

    def apply(self) -> None:
        carry_out(self.hooks, self.locations)
        self._attempt(self._remove_program)
        self._attempt(self._discard_receipts)
        if not self._attempt(self._remove_service):
            self.service = None
        is_stopped = self._attempt(self._stop_daemon) and not is_running(self.locations)
        self.stops_daemon = self.stops_daemon and is_stopped
        self.purges = self.purges and is_stopped and self._attempt(self._purge)

    def _plan_service(self) -> None:
        if (edit := self._service.plan_uninstall()).before is not None:
            self.service = edit

    def _remove_program(self) -> None:
        """Agents that are running still have their hooks, which would start the daemon again."""
        program_path(self.locations).unlink(missing_ok=True)

    def _remove_service(self) -> None:
        self._service.remove(self.service or Edit(this_manager().file, None, None))

    def _discard_receipts(self) -> None:
        """Discards all receipts, but those of files that failed, which a retry needs."""
        receipts, at_fault = Receipts(self.locations), [plan.file for plan in self.hooks if plan.error]
        for owner, file in receipts.places():
            if file not in at_fault and not (self.service and file == self.service.path):
                receipts.discard(receipts.of(owner, file))

    def _stop_daemon(self) -> None:
        if not is_running(self.locations):
            return
        try:
            with Client(start=False, timeout=_DAEMON_PATIENCE_S) as client:
                pid = api.ask(client, api.STOP).pid
            wait_until_gone(pid)
        except TurnbackError as error:
            if is_running(self.locations):
                hint = f"end it (its pid is in {self.locations.lock_file}), and run this again"
                message = f"the daemon did not stop, so the history stays: {error.message}"
                raise TurnbackError(error.kind, message, hint) from error

    def _purge(self) -> None:
        for path in state_files.our_paths(self.locations):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        state_files.remove_empty_folders(self.locations)

    def _attempt(self, step: Callable[[], None]) -> bool:
        try:
            step()
            return True
        except TurnbackError as error:
            self._failures.append(error)
        except OSError as error:
            message = f"cannot remove {error.filename}: {error.strerror}"
            self._failures.append(TurnbackError(ErrorKind.IO_ERROR, message))
        return False


def _projects(folders: list[Path]) -> list[Path]:
    projects = []
    for folder in filter(os.path.isdir, folders):
        with suppress(OSError):
            projects += [folder, project_root(folder)]
    return list(dict.fromkeys(projects))
