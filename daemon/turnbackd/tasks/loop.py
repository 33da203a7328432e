"""A task's state machine: given how its rounds went, what comes next. Pure."""

from collections.abc import Sequence
from typing import NamedTuple

from turnback.protocol.evidence import FinalStatus, RoundRole, StopReason, VerificationStatus
from turnback.protocol.judge import JudgeVerdict
from turnback.protocol.tasks import RoundStatus
from turnbackd.checks.retry import Attempt, RetryPolicy


class RoundResult(NamedTuple):
    """How one round went, and how the task's work stood after it."""

    role: RoundRole = "main"
    status: RoundStatus = "done"
    # Set if a finding, a lapsed confirmation or lost trust keeps the work from being accepted.
    blocked: StopReason | None = None
    has_real_change: bool = True
    verification: VerificationStatus = "missing"
    has_artefacts: bool = False
    # A digest of the task's net change, and of how its checks ended.
    state: str = ""
    # The judge's verdict, if that keeps the work from being accepted.
    held_for: JudgeVerdict | None = None

    @property
    def has_passed(self) -> bool:
        return self.verification == "passed" and not self.held_for


class End(NamedTuple):
    final_status: FinalStatus
    stop_reason: StopReason


_CUT_SHORT: dict[RoundStatus, StopReason] = {
    "timeout": "agent_timeout",
    "failed": "agent_failed",
    "cancelled": "cancelled",
    "interrupted": "interrupted",
}


def needs_checks(outcome: RoundResult) -> bool:
    """Blocked work is never checked, since it may have changed the check itself."""
    return outcome.status == "done" and outcome.has_real_change and not outcome.blocked


def needs_judge(outcome: RoundResult) -> bool:
    """The judge sees only work that the checks and the audit let through."""
    return needs_checks(outcome) and outcome.verification in ("passed", "absent")


def after(outcomes: Sequence[RoundResult], max_iterations: int) -> RoundRole | End:
    """`outcomes` come oldest first."""
    latest = outcomes[-1]
    has_rounds_left = len(outcomes) < max_iterations
    if latest.status in _CUT_SHORT:
        return End("failed", _CUT_SHORT[latest.status])
    if latest.blocked:
        return End("blocked", latest.blocked)
    if not latest.has_real_change:
        return End("failed", "no_changes")
    if latest.verification == "absent" and not latest.held_for:
        return End("blocked", "user_confirmation_required")
    # Another round cannot fix the judge's outage, and a doubt gets only one. Then the user decides.
    was_in_doubt = any(outcome.held_for == "review" for outcome in outcomes[:-1])
    if latest.held_for == "unavailable" or (
        latest.held_for == "review" and (was_in_doubt or not has_rounds_left)
    ):
        return End("blocked", "user_confirmation_required")
    tries = [Attempt(outcome.has_passed, outcome.state) for outcome in outcomes]
    # A round that passed, and was followed by a clean-up, has used up an iteration too.
    retries = max_iterations - 1 - sum(each.passed for each in tries)
    match RetryPolicy(retries, stops_without_progress=True).after(tries):
        case "accept":
            has_cleaned = any(outcome.role == "cleanup" for outcome in outcomes)
            cleans = latest.has_artefacts and has_rounds_left and not has_cleaned
            return "cleanup" if cleans else End("accepted", "success")
        case "retry":
            return "fix_tests"
        case "no_progress":
            return End("needs_fix", "no_progress")
    return End("needs_fix", "max_iterations_reached" if max_iterations > 1 else "verification_failed")
