"""The JSON files of a pack. Their names and fields are those of PatchWarden's Evidence Pack v2."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from turnback.protocol.checks import CheckState
from turnback.protocol.content import Content
from turnback.protocol.evidence import (
    AuditVerdict,
    DirectSession,
    FinalStatus,
    LineageSummary,
    Round,
    RoundRole,
    StopReason,
    VerificationStatus,
    VerificationSummary,
    Worktree,
)
from turnback.protocol.judge import JudgeVerdict
from turnback.protocol.tasks import Routing
from turnbackd.evidence.lineage import FileStatus

RiskSeverity = Literal["high", "medium", "low"]


class Risk(Struct, kw_only=True):
    source: Literal["round", "lineage"]
    task_id: str | UnsetType = UNSET
    severity: RiskSeverity
    category: Literal["fail_check", "warn_check", "warning"]
    detail: str


class BySeverity(Struct):
    high: int
    medium: int
    low: int


class Risks(Struct, kw_only=True):
    risks: list[Risk]
    count: int
    by_severity: BySeverity
    truncated: bool


class RoundRecord(Struct, kw_only=True, tag_field="source", tag="round"):
    task_id: str
    role: RoundRole
    verification_status: VerificationStatus
    audit_verdict: AuditVerdict
    passed: bool


class SessionRecord(DirectSession, kw_only=True, tag_field="source", tag="direct_session"):
    pass


class Tally(Struct):
    total: int
    passed: int
    failed: int


class PackedCheck(Struct, kw_only=True):
    id: str
    command: str
    state: CheckState
    fresh: bool
    last_run_at: str | None
    run_by: str | None = None


class ModelOpinion(Struct, kw_only=True):
    """What a model made of some turns. It proves nothing."""

    turns: list[str]
    model: str
    verdict: JudgeVerdict
    probabilities: dict[str, float]
    # Some of the work was left out for room.
    partial: bool
    # The work has changed since.
    stale: bool


class Verifications(Struct, kw_only=True):
    records: list[RoundRecord | SessionRecord]
    count: int
    summary: Tally
    latest_status: VerificationStatus
    overall_passed: bool
    checks: list[PackedCheck]
    truncated: bool
    model_opinions: list[ModelOpinion] | UnsetType = UNSET


class FileStat(Struct, kw_only=True):
    path: str
    old_path: str | UnsetType = UNSET
    status: FileStatus
    additions: int
    deletions: int
    binary: bool
    task_id: str | None


class Totals(Struct):
    additions: int
    deletions: int


class Diffstat(Struct, kw_only=True):
    files: list[FileStat]
    count: int
    totals: Totals
    truncated: bool


class System(Struct):
    platform: str
    arch: str


class Attestation(Struct, kw_only=True):
    patchwarden_version: None
    node_version: None
    package_version: str
    turnback_version: str
    python_version: str
    commit: str
    os: System
    tool_profile: str
    schema_epoch: str
    generated_at: str


class Redaction(Struct, kw_only=True):
    category: str
    reason: str
    count: int
    by_source: dict[str, int]


class Redactions(Struct, kw_only=True):
    redactions: list[Redaction]
    total_redacted: int
    bounded: bool
    note: str


class Tasks(Struct, kw_only=True):
    main: str | None
    fix: list[str]
    cleanup: list[str]
    direct_sessions: list[DirectSession]


class LineageDetail(Struct, kw_only=True):
    lineage_id: str
    goal: str
    repo_path: str
    created_at: str
    updated_at: str
    final_status: FinalStatus
    stop_reason: StopReason
    next_action: str
    tasks: Tasks
    worktree: Worktree
    agent_routing: Routing | None
    verification: VerificationSummary
    rounds: list[Round]
    warnings: list[str]
    errors: list[str]
    truncated: bool


class PackPolicy(Struct, kw_only=True):
    valid: bool
    issue_count: int
    release_readiness: None


class Catalog(Struct, kw_only=True):
    server_version: str
    schema_epoch: str
    tool_profile: str
    tool_count: int
    tool_manifest_sha256: str


class ReviewShare(Struct, kw_only=True):
    """The lines that agents added or removed: those that the author kept in a review, and the rest."""

    kept_lines: int = 0
    unreviewed_lines: int = 0


class FileNames(Struct, kw_only=True):
    json: str
    markdown: str
    risk: str
    verify: str
    diffstat: str
    lineage: str
    attestation: str
    redactions: str


class Evidence(Struct, kw_only=True):
    evidence_pack_id: str
    lineage_id: str
    generated_at: str
    path: str
    files: FileNames
    lineage: LineageDetail
    policy: PackPolicy
    catalog: Catalog
    not_seen: list[str]
    omitted: list[str]
    next_action: str
    bounded: bool
    review: ReviewShare | UnsetType = UNSET


class FileHashes(Struct, kw_only=True):
    path: str
    before: str | None
    after: str | None
    withheld: bool


class Span(Struct, kw_only=True):
    first_turn: str | None
    last_turn: str | None
    turns: int
    first_seq: int
    head_seq: int
    head_sha256: str | None


class Predicate(Struct, kw_only=True):
    lineage_id: str
    final_status: FinalStatus
    generated_at: str
    journal: Span
    changes: list[FileHashes]
    change_count: int
    truncated: bool
    title: str | None = None
    commit: str | None = None
    agents: list[str] = []
    content: Content | None = None


# What docs/schemas/ describes.
DOCUMENTS: dict[str, type[Struct]] = {
    "evidence": Evidence,
    "risk": Risks,
    "verify": Verifications,
    "diffstat": Diffstat,
    "lineage": LineageSummary,
    "attestation": Attestation,
    "redactions": Redactions,
    "predicate": Predicate,
}
