"""The finding that the stop gate raises when it gives up."""

from dataclasses import replace

from turnbackd.audit.findings import digest
from turnbackd.audit.records import Finding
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


def is_about_checks(finding: Finding) -> bool:
    """Whether the stop gate raised it over the checks. If so, it is out of date once they run again."""
    return finding.rule == UNVERIFIED.id and finding.key != judge_key(finding.turn)
