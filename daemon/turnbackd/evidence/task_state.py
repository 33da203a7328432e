"""A task as it stands now: its state, its verdict, the advice, and what can be done with it. Pure.

How its loop ended is history, and is the `result`. Every view takes all the rest from `as_it_stands`.
"""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnback.protocol.evidence import StopReason
from turnback.protocol.tasks import TaskAction, TaskEnding, TaskInfo, TaskRound, TaskState
from turnbackd.audit.unverified import blocks
from turnbackd.evidence.lineage import Conclusion, Lineage
from turnbackd.history.net import NetChange
from turnbackd.tasks.wording import about_blockers

_OUT_OF_TRIES: tuple[StopReason, ...] = ("no_progress", "max_iterations_reached")


class Facts(NamedTuple):
    """What is true now of a task that has ended."""

    state: TaskState
    # None unless its work is in its worktree or in the workspace.
    work: Lineage | None = None
    # The turns that hold what is left of its work in the workspace.
    turns: Sequence[TurnId] = ()
    is_trusted: bool = True
    # The findings whose confirmation no longer holds.
    lapsed: Sequence[str] = ()
    # Why it could not be applied, and how to get past that.
    obstacle: str | None = None
    way_past: str = ""
    # The files that it has changed, if they can still be told.
    files: Sequence[NetChange] | None = None


class _Advice(NamedTuple):
    verdict: Conclusion
    # None if the next step is the user's own work.
    action: TaskAction | None = None


def as_it_stands(task: TaskInfo, facts: Facts) -> TaskInfo:
    assert task.final_status and task.stop_reason
    result = Conclusion(task.final_status, task.stop_reason, task.next_action)
    verdict, advised = (
        _of_work(task, result, facts, facts.work) if facts.work else _without_work(result, facts)
    )
    return replace(
        task,
        **verdict._asdict(),
        result=TaskEnding(final_status=result.final_status, stop_reason=result.stop_reason),
        state=facts.state,
        advised=advised,
        actions=list(dict.fromkeys([*filter(None, [advised]), *_actions(task, facts)])),
        obstacle=facts.obstacle,
        undo_turns=list(facts.turns),
        rounds=list(map(_round_as_it_stands, task.rounds)),
    )


def was_settled(task: TaskInfo) -> bool:
    """Whether its checks passed in the workspace itself. That is history, whatever is edited later."""
    if task.worktree is None:
        return task.final_status == "accepted"
    is_applied = task.worktree.status == "applied" or task.worktree.status == "discarded"
    return bool(is_applied and task.worktree.applied_turn and not task.errors)


def _without_work(result: Conclusion, facts: Facts) -> _Advice:
    if facts.state == "expired":
        advice = "Its turns have expired, so nothing can be verified: review it yourself."
        is_accepted = result.final_status == "accepted"
        verdict = Conclusion("blocked", "user_confirmation_required", "") if is_accepted else result
        return _Advice(verdict._replace(next_action=advice))
    if facts.state == "unchanged" and result.final_status == "failed":
        return _Advice(result, "run_again")
    fates = {"discarded": "was discarded", "undone": "has been undone", "gone": "went with its worktree"}
    fate = fates.get(facts.state, "has been taken back")
    verdict = result if result.final_status == "failed" else Conclusion("failed", "cancelled", "")
    return _Advice(
        verdict._replace(next_action=f"Its work {fate}. Run the task again if you need it."), "run_again"
    )


