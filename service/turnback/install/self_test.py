"""`doctor --self-test`: plays an agent through the installed hook, in a temporary folder, and undoes it."""

import json
import os
import platform
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from turnback import api
from turnback.client import Client
from turnback.install.hooks import programs_called, project_root
from turnback.paths import Locations
from turnback.protocol import VERSION
from turnback.protocol.doctor import Diagnosis, Standing
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.hooks import SELF_TEST
from turnback.system.hook_program import SHARED, call_of, program_path

# Past the default of `max_file_size`. The file is sparse, so it takes no room.
_LARGE_BYTES = 101 * 2**20
_PATIENCE_S = 60
_GIT = (
    "git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false -c core.hooksPath=/dev/null"
)


class _Loss(NamedTuple):
    what: str
    # Both run in the project.
    setup: str
    command: str
    is_back: Callable[[Path], bool]
    needs: str = "sh"


_LOSSES = (
    _Loss("a file", "echo mine > a", "rm a", lambda root: (root / "a").read_text() == "mine\n"),
    _Loss("a rename in case", "echo b > Name", "mv Name name", lambda root: "Name" in os.listdir(root)),
    _Loss(
        "a large file",
        f"echo end | dd of=large bs=1 seek={_LARGE_BYTES} 2>/dev/null",
        "rm large",
        lambda root: (root / "large").stat().st_size == _LARGE_BYTES + 4,
    ),
    _Loss(
        "a git branch",
        f"git init -q && {_GIT} commit -q --allow-empty -m first && git branch work",
        "git branch -qD work",
        lambda root: _run("git branch --list work", root).strip() == "work",
        needs="git",
    ),
    _Loss(
        "a file elsewhere",
        "echo mine > ../notes",
        "rm ../notes",
        lambda root: (root.parent / "notes").read_text() == "mine\n",
    ),
)


def self_test(client: Client, folder: Path, locations: Locations) -> Iterator[Diagnosis]:
    yield _result("ok", f"Turnback {VERSION}, Python {platform.python_version()}, {platform.platform()}")
    if api.ask(client, api.HELLO).agent:
        message = "an agent cannot run the self-test, since it may not remove the test's history"
        yield _result("problem", message, "ask the user to run it in a terminal")
    elif programs := programs_called([None, project_root(folder)], locations):
        yield from _in_scratch(client, SHARED if programs == {SHARED} else program_path(locations))
    else:
        hint = "run `turnback hooks install`, and follow the hints on agents above"
        yield _result("problem", "no agent here would run a hook, so no prompt would be recorded", hint)


def _in_scratch(client: Client, hook: Path) -> Iterator[Diagnosis]:
    root = None
    try:
        # Not in the system's temporary folder, where nothing outside a project is saved.
        with tempfile.TemporaryDirectory(prefix="turnback-self-test-", dir=Path.home()) as scratch:
            (root := Path(scratch, "project").resolve()).mkdir()
            yield from _play(client, hook, root)
    except TurnbackError as error:
        yield _result("problem", error.message, "\n".join(error.hints))
    except (OSError, subprocess.SubprocessError) as error:
        yield _result("problem", f"the self-test could not go on: {error}")
    finally:
        if root:
            with suppress(TurnbackError):
                # Not `forget`, which rewrites the user's whole store.
                api.ask(client, api.UNWATCH, workspace=root, drop_if_gone=True)


def _play(client: Client, hook: Path, root: Path) -> Iterator[Diagnosis]:
    losses, session = [each for each in _LOSSES if shutil.which(each.needs)], secrets.token_hex(8)
    yield from (
        _result("warning", f"{each.what} was not tried: no {each.needs}")
        for each in _LOSSES
        if each not in losses
    )
    for loss in losses:
        _run(loss.setup, root)
    api.ask(client, api.WATCH, workspace=root)

    def send(event: str, **fields: object) -> None:
        payload = {"hook_event_name": event, "session_id": session, "cwd": str(root), **fields}
        try:
            _run(f"{call_of(hook)} claude {SELF_TEST}", root, json.dumps(payload))
        except (OSError, subprocess.SubprocessError) as error:
            cause = error.stderr if isinstance(error, subprocess.CalledProcessError) else error
            message = f"the hook's program does not run: {str(cause).strip() or error}"
            raise TurnbackError(ErrorKind.FAILED, message, "run `turnback hooks install`") from error

    send("UserPromptSubmit", prompt="self-test")
    for number, loss in enumerate(losses):
        call = {"tool_name": "Bash", "tool_use_id": str(number), "tool_input": {"command": loss.command}}
        send("PreToolUse", **call)
        _run(loss.command, root)
        send("PostToolUse", **call)
    send("Stop")
    if not (turns := api.ask(client, api.LOG, workspace=root, session=session).turns):
        hint = "run `turnback hooks install`; `turnback status` says why events were dropped"
        raise TurnbackError(ErrorKind.FAILED, "the hook recorded nothing", hint)
    yield _result("ok", "the hook recorded a prompt and its calls")
    report = api.ask(client, api.UNDO, workspace=root, turns=[turns[0].id])
    reasons = "\n".join(each.message for each in report.details if each.outcome == "not_back")
    for loss in losses:
        is_back = False
        with suppress(OSError):
            is_back = loss.is_back(root)
        yield (
            _result("ok", f"{loss.what} came back")
            if is_back
            else _result("problem", f"{loss.what} did not come back", reasons)
        )


def _run(command: str, folder: Path, given: str = "") -> str:
    # A variable such as GIT_DIR would lead git to a repository of the user's.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment,
        input=given,
        capture_output=True,
        text=True,
        timeout=_PATIENCE_S,
        check=True,
    ).stdout


def _result(status: Standing, message: str, hint: str = "") -> Diagnosis:
    return Diagnosis(part="run", status=status, message=message, hint=hint)
