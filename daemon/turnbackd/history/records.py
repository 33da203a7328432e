"""The journal records of turns and calls."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from turnback.protocol.base import TurnId
from turnback.protocol.history import CallKind, CallOutcome, ObservedExtent, TurnKind
from turnbackd.git.repository import Head
from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.shell.model import WriteScope
from turnbackd.storage.entries import Digest, Entry, File
from turnbackd.storage.kept_files import KeptFile, kept_among
from turnbackd.storage.records import Record, record_type

LABEL_LENGTH = 200
PROMPT_LENGTH = 4000
COMMAND_LENGTH = 1000

UndoCommand = Literal["undo", "rewind", "redo", "restore"]
ExpiryCause = Literal["retention", "forget"]
# The call was `waiting` for permission; a linter `destroyed` files; the user `claimed` or `returned` them.
CreditCause = Literal["waiting", "destroyed", "claimed", "returned"]
EndReason = Literal[
    "done", "next-prompt", "interrupted", "session-ended", "gone", "quiet", "idle", "undone", "moved"
]


class Process(Struct, frozen=True):
    pid: int
    # Seconds since the epoch. Tells the process from a later one with the same pid.
    started: float


class Crossing(Struct, frozen=True):
    """Links the records of one call or undo in several workspaces. Each of them has the same copy."""

    id: str
    roots: tuple[AbsolutePath, ...]


@record_type("turn.begin", announced=True)
class TurnBegan(Record, kw_only=True):
    turn: TurnId
    kind: TurnKind
    agent: str | None = None
    session: str | None = None
    label: str = ""
    # Set only if the prompt is longer than the label.
    prompt: str = ""
    head: Head | None = None
    process: Process | None = None
    partly_covered: bool = False
    # No prompt or command opened it: it groups changes or calls by `turn_gap_ms`.
    by_gap: bool = False
    # A call opened it, for a prompt that began in another workspace or whose first turn was ended early.
    continued: bool = False
    # Set when a wrapped command owns the turn.
    run: str | None = None
    command: str | None = None
    # Set on an `undo` turn.
    via: UndoCommand | None = None
    # Set on an undo of some hunks: the turn that they are from. Undoing the rest of that turn includes it.
    part_of: TurnId | None = None
    crossing: Crossing | None = None
    # How many secrets of each category were taken out of the label and the command.
    redactions: dict[str, int] = {}


@record_type("turn.end", announced=True)
class TurnEnded(Record, kw_only=True):
    turn: TurnId
    reason: EndReason
    # Replaces the label that the turn began with.
    label: str | None = None
    head: Head | None = None
    # "switch", "pull", "merge" or "rebase", if git brought in other commits meanwhile.
    brought_in: str | None = None
    exit_code: int | None = None
    redactions: dict[str, int] = {}


@record_type("turn.resume", announced=True)
class TurnResumed(Record, kw_only=True):
    """The agent went on with the same prompt after its stop. Another `turn.end` follows."""

    turn: TurnId


class NamedPath(Struct, omit_defaults=True):
    path: WorkspacePath
    # For a held path, what was there when the call began.
    entry: Entry | UnsetType | None = field(default=UNSET, name="held")


@record_type("call.begin")
class CallBegan(Record, kw_only=True):
    turn: TurnId
    call: str
    tool: str
    kind: CallKind
    paths: list[NamedPath] = []
    # For an `http` call, its address.
    command: str | None = None
    # The command's effects that restoring files cannot reverse.
    manual: list[str] = []
    # Of a shell command: the paths and globs that it plainly writes, and what it may change besides.
    writes: list[WorkspacePath] = []
    others: WriteScope = WriteScope.ANYWHERE
    # What those of its targets that the tree does not cover held when it began.
    saved: list[NamedPath] = []
    crossing: Crossing | None = None
    subagent: str = ""
    redactions: dict[str, int] = {}

    def object_names(self) -> Iterable[Digest]:
        return [named.entry.sha256 for named in self.paths + self.saved if isinstance(named.entry, File)]

    def kept_files(self) -> Iterable[tuple[str | None, KeptFile]]:
        return [each for named in self.saved for each in kept_among(named.path, named.entry)]


@record_type("call.hold")
class CallHeld(Record, kw_only=True):
    """More paths were held for a call that had begun, each just before it changed."""

    turn: TurnId
    # The `seq` of the call's `call.begin`, or for a wrapped command of its `turn.begin`.
    begin: int
    saved: list[NamedPath]

    def object_names(self) -> Iterable[Digest]:
        return [named.entry.sha256 for named in self.saved if isinstance(named.entry, File)]

    def kept_files(self) -> Iterable[tuple[str | None, KeptFile]]:
        return [each for named in self.saved for each in kept_among(named.path, named.entry)]


@record_type("call.end")
class CallEnded(Record, kw_only=True):
    turn: TurnId
    call: str
    # The `seq` of its `call.begin`.
    begin: int
    outcome: CallOutcome


@record_type("observe")
class Observed(Record, kw_only=True):
    """A call or a wrapped command that ran under the observer is over."""

    turn: TurnId
    # The `seq` of the call's `call.begin`. Null for a wrapped command.
    begin: int | None
    extent: ObservedExtent
    # Why it was not observed wholly.
    why: str = ""
    # The `command_digest`, if observing may have made the command fail. It is not observed again.
    hindered: str | None = None
    # It talked to a server, which may have changed things for it.
    has_asked_server: bool = False


@record_type("job.begin")
class JobBegan(Record, kw_only=True):
    """A subagent or a background command, which may outlast the agent's stop."""

    turn: TurnId
    job: str
    # The `seq` of a command's `call.begin`.
    call: int | None = None
    # Whether the agent will say when it ends.
    reported: bool = False
    process: Process | None = None


