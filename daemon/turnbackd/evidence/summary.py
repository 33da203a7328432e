"""What a scrubbed lineage comes to: its summary, its risks and its verifications. Pure."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from msgspec import UNSET
from msgspec.structs import asdict

from turnback.protocol.evidence import LineageSummary, SelectedAgent, Share, TaskCounts, VerificationSummary
from turnbackd.audit.findings import RecordedFinding, clean
from turnbackd.evidence.documents import (
    BySeverity,
    ModelOpinion,
    PackedCheck,
    Risk,
    Risks,
    RiskSeverity,
    RoundRecord,
    SessionRecord,
    Tally,
    Verifications,
)
from turnbackd.evidence.lineage import Author, Lineage, is_standing
from turnbackd.evidence.scrubbing import TEXT_LENGTH

LISTED = 100
_SEVERITIES: dict[str, RiskSeverity] = {"critical": "high", "high": "high", "medium": "medium"}


def summary_of(lineage: Lineage, *, truncated: bool = False) -> LineageSummary:
    roles = Counter(each.role for each in lineage.rounds)
    return LineageSummary(
        lineage_id=lineage.id,
        goal=lineage.goal,
        final_status=lineage.final_status,
        stop_reason=lineage.stop_reason,
        iterations_count=len(lineage.rounds),
        task_counts=TaskCounts(
            main=roles["main"],
            fix=roles["fix_tests"],
            cleanup=roles["cleanup"],
            direct_sessions=len(lineage.sessions),
        ),
        verification=VerificationSummary(
            latest_status=lineage.verification, passed=lineage.verification == "passed"
        ),
        worktree=lineage.worktree,
        agent_routing=SelectedAgent(selected_agent=lineage.agent) if lineage.agent else None,
        warnings_count=len(lineage.warnings),
        errors_count=len(lineage.errors),
        truncated=truncated,
        title=lineage.title,
        commit=lineage.commit,
        agents=lineage.agents[:LISTED],
        shares=shares_of(lineage)[:LISTED],
    )


def shares_of(lineage: Lineage) -> list[Share]:
    """Who made how much of the diff. The user and "unseen" are always listed, even with no lines."""
    shares: dict[tuple[str, str], Share] = {}

    def share(kind: Literal["agent", "command", "user", "unseen"], name: str) -> Share:
        if (kind, name) not in shares:
            shares[kind, name] = Share(
                kind=kind, name=clean(name, TEXT_LENGTH), additions=0, deletions=0, files=0
            )
        return shares[kind, name]

    def of(author: Author | None) -> Share:
        return share(author.kind, author.name) if author else share("unseen", "unseen")

    if lineage.base is None:
        return []
    for credit in lineage.credits:
        for author in credit.added.values():
            of(author).additions += 1
        for author in credit.removed:
            of(author).deletions += 1
        for each in {id(its := of(author)): its for author in credit.authors()}.values():
            each.files += 1
    for name in lineage.agents:
        share("agent", name)
    share("user", "user")
    of(None)
    return sorted(shares.values(), key=lambda each: (-each.additions - each.deletions, each.name))


def risks_of(lineage: Lineage) -> Risks:
    """The risks, gravest first, so that a cut list loses only the mildest."""
    order = ["high", "medium", "low"]
    risks = sorted(_risks(lineage), key=lambda risk: order.index(risk.severity))
    counts = Counter(str(risk.severity) for risk in risks)
    return Risks(
        risks=risks[:LISTED],
        count=len(risks),
        by_severity=BySeverity(*(counts[severity] for severity in order)),
        truncated=len(risks) > LISTED,
    )


def verifications_of(lineage: Lineage) -> Verifications:
    records: list[RoundRecord | SessionRecord] = [
        RoundRecord(
            task_id=each.task_id,
            role=each.role,
            verification_status=each.verification_status,
            audit_verdict=each.audit_verdict,
            passed=each.verification_status == "passed",
        )
        for each in lineage.rounds
    ]
    records += [SessionRecord(**asdict(session)) for session in lineage.sessions]
    passed = sum(record.passed for record in records)
    checks = [
        PackedCheck(
            id=name,
            command=command,
            state=state,
            fresh=state in ("passed", "failed"),
            last_run_at=at,
            run_by=run_by,
        )
        for name, command, state, at, run_by in lineage.checks
    ]
    return Verifications(
        records=records[-LISTED:],
        count=len(records),
        summary=Tally(len(records), passed, len(records) - passed),
        latest_status=lineage.verification,
        overall_passed=lineage.verification == "passed",
        checks=checks,
        truncated=max(len(records), len(lineage.opinions)) > LISTED,
        model_opinions=model_opinions(lineage)[:LISTED] or UNSET,
    )


def model_opinions(lineage: Lineage) -> list[ModelOpinion]:
    """Passes come last, so that cutting the list hides no objection. Their texts were masked when given."""
    return [
        ModelOpinion(
            turns=each.turns,
            model=each.model,
            verdict=each.verdict or "unavailable",
            probabilities=each.probabilities,
            partial=any(part.why == "room" for part in each.left_out),
            stale=each.stale,
        )
        for each in sorted(lineage.opinions, key=lambda each: each.verdict == "pass")
    ]


def described(found: RecordedFinding) -> str:
    finding = found.finding
    where = f"{finding.path}: " if finding.path and finding.path not in finding.message else ""
    outcome = "denied" if finding.action == "deny" else found.harmless
    return clean(f"{where}{finding.message}{f' ({outcome})' if outcome else ''}", TEXT_LENGTH)


def _risks(lineage: Lineage) -> Iterator[Risk]:
    for check in lineage.checks:
        if check.state != "passed":
            yield _risk("high" if check.state == "failed" else "medium", f"check {check.id}: {check.state}")
    for found in filter(is_standing, lineage.findings):
        severity = "low" if found.harmless else _SEVERITIES.get(found.finding.severity, "low")
        yield _risk(severity, clean(f"{found.finding.rule}: {described(found)}", TEXT_LENGTH))
    for each in lineage.rounds:
        yield from (_risk("high", detail, each.task_id) for detail in each.fail_checks)
        yield from (_risk("medium", detail, each.task_id) for detail in each.warn_checks)
    yield from (_risk("high", error) for error in lineage.errors)
    yield from (_risk("low", warning) for warning in lineage.warnings)


def _risk(severity: RiskSeverity, detail: str, task_id: str | None = None) -> Risk:
    return Risk(
        source="round" if task_id else "lineage",
        task_id=task_id or UNSET,
        severity=severity,
        category="fail_check" if severity == "high" else "warn_check" if severity == "medium" else "warning",
        detail=detail,
    )
