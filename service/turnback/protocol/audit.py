"""Messages about findings and the user's decisions on them."""

from typing import Annotated, Any, Literal, get_args

from msgspec import UNSET, Meta, UnsetType

from turnback.protocol.base import (
    AbsolutePath,
    AnyPath,
    Name,
    PagedParams,
    PagedResult,
    Problem,
    Result,
    TurnId,
    WorkspaceParams,
)

Severity = Literal["info", "low", "medium", "high", "critical"]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)
# What was done about a finding. Only a finding made before a call runs can be `ask` or `deny`.
Action = Literal["record", "ask", "deny"]
CallDecision = Literal["pass", "ask", "deny"]
# approve: "this is a real problem: fix it". reject: "this is fine".
Decision = Literal["approve", "reject", "defer"]
FailureClass = Literal["transient", "environment", "permission", "usage", "code"]


def at_least(severity: Severity, threshold: Severity) -> bool:
    return SEVERITIES.index(severity) >= SEVERITIES.index(threshold)


class Judgement(Result, kw_only=True):
    """What a rule made of something."""

    rule: str
    severity: Severity
    message: str
    advice: str
    action: Action
    path: str | None
    path_b64: str | UnsetType = UNSET
    line: int | None = None


class FindingInfo(Judgement, kw_only=True):
    # "F12".
    id: str
    at: str
    turn: TurnId | None
    fingerprint: str
    # Null until the user decides, and again once the fingerprint changes.
    decision: Decision | None
    decision_reason: str | None = None
    # Why it blocks no pack or task, if it is known to have done no harm.
    harmless: str | None = None
    # The call that it was found in. All null for a finding about a detected change.
    call: str | None = None
    tool: str | None = None
    command: str | None = None
    agent: str | None = None
    session: str | None = None


class Advice(Result, kw_only=True):
    """Why a shell call failed, where its output leaves no doubt."""

    kind: FailureClass
    message: str
    # Set where no rule knew, and this is the opinion of the judge's model.
    model: str | None = None


class AuditParams(PagedParams, kw_only=True):
    # "T3" or "T3..T7".
    turns: str | None = None
    session: str | None = None
    rules: list[str] = []
    path: AnyPath | None = None
    # The least severity to list.
    severity: Severity = "info"
    decision: Decision | Literal["none"] | None = None
    fail_on: Severity | None = None
    # Only findings made or changed after this `revision`.
    since: Annotated[int, Meta(ge=0, le=2**62)] = 0
    # Adds `sarif` or `lines` to the result.
    format: Literal["sarif", "jsonl"] | None = None
    newest_first: bool = False


class AuditResult(PagedResult, kw_only=True):
    workspace: str
    enabled: bool
    # Rises with every finding and decision.
    revision: int
    # Oldest first, unless `newest_first`.
    findings: list[FindingInfo]
    # How many findings, on all pages, reach `fail_on` and are not rejected. The `severity` and `decision`
    # filters do not apply to this count.
    failing: int = 0
    # This page's findings as a SARIF 2.1.0 log, or as the lines of an audit log.
    sarif: dict[str, Any] | UnsetType = UNSET
    lines: list[dict[str, object]] | UnsetType = UNSET
    # Each rule that has a finding in this workspace, whatever the filters.
    rules: list[str] = []
    problems: list[Problem] = []


class ExplainParams(WorkspaceParams, kw_only=True):
    """`workspace` need not be watched."""

    command: str
    # Where the command would run. Default: `workspace`.
    cwd: AbsolutePath | None = None


class ExplainResult(Result, kw_only=True):
    enabled: bool
    decision: CallDecision
    findings: list[Judgement]
    problems: list[Problem] = []


class DecideParams(WorkspaceParams, kw_only=True):
    # `reopen` takes an earlier decision back.
    decision: Decision | Literal["reopen"]
    ids: Annotated[list[Name], Meta(min_length=1, max_length=1000)]
    reason: Annotated[str, Meta(max_length=2000)] = ""
    # Refused as `stale` unless this is still the audit's `revision`.
    expected_revision: int | None = None
    # Refused as `stale` only if one of these findings has changed since this `revision`.
    seen_revision: int | None = None


class DecideResult(Result, kw_only=True):
    revision: int
    findings: list[FindingInfo]


class FlagParams(WorkspaceParams, kw_only=True):
    text: Annotated[str, Meta(pattern=r"\S", max_length=500)]
    path: AnyPath | None = None
    line: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    severity: Severity = "medium"
    # Default: the latest turn that changed `path`, or else the latest turn.
    turn: TurnId | None = None


class FlagResult(Result, kw_only=True):
    revision: int
    finding: FindingInfo
