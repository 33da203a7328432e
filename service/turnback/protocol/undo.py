"""Messages of `undo`, `rewind`, `redo` and `restore`.

A dry run always answers with a report, whose `stops` say what would stop it. A real call that is stopped
answers with an error of kind `conflict`, which carries the report as `data.report`.
"""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.base import AnyPath, PagedParams, PagedResult, Result, TurnId, WithPath
from turnback.protocol.excerpts import DiffHunk, Withheld
from turnback.protocol.history import Attribution, PointName, TurnPrompt

OnConflict = Literal["stop", "skip", "overwrite"]
OnUnsure = Literal["stop", "include", "skip"]
Scope = Literal["session", "agents", "everyone"]
# Applying a task has `update` and `create` where an undo has `restore` and `recreate`.
Action = Literal[
    "restore", "recreate", "update", "create", "delete", "rename", "merge", "overwrite", "chmod", "none"
]
# What the plan does with a path: it writes it, goes on without it, or stops because of it.
Status = Literal["rewound", "skipped", "conflict"]
# Where that leaves the change. `left` is at the user's request, and `derived` follows from something else.
ChangeOutcome = Literal["taken_back", "already", "left", "derived", "not_back"]


class PlanParams(PagedParams, kw_only=True):
    """With a `cursor`, the call only gives the next page of an earlier report."""

    dry_run: bool = False
    plan_id: str | None = None
    paths: list[AnyPath] = []
    # These files and folders are left as they are.
    keep: list[AnyPath] = []
    conflicts: OnConflict = "stop"
    unsure: OnUnsure = "stop"
    ignore_head: bool = False
    # Also takes back what the turns made or moved in git. What they destroyed there always comes back.
    git: bool = False
    # Give each file's `hunks`. Those of credentials are withheld, unless `reveal`.
    diffs: bool = False
    reveal: bool = False
    # With `diffs`: only for this many of the `details`.
    diffed_files: Annotated[int, Meta(ge=0)] | None = None
    # Send `progress` notifications with `step`, `done` and `total`.
    progress: bool = False


class UndoParams(PlanParams, kw_only=True):
    # Each is "T3" or "T3..T7".
    turns: list[str] = []
    # Only this call: the agent's id for it, or its turn and position, as in "T3.2".
    call: Annotated[str, Meta(min_length=1, max_length=1000)] | None = None
    # Each is "PATH:LINE", for a line of the file as it is now. Only these are taken back, and `paths`.
    hunks: list[Annotated[str, Meta(pattern=r"^[^\x00]+:[0-9]{1,9}$")]] = []


class RewindParams(PlanParams, kw_only=True):
    turn: PointName | None = None
    all: bool = False
    scope: Scope = "session"


class RedoParams(PlanParams, kw_only=True):
    pass


class RestoreParams(PlanParams, kw_only=True):
    paths: Annotated[list[AnyPath], Meta(min_length=1)]
    # Without it, the paths must be deleted ones, and come back as they last were.
    before: PointName | None = None


class PlanHunk(DiffHunk, kw_only=True):
    """From what the file holds now to what it would hold."""

    # Names it in `hunks`.
    line: int


class Detail(WithPath, kw_only=True):
    action: Action
    status: Status
    outcome: ChangeOutcome
    # For a `rename`: the name that the file gets.
    to: WithPath | None = None
    message: str = ""
    attribution: Attribution | None = None
    # The same in words: "edited by Claude".
    credit: str = ""
    # Its `status` is `conflict` only because it is unsure who changed it.
    unsure: bool = False
    # It changed while an unknown program ran that did not name it, so it may be the user's work.
    presumed: bool = False
    # A cache, build output or installed dependencies, of which no copy is kept.
    derived: bool = False
    # With `diffs`. `withheld` says why there are none.
    hunks: list[PlanHunk] | None = None
    # For a conflict: the lines that clash, from what the turns left to what is there now.
    clash: list[DiffHunk] | None = None
    # Which of the turns those lines are from.
    blocked_turn: TurnId | None = None
    withheld: Withheld | None = None


class GitDetail(Result, kw_only=True):
    """What becomes of one piece of git's state. `git_dir` and `name` are as in `show`."""

    git_dir: str
    name: str
    # Such as "branch feat".
    subject: str
    action: Action
    status: Status
    outcome: ChangeOutcome
    message: str = ""
    attribution: Attribution | None = None
    credit: str = ""
    unsure: bool = False


class Stop(Result, kw_only=True):
    """Why nothing is written, and how to get past that."""

    kind: Literal["conflict", "unsure", "head", "damaged", "open", "missed", "later_prompt"]
    message: str
    hints: list[str]


class ManualEffect(Result, kw_only=True):
    """Something that a turn did and that files cannot reverse."""

    turn: TurnId
    tool: str
    message: str
    command: str | None = None


class Report(PagedResult, kw_only=True):
    plan_id: str
    dry_run: bool
    # False if something that was asked for is not back, or if the plan is stopped.
    complete: bool = True
    # Set if no turn was named and the latest is in a linked worktree. `turn` and `turns` are then that one's.
    worktree: str | None = None
    # The new `undo` turn; null if there is none.
    turn: TurnId | None
    # The turns that are taken back, newest first.
    turns: list[TurnId]
    # These four count files. `skipped` are those that are not back or were left, and `failed` is always 0.
    rewound: int = 0
    skipped: int = 0
    failed: int = 0
    conflicts: int = 0
    # These two count things in git as well.
    not_back: int = 0
    left: int = 0
    # If something is not back: whole commands to go on with.
    hints: list[str] = []
    # Conflicts come first, then what is not back.
    details: list[Detail]
    manual: list[ManualEffect]
    stops: list[Stop]
    notes: list[str]
    git: list[GitDetail] = []
    # What the turns did to git that only `git` takes back.
    git_left: list[str] = []
    # Of the first five of `turns`.
    prompts: list[TurnPrompt] = []
