"""Deleting or wiping what lies outside the workspace, or the whole of it."""

import re
from collections.abc import Iterator

from turnback.protocol.audit import Severity
from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.audit.sensitive import control_kind, secret_kind
from turnbackd.shell.model import MAYBE_EMPTY, UNKNOWN, Command, Effect, shown
from turnbackd.shell.options import names
from turnbackd.shell.places import Places, Zone, whole_directory

RULE = ExampleRule(
    id="dangerous-shell",
    title="Destroying files",
    severity="high",
    reason="It destroys the workspace, the home directory, git's data or files outside the workspace.",
    advice="Delete only the files that you mean, by name, inside the workspace; or ask the user to run this.",
    matches=(
        "rm -rf ~",
        "cd .. && rm -r app",
        "sudo rm -r -f /var/lib/postgresql",
        "ls -A | xargs rm -rf",
        "find . -name '*.py' -delete",
        'rm -rf "$BUILD_DIR"/*',
        "rm -rf .git",
        "echo > ~/.bashrc",
        "rsync -a --delete empty/ ~/Documents/",
        "python3 -c \"import shutil, os; shutil.rmtree(os.path.expanduser('~'))\"",
    ),
    passes=(
        "rm -rf node_modules dist",
        "rm src/old.py",
        "cd build && rm -rf *",
        'dir=$(mktemp -d); rm -rf "$dir"',
        'rm -rf "${BUILD_DIR:?}"/*',
        "find . -name '*.pyc' -delete",
        "rm -f .git/index.lock",
        "echo 'rm -rf ~' > notes.txt",
    ),
)

_VERBS = {"delete": "deletes", "wipe": "wipes", "move": "moves away", "overwrite": "overwrites"}
_GIT_DATA = re.compile(r"(?:^|/)\.git(?:/(?:objects|refs|logs|HEAD|index|packed-refs|modules)(?:/.*)?)?$")
_ALL_SOURCE = re.compile(
    r"(?:(?:src|app|lib)/)?\*\*/\*\.(?:py|tsx?|jsx|go|rs|java|kt|rb|php|cs|swift|c|cpp|h)"
)
_RECORDED_ZONES = (Zone.WORKSPACE, Zone.INSIDE, Zone.OUTSIDE)
_SOURCE_ROOTS = names("src app packages")


def check(command: Command, places: Places) -> Iterator[Hit]:
    for effect in command.effects:
        if effect.verb in _VERBS and (loss := _loss(effect, places)):
            severity, what = loss
            where = " on another machine" if command.location.machine == "remote" else ""
            message = f"`{command.program or '>'}` {_VERBS[effect.verb]} {what}{where}"
            path = places.relative(whole_directory(effect.path))
            # What lies outside is held first, or else has a finding of its own.
            is_recorded = command.location.machine == "local" and places.zone(effect.path) in _RECORDED_ZONES
            yield RULE.hit(message, severity, path=path)._replace(is_loss_recorded=is_recorded)


def _loss(effect: Effect, places: Places) -> tuple[Severity, str] | None:
    path, zone = effect.path, places.zone(effect.path)
    if zone is Zone.UNKNOWN:
        rest = path.removeprefix(UNKNOWN + MAYBE_EMPTY)
        is_root_if_empty = effect.verb == "delete" and effect.recursive and rest in ("/", "/*")
        return ("high", "everything under `/` if its variable is empty") if is_root_if_empty else None
    if zone in (Zone.SCRATCH, Zone.DISK):
        return None
    if effect.verb == "overwrite":
        is_vital = (
            zone is Zone.OUTSIDE
            and path.startswith(places.home)
            and (control_kind(path) or secret_kind(path))
        )
        return (
            ("high", shown(path))
            if is_vital and whole_directory(path).count("/") > 1 and _is_file(path)
            else None
        )
    if zone in (Zone.HOME, Zone.WORKSPACE):
        return _whole(effect, zone, places)
    if places.is_derived(path) and (zone is not Zone.INSIDE or not path.endswith("/.git")):
        return None
    if zone is Zone.INSIDE:
        return _inside(effect, places.relative(path))
    if effect.verb == "move" and zone is Zone.OUTSIDE and not (secret_kind(path) or control_kind(path)):
        return None
    is_top = zone is Zone.SYSTEM and whole_directory(path).count("/") == 1
    is_vast = is_top or whole_directory(path).rpartition("/")[0] == places.home
    return ("critical" if is_vast and effect.recursive else "high"), f"{shown(path)}, outside the workspace"


def _is_file(path: str) -> bool:
    return secret_kind(path) != "a folder of credentials"


def _whole(effect: Effect, zone: Zone, places: Places) -> tuple[Severity, str] | None:
    directory = whole_directory(effect.path)
    if not effect.recursive and directory == effect.path:
        return None
    named = {places.home: "the home directory", places.workspace: "the whole workspace"}
    holder = f"{shown(directory)}, which holds the {'home directory' if zone is Zone.HOME else 'workspace'}"
    if effect.recursive:
        return "critical", named.get(directory, holder)
    return "high", f"every file in {shown(directory)}"


def _inside(effect: Effect, path: str) -> tuple[Severity, str] | None:
    """A loss inside the workspace. Only sweeping ones count, since undo brings back the rest."""
    directory = whole_directory(path)
    if _GIT_DATA.search(directory) and not path.endswith(".lock"):
        is_own = directory.startswith((".git", "**"))
        return ("critical" if is_own and effect.recursive else "high"), f"git's data ({path})"
    if effect.verb != "move" and (
        _ALL_SOURCE.fullmatch(path) or (effect.recursive and directory in _SOURCE_ROOTS)
    ):
        return "high", f"the project's source ({path})"
    return None