@record_type("job.end")
class JobEnded(Record, kw_only=True):
    turn: TurnId
    job: str


@record_type("takeback", announced=True)
class Takeback(Record, kw_only=True):
    """Which changes an undo dealt with, as ranges of `seq` with both ends included."""

    # The `undo` turn; null if nothing had to be written.
    turn: TurnId | None
    turns: list[TurnId]
    undone: list[tuple[int, int]]
    # Skipped because they cannot be undone. A plain `undo` does not come back to these.
    passed: list[tuple[int, int]] = []

    def subject(self) -> str | None:
        return self.turn or next(iter(self.turns), None)


@record_type("credit", announced=True)
class Credited(Record, kw_only=True):
    """Replaces the owners of some of a turn's changes, which are given as ranges of `seq`."""

    turn: TurnId
    changes: list[tuple[int, int]]
    cause: CreditCause
    # As in a `change`. Changes that are `returned` get back their owners from before they were claimed.
    open: list[int]
    guessed: list[int] = []


@record_type("label")
class Labelled(Record, kw_only=True):
    """`checkpoint --label` gave this moment a name."""

    label: str


@record_type("pin", announced=True)
class Pinned(Record, kw_only=True):
    turn: TurnId
    pinned: bool


@record_type("expiry", announced=True)
class Expired(Record, kw_only=True):
    """The records up to `through` are about to be dropped, but for those that are carried forward."""

    cause: ExpiryCause
    through: int
    # The checksum of the file of carried lines.
    carried: str
    # How many turns are dropped.
    turns: int
    # The highest turn number so far, so that none is ever used twice.
    last_turn: int
    # No change after this `seq` has ever been dropped.
    whole_after: int


@record_type("forget", announced=True)
class Forgotten(Record, kw_only=True):
    """The user erased the earlier content of `path`, the turns before `before`, or with neither, all."""

    path: WorkspacePath | None = None
    before: TurnId | None = None

    def state_key(self) -> str | None:
        # This record never expires, since a pinned turn that changed the path may outlive its segment.
        return None if self.path is None else f"forget {self.path}"


@record_type("repair")
class Repaired(Record, kw_only=True):
    """`fsck --repair` ran. Retention may now go on in spite of this damage to the journal."""

    # For each place, the `seq` of the last good record before it.
    damage: list[int]
    # How many objects were stored again.
    restored: int


def command_digest(command: str) -> str:
    return hashlib.sha256(" ".join(command.split()).encode(errors="surrogateescape")).hexdigest()[:16]


def as_ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    ranges: list[tuple[int, int]] = []
    for number in sorted(numbers):
        if ranges and number <= ranges[-1][1] + 1:
            ranges[-1] = (ranges[-1][0], number)
        else:
            ranges.append((number, number))
    return ranges
