"""Kimi Code. It does not wait for the hook after a call, and never says which subagent is speaking."""

import re

from msgspec.structs import replace

from turnbackd.agents.events import (
    Adapter,
    CallEnd,
    Event,
    JobEnd,
    Message,
    Output,
    Prompt,
    Reply,
    SessionEnd,
    SessionStart,
    Stop,
    TurnEnd,
    UnnamedSubagent,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, tool_table

TOOLS = tool_table(
    write="Write Edit",
    shell="Bash",
    http="FetchURL",
    read="Read ReadMediaFile Glob Grep WebSearch Skill Agent AgentSwarm AskUserQuestion TodoList WaitFor "
    "TaskList TaskOutput TaskStop EnterPlanMode ExitPlanMode CronCreate CronDelete CronList "
    "CreateGoal GetGoal UpdateGoal SetGoalBudget",
)
_EXIT_CODE = re.compile(r"Command failed with exit code: (\d{1,3})\.")
_JOB = re.compile(r"^task_id: (\S+)\n(?:.*\n){0,4}status: running$", re.MULTILINE)


def read(payload: Payload) -> Message:
    session = payload.text("session_id")
    # It reports every prompt, so work after a stop belongs to the latest one. A constant id has that effect.
    return Message(session=session, cwd=payload.text("cwd"), events=_events(payload), prompt_id=session)


def _events(payload: Payload) -> tuple[Event, ...]:
    call, tool = payload.text("tool_call_id"), payload.text("tool_name")
    match payload.text("hook_event_name"):
        case "SessionStart":
            return (SessionStart(),)
        case "UserPromptSubmit" if not payload["is_steer"]:
            return (Prompt(payload["prompt"].text_of_parts() or payload.text("prompt")),)
        case "PreToolUse":
            return (describe_call(TOOLS, call, tool, payload["tool_input"]),)
        case "PostToolUse":
            return _success(CallEnd(call=call, signature=tool, output=payload.text("tool_output")), payload)
        case "PostToolUseFailure":
            error = payload["error"].text("message") or payload.text("error")
            codes = _EXIT_CODE.findall(error) if tool == "Bash" else []
            code = int(codes[-1]) if codes else None
            end = CallEnd(call=call, signature=tool, outcome="failed", output=error, exit_code=code)
            return (UnnamedSubagent(is_running=False), end) if tool == "Agent" else (end,)
        case "SubagentStart" | "SubagentStop" as event:
            return (UnnamedSubagent(is_running=event == "SubagentStart"),)
        case "Notification" if payload.text("source_kind") == "background_task":
            return (JobEnd(payload.text("source_id")),)
        case "Stop":
            return (Stop(),)
        case "StopFailure" | "Interrupt" as event:
            return (TurnEnd(interrupted=event == "Interrupt"),)
        case "SessionEnd":
            return (SessionEnd(),)
    return ()


def _success(end: CallEnd, payload: Payload) -> tuple[Event, ...]:
    if end.signature == "TaskStop":
        return (JobEnd(payload["tool_input"].text("task_id")), end)
    if end.signature in ("Bash", "Agent") and (job := _JOB.search(end.output)):
        return (replace(end, job=job[1]),)
    is_finished_command = end.signature == "Bash" and not payload["tool_input"]["run_in_background"]
    return (replace(end, exit_code=0) if is_finished_command else end,)


def write(payload: Payload, reply: Reply) -> Output | None:
    """Whatever the prompt hook prints reaches the model, even `{}`. An `ask` would let the call run."""
    event = payload.text("hook_event_name")
    if reply.instead or reply.send_back or (event == "PreToolUse" and reply.decision != "pass"):
        reason = reply.instead or reply.send_back or reply.reason
        return {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": reason}}
    message = "\n\n".join(filter(None, [reply.message, reply.context]))
    return {"message": message} if event == "UserPromptSubmit" and message else None


ADAPTER = Adapter(
    name="kimi",
    shell="bash",
    read=read,
    write=write,
    can_ask=False,
    has_stop_gate=True,
    shows_stop_message=False,
    can_hold_prompt=True,
    call_ends_come_late=True,
)
