"""What a plan is made of, and what the planner may ask of the present."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Generic, NamedTuple, Protocol

from turnback.protocol.base import TurnId
from turnback.protocol.history import Attribution
from turnback.protocol.review import DiffHunk
from turnback.protocol.undo import OnConflict, OnUnsure
from turnbackd.paths import AnyPath, WorkspacePath
from turnbackd.paths.names import NameRules
from turnbackd.storage.entries import Digest, Entry, File, Kept, same_content


class Present(Protocol):
    """The workspace as of the checkpoint that the plan starts from."""

    def entry(self, path: WorkspacePath) -> Entry | None: ...

    def children(self, directory: WorkspacePath) -> Iterable[WorkspacePath]:
        """Their paths, unprotected ones included."""

    def is_ignored(self, path: WorkspacePath) -> bool: ...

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


@dataclass(slots=True)
class Item:
    """What becomes of one path."""

    path: WorkspacePath
    now: Entry | None
    target: Entry | None
    outcome: Outcome = Outcome.TAKEN_BACK
    message: str = ""
    attribution: Attribution | None = None
    credit: str = ""
    # The `seq` of each change that this deals with.
    changes: list[int] = field(default_factory=list)
    ignored: bool = False
    derived: bool = False
    merged: bool = False
    overwrites: bool = False
    # A new spelling for its name, on a volume that treats both spellings as one name.
    new_name: str | None = None
    # For a conflict: the later turn that is in the way, and the lines where they clash.
    clashes_with: TurnId | None = None
    clash: Sequence[DiffHunk] = ()

    @property
    def step(self) -> "Step[WorkspacePath]":
        return Step(self.path, self.now, self.target, self.new_name)

    def leave(self, outcome: Outcome, message: str) -> None:
        self.target, self.new_name, self.outcome, self.message = self.now, None, outcome, message

    def meet_conflict(self, why: str, choices: Choices) -> None:
        """Leaves the path as it is, and stops or skips as the choices says."""
        if self.ignored:
            self.leave(Outcome.NOT_BACK, f"git-ignored, and {why}")
        else:
            self.leave(Outcome.CONFLICT if choices.conflicts == "stop" else Outcome.LEFT, why)


class Step(NamedTuple, Generic[AnyPath]):
    path: AnyPath
    before: Entry | None
    after: Entry | None
    new_name: str | None = None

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
            digest.update(ascii((*item.step, item.outcome.name, item.changes)).encode())
        return digest.hexdigest()[:16]

    def with_outcome(self, *outcomes: Outcome) -> list[Item]:
        return [item for item in self.items if item.outcome in outcomes]
