"""What a path holds. `None` is nothing at all."""

from enum import StrEnum
from typing import NewType

from msgspec import Struct

# The SHA-256 of some content, in hex: its name in the store.
Digest = NewType("Digest", str)


class Reason(StrEnum):
    """Why a path is not protected. Listed from the most surprising to the least."""

    UNREADABLE = "unreadable"
    UNMOUNTED = "unmounted"
    TOO_LARGE = "too-large"
    IGNORED_FILE_TOO_LARGE = "ignored-file-too-large"
    IGNORED_FOLDER_TOO_LARGE = "ignored-folder-too-large"
    FORGOTTEN = "forgotten"
    SPECIAL = "special"
    FOLDER = "folder"
    EXCLUDED = "excluded"
    OTHER_WORKSPACE = "other-workspace"
    DERIVED = "derived"
    TURNBACK = "turnback"
    GIT = "git"

    @property
    def explanation(self) -> str:
        return _EXPLANATIONS[self]


_EXPLANATIONS = {
    Reason.UNREADABLE: "unreadable (permission denied, or an I/O error)",
    Reason.UNMOUNTED: "its volume is not mounted",
    Reason.TOO_LARGE: "too large (over max_file_size)",
    Reason.IGNORED_FILE_TOO_LARGE: "git-ignored and too large (over 10 MiB)",
    Reason.IGNORED_FOLDER_TOO_LARGE: "git-ignored and too large (over 5,000 files or 200 MiB)",
    Reason.FORGOTTEN: "its content was erased by `turnback forget`",
    Reason.SPECIAL: "a FIFO, socket or device",
    Reason.FOLDER: "a folder that is not part of the workspace",
    Reason.EXCLUDED: "excluded by the `exclude` setting",
    Reason.OTHER_WORKSPACE: "another workspace",
    Reason.DERIVED: "derived (dependencies, build output, caches or logs)",
    Reason.TURNBACK: "Turnback's own files",
    Reason.GIT: "git's own data",
}


class _Entry(Struct, frozen=True, gc=False, tag_field="kind"):
    pass


class File(_Entry, frozen=True, tag="file"):
    sha256: Digest
    size: int
    mode: int


class Symlink(_Entry, frozen=True, tag="symlink"):
    target: str


class Directory(_Entry, frozen=True, tag="dir"):
    mode: int


class Unprotected(_Entry, frozen=True, tag="unprotected"):
    """Something is there, or may be, and we hold no copy of it."""

    reason: Reason


Entry = File | Symlink | Directory | Unprotected


def object_names(*entries: Entry | None) -> list[Digest]:
    return [entry.sha256 for entry in entries if isinstance(entry, File)]
