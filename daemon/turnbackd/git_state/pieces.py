"""A git directory's state, cut into pieces that change and come back one by one. Pure.

Most are named as git names them: `HEAD`, `refs/heads/main`, `index`, `config`, `hooks/pre-commit`.
"""

from enum import Enum, auto

from msgspec import Struct

from turnbackd.paths import WorkspacePath, child_path, parent_of
from turnbackd.storage.entries import Entry, File, Symlink

# The piece that says that the git directory exists. Its value is `REPOSITORY` or `WORKTREE`.
WHOLE = "."
REPOSITORY, WORKTREE = "repository", "worktree"
# Prefixes of names. A commit's id, a `.git` file's path, or the path of a removed worktree's file follows.
STASH_ENTRY, POINTER, WORKTREE_FILE = "stash:", "pointer:", "file:"
# Objects that a ref needs were deleted. It is no file, and its value is new each time that happens.
LOST_OBJECTS = "lost-objects"
BRANCHES, TAGS, REMOTES = "refs/heads/", "refs/tags/", "refs/remotes/"

OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
OPERATION_FILES = (
    *("MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
    *("BISECT_START", "BISECT_LOG", "BISECT_NAMES", "BISECT_TERMS", "BISECT_EXPECTED_REV"),
)
CONFIG_FILES = ("config", "config.worktree")
SETUP_FOLDERS = ("hooks", "info")
LAYOUT_FILES = ("commondir", "gitdir", "locked", "shallow", "description", "objects/info/alternates")


class Kind(Enum):
    WHOLE = auto()
    HEAD = auto()
    REF = auto()
    STASH = auto()
    INDEX = auto()
    # Part of a merge, rebase or the like that waits to be continued.
    OPERATION = auto()
    CONFIG = auto()
    # A hook, or a file of `info/`.
    SETUP = auto()
    # A file that is restored or removed only along with the whole git directory.
    LAYOUT = auto()
    POINTER = auto()
    WORKTREE_FILE = auto()


class Piece(Struct, frozen=True, omit_defaults=True, gc=False):
    # Two versions with the same value mean the same.
    value: str
    content: Entry | None = None
    # Of a stash entry: a newer one has a higher rank.
    rank: int = 0
    label: str = ""

    @classmethod
    def of_entry(cls, entry: Entry | None) -> "Piece | None":
        if isinstance(entry, File):
            return cls(f"{entry.sha256[:32]} {entry.mode:o}", entry)
        return cls(f"link {entry.target}", entry) if isinstance(entry, Symlink) else None


Pieces = dict[str, Piece]

_BY_NAME = {
    WHOLE: Kind.WHOLE,
    "HEAD": Kind.HEAD,
    "refs": Kind.REF,
    "index": Kind.INDEX,
    **dict.fromkeys((*OPERATION_FILES, *OPERATION_FOLDERS), Kind.OPERATION),
    **dict.fromkeys(CONFIG_FILES, Kind.CONFIG),
    **dict.fromkeys(SETUP_FOLDERS, Kind.SETUP),
}
_BY_PREFIX = {STASH_ENTRY: Kind.STASH, POINTER: Kind.POINTER, WORKTREE_FILE: Kind.WORKTREE_FILE}


def kind_of(name: str) -> Kind:
    return _BY_NAME.get(name.partition("/")[0]) or _BY_PREFIX.get(name[: name.find(":") + 1], Kind.LAYOUT)


def value_of(piece: Piece | None) -> str | None:
    return piece.value if piece else None


def path_of(git_dir: WorkspacePath, name: str) -> WorkspacePath:
    """The path that a command would have to write in order to change this piece."""
    if name.startswith((POINTER, WORKTREE_FILE)):
        return WorkspacePath(name.partition(":")[2])
    return git_dir if name == WHOLE else child_path(git_dir, name)


def common_dir_of(git_dir: WorkspacePath, pieces: Pieces) -> WorkspacePath:
    """A linked worktree's git directory is `worktrees/NAME` in the one that has its branches and objects."""
    return parent_of(parent_of(git_dir)) if value_of(pieces.get(WHOLE)) == WORKTREE else git_dir
