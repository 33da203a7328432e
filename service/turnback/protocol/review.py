"""Messages of `review`, `review.keep` and `review.undo`."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.audit import FindingInfo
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
from turnback.protocol.excerpts import DiffHunk, Withheld
from turnback.protocol.history import PointName, TurnPrompt

# `edited` is some lines of a file. `replaced` is all of one that has no lines. The others are as they say.
HunkKind = Literal["edited", "added", "deleted", "replaced", "renamed", "mode"]
HunkIds = Annotated[list[str], Meta(min_length=1)]


class ReviewParams(PagedParams, kw_only=True):
    # Default: where the user left off, or else the last commit.
    since: PointName | None = None
    # Only the hunks that this session or agent had a part in, at or below these paths, or with these ids.
    session: str | None = None
    agent: Name | None = None
    paths: list[AnyPath] = []
    ids: list[str] = []
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000
    # Give each hunk's `diff`, of at most `max_lines`. Those of credentials are withheld, unless `reveal`.
    diffs: bool = False
    max_lines: Annotated[int, Meta(ge=1, le=5000)] = 200
    reveal: bool = False


class ReviewHunk(WithPath, kw_only=True):
    # It stays the same until someone edits the hunk itself.
    id: str
    # Where it begins in the file as it is now. For a removal, the line after it.
    line: int
    # Oldest first.
    turns: list[TurnId]
    kind: HunkKind
    additions: int
    deletions: int
    renamed_from: WithPath | None = None
    # Such as "mode 644 -> 755".
    note: str = ""
    # It changed while an agent worked, but may be the user's.
    unsure: bool = False
    # The work that it destroyed, in words.
    lost: str = ""
    # Of its turns, in its file.
    findings: list[FindingInfo] = []
    # It is in a lock file or a generated one.
    folded: bool = False
    diff: DiffHunk | None = None
    more_lines: int = 0
    withheld: Withheld | None = None


class ReviewResult(PagedResult, kw_only=True):
    workspace: str
    # In words: "the last commit".
    since: str
    # Losses come first, then files with findings, and folded ones last.
    hunks: list[ReviewHunk]
    total: int
    # Those that this page's hunks name.
    turns: list[TurnPrompt]


class ReviewKeepParams(WorkspaceParams, kw_only=True):
    ids: HunkIds
    # As when they were listed.
    since: PointName | None = None


class ReviewKeepResult(Result, kw_only=True):
    kept: int
    # How many are still to be reviewed.
    left: int


class ReviewUndoParams(PagedParams, kw_only=True):
    """The others are as for `undo`."""

    ids: HunkIds
    since: PointName | None = None
    dry_run: bool = False
    plan_id: str | None = None
    diffs: bool = False
    diffed_files: Annotated[int, Meta(ge=0)] | None = None
    reveal: bool = False
