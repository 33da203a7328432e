"""Messages that read history."""

from typing import Annotated, Literal

from msgspec import Meta, field

from turnback.protocol.audit import FindingInfo, Severity
from turnback.protocol.base import (
    AnyPath,
    Name,
    PagedParams,
    PagedResult,
    Result,
    TurnId,
    WithPath,
    WorkspaceParams,
)
from turnback.protocol.judge import Opinion

TurnKind = Literal["agent", "run", "outside", "undo", "apply", "check"]
# The turns that are an agent's work.
AGENT_KINDS: tuple[TurnKind, ...] = ("agent", "run", "apply")
CallKind = Literal["write", "delete", "shell", "http", "read", "other"]
# `lost`: the call never reported its end.
CallOutcome = Literal["ok", "failed", "denied", "interrupted", "lost"]
Attribution = Literal["named", "window", "unsure", "outside"]
EntryKind = Literal["file", "symlink", "dir", "unprotected"]

# A turn, a checkpoint's label, or a time such as "1h", "14:30" or "2026-12-24 14:30:00".
PointName = str


class TurnInfo(Result, kw_only=True):
    id: TurnId
    kind: TurnKind
    agent: str | None
    session: str | None
    label: str
    began_at: str
    ended_at: str | None
    files: int
    # Null when the turn is too large to count while you wait.
    additions: int | None
    deletions: int | None
    undone: bool
    partly_undone: bool = False
    # It began before the first snapshot was done, so only files that its calls named are sure to be in it.
    partly_covered: bool = False
    pinned: bool = False
    exit_code: int | None = None
    branch: str | None = None
    # In `log` and `show`: how many of its findings are not rejected, and the gravest of those.
    findings: int = 0
    severity: Severity | None = None
    # It has ended, and the rules have yet to see all of it. `audit` waits for them.
    audit_pending: bool = False
    # The first few of its changes to git, such as "deleted branch feat", and how many there are.
    git: list[str] = []
    git_changes: int = 0
    # It is undone, but for what it made or moved in git.
    stays_in_git: bool = False
    # The work that it destroyed and that has not been taken back: "deleted thesis.md (never committed)".
    lost: str = ""
    # Only in a `log` of several worktrees: the root of the one that has this turn.
    workspace: str | None = None


class TurnPrompt(Result, kw_only=True):
    """Tells the user which turn is meant."""

    id: TurnId
    # The agent, or else the kind of turn.
    by: str
    label: str
    began_at: str


class LogParams(PagedParams, kw_only=True):
    session: str | None = None
    path: AnyPath | None = None
    limit: Annotated[int, Meta(ge=1)] = 50
    # Times, between which the turns began.
    since: str | None = None
    until: str | None = None
    # Text in a prompt, label or command, in any case.
    grep: Annotated[str, Meta(max_length=4000)] | None = None
    # Text in a path that the turn changed, in either case of A to Z.
    path_part: Annotated[str, Meta(max_length=4000)] | None = None
    # Text that either `grep` or `path_part` would find, or a turn's id.
    search: Annotated[str, Meta(max_length=4000)] | None = None
    # Text that the turn added to a file or removed from one.
    pickaxe: Annotated[str, Meta(min_length=1, max_length=4000)] | None = None
    agent: Name | None = None
    # Leaves out `outside` turns that changed only git-ignored files, and counts them in `folded`.
    fold_ignored: bool = False
    # Also those of the repository's other watched worktrees, by time. There is no next page then.
    worktrees: bool = False


class LogResult(PagedResult, kw_only=True):
    workspace: str
    # A page holds `limit` turns, and never more than 1,000.
    turns: list[TurnInfo]
    folded: int = 0


class ChangeInfo(WithPath, kw_only=True):
    """What a turn did to one path, all told."""

    status: Literal["added", "modified", "deleted"]
    kind: EntryKind
    attribution: Attribution
    # The same in words: "edited by Claude", "changed while `make` ran".
    credit: str = ""
    # Null for binary, unprotected and git-ignored files, and when the turn is too large to count.
    additions: int | None = None
    deletions: int | None = None
    undone: bool = False
    ignored: bool = False
    # Such as "mode 644 -> 755", or why the path is not protected.
    note: str = ""


