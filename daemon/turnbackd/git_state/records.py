"""The records of git's state. In each, `path` is a git directory."""

import hashlib
from collections.abc import Collection, Iterable

from msgspec import Struct

from turnbackd.git_state.pieces import Piece
from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import Digest, File, object_names
from turnbackd.storage.kept_files import KeptFile
from turnbackd.storage.records import Record, record_type


class ObjectFile(Struct, frozen=True, omit_defaults=True, gc=False):
    """A pack, a loose object, a shared index, an object of a tool such as LFS, or a version of a reflog."""

    name: str
    # A small one is stored like any file, and a large one is kept whole.
    stored: File | None = None
    kept: KeptFile | None = None
    mtime_ns: int = 0
    # Set in place of both, if it could not be saved.
    unsaved_bytes: int = 0
    # Its copy was erased by `forget`, and no new one is made.
    is_forgotten: bool = False

    @property
    def copy_name(self) -> Digest | None:
        return self.stored.sha256 if self.stored else self.kept.name if self.kept else None

    def without_copy_in(self, names: Collection[Digest]) -> "ObjectFile":
        if self.copy_name not in names:
            return self
        return ObjectFile(self.name, mtime_ns=self.mtime_ns, unsaved_bytes=self.size, is_forgotten=True)

    @property
    def is_saved(self) -> bool:
        return bool(self.stored or self.kept)

    @property
    def size(self) -> int:
        copy = self.stored or self.kept
        return copy.size if copy else self.unsaved_bytes


class NamedPiece(Struct, frozen=True, gc=False):
    name: str
    piece: Piece


@record_type("git.change")
class GitChange(Record, kw_only=True):
    path: WorkspacePath
    name: str
    before: Piece | None
    after: Piece | None
    # These three are as in a `change`.
    open: list[int]
    behind: list[int] = []
    guessed: list[int] = []
    # What the reflog calls each move of a ref, such as "commit" or "reset".
    how: list[str] = []

    def object_names(self) -> Iterable[Digest]:
        return object_names(*(piece.content for piece in (self.before, self.after) if piece))


@record_type("git.objects")
class GitObjects(Record, kw_only=True):
    """Object files that came and went. Removed ones stay stored until this record expires."""

    path: WorkspacePath
    added: list[ObjectFile] = []
    removed: list[ObjectFile] = []

    def object_names(self) -> Iterable[Digest]:
        return object_names(*(file.stored for file in (*self.added, *self.removed)))

    def kept_files(self) -> Iterable[tuple[str | None, KeptFile]]:
        return [(self.path, file.kept) for file in (*self.added, *self.removed) if file.kept]


@record_type("git.forget")
class GitCopiesForgotten(Record, kw_only=True):
    """The user erased these copies of object files and of worktrees' files, which held a forgotten path."""

    names: list[Digest]

    def state_key(self) -> str | None:
        # This record never expires, since a pinned turn that needed the copies may outlive its segment.
        return f"git.forget {hashlib.sha256(''.join(self.names).encode()).hexdigest()}"


@record_type("git.snapshot")
class GitSnapshot(Record, kw_only=True):
    """All the pieces of one git directory. With no path, it voids every earlier snapshot."""

    path: WorkspacePath | None
    pieces: list[NamedPiece] = []

    def object_names(self) -> Iterable[Digest]:
        return object_names(*(named.piece.content for named in self.pieces))
