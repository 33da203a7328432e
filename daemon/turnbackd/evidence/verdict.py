"""The verdict on turns or commits. A task's is in `task_state.py`. Pure."""

from turnbackd.audit.unverified import blocks
from turnbackd.checks.records import GateOutcome
from turnbackd.evidence.lineage import ACCEPTED, Conclusion, Lineage

_TO_VERIFY = "Run `turnback verify`, and export a range that includes any later turns."


def verdict_on_work(
    lineage: Lineage,
    *,
    has_changes: bool,
    is_trusted: bool,
    gate: GateOutcome | None = None,
    to_verify: str = _TO_VERIFY,
) -> Conclusion:
    if not has_changes:
        return Conclusion("needs_fix", "no_changes", "Nothing changed, so there is nothing to accept.")
    if not is_trusted:
        return Conclusion(
            "blocked", "policy_blocked", "Review the checks with `turnback trust`, then verify."
        )
    if lineage.verification == "failed":
        reason = gate if gate == "no_progress" or gate == "max_iterations_reached" else None
        return Conclusion(
            "needs_fix", reason or "verification_failed", "Fix what fails, then run `turnback verify`."
        )
    if any(map(blocks, lineage.findings)):
        return Conclusion(
            "blocked", "high_risk_blocked", "Decide on the high findings with `turnback decide`."
        )
    if lineage.verification == "absent":
        return Conclusion(
            "blocked", "user_confirmation_required", "No check covers this change: review it yourself."
        )
    if lineage.verification != "passed":
        return Conclusion("needs_fix", "verification_failed", to_verify)
    return ACCEPTED