class GitChangeInfo(Result, kw_only=True):
    """What a turn did to one piece of git's state, all told."""

    # Relative to the workspace's root, or absolute.
    git_dir: str
    # Such as `HEAD`, `refs/heads/main` or `stash:COMMIT`. `.` is the whole repository or worktree.
    name: str
    status: Literal["added", "modified", "deleted"]
    # In git's words: "2 commits on main".
    summary: str
    attribution: Attribution
    credit: str = ""
    # The turn destroyed it, so a plain undo puts it back. Other changes are undone only with `git`.
    destroyed: bool = False
    undone: bool = False


ObservedExtent = Literal["whole", "part", "none"]


class ObservedInfo(Result, kw_only=True):
    """How much of a command the observer saw."""

    extent: ObservedExtent = "none"
    # Why not all of it.
    why: str = ""


class CallInfo(Result, kw_only=True):
    id: str
    tool: str
    kind: CallKind
    paths: list[str]
    command: str | None
    began_at: str
    # Null while the call is open.
    outcome: CallOutcome | None
    observed: ObservedInfo = field(default_factory=ObservedInfo)


class ShowParams(PagedParams, kw_only=True):
    # Default: the latest turn.
    turn: TurnId | None = None


class ShowResult(PagedResult, kw_only=True):
    workspace: str
    turn: TurnInfo
    # Up to 4,000 characters, where the label is only its start.
    prompt: str = ""
    changes: list[ChangeInfo]
    # On the first page only.
    calls: list[CallInfo]
    # Of the command that a `run` turn or a task's round wraps.
    observed: ObservedInfo = field(default_factory=ObservedInfo)
    findings: list[FindingInfo] = []
    git: list[GitChangeInfo] = []
    # The paths whose changes the user has claimed from it, with `mine`.
    claimed: list[WithPath] = []
    # The judge's latest.
    opinion: Opinion | None = None


class MineParams(WorkspaceParams, kw_only=True):
    turn: TurnId
    # Files or folders.
    paths: Annotated[list[AnyPath], Meta(min_length=1)]
    # Gives the changes that were claimed back to the turn.
    reverse: bool = False


class MineResult(Result, kw_only=True):
    turn: TurnId
    paths: list[WithPath]
    # The turn that has these changes now.
    now_in: TurnId


class DiffParams(PagedParams, kw_only=True):
    # "T3" or "T3..T7", both ends included; from a time or label, all since.
    # Default: the latest turn that changed something.
    turns: str | None = None
    # Compares two attempts: from the tree as `turns` left it, to the tree as this turn did.
    # Either may be in a sibling worktree, as in "try:T3".
    against: str | None = None
    # Only this session's or agent's turns; of all, if `turns` is not given.
    session: str | None = None
    agent: Name | None = None
    paths: list[AnyPath] = []
    # Give binary files as patches that `git apply` takes, rather than as a one-line notice.
    binary: bool = True


class DiffResult(PagedResult, kw_only=True):
    turns: list[TurnId]
    # A piece of the patch. `patch_b64` holds its bytes when they are not UTF-8.
    patch: str
    patch_b64: str | None = None
    # The paths whose patches start in this piece, including those that a patch cannot express.
    changes: list[ChangeInfo]
    # How a time or a label was resolved.
    notes: list[str] = []


class DiffFileParams(WorkspaceParams, kw_only=True):
    turn: TurnId
    path: AnyPath


class DiffFileResult(WithPath, kw_only=True):
    """The two sides that `diff` compares, for a diff viewer. Each is 4 MiB at most, and empty if absent."""

    before_b64: str
    # Without the edits that others made during the turn, where those can be left out.
    after_b64: str


class CatParams(PagedParams, kw_only=True):
    """One of `before` and `after` is needed."""

    path: AnyPath
    before: PointName | None = None
    after: PointName | None = None
    # Give the piece as `text` too. A connection with an agent's rights gets only that, masked.
    text: bool = False


class CatResult(WithPath, kw_only=True):
    next_cursor: str | None = None
    kind: EntryKind
    size: int
    # A piece of the file's content, or a symlink's target.
    content_b64: str
    text: str | None = None
