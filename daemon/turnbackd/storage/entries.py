"""What a path holds. `None` is nothing at all."""

import hashlib
import os
from enum import StrEnum
from stat import S_IMODE, S_ISREG
from typing import NewType

from msgspec import Struct
from msgspec.structs import replace

# The SHA-256 of some content, in hex: its name in the store.
Digest = NewType("Digest", str)


class Reason(StrEnum):
    """Why a path is not protected. Listed from the most surprising to the least."""

    UNREADABLE = "unreadable"
    UNMOUNTED = "unmounted"
    IN_CLOUD = "in-cloud"
    BUSY = "busy"
    TOO_LARGE = "too-large"
    IGNORED_FILE_TOO_LARGE = "ignored-file-too-large"
    IGNORED_FOLDER_TOO_LARGE = "ignored-folder-too-large"
    UNSAVED = "unsaved"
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


LARGE = (Reason.TOO_LARGE, Reason.IGNORED_FILE_TOO_LARGE, Reason.IGNORED_FOLDER_TOO_LARGE)

_EXPLANATIONS = {
    Reason.UNREADABLE: "unreadable (permission denied, or an I/O error)",
    Reason.UNMOUNTED: "its volume is not mounted",
    Reason.IN_CLOUD: "it is only in iCloud, and is not downloaded",
    Reason.BUSY: "a database that was written without pause, so no consistent copy could be made",
    Reason.TOO_LARGE: "too large (over max_file_size)",
    Reason.IGNORED_FILE_TOO_LARGE: "git-ignored and too large (over 10 MiB)",
    Reason.IGNORED_FOLDER_TOO_LARGE: "git-ignored and too large (over 5,000 files or 200 MiB)",
    Reason.UNSAVED: "there was no room or no time to save it",
    Reason.FORGOTTEN: "its content was erased by `turnback forget`",
    Reason.SPECIAL: "a FIFO, socket or device",
    Reason.FOLDER: "a folder that is not watched; only what a call names in it is saved",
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


class Kept(_Entry, frozen=True, eq=False, omit_defaults=True, tag="kept"):
    """A file that is kept whole and not hashed. Its size and time tell one version from another."""

    # The name of the stored copy. Equality ignores it, since one version may have several copies.
    name: Digest
    size: int
    mode: int
    mtime_ns: int
    # Set for files such as git's packs, whose copy is valid whatever its mtime.
    is_immutable: bool = False
    # The ctime of a write that left the size and mtime as they were. It tells those two versions apart.
    rewritten_ns: int = 0
    # It shows where a file that has gone was moved to.
    inode: int = 0

    @classmethod
    def of(cls, stat: os.stat_result, rewritten_ns: int = 0) -> "Kept":
        """The name includes the ctime, since an inode that is used again can have the same size and mtime."""
        identity = (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        name = Digest(hashlib.sha256(f"large file {identity}".encode()).hexdigest())
        mode = S_IMODE(stat.st_mode)
        return cls(name, stat.st_size, mode, stat.st_mtime_ns, rewritten_ns=rewritten_ns, inode=stat.st_ino)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Kept) and (self.version, self.mode) == (other.version, other.mode)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.version)

    @property
    def version(self) -> tuple[int, int, int]:
        return self.size, self.mtime_ns, self.rewritten_ns

    def describes(self, stat: os.stat_result) -> bool:
        return S_ISREG(stat.st_mode) and (self.size, self.mtime_ns) == (stat.st_size, stat.st_mtime_ns)

    def with_mode(self, stat: os.stat_result) -> "Kept":
        return replace(self, mode=S_IMODE(stat.st_mode), inode=stat.st_ino)

    def under(self, name: Digest) -> "Kept":
        return replace(self, name=name)


class Symlink(_Entry, frozen=True, eq=False, omit_defaults=True, tag="symlink"):
    target: str
    # Set if the target holds a secret. `target` is masked then, and the real one is stored as content.
    sha256: Digest | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Symlink):
            return False
        return self.digest == other.digest if self.sha256 or other.sha256 else self.target == other.target

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def digest(self) -> str:
        return self.sha256 or hashlib.sha256(os.fsencode(self.target)).hexdigest()


class Directory(_Entry, frozen=True, tag="dir"):
    mode: int


class Unprotected(_Entry, frozen=True, tag="unprotected"):
    """Something is there, or may be, and we hold no copy of it."""

    reason: Reason


Entry = File | Kept | Symlink | Directory | Unprotected


def object_names(*entries: Entry | None) -> list[Digest]:
    return [entry.sha256 for entry in entries if isinstance(entry, File | Symlink) and entry.sha256]


def same_content(one: Entry | None, other: Entry | None) -> bool:
    """Whether both are files with the same bytes."""
    if isinstance(one, Kept) and isinstance(other, Kept):
        return one.version == other.version
    return isinstance(one, File) and isinstance(other, File) and one.sha256 == other.sha256
