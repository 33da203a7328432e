"""What a plan is made of, and what the planner may ask of the present."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Generic, NamedTuple, Protocol

from turnback.protocol.base import TurnId
from turnback.protocol.excerpts import DiffHunk
from turnback.protocol.history import Attribution
from turnback.protocol.undo import OnConflict, OnUnsure
from turnbackd.history.queries import PastChange
from turnbackd.paths import AnyPath, WorkspacePath
from turnbackd.paths.names import NameRules
from turnbackd.storage.entries import Digest, Entry, File, Kept, Unprotected, same_content

# From this many steps on, a plan is written in ways that cost more to set up and less for each file.
LARGE_PLAN = 200


class Present(Protocol):
    """The workspace as of the checkpoint that the plan starts from."""

    def entry(self, path: WorkspacePath) -> Entry | None: ...

    def children(self, directory: WorkspacePath) -> Iterable[WorkspacePath]:
        """Their paths, unprotected ones included."""

    def names_in(self, directory: WorkspacePath) -> Iterable[str]:
        """What the folder holds on the disk, wherever it lies. Nothing if it is no folder."""

    def holds(self, path: WorkspacePath, entry: Entry) -> bool:
        """Whether the disk has `entry` there. For a path that is not protected."""

    def is_untracked(self, directory: WorkspacePath) -> bool:
        """Whether git tracks nothing in it."""

    def changes_since(self, seq: int, paths: Sequence[WorkspacePath]) -> list[PastChange]:
        """Everyone's changes at or below these paths."""

    def read(self, name: Digest) -> bytes: ...

    def why_gone(self, entry: Kept) -> str | None:
        """Why the kept copy is no longer usable. None if it is intact."""

    def held_has_parent(self, path: WorkspacePath) -> bool | None:
        """For a held path, whether its parent directory exists. None for a path of the tree."""

    def name_rules(self, directory: WorkspacePath) -> NameRules: ...

    def spelling(self, path: WorkspacePath) -> WorkspacePath:
        """The path as it is spelt now, as far as it exists."""

    def exists(self, path: WorkspacePath) -> bool: ...

    def writers(self, path: WorkspacePath) -> list[str]:
        """The processes that hold the file open for writing, as the user is told of them."""

    def users_of(self, directory: WorkspacePath) -> list[str]:
        """The processes that hold any file in the folder open."""

    def keeps_being_written(self, directory: WorkspacePath, after_seq: int) -> list[str]:
        """The processes that go on writing in the folder, after the change at `after_seq`."""


def all_below(directory: WorkspacePath, present: Present) -> Iterator[WorkspacePath]:
    for child in present.children(directory):
        yield child
        yield from all_below(child, present)


class Choices(NamedTuple):
    """What the user asked for."""

    # If False, each path is set to what it held before the first change, and later work on it is dropped.
    merges: bool = True
    conflicts: OnConflict = "stop"
    unsure: OnUnsure = "stop"
    # The turns being taken back.
    turns: Collection[int] = ()
    # The moment to go back to.
    since_seq: int = 0
    # Of the files that were moved here from another workspace.
    staying: Sequence["Staying"] = ()
    # The files and folders to leave as they are.
    keep: Sequence[WorkspacePath] = ()


class Outcome(Enum):
    """What becomes of a change. Each has exactly one, and the report is derived from these alone."""

    # These three stop the whole plan, until the user chooses a way on.
    CONFLICT = auto()
    UNSURE = auto()
    # A process holds it open for writing.
    OPEN = auto()

    # It was asked for and cannot be done, so the undo is incomplete. The item's message says why.
    NOT_BACK = auto()
    # Left as it is at the user's request.
    LEFT = auto()
    # It follows from something else: a cache from its sources, a folder from the files in it, or a
    # remote-tracking ref from the remote.
    DERIVED = auto()
    # It is already as it was.
    ALREADY = auto()
    TAKEN_BACK = auto()


class Staying(NamedTuple):
    """A file that must keep its new name, since its old one does not return."""

    path: WorkspacePath
    old_name: WorkspacePath
    outcome: Outcome


class Remedy(Enum):
    """How the user can go on with something that is not back."""

    RETRY = auto()
    OVERWRITE = auto()
    INCLUDE = auto()
    SET_BACK = auto()
    EXTRACT = auto()
    UNLOCK = auto()


