"""Messages of `log.paths` and `log.sessions`."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.base import PagedParams, PagedResult, Result, WithPath, WorkspaceParams
from turnback.protocol.history import TurnInfo


class LogPathsParams(PagedParams, kw_only=True):
    # Only paths that hold this text, in any case.
    search: str = ""
    # Only files that are gone now.
    deleted: bool = False
    limit: Annotated[int, Meta(ge=1, le=200)] = 40


class ChangedPath(WithPath, kw_only=True):
    """A file, with its latest change and the turn that made it."""

    status: Literal["added", "modified", "deleted"]
    turn: TurnInfo


class LogPathsResult(PagedResult, kw_only=True):
    # The latest change first.
    files: list[ChangedPath]


class LogSessionsParams(WorkspaceParams, kw_only=True):
    # Whole ids.
    sessions: Annotated[list[str], Meta(max_length=1000)]


class LogSessionsResult(Result, kw_only=True):
    # The earliest turn that is kept of each, which has its agent, first prompt and start.
    first_turns: list[TurnInfo]
