"""The verdict, for all that shows one: a task's page and card, `task show`, listings and packs. Pure."""

from msgspec.structs import replace

from turnback.protocol.tasks import TaskInfo, TaskRound
from turnbackd.audit.unverified import blocks
from turnbackd.checks.records import GateOutcome
from turnbackd.evidence.lineage import ACCEPTED, Conclusion, Lineage

# The task passed its checks in its worktree, but failed them once applied.
_FAILED_ONCE_APPLIED = ("rolled_back", "rollback_failed")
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


def task_as_it_stands(task: TaskInfo, work: Lineage | None) -> TaskInfo:
    """A task that has ended counts as accepted only while its `work` is there, and its checks still agree."""
    assert task.final_status and task.stop_reason
    verdict = Conclusion(task.final_status, task.stop_reason, task.next_action)
    status = task.worktree.status if task.worktree else None
    if task.final_status != "accepted":
        pass
    elif work is None and task.worktree and status == "discarded" and not task.worktree.applied_turn:
        verdict = Conclusion(
            "failed", "cancelled", "Its work was discarded. Run the task again if you need it."
        )
    elif work is None:
        action = "Its turns have expired, so nothing can be verified: review it yourself."
        verdict = Conclusion("blocked", "user_confirmation_required", action)
    elif work.verdict.final_status != "accepted":
        verdict = work.verdict
    elif status in _FAILED_ONCE_APPLIED:
        verdict = Conclusion("needs_fix", "verification_failed", task.next_action)
    return replace(task, **verdict._asdict(), rounds=list(map(_round_as_it_stands, task.rounds)))


def _round_as_it_stands(each: TaskRound) -> TaskRound:
    """A round that was cut short was never audited, so its `pass` becomes `warn`."""
    is_unaudited = each.status in ("cancelled", "interrupted") and each.audit_verdict == "pass"
    return replace(each, audit_verdict="warn") if is_unaudited else each
