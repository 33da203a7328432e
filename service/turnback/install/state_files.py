"""What in the state folder is Turnback's.

`TURNBACK_HOME` may name a folder with the user's own files in it, so only known names count.
"""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from turnback.paths import Locations
from turnback.protocol.agents import KNOWN_AGENTS
from turnback.protocol.base import exact_text

_FILES = re.compile(
    r"(objects\.db(-wal|-shm|-journal)?|daemon\.(lock|version|log(\.\d)?)|turnback\.sock|launch\.lock"
    r"|hook-drops\.log(\.1)?|hook\.stalled|service\.installed|erasing|observe\.sh|signing-key\.pem"
    r"|clock\.json|telemetry-since|last-good-settings\.json|\.?turnback-hook(\.\w{8})?|lineage_.*\.prompt)(\.new)?"
)
# Each of our folders, and the names of what we put in it.
_FOLDERS = {
    "workspaces": re.compile(r"[\w-]*-[0-9a-f]{12}"),
    "removing": re.compile(
        r"journal|trails|(workspace|telemetry|last-good-settings)\.json|index\.db.*|tree\.cache.*"
    ),
    "kept": re.compile(r"[0-9a-f]{64}\..+"),
    "spare": re.compile(r"[0-9a-f]{64}(\..+)?"),
    "heard": re.compile("|".join(row.name for row in KNOWN_AGENTS)),
}


def our_paths(locations: Locations) -> list[Path]:
    """What a purge deletes. Tasks' worktrees stay, since they may hold work that is nowhere else."""
    found = [path for path in entries(locations.state_dir) if _FILES.fullmatch(path.name)]
    for folder, names in _FOLDERS.items():
        found += [path for path in entries(locations.state_dir / folder) if names.fullmatch(path.name)]
    return found


def remove_empty_folders(locations: Locations) -> None:
    state = locations.state_dir
    for folder in (*(state / name for name in _FOLDERS), locations.worktrees_dir, state):
        with suppress(OSError):
            folder.rmdir()


def workspace_roots(locations: Locations) -> list[Path]:
    roots = []
    for folder in entries(locations.workspaces_dir):
        with suppress(OSError, ValueError, LookupError, TypeError):
            fields = json.loads((folder / "workspace.json").read_bytes())
            roots.append(Path(exact_text(fields["root"], fields.get("root_b64"))))
    return roots


def entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except OSError:
        return []
