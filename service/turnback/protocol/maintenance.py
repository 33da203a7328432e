"""Messages of `gc`, `pin`, `unpin`, `forget` and `fsck`."""

from typing import Literal

from turnback.protocol.base import (
    AbsolutePath,
    AnyPath,
    Params,
    Problem,
    Result,
    TurnId,
    WithPath,
    WorkspaceParams,
)

FaultKind = Literal["journal", "object", "index", "store", "git"]


class GcParams(Params, kw_only=True):
    # Makes no difference: the store is shared, so retention covers all workspaces.
    workspace: AbsolutePath | None = None


class GcResult(Result, kw_only=True):
    # How many were dropped.
    turns: int
    objects: int
    freed_bytes: int
    disk_bytes: int
    max_size: int
    large_file_bytes: int = 0
    problems: list[Problem] = []


class PinParams(WorkspaceParams, kw_only=True):
    turn: TurnId


class PinResult(Result, kw_only=True):
    turn: TurnId
    pinned: bool
    # False if it was so already.
    changed: bool


class ForgetParams(WorkspaceParams, kw_only=True):
    """Exactly one of `path`, `before` and `all`."""

    path: AnyPath | None = None
    before: TurnId | None = None
    all: bool = False
    dry_run: bool = False


class StillHeld(WithPath, kw_only=True):
    workspace: str
    # The file holds that content now. Otherwise its history does.
    live: bool


class GitCopies(Result, kw_only=True):
    """The copies of one repository's object files that hold a path, and are erased with it."""

    git_dir: str
    objects: int = 0
    # A pack goes whole, so undo can no longer bring back anything else that was only in it.
    packs: int = 0
    pack_bytes: int = 0
    # The repository itself still has an earlier version of the path.
    is_in_repository: bool = False


class ForgetResult(Result, kw_only=True):
    workspace: str
    dry_run: bool
    # How many turns are dropped or, with `path`, can no longer restore it; and the pinned ones among them.
    turns: int = 0
    pinned: list[TurnId] = []
    # Turns that stay, because they overlap with later ones, or belong to an open task.
    kept: list[TurnId] = []
    # How many contents of files leave the store.
    versions: int = 0
    # Paths that keep some of that content in the store. At most 100 are listed.
    still_held: list[StillHeld] = []
    still_held_count: int = 0
    # With `path`: the repositories in which it was staged, stashed or committed, and their git directories.
    git: list[GitCopies] = []
    git_dirs: list[str] = []
    # Other workspaces that these prompts reached, and that keep their text.
    prompts_in: list[str] = []


class FsckParams(Params, kw_only=True):
    # All workspaces are checked if there is none, or it is in none.
    workspace: AbsolutePath | None = None
    repair: bool = False


class Fault(Problem, kw_only=True):
    kind: FaultKind
    workspace: str | None
    # What it affects.
    turns: list[TurnId] = []
    paths: list[str] = []


class FsckResult(Result, kw_only=True):
    ok: bool
    # At most 1,000. After a repair, those that are left.
    problems: list[Fault]
    problem_count: int
    repaired: list[str] = []
    # How many were checked.
    workspaces: int
    records: int
    objects: int
