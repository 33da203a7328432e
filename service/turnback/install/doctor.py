"""What `doctor` can tell without the daemon: agents, the service, and whether undo works here at all."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from turnback import api
from turnback.client import Client
from turnback.install.hooks import project_root, statuses
from turnback.install.service import Service
from turnback.launch import wait_until_gone
from turnback.paths import Locations
from turnback.protocol import VERSION
from turnback.protocol.doctor import Diagnosis, Part, Standing
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.managers import this_manager

_TRIAL_PATIENCE_S = 30
_TRIAL_FILES = {"edited.txt": "one\ntwo\nthree\nfour\nfive\n", "deleted.txt": "precious\n"}


def of_agents(folder: Path, locations: Locations) -> Iterator[Diagnosis]:
    found = statuses([], [None, project_root(folder)], locations)
    agents = [agent for agent in found if agent.present or agent.state != "not installed"]
    if not agents:
        hint = "`turnback hooks install AGENT` connects one, and `turnback run -- CMD` records any other"
        yield _diagnosis("agents", "warning", "found no coding agent that Turnback has hooks for", hint)
    for agent in agents:
        name, notes = agent.agent, "\n".join(agent.notes)
        if agent.state == "not installed":
            message = f"{name} is here but has no hooks, so its changes show as not by an agent"
            yield _diagnosis("agents", "warning", message, f"run `turnback hooks install {name}`")
        elif agent.state == "unreadable":
            yield _diagnosis(
                "agents", "problem", notes, f"correct it, then run `turnback hooks install {name}`"
            )
        elif agent.state == "outdated":
            message = f"the hooks of {name} are out of date"
            yield _diagnosis("agents", "problem", message, notes)
        elif notes:
            yield _diagnosis("agents", "warning", f"{name} has hooks, but may not call them", notes)
        elif agent.last_heard is None:
            hint = f"start a new session of {name}, give it a prompt, and look again"
            yield _diagnosis("agents", "warning", f"{name} has hooks, and has not been heard from", hint)
        else:
            yield _diagnosis("agents", "ok", f"{name} was last heard from at {agent.last_heard[:19]}Z")


def of_service(locations: Locations) -> Diagnosis:
    install = "run `turnback service install`"
    try:
        status = Service(this_manager(), locations).status()
    except TurnbackError as error:
        return _diagnosis("environment", "problem", error.message, f"remove that file, and {install}")
    if not status.installed:
        message = "there is no service, so after a reboot nothing is recorded until a command or hook runs"
        return _diagnosis("environment", "warning", message, install)
    if not status.current:
        message = f"{status.file} does not name this installation of Turnback, or this store"
        return _diagnosis("environment", "warning", message, install)
    if not status.running:
        cause = f": {status.error}" if status.error else ""
        return _diagnosis("environment", "warning", f"the service is not running{cause}", install)
    return _diagnosis("environment", "ok", f"{status.manager} runs the daemon")


def of_daemon(version: str) -> Diagnosis:
    if version == VERSION:
        return _diagnosis("environment", "ok", f"the daemon answers, and is version {version}")
    message = f"the daemon is version {version}, and this command is {VERSION}"
    return _diagnosis(
        "environment", "warning", message, "run `turnback stop`; with a service, install that again"
    )


def of_failure(part: Part, error: TurnbackError) -> Diagnosis:
    hint = "\n".join(error.hints) or "`turnback daemon` runs it in the foreground, and shows its log"
    return _diagnosis(part, "problem", error.message, hint)


def of_trial() -> Diagnosis:
    """Tries an undo, with a daemon and a store of its own so that the user's are not touched."""
    started = time.monotonic()
    try:
        with (
            tempfile.TemporaryDirectory(prefix="turnback-doctor-") as scratch,
            Client(Path(scratch, "home"), timeout=_TRIAL_PATIENCE_S) as client,
        ):
            try:
                _watch_edit_undo(client, Path(scratch, "project"))
            finally:
                wait_until_gone(api.ask(client, api.STOP).pid)
    except TurnbackError as error:
        return of_failure("run", error)
    except OSError as error:
        return _diagnosis("run", "problem", f"the trial failed: {error}", "set TMPDIR to a folder with room")
    message = f"watched a folder, changed it and undid that, in {time.monotonic() - started:.1f} s"
    return _diagnosis("run", "ok", message)


def _watch_edit_undo(client: Client, root: Path) -> None:
    root.mkdir()
    for name, text in _TRIAL_FILES.items():
        (root / name).write_text(text)
    api.ask(client, api.WATCH, workspace=root)
    edited = root / "edited.txt"
    edited.write_text(edited.read_text().replace("one", "changed"))
    (root / "deleted.txt").unlink()
    (root / "added.txt").write_text("new\n")
    turn = api.ask(client, api.CHECKPOINT, workspace=root).turn
    edited.write_text(edited.read_text() + "a later edit\n")
    api.ask(client, api.UNDO, workspace=root, turns=[turn] if turn else [])
    expected = _TRIAL_FILES | {"edited.txt": _TRIAL_FILES["edited.txt"] + "a later edit\n"}
    if {path.name: path.read_text() for path in root.iterdir()} != expected:
        hint = 'try `watcher = "scan"` in your config.toml, and report this as a bug'
        raise TurnbackError(ErrorKind.FAILED, "an undo did not bring the trial's files back", hint)


def _diagnosis(part: Part, status: Standing, message: str, hint: str = "") -> Diagnosis:
    return Diagnosis(part=part, status=status, message=message, hint=hint)
