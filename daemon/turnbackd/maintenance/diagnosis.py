"""What `doctor` finds of a project's checks, the settings, and the machine."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from turnback.paths import Locations
from turnback.protocol.doctor import Diagnosis, Part, Standing
from turnback.protocol.errors import TurnbackError
from turnbackd.checks.manifest import Check
from turnbackd.maintenance.jobs import Maintenance
from turnbackd.maintenance.size_limit import RESERVE_BYTES, TIGHT
from turnbackd.paths import AbsolutePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.settings.source import SettingsSource
from turnbackd.shell.analysis import analyse
from turnbackd.shell.model import shown
from turnbackd.shell.places import Places
from turnbackd.text.amounts import readable_size
from turnbackd.watching.volumes import file_system_type, is_remote
from turnbackd.workspace.writer import WorkspaceWriter

_INOTIFY = Path("/proc/sys/fs/inotify")
# Editors and build tools draw on the same limits.
_FAIR_SHARE = 0.5
_BUILTIN = re.compile(
    r""":|\[|\[\[|alias|break|cd|command|continue|echo|eval|exec|exit|export|false|local|popd|printf|pushd|pwd
    |read|return|set|shift|test|trap|true|type|ulimit|umask|unset|wait""",
    re.VERBOSE,
)
_OUT_OF_HOME = (
    "a script that wipes your home folder takes the store with it. To keep it on another volume, run"
    " `turnback stop`, move this folder to DIR/state and your config.toml to DIR, set TURNBACK_HOME to DIR"
    " wherever you start agents, and run `turnback hooks install`",
    "large files are then copied and not linked, so more of their deletions are asked about",
)
_MAY_CHANGE_PATH = re.compile(r"\bPATH=|(^|[;&|\s])(source|\.|eval)\s")


def diagnosis(part: Part, status: Standing, message: str, *hints: str) -> Diagnosis:
    return Diagnosis(part=part, status=status, message=message, hint="\n".join(hints))


def failure(part: Part, error: TurnbackError) -> Diagnosis:
    return diagnosis(part, "problem", error.message, *(error.hints or ["see the daemon's log"]))


def of_checks(workspace: WorkspaceWriter) -> list[Diagnosis]:
    """Runs on the worker."""
    manifest = workspace.manifest()
    if manifest.refusal:
        found = [failure("checks", manifest.refusal)]
    elif not manifest.checks:
        return [diagnosis("checks", "warning", "this project has no checks", "`turnback init` proposes some")]
    else:
        found = [diagnosis("checks", "ok", f"{manifest.path} is trusted")]
    for check in manifest.checks:
        # Until it is trusted, the PATH that it will have is not known.
        faults = [] if manifest.refusal else [*_missing_programs(check, workspace.root, manifest.environment)]
        if check.files and not workspace.checks.inputs.matches_any(check):
            message = f"`files` of the check {check.id} matches no file, so no edit makes it stale"
            faults.append(diagnosis("checks", "problem", message, f"correct its globs in {manifest.path}"))
        found += faults or [diagnosis("checks", "ok", f"no fault found in the check {check.id}")]
    return found


def of_settings(settings: SettingsSource, locations: Locations) -> Iterator[Diagnosis]:
    settings.refresh()
    if settings.error:
        hints = settings.error.hints or ["fix the file; until then its last good settings hold"]
        yield diagnosis("settings", "problem", settings.error.message, *hints)
    elif settings.warnings:
        yield from (diagnosis("settings", "problem", each.message, *each.hints) for each in settings.warnings)
    elif locations.config_file.exists():
        yield diagnosis("settings", "ok", f"{locations.config_file} is valid")
    else:
        yield diagnosis("settings", "ok", f"the defaults apply, since there is no {locations.config_file}")
    if settings.withheld:
        message = f"the project's settings for {', '.join(settings.withheld)} are not in force"
        yield diagnosis("settings", "warning", message, "review them with `turnback trust`")
    if not settings.current.audit.enabled:
        yield diagnosis("settings", "warning", "the audit is off", "remove `audit.enabled = false`")


def of_store(maintenance: Maintenance, state_dir: Path) -> Iterator[Diagnosis]:
    limit = maintenance.size_limit
    used, cap, free = limit.used(), limit.cap, shutil.disk_usage(state_dir).free
    sizes = (
        f"the store takes {readable_size(used)} of its {readable_size(cap)}; {readable_size(free)} are free"
    )
    if shortage := limit.shortage():
        yield failure("environment", shortage)
    elif used > cap * TIGHT:
        yield diagnosis("environment", "warning", sizes, "run `turnback gc`, or raise `retention.max_size`")
    elif free < min(cap - used, 3 * RESERVE_BYTES) + RESERVE_BYTES:
        yield diagnosis(
            "environment", "warning", sizes, "free some space: recording stops before the disk fills"
        )
    else:
        yield diagnosis("environment", "ok", sizes)
    if maintenance.failure:
        yield failure("environment", maintenance.failure)
    kind, move = (
        file_system_type(AbsolutePath(str(state_dir))),
        "set TURNBACK_HOME to a folder on a local disk",
    )
    if is_remote(AbsolutePath(str(state_dir))):
        yield diagnosis(
            "environment", "warning", f"the store is on {kind}, where SQLite may not be safe", move
        )
    elif kind in ("tmpfs", "ramfs"):
        yield diagnosis("environment", "warning", f"the store is on {kind}, and is lost at a reboot", move)
    else:
        message = f"the store is in {state_dir}, on {kind or 'a local disk'}"
        yield diagnosis(
            "environment", "ok", message, *_OUT_OF_HOME if Path.home() in state_dir.parents else ()
        )


def of_observing(workspace: WorkspaceView) -> Diagnosis:
    unseen = "what a program changes by itself outside the project is not saved"
    if sys.platform != "linux":
        return diagnosis("environment", "ok", f"commands are observed only on Linux, so {unseen}")
    if not workspace.settings.current.observe:
        return diagnosis(
            "environment", "warning", f"observing is turned off, so {unseen}", "remove `observe = false`"
        )
    with workspace.reading() as timeline:
        latest = timeline.history.latest_observation()
    if latest is None:
        return diagnosis("environment", "ok", "observing is on, and no command here has been observed yet")
    if latest.extent == "none":
        hint = "it takes Linux 5.19, and no other observer, such as WSL's mirrored networking"
        return diagnosis(
            "environment", "warning", f"commands cannot be observed ({latest.why}), so {unseen}", hint
        )
    in_part = f", in part: {latest.why}" if latest.why else ""
    return diagnosis("environment", "ok", f"commands are observed, most recently in {latest.turn}{in_part}")


def of_watching(workspace: WorkspaceView) -> Diagnosis:
    capture, kind = workspace.captured, file_system_type(workspace.root)
    if problem := capture.source.problem:
        return diagnosis("environment", "warning", problem.message, problem.hint)
    if is_remote(workspace.root):
        message = f"{workspace.root} is on {kind}, which gives no sure events, so each boundary scans it"
        return diagnosis("environment", "warning", message, "a large project is quicker on a local disk")
    message = f"{workspace.root} is watched by {capture.source.name}: {capture.tree.files:,} files, on {kind}"
    return diagnosis("environment", "ok", message)


def of_inotify(workspaces: Sequence[WorkspaceView], limits: Path = _INOTIFY) -> Iterator[Diagnosis]:
    if sys.platform != "linux":
        return
    captures = [each.captured for each in workspaces if each.captured.source.name == "inotify"]
    needs = {"watches": sum(len(capture.tree.children) for capture in captures), "instances": len(captures)}
    for what, needed in needs.items():
        with suppress(OSError):  # A container may hide them.
            limit = int((limits / f"max_user_{what}").read_text())
            message = f"Turnback needs {needed:,} of your {limit:,} inotify {what}"
            if needed > limit * _FAIR_SHARE:
                hint = f"raise the limit: `sudo sysctl fs.inotify.max_user_{what}={4 * max(limit, needed)}`"
                yield diagnosis("environment", "warning", message, hint)
            else:
                yield diagnosis("environment", "ok", message)


def _missing_programs(check: Check, root: str, environment: Mapping[str, str]) -> Iterator[Diagnosis]:
    if _MAY_CHANGE_PATH.search(check.command):
        return
    search = os.pathsep.join(os.path.join(root, each) for each in os.get_exec_path(environment))
    script = analyse(check.command, root, Places(root, environment.get("HOME", "/")))
    for name, command in {str(command.name): command for command in script.commands}.items():
        # What `uv run` or `npx` starts is for them to find.
        leads = re.search(rf"(^|[;&|(\n])\s*(\w+=\S*\s+)*{re.escape(name)}(\s|[;&|)]|$)", check.command)
        if not (name and leads) or _BUILTIN.fullmatch(name) or shown(name) != name:
            continue
        if "/" in name and not shutil.which(command.path(name)):
            message = f"the check {check.id} runs {name}, which is not there or not executable"
            yield diagnosis("checks", "problem", message, "build or install it, or fix the check's command")
        elif "/" not in name and not shutil.which(name, path=search):
            message = f"the check {check.id} runs {name}, which is not on the PATH that was trusted"
            yield diagnosis(
                "checks", "problem", message, "install it, or run `turnback trust` in a shell that has it"
            )
