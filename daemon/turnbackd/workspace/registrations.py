"""Which directories are workspaces. Each has a folder in the state directory, with a `workspace.json`."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from turnbackd.paths import AbsolutePath
from turnbackd.recording.shared import Shared
from turnbackd.storage import codec
from turnbackd.storage.disk import trying_to
from turnbackd.watching.folder_identity import FolderIdentity, identity_of
from turnbackd.watching.volumes import mount_point

log = logging.getLogger(__name__)

# Those of the checks and of the settings that the user trusts.
Fingerprints = tuple[str | None, str | None]


class Registration(msgspec.Struct, frozen=True):
    root: AbsolutePath
    mount_point: AbsolutePath
    watched: bool
    # Set by `turnback watch`, and not by an agent's hook. Such a workspace never sleeps while its root
    # exists.
    requested: bool = True
    # Set while it sleeps: how many files it had, whether its root was gone, and what was trusted in it.
    asleep_with: int | None = None
    is_gone: bool = False
    trusts: Fingerprints = (None, None)
    # Identifies its folder, so that it is recognised after a move.
    identity: FolderIdentity | None = None
    # Whether its folder was moved, and its history brought along.
    has_moved: bool = False
    # Where it was before, since other workspaces' journals still name it so.
    earlier_roots: tuple[AbsolutePath, ...] = ()
    # The user's home folder when this was saved, so that a home copied to a new machine is recognised.
    home: str | None = None
    # Set while the history of that root is being appended to this one, so that a crash cannot double it.
    joining: AbsolutePath | None = None


_decode: codec.Decoder[Registration] = codec.Decoder(Registration)


def after_move_to(root: AbsolutePath) -> Registration:
    return Registration(root, mount_point(root), True, identity=identity_of(root), has_moved=True)


def folder_name(root: AbsolutePath) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", os.path.basename(root))[:40]
    return f"{name}-{hashlib.sha256(os.fsencode(root)).hexdigest()[:12]}"


def directory_of(root: AbsolutePath, shared: Shared) -> Path:
    return shared.locations.workspaces_dir / folder_name(root)


def load_all(shared: Shared) -> Iterator[Registration]:
    for path in sorted(shared.locations.workspaces_dir.glob("*/workspace.json")):
        try:
            registration = _decode(path.read_bytes())
        except (OSError, ValueError) as error:
            log.error("%s cannot be read; watch its workspace again to go on: %s", path, error)
        else:
            if registration.has_moved and not directory_of(registration.root, shared).exists():
                _rename(path.parent, registration.root, shared)  # A crash cut `move` short.
            yield registration


def save(registration: Registration, shared: Shared) -> None:
    directory = directory_of(registration.root, shared)
    with trying_to(f"register {registration.root}"):
        shared.disk.make_dir_durably(directory)
        shared.disk.replace_durably(directory / "workspace.json", codec.encode(registration) + b"\n")


def move(old_root: AbsolutePath, moved: Registration, shared: Shared) -> None:
    directory = directory_of(old_root, shared)
    with trying_to(f"move the history of {old_root}"):
        shared.disk.replace_durably(directory / "workspace.json", codec.encode(moved) + b"\n")
        _rename(directory, moved.root, shared)


def _rename(directory: Path, root: AbsolutePath, shared: Shared) -> None:
    shared.disk.rename(directory, directory_of(root, shared))
    shared.disk.sync(directory.parent)


def remove_with_history(root: AbsolutePath, shared: Shared) -> None:
    disk, directory = shared.disk, directory_of(root, shared)
    # Renamed away first, since a half-deleted journal would look like a damaged one.
    removing = shared.locations.state_dir / "removing"
    with trying_to(f"remove the record of {root}"):
        disk.remove_tree(removing)
        disk.rename(directory, removing)
        disk.sync(directory.parent)
        disk.remove_tree(removing)