@dataclass(slots=True)
class Item:
    """What becomes of one path."""

    path: WorkspacePath
    now: Entry | None
    target: Entry | None
    outcome: Outcome = Outcome.TAKEN_BACK
    message: str = ""
    remedy: Remedy | None = None
    attribution: Attribution | None = None
    credit: str = ""
    # The `seq` of each change that this deals with.
    changes: list[int] = field(default_factory=list)
    ignored: bool = False
    # A cache or build output.
    derived: bool = False
    # An agent's edit tool made all of its changes, and no program.
    is_tool_edit: bool = False
    is_presumed: bool = False
    # Why it is unsure who changed it.
    doubt: str = ""
    merged: bool = False
    overwrites: bool = False
    # A new spelling for its name, on a volume that treats both spellings as one name.
    new_name: str | None = None
    # The other name, on each half of a rename that is taken back.
    moves_to: WorkspacePath | None = None
    moves_from: WorkspacePath | None = None
    # If the file still has this inode it is rewritten in place, for the sake of its other hard links.
    shared_inode: int | None = None
    # The folder or database that it has to stay with.
    bundle: WorkspacePath | None = None
    # It is part of a bundle, so it cannot go back hunk by hunk.
    is_indivisible: bool = False
    # Set if the path cannot be read now: what it should hold.
    unreadable_was: Entry | None = None
    # For a conflict: the turn that cannot go back, the later one in its way, and the lines where they clash.
    blocked_turn: TurnId | None = None
    clashes_with: TurnId | None = None
    clash: Sequence[DiffHunk] = ()

    @property
    def step(self) -> "Step[WorkspacePath]":
        return Step(self.path, self.now, self.target, self.new_name, self.moves_from, self.shared_inode)

    @property
    def loses_content(self) -> bool:
        return isinstance(self.now, File | Kept) and not same_content(self.now, self.target)

    def leave(self, outcome: Outcome, message: str, remedy: Remedy | None = None) -> None:
        self.target, self.new_name = self.now, None
        self.outcome, self.message, self.remedy = outcome, message, remedy

    def meet_conflict(self, why: str, choices: Choices) -> None:
        """Leaves the path as it is. A git-ignored one stops no undo, since programs keep rewriting those."""
        if choices.conflicts == "skip":
            self.leave(Outcome.LEFT, why)
        elif self.ignored:
            self.leave(Outcome.NOT_BACK, why, Remedy.OVERWRITE if choices.conflicts == "stop" else None)
        else:
            self.leave(Outcome.CONFLICT if choices.conflicts == "stop" else Outcome.NOT_BACK, why)


class Step(NamedTuple, Generic[AnyPath]):
    path: AnyPath
    before: Entry | None
    after: Entry | None
    new_name: str | None = None
    # The path that the file leaves in another step. It takes its inode along, or else its attributes.
    moves_from: AnyPath | None = None
    shared_inode: int | None = None

    @property
    def is_carried(self) -> bool:
        """Whether it has no copy, and so comes from `moves_from` by a rename."""
        return self.moves_from is not None and isinstance(self.after, Unprotected)

    @property
    def unlinks_file(self) -> bool:
        """Whether the file that is there loses its name. A new mode or spelling keeps the inode."""
        return isinstance(self.before, File | Kept) and not same_content(self.before, self.after)


class Plan(NamedTuple):
    items: list[Item]
    # Content that merges made, by name. It is not in the store yet.
    merged: dict[Digest, bytes]

    @property
    def steps(self) -> list[Step[WorkspacePath]]:
        return [item.step for item in self.items if item.target != item.now or item.new_name]

    @property
    def id(self) -> str:
        digest = hashlib.sha256()
        for item in self.items:
            # What is left alone may go on changing, as a server's database does, and the plan stays the same.
            step = item.step if item.outcome == Outcome.TAKEN_BACK else item.path
            digest.update(ascii((step, item.outcome.name, item.changes)).encode())
        return digest.hexdigest()[:16]

    def with_outcome(self, *outcomes: Outcome) -> list[Item]:
        return [item for item in self.items if item.outcome in outcomes]
