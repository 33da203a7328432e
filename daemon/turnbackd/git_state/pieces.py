"""A git directory's state, cut into pieces that change and come back one by one. Pure.

Most are named as git names them: `HEAD`, `refs/heads/main`, `index`, `config`, `hooks/pre-commit`.
"""

from enum import Enum, auto

from msgspec import Struct

from turnbackd.git.refs import SYMBOLIC
from turnbackd.paths import WorkspacePath, child_path, parent_of
from turnbackd.storage.entries import Entry, File, Reason, Symlink, Unprotected

# The piece that says that the git directory exists. Its value is `REPOSITORY` or `WORKTREE`.
WHOLE = "."
REPOSITORY, WORKTREE = "repository", "worktree"
# A task's worktree is named so. Turnback makes and removes it, so it is no part of what others did to git.
TASK_WORKTREE_PREFIX = "turnback-task-"
# Prefixes of names. A commit's id, a `.git` file's path, or the path of a removed worktree's file follows.
STASH_ENTRY, POINTER, WORKTREE_FILE = "stash:", "pointer:", "file:"
# These two are no files. Each marks an event, which its label names, and has a new value each time.
# Objects or reflog entries were deleted or damaged.
LOST_OBJECTS = "lost-objects"
# A part of the git directory cannot be read, and may have changed.
UNRECORDED = "unrecorded"
MARKS = (LOST_OBJECTS, UNRECORDED)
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
# The folders that are read in a way of their own. Any other belongs to some tool.
OWN_FOLDERS = (
    "objects",
    "refs",
    "logs",
    "reftable",
    "worktrees",
    "modules",
    *SETUP_FOLDERS,
    *OPERATION_FOLDERS,
)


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
    # A file that is not known by name, such as a key of git-crypt's.
    OTHER = auto()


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
        return cls(f"link {entry.sha256 or entry.target}", entry) if isinstance(entry, Symlink) else None

    @classmethod
    def unsaved(cls, reason: Reason, value: str = "", label: str = "") -> "Piece":
        """Stands for something of which there is no copy."""
        return cls(f"{reason} {value}", Unprotected(reason), label=label)

    @property
    def is_unsaved(self) -> bool:
        return isinstance(self.content, Unprotected)


Pieces = dict[str, Piece]

_BY_NAME = {
    WHOLE: Kind.WHOLE,
    "HEAD": Kind.HEAD,
    "refs": Kind.REF,
    "index": Kind.INDEX,
    **dict.fromkeys((*OPERATION_FILES, *OPERATION_FOLDERS), Kind.OPERATION),
    **dict.fromkeys(CONFIG_FILES, Kind.CONFIG),
    **dict.fromkeys(SETUP_FOLDERS, Kind.SETUP),
    **dict.fromkeys((*LAYOUT_FILES, *MARKS, "objects"), Kind.LAYOUT),
}
_BY_PREFIX = {STASH_ENTRY: Kind.STASH, POINTER: Kind.POINTER, WORKTREE_FILE: Kind.WORKTREE_FILE}


def kind_of(name: str) -> Kind:
    return _BY_NAME.get(name.partition("/")[0]) or _BY_PREFIX.get(name[: name.find(":") + 1], Kind.OTHER)


def value_of(piece: Piece | None) -> str | None:
    return piece.value if piece else None


def tips_of(pieces: Pieces) -> dict[str, str]:
    """The object that each ref and stash entry names."""
    return {
        name: piece.value
        for name, piece in pieces.items()
        if kind_of(name) in (Kind.HEAD, Kind.REF, Kind.STASH) and not piece.value.startswith(SYMBOLIC)
    }


def path_of(git_dir: WorkspacePath, name: str) -> WorkspacePath:
    """The path that a command would have to write in order to change this piece."""
    if name.startswith((POINTER, WORKTREE_FILE)):
        return WorkspacePath(name.partition(":")[2])
    return git_dir if name == WHOLE else child_path(git_dir, name)


def common_dir_of(git_dir: WorkspacePath, pieces: Pieces) -> WorkspacePath:
    """A linked worktree's git directory is `worktrees/NAME` in the one that has its branches and objects."""
    return parent_of(parent_of(git_dir)) if value_of(pieces.get(WHOLE)) == WORKTREE else git_dir
