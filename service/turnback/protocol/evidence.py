"""Messages about evidence packs, and the parts of a pack that listings share."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from turnback.protocol.base import (
    AbsolutePath,
    Name,
    PagedParams,
    PagedResult,
    Result,
    TurnId,
    WorkspaceParams,
)

FinalStatus = Literal["accepted", "needs_fix", "blocked", "failed"]
StopReason = Literal[
    "success",
    "verification_failed",
    "max_iterations_reached",
    "high_risk_blocked",
    "policy_blocked",
    "user_confirmation_required",
    "agent_timeout",
    "no_progress",
    "no_changes",
    "agent_failed",
    "cancelled",
    "interrupted",
]
# The worst state among the relevant checks; `absent` if there is none.
VerificationStatus = Literal["passed", "failed", "stale", "missing", "absent"]
AuditVerdict = Literal["pass", "warn", "fail"]
RoundRole = Literal["main", "fix_tests", "cleanup"]
ExportStatus = Literal["pending", "exported", "failed"]


class Round(Result, kw_only=True):
    """One iteration of a task."""

    iteration: int
    task_id: str
    role: RoundRole
    status: str
    terminal: bool
    verification_status: VerificationStatus
    audit_verdict: AuditVerdict
    fail_checks: list[str]
    warn_checks: list[str]
    next_action: str


class ListedRound(Round, kw_only=True):
    acceptance_status: FinalStatus
    final_recommended_next_action: str


class DirectSession(Result, kw_only=True):
    """Work outside a task. Its commands are the relevant checks."""

    session_id: str
    verification_status: VerificationStatus
    audit_verdict: AuditVerdict
    passed: bool
    command_count: int
    passed_commands: int
    failed_commands: int


class TaskCounts(Result, kw_only=True):
    main: int
    fix: int
    cleanup: int
    direct_sessions: int


class VerificationSummary(Result, kw_only=True):
    latest_status: VerificationStatus
    passed: bool


class Worktree(Result, kw_only=True):
    isolation_mode: Literal["current_repo", "worktree"] = "current_repo"
    status: str = "not_used"


class SelectedAgent(Result, kw_only=True):
    selected_agent: str


class Share(Result, kw_only=True):
    """A part of a diff. `user` is all that was seen with no agent at work, and `unseen` has no record."""

    kind: Literal["agent", "command", "user", "unseen"]
    name: str
    additions: int
    deletions: int
    files: int


class LineageSummary(Result, kw_only=True):
    lineage_id: str
    goal: str
    final_status: FinalStatus
    stop_reason: StopReason
    iterations_count: int
    task_counts: TaskCounts
    verification: VerificationSummary
    worktree: Worktree
    agent_routing: SelectedAgent | None
    warnings_count: int
    errors_count: int
    truncated: bool
    title: str | None = None
    # Of a range of commits, its last. Otherwise HEAD when the work ended.
    commit: str | None = None
    agents: list[str] = []
    # Only for a range of commits. The largest first.
    shares: list[Share] = []


class ListedLineage(LineageSummary, kw_only=True):
    # What to give `export`: one of these two is set.
    target: str | None
    session: str | None
    first_turn: TurnId
    last_turn: TurnId
    updated_at: str
    next_action: str
    # For a task, where its work is now.
    task_state: str | None = None
    direct_verification: list[DirectSession]
    rounds: list[ListedRound]
    # `pending` also if the pack is gone, or the lineage or its verdict has changed since.
    export_status: ExportStatus
    evidence_json_exists: bool
    evidence_md_exists: bool
    exported_at: str | None
    path: str | None


class ExportTraceParams(WorkspaceParams, kw_only=True):
    # A turn, a task, or a range of turns or commits. With neither this nor `session`: the latest work.
    target: Name | None = None
    session: Name | None = None


class ExportTraceResult(Result, kw_only=True):
    # In the format of Agent Trace 0.1.0.
    record: dict[str, Any]


class ExportParams(ExportTraceParams, kw_only=True):
    # Default: the subject of a range's first commit.
    title: Annotated[str, Meta(max_length=1000)] | None = None
    # The pack's own folder. It must be new, empty or an earlier pack.
    out: AbsolutePath | None = None
    max_items: Annotated[int, Meta(ge=1, le=50)] = 12


class ExportResult(LineageSummary, kw_only=True):
    path: str
    files: list[str]
    key_id: str
    next_action: str


class ExportListParams(PagedParams, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=200)] = 20
    # Only the lineage with this id.
    lineage: Name | None = None


class ExportListResult(PagedResult, kw_only=True):
    # The latest first.
    lineages: list[ListedLineage]


class ExportReadParams(WorkspaceParams, kw_only=True):
    lineage: Name


class ExportReadResult(Result, kw_only=True):
    path: str
    # Whether it is unchanged, and signed with this user's key.
    ok: bool
    faults: list[str]
    # The text of each file, by name.
    files: dict[str, str]


class PublicKeyResult(Result, kw_only=True):
    # PEM.
    public_key: str
    key_id: str
