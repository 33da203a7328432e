"""The finding that the stop gate raises when it gives up, and which findings block work."""

from dataclasses import replace

from turnback.protocol.audit import Severity, at_least
from turnbackd.audit.findings import RecordedFinding, digest
from turnbackd.audit.rule import Rule

UNVERIFIED = Rule(
    id="unverified-turn",
    title="A turn ended unverified",
    severity="high",
    reason="In `hold` mode, the agent stopped for good while a relevant check had not passed, or while the"
    " model judge still held it.",
    advice="Do not rely on the turn's work until `turnback verify` passes, or undo it.",
)
# The same rule, where it was the judge that held the agent.
UNVERIFIED_BY_JUDGE = replace(
    UNVERIFIED, advice="Review the turn yourself. Then dismiss this with `turnback decide`, or undo the turn."
)


def judge_key(turn: str | None) -> str:
    return digest(UNVERIFIED.id, turn, "judge")


def blocks(found: RecordedFinding, severity: Severity = "high") -> bool:
    """Whether a finding stands against accepting the work, where those of this severity or more do.

    A denied call did no harm. What the stop gate said of the checks is outdated by the checks themselves.
    """
    finding = found.finding
    is_about_checks = finding.rule == UNVERIFIED.id and finding.key != judge_key(finding.turn)
    is_harmless = found.is_rejected or found.harmless or finding.action == "deny" or is_about_checks
    return at_least(finding.severity, severity) and not is_harmless