def _of_work(task: TaskInfo, result: Conclusion, facts: Facts, work: Lineage) -> _Advice:
    is_waiting, status = facts.state == "in_worktree", task.worktree and task.worktree.status
    verify = f"`turnback{f' -C {shlex.quote(task.root)}' if is_waiting else ''} verify`"
    undo, apply = f"`turnback undo {' '.join(facts.turns)}`", f"`turnback task apply {task.id}`"
    then_apply = f", then {apply}" if is_waiting and not facts.obstacle else ""
    if _is_broken_up(task, facts):
        advice = (
            f"Part of its work has been undone, and only the whole was verified. {undo} takes back the rest."
        )
        return _Advice(Conclusion("blocked", "user_confirmation_required", advice), "undo")
    if task.errors and task.worktree and task.worktree.applied_turn:
        advice = "Its checks fail beside the workspace's newer changes. Run the task again."
        advice = advice if is_waiting else f"Its checks failed once it was applied. Run {undo}."
        return _Advice(
            Conclusion("needs_fix", "verification_failed", advice), "run_again" if is_waiting else "undo"
        )
    if result.final_status == "failed" and (is_waiting or not task.worktree):
        rest = "" if is_waiting else f" {undo} takes back what it wrote."
        return _Advice(
            result._replace(next_action=result.next_action + rest), "run_again" if is_waiting else "undo"
        )
    if blockers := list(filter(blocks, work.findings)):
        reason: StopReason = (
            "policy_blocked" if result.stop_reason == "policy_blocked" else "high_risk_blocked"
        )
        advice = about_blockers(task, blockers, in_worktree=is_waiting)
        return _Advice(Conclusion("blocked", reason, advice), "dismiss")
    if facts.lapsed:
        advice = (
            f"The confirmation of {', '.join(facts.lapsed)} has lapsed. Decide again with `turnback decide`."
        )
        return _Advice(Conclusion("blocked", "user_confirmation_required", advice))
    if not facts.is_trusted:
        advice = "The checks are not trusted as they are now. Review them with `turnback trust`."
        return _Advice(Conclusion("blocked", "policy_blocked", advice), "trust")
    if work.verification == "failed":
        reason = result.stop_reason if result.stop_reason in _OUT_OF_TRIES else "verification_failed"
        advice = f"Checks fail. Fix that yourself and run {verify}, or run the task again."
        return _Advice(Conclusion("needs_fix", reason, advice))
    if work.verification in ("stale", "missing"):
        advice = f"Its checks have not passed on its files as they are now. Run {verify}."
        return _Advice(Conclusion("needs_fix", "verification_failed", advice), "verify")
    action: TaskAction | None = "apply" if then_apply else None
    if _is_held_by_judge(task) and (is_waiting or not task.worktree):
        return _Advice(result, action)
    if work.verification == "absent" and (result.final_status != "accepted" or not was_settled(task)):
        advice = f"No check covers this change, so review it yourself{then_apply}."
        return _Advice(Conclusion("blocked", "user_confirmation_required", advice), action)
    if is_waiting:
        advice = (
            f"Review it{then_apply}."
            if then_apply
            else f"Its checks pass, but it cannot be applied as it is: {facts.way_past}."
        )
    elif task.worktree:
        tidy = "" if status == "discarded" else f"; `turnback task discard {task.id}` tidies up"
        advice = f"It is applied. {undo} takes it back{tidy}."
    else:
        advice = f"Its work is in your files. Review it, and commit it if you have not; {undo} takes it back."
    return _Advice(Conclusion("accepted", "success", advice), action)


def _is_broken_up(task: TaskInfo, facts: Facts) -> bool:
    """Whether part of verified work has been undone. Of work that was not accepted, that may be the cure."""
    return facts.state == "partly_undone" and bool(task.worktree or was_settled(task))


def _is_held_by_judge(task: TaskInfo) -> bool:
    """Whether nothing but the judge kept its last round from being accepted."""
    last = task.rounds[-1]
    is_clean = last.verification_status in ("passed", "absent") and last.audit_verdict != "fail"
    return bool(last.opinion and is_clean and task.final_status != "accepted")


def _actions(task: TaskInfo, facts: Facts) -> Iterator[TaskAction]:
    work, is_waiting = facts.work, facts.state == "in_worktree"
    if is_waiting and not facts.obstacle:
        yield "apply"
    if work and any(map(blocks, work.findings)):
        yield "dismiss"
    elif (
        work
        and facts.is_trusted
        and work.verification not in ("passed", "absent")
        and not _is_broken_up(task, facts)
    ):
        yield "verify"
    if facts.turns:
        yield "undo"
    if task.worktree and task.worktree.status != "discarded":
        yield "discard"
    yield from ("export", "run_again")


def _round_as_it_stands(each: TaskRound) -> TaskRound:
    """A round that was cut short was never audited, so its `pass` becomes `warn`."""
    is_unaudited = each.status in ("cancelled", "interrupted") and each.audit_verdict == "pass"
    return replace(each, audit_verdict="warn") if is_unaudited else each
