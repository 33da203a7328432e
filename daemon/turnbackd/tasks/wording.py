"""What a task tells its agent, and what it advises its user. Pure."""

import shlex
from collections.abc import Sequence

from turnback.protocol.base import readable
from turnback.protocol.evidence import RoundRole
from turnback.protocol.judge import JudgeVerdict
from turnback.protocol.tasks import TaskInfo
from turnbackd.audit.findings import RecordedFinding

# One argument of a command holds 128 KiB at most, and a goal may take 80 KiB.
_LONGEST_PROMPT_BYTES = 120_000
_LISTED = 50

NEXT_ROUND: dict[RoundRole, str] = {
    "fix_tests": "Send the agent back with the failures.",
    "cleanup": "Have the agent remove what it left behind.",
}
AFTER_OBJECTION = "Send the agent back with the judge's doubts."
_AFTER_STOP = {
    "no_changes": "The agent changed nothing. Read what it said, and try a clearer goal.",
    "agent_failed": "The agent ended with an error. Read what it said, fix that, and run the task again.",
    "agent_timeout": "The agent ran out of time. Try a smaller goal, or a larger `--timeout`.",
    "no_progress": "Another round left the same files and the same failure. Fix it yourself, or say more.",
    "max_iterations_reached": "Checks still fail. Fix them yourself, or allow more rounds.",
    "verification_failed": "Checks fail. Fix them yourself, or allow more rounds.",
    "cancelled": "It was cancelled.",
    "interrupted": "The daemon stopped during the task.",
}


def prompt(goal: str, task: TaskInfo, commands: Sequence[str], addition: str = "") -> str:
    """The agent's prompt. It never starts with the user's words, which could pass for a flag or a command."""
    parts = [f"Your task: {goal}"]
    if task.approvals:
        parts.append("Fix these findings, and change no other file:")
        parts += [f"- {each.finding} {each.path or ''}: {each.message}" for each in task.approvals]
    if task.scope:
        parts.append(f"Change only files that match: {', '.join(task.scope)}")
    if commands:
        parts.append("Your work must pass these checks:\n" + "\n".join(f"- {each}" for each in commands))
    rules = (
        "Do not change the checks, the scripts that they run, or files that hold credentials. Do not commit."
        " Leave no scratch files behind."
    )
    text = "\n\n".join(filter(None, [*parts, rules, addition])).replace("\0", "")
    return text.encode(errors="replace")[:_LONGEST_PROMPT_BYTES].decode(errors="ignore")


def artefacts(paths: Sequence[str]) -> str:
    names = "\n".join(f"- {readable(path)}" for path in paths[:_LISTED])
    return f"The task is done, and its checks pass. Delete those of these that it does not need:\n{names}"


def next_action(task: TaskInfo, blockers: Sequence[RecordedFinding], lapsed: Sequence[str]) -> str:
    take = f"`turnback task apply {task.id}`"
    if task.stop_reason == "success":
        return f"Review it, then {take}." if task.worktree else "Review the change, and commit it."
    if task.stop_reason in _AFTER_STOP:
        return _AFTER_STOP[task.stop_reason]
    if blockers:
        return about_blockers(task, blockers, in_worktree=bool(task.worktree))
    if lapsed:
        return f"The confirmation of {', '.join(lapsed)} has lapsed. Decide again with `turnback decide`."
    if task.stop_reason == "policy_blocked":
        return "The checks are no longer trusted. Review them with `turnback trust`."
    return f"No check covers this change, so review it yourself{f', then {take}' if task.worktree else ''}."


def after_judge(task: TaskInfo, verdict: JudgeVerdict) -> str:
    why = {"block": "objects to it", "review": "has doubts"}.get(verdict, "was unavailable")
    take = f", then `turnback task apply {task.id}`" if task.worktree else ""
    return f"No check fails, but the model judge {why}. Review the change yourself{take}."


def about_blockers(task: TaskInfo, blockers: Sequence[RecordedFinding], *, in_worktree: bool) -> str:
    command = dismiss_command(task, blockers, in_worktree=in_worktree)
    return f"Look at the high findings. If they are fine: `{command}`."


def dismiss_command(task: TaskInfo, blockers: Sequence[RecordedFinding], *, in_worktree: bool) -> str:
    where = f" -C {shlex.quote(task.root)}" if in_worktree else ""
    return f"turnback{where} decide dismiss {' '.join(found.finding.id for found in blockers[:_LISTED])}"
