"""Puts a pack in its folder, whole or not at all."""

import os
import secrets
import shutil
import threading
from collections.abc import Mapping
from pathlib import Path

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.pack import ENVELOPE_FILE, PACK_FILES, inspect, is_litter, read_pack
from turnbackd.storage.disk import Disk, trying_to
from turnbackd.watching.coverage import PACKS_FOLDER, TEMPORARY_PREFIX

_write_lock = threading.Lock()


def prepare_packs_folder(root: str, disk: Disk) -> None:
    folder = Path(root, PACKS_FOLDER)
    # A cloned repository must not choose where we write.
    if folder.resolve() != folder:
        raise TurnbackError(ErrorKind.REFUSED, f"{folder} is behind a symlink", "name a folder with `--out`")
    with _write_lock, trying_to(f"make {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(folder / ".gitignore"):
            disk.create(folder / ".gitignore", [b"*\n"], 0o644)


def keep_if_accepted(folder: Path, disk: Disk) -> None:
    """Moves a pack that says "accepted" to `NAME.accepted`, since what is to replace it proves less."""
    kept = folder.with_name(f"{folder.name}.accepted")
    with _write_lock, trying_to(f"keep the pack {folder}"):
        if os.path.lexists(kept) or not _holds_a_pack(folder):
            return
        _, _, predicate = inspect(read_pack(folder))
        if predicate and predicate.get("final_status") == "accepted":
            disk.rename(folder, kept)


def write_pack(files: Mapping[str, bytes], folder: Path, disk: Disk) -> None:
    staged, former = (folder.with_name(TEMPORARY_PREFIX + secrets.token_hex(8)) for _ in range(2))
    with _write_lock, trying_to(f"write the pack {folder}"):
        is_taken = _holds_a_pack(folder)
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            disk.make_dir(staged, 0o755)
            for name, content in files.items():
                disk.create(staged / name, [content], 0o644)
                disk.sync(staged / name)
            disk.sync(staged)
            if is_taken:
                disk.rename(folder, former)
            disk.rename(staged, folder)
            disk.sync(folder.parent)
        finally:
            if former.exists() and not folder.exists():
                os.rename(former, folder)
            for leftover in (staged, former):
                shutil.rmtree(leftover, ignore_errors=True)


def _holds_a_pack(folder: Path) -> bool:
    """Whether the folder holds a pack. Raises if it holds anything else, which would be destroyed."""
    if not os.path.lexists(folder):
        return False
    hint = "move that away, or export to a new or empty folder"
    if not folder.is_dir():
        raise TurnbackError(
            ErrorKind.REFUSED, f"{folder} is something other than a pack, and is left as it is", hint
        )
    entries = list(folder.iterdir())
    names = {entry.name for entry in entries if not (entry.is_file() and is_litter(entry.name))}
    own = {name for name in PACK_FILES if (folder / name).is_file()} if ENVELOPE_FILE in names else set()
    if others := sorted(names - own):
        message = f"{folder} holds something other than a pack ({readable(others[0])}), and is left as it is"
        raise TurnbackError(ErrorKind.REFUSED, message, hint)
    return bool(entries)
