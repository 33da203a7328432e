"""Messages of `task`."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.audit import FindingInfo
from turnback.protocol.base import Name, PagedParams, PagedResult, Result, TurnId, WithPath, WorkspaceParams
from turnback.protocol.evidence import AuditVerdict, FinalStatus, RoundRole, StopReason, VerificationStatus
from turnback.protocol.excerpts import ExcerptParams
from turnback.protocol.judge import Opinion
from turnback.protocol.undo import Report

RoundStatus = Literal["running", "done", "timeout", "failed", "cancelled", "interrupted"]
# `applied_unverified`: its checks in the workspace were cut short by a crash.
WorktreeStatus = Literal[
    "active", "applied", "applied_unverified", "rolled_back", "rollback_failed", "discarded"
]
# Where its work is. `gone`: its worktree was removed, and not by `task discard`.
TaskState = Literal[
    "running",
    "unchanged",
    "in_worktree",
    "in_workspace",
    "partly_undone",
    "undone",
    "discarded",
    "gone",
    "expired",
]
TaskAction = Literal[
    "cancel", "dismiss", "trust", "verify", "apply", "undo", "discard", "export", "run_again"
]
MAX_ITERATIONS = 20


class TaskRound(Result, kw_only=True):
    iteration: int
    role: RoundRole
    status: RoundStatus = "running"
    # In the task's `root`. A hooked agent's own turns come after the one that wraps it.
    turns: list[TurnId] = []
    exit_code: int | None = None
    verification_status: VerificationStatus = "missing"
    audit_verdict: AuditVerdict = "pass"
    fail_checks: list[str] = []
    warn_checks: list[str] = []
    # The judge's, on the task's work after this round.
    opinion: Opinion | None = None
    next_action: str = ""


class Routing(Result, kw_only=True):
    requested_agent: str
    selected_agent: str
    reason: str
    # Whether `auto` found no route that it could take.
    fallback: bool


class TaskWorktree(Result, kw_only=True):
    path: str
    status: WorktreeStatus = "active"
    # In the workspace.
    applied_turn: TurnId | None = None
    # Earlier applies of it.
    earlier_turns: list[TurnId] = []


class TaskFile(WithPath, kw_only=True):
    status: Literal["added", "modified", "deleted"]
    # The approved findings that allow the change.
    allowed_by: list[str] = []


class ApprovedFinding(Result, kw_only=True):
    finding: str
    fingerprint: str
    rule: str
    path: str | None
    message: str
    outcome: Literal["fixed", "skipped", "blocked"] | None = None
    reason: str = ""


class TaskEnding(Result, kw_only=True):
    final_status: FinalStatus
    stop_reason: StopReason


class TaskOutput(Result, kw_only=True):
    """The end of what was printed, redacted."""

    # `apply`: by its checks in the workspace.
    by: Literal["agent", "checks", "apply"]
    # Null for an apply.
    iteration: int | None
    text: str


class TaskInfo(Result, kw_only=True):
    id: str
    lineage_id: str
    goal: str
    created_at: str
    updated_at: str
    # Its verdict as of now. Both are null while it runs.
    final_status: FinalStatus | None = None
    stop_reason: StopReason | None = None
    next_action: str = ""
    # How its loop ended, which never changes.
    result: TaskEnding | None = None
    state: TaskState = "running"
    # What can be done with it now, and which of those `next_action` advises.
    actions: list[TaskAction] = []
    advised: TaskAction | None = None
    # Why work that waits in its worktree cannot be applied.
    obstacle: str | None = None
    # The turns that hold its work in the workspace.
    undo_turns: list[TurnId] = []
    agent_routing: Routing
    scope: list[str] = []
    max_iterations: int
    # The workspace that the agent works in.
    root: str
    worktree: TaskWorktree | None = None
    rounds: list[TaskRound] = []
    # The first 200.
    files: list[TaskFile] = []
    files_count: int = 0
    approvals: list[ApprovedFinding] = []
    warnings: list[str] = []
    errors: list[str] = []


class TaskResult(TaskInfo, kw_only=True):
    # Those of the task's work, with their ids in `root`. The 100 gravest.
    findings: list[FindingInfo] = []
    # The end of what the agent last printed, redacted.
    output: str = ""
    # Likewise for its latest checks. Both grow while it runs.
    check_output: str = ""
    # These two are given only with `in_full`. The goal is null if only its start was kept.
    outputs: list[TaskOutput] = []
    whole_goal: str | None = None
    # Secrets were masked in the goal, so it is not what the agent was given.
    is_goal_masked: bool = False


class AgentsParams(WorkspaceParams, kw_only=True):
    # The caller's. Only allowed variables reach an agent, and none is stored.
    environment: dict[str, str] = {}


class AgentInfo(Result, kw_only=True):
    name: str
    installed: bool
    source: Literal["preset", "settings"]
    command: list[str]


class AgentsResult(Result, kw_only=True):
    agents: list[AgentInfo]
    can_use_worktree: bool = False


class TaskRunParams(AgentsParams, kw_only=True):
    goal: Annotated[str, Meta(max_length=20_000)] = ""
    agent: Name = "auto"
    # Globs from the workspace's root, or absolute paths in it.
    scope: Annotated[list[Annotated[str, Meta(min_length=1, max_length=1000)]], Meta(max_length=200)] = []
    worktree: bool = False
    findings: bool = False
    max_iterations: Annotated[int, Meta(ge=1, le=MAX_ITERATIONS)] | None = None
    timeout_s: Annotated[float, Meta(gt=0, le=24 * 3600)] | None = None
    # False answers as soon as it has started.
    wait: bool = True
    # While waiting, send `task.progress {id, message}` and `task.output {id, text}` notifications.
    progress: bool = False


class TaskParams(WorkspaceParams, kw_only=True):
    # Its id or its lineage's. Default: the latest.
    task: Name | None = None


class TaskShowParams(TaskParams, kw_only=True):
    # How long to wait for its end.
    wait_s: Annotated[float, Meta(ge=0)] = 0
    in_full: bool = False
    progress: bool = False


class TaskDiffParams(ExcerptParams, kw_only=True):
    task: Name | None = None
    # Only this file, as the result spells it.
    path: str | None = None


class TaskListParams(PagedParams, kw_only=True):
    limit: Annotated[int, Meta(ge=1, le=100)] = 20
    # Only those that have not ended.
    running: bool = False


class TaskListResult(PagedResult, kw_only=True):
    # The latest first.
    tasks: list[TaskInfo]


class TaskApplyParams(TaskParams, kw_only=True):
    """With a `cursor`, the call only gives the next page of an earlier report."""

    cursor: str | None = None
    dry_run: bool = False
    plan_id: str | None = None
    # As for `undo`.
    diffs: bool = False
    diffed_files: Annotated[int, Meta(ge=0)] | None = None
    reveal: bool = False
    # Send `check.begin` and `check.output` notifications.
    progress: bool = False


class ApplyReport(Report, kw_only=True):
    """`turn` is the new `apply` turn, and `rewound` counts the files that it writes."""

    id: str
    final_status: FinalStatus | None
    stop_reason: StopReason | None
    # Those that passed in the workspace afterwards.
    checks: list[str] = []
