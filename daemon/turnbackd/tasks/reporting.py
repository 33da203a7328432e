"""What a task's record says after a review, at its verdict, and when it is cut short. Pure."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from turnback.protocol.evidence import StopReason, VerificationStatus
from turnback.protocol.judge import JudgeVerdict
from turnback.protocol.tasks import RoundStatus, TaskInfo
from turnbackd.audit.findings import clean
from turnbackd.checks.globs import Globs
from turnbackd.checks.status import AssessedCheck
from turnbackd.history.net import NetChange
from turnbackd.history.tasks import Task
from turnbackd.tasks import wording
from turnbackd.tasks.loop import End
from turnbackd.tasks.review import Review
from turnbackd.tasks.work import Work, as_task_file

_LISTED_FILES = 200
_NAMED_IN_WARNING = 10
_ROUND_CUT_SHORT: dict[StopReason, RoundStatus] = {"cancelled": "cancelled", "interrupted": "interrupted"}


def with_latest_round(info: TaskInfo, **fields: Any) -> TaskInfo:
    *earlier, latest = info.rounds
    return replace(info, rounds=[*earlier, replace(latest, **fields)])


def with_files(info: TaskInfo, nets: Sequence[NetChange]) -> TaskInfo:
    scope = Globs(info.scope)
    files = [as_task_file(net, info, scope) for net in nets[:_LISTED_FILES]]
    return replace(info, files=files, files_count=len(nets))


def reviewed(
    info: TaskInfo, seen: Review, checks: Sequence[AssessedCheck], verification: VerificationStatus
) -> TaskInfo:
    blocking = [found.finding for found in seen.blockers]
    notable = [found.finding for found in seen.standing if found.finding.severity not in ("info", "low")]
    failed = [each.check.id for each in checks if each.state == "failed"]
    not_fresh = [each.check.id for each in checks if not each.is_fresh]
    return with_latest_round(
        with_files(info, seen.work.files),
        verification_status=verification,
        audit_verdict="fail" if blocking else "warn" if notable else "pass",
        fail_checks=failed + sorted({finding.rule for finding in blocking}),
        warn_checks=not_fresh + sorted({finding.rule for finding in notable if finding not in blocking}),
    )


def ended(
    info: TaskInfo, end: End, seen: Review, timeout_s: float, held_for: JudgeVerdict | None
) -> TaskInfo:
    agent = info.agent_routing.selected_agent
    errors = {
        "agent_failed": [f"{agent} exited with {info.rounds[-1].exit_code}"],
        "agent_timeout": [f"{agent} was ended after {timeout_s:g} s"],
    }
    info = replace(
        info,
        final_status=end.final_status,
        stop_reason=end.stop_reason,
        warnings=[*info.warnings, *_warnings(seen.work)],
        errors=errors.get(end.stop_reason, []),
    )
    info.next_action = (
        wording.after_judge(info, held_for)
        if held_for
        else wording.next_action(info, seen.blockers, seen.lapsed)
    )
    return with_latest_round(info, next_action=info.next_action)


def cut_short(task: Task, reason: StopReason, errors: list[str]) -> Task:
    """The record of a task that did not reach a verdict."""
    info = replace(task.info, final_status="failed", stop_reason=reason, errors=errors)
    status = _ROUND_CUT_SHORT.get(reason, "failed")
    info.next_action = (
        "Mend the cause, and run the task again." if errors else wording.next_action(info, (), ())
    )
    info.rounds = [replace(each, status=status) if each.status == "running" else each for each in info.rounds]
    info.approvals = [
        replace(each, outcome="blocked", reason="the task was cut short") for each in info.approvals
    ]
    return replace(task, info=info, process=None)


def _warnings(work: Work) -> Iterator[str]:
    kinds: dict[str, Sequence[str]] = {
        "left behind": work.artefacts,
        "git-ignored, so the checks saw it but no commit will": [
            net.path for net in work.ignored if net.after
        ],
        "changed meanwhile, but not in a call of the agent's": [net.path for net in work.unclaimed],
    }
    for what, paths in kinds.items():
        yield from (f"{what}: {clean(path)}" for path in paths[:_NAMED_IN_WARNING])
