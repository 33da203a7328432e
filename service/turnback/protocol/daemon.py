"""Messages about the daemon itself and the workspaces that it watches."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.base import AbsolutePath, Name, Params, Result, WithPath, WorkspaceParams
from turnback.protocol.base import Problem as Problem
from turnback.protocol.history import TurnInfo


class HelloParams(Params, kw_only=True):
    # From then on the connection has an agent's rights, and its answers are redacted.
    as_agent: Name | None = None
    # Whose settings `mcp_max_bytes` comes from.
    workspace: AbsolutePath | None = None
    # The caller's `TZ`, in which the times that it names are read.
    timezone: Name | None = None
    # The pid of a process whose request the caller passes on. `agent` is then set if either is an agent's.
    relays_for: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None


class HelloResult(Result, kw_only=True):
    version: str
    protocol: int
    capabilities: list[str]
    pid: int
    # The agent that the caller counts as. Null for the user.
    agent: str | None = None
    # Given with `as_agent`.
    mcp_max_bytes: int | None = None


class StopParams(Params, kw_only=True):
    # Refuse while a wrapped command, a check or a task is running.
    if_idle: bool = False


class StopResult(Result, kw_only=True):
    pid: int


class WatchParams(WorkspaceParams, kw_only=True):
    # Where the project was before. Its history moves here.
    moved_from: AbsolutePath | None = None
    # Send `progress {files, bytes}` notifications while the first snapshot is taken.
    progress: bool = False


class WatchResult(Result, kw_only=True):
    workspace: str
    files: int
    already_watched: bool = False
    unprotected_count: int = 0
    problems: list[Problem] = []


class UnwatchParams(WorkspaceParams, kw_only=True):
    # If its folder no longer exists, drop its history too. The next collection frees the content.
    drop_if_gone: bool = False


class UnwatchResult(Result, kw_only=True):
    workspace: str
    files: int


class StatusParams(Params, kw_only=True):
    workspace: AbsolutePath | None = None


class DaemonStatus(Result, kw_only=True):
    pid: int
    socket: str
    version: str
    started_at: str
    log_file: str
    disk_bytes: int
    max_size: int
    # The part of `disk_bytes` that saved large files hold.
    large_file_bytes: int = 0
    # Not part of `disk_bytes`: they take only the room that nothing else needs.
    spare_copy_bytes: int = 0


class UnprotectedPath(WithPath, kw_only=True):
    reason: str


WorkspaceState = Literal["starting", "watching", "sleeping", "deleted", "offline", "failed", "unwatched"]


class WorkspaceSummary(Result, kw_only=True):
    root: str
    state: WorkspaceState
    files: int


class WorkspaceStatus(WorkspaceSummary, kw_only=True):
    watcher: str
    journal_dir: str
    turns: int
    open_turns: list[TurnInfo]
    # At most 1,000, the least expected first. `unprotected_count` is the true number.
    unprotected: list[UnprotectedPath]
    unprotected_count: int
    # How many hunks wait for `review`. Null if too much has changed to count while you wait.
    unreviewed: int | None = None


class TelemetryStatus(Result, kw_only=True):
    # The collector's scheme, host and port; null if nothing can be sent.
    endpoint: str | None
    # When it was turned on.
    since: str
    # How many journal records, of all workspaces, wait to be sent.
    backlog: int
    # Since the daemon started.
    last_sent_at: str | None


class StatusResult(Result, kw_only=True):
    daemon: DaemonStatus
    # Null when the request names no workspace, or a folder that is not in one.
    workspace: WorkspaceStatus | None
    workspaces: list[WorkspaceSummary]
    problems: list[Problem]
    # Null while it is off.
    telemetry: TelemetryStatus | None = None


class SubscribeParams(Params, kw_only=True):
    workspace: AbsolutePath | None = None
    # First replay the workspace's events that come after this `seq`.
    since: Annotated[int, Meta(ge=0)] | None = None


class SubscribeResult(Result, kw_only=True):
    # The workspace's latest `seq`; null when subscribed to all workspaces.
    seq: int | None
