"""Messages of `blame`, `bisect` and `extract`."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.base import (
    LONGEST_PATH,
    AbsolutePath,
    AnyPath,
    Result,
    TurnId,
    WithPath,
    WorkspaceParams,
)
from turnback.protocol.history import ChangeInfo, PointName, TurnInfo, TurnPrompt

Argument = Annotated[str, Meta(max_length=4 * LONGEST_PATH, pattern=r"^[^\x00]*$")]


class BlameParams(WorkspaceParams, kw_only=True):
    path: AnyPath
    # Give each line's text too.
    text: bool = False


class BlamedLine(Result, kw_only=True):
    # Counted from 1.
    line: int
    # Null for a line that is older than the history.
    turn: TurnId | None
    text: str | None = None


class BlameResult(WithPath, kw_only=True):
    lines: list[BlamedLine]
    # Those that `lines` names, newest first.
    turns: list[TurnPrompt]


class BisectParams(WorkspaceParams, kw_only=True):
    """The command runs in the copy of the folder that `workspace` names."""

    # A program and its arguments, or one line of shell.
    command: Annotated[list[Argument], Meta(min_length=1)]
    # It passed after this. Default: at the start of the history.
    good: PointName | None = None
    # It fails after this. Default: now.
    bad: PointName | None = None
    environment: dict[str, str] = {}
    # A run that takes longer has failed.
    timeout_s: Annotated[float, Meta(gt=0, le=86_400)] = 1800
    # Send `bisect.progress` notifications, each with a `message`.
    progress: bool = False


class BisectRun(Result, kw_only=True):
    # Such as "after T7".
    at: str
    verdict: Literal["good", "bad", "skip"]
    # Null after a timeout.
    exit_code: int | None
    output: str


class BisectResult(Result, kw_only=True):
    # Null if skipped runs leave several `suspects`.
    first_bad: TurnId | None
    turn: TurnInfo | None
    changes: list[ChangeInfo]
    suspects: list[TurnId]
    runs: list[BisectRun]


class ExtractParams(WorkspaceParams, kw_only=True):
    """One of `before` and `after` is needed."""

    # A folder that is new or empty.
    directory: AbsolutePath
    before: PointName | None = None
    after: PointName | None = None
    paths: list[AnyPath] = []


class LeftOut(WithPath, kw_only=True):
    reason: str


class ExtractResult(Result, kw_only=True):
    directory: str
    # Such as "before T7".
    at: str
    files: int
    # The first 1,000 paths of which there is no copy.
    left_out: list[LeftOut]
    notes: list[str]
