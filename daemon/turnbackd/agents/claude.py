"""Claude Code. Codex and DSH speak variants of its dialect, and build on this module."""

import re

from turnbackd.agents.events import (
    Adapter,
    CallEnd,
    Event,
    JobEnd,
    Message,
    Notification,
    Output,
    Prompt,
    Reply,
    SessionEnd,
    SessionStart,
    Stop,
    TurnEnd,
    without_blanks,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import Tools, describe_call, tool_table

TOOLS = tool_table(
    write="Write Edit MultiEdit NotebookEdit",
    shell="Bash PowerShell",
    http="WebFetch",
    read="Read Glob Grep LS LSP NotebookRead WebSearch ToolSearch Skill Agent Task TaskCreate TaskGet "
    "TaskList TaskUpdate TodoWrite AskUserQuestion EnterPlanMode ExitPlanMode "
    "ListMcpResourcesTool ReadMcpResourceTool",
)
_EXIT_CODE = re.compile(r"Exit code:? (\d{1,3})\b")
_TASK_ID = re.compile(r"<task-id>([^<]{1,256})</task-id>")
_OVER = ("completed", "failed", "killed", "stopped")
_TAKE_CONTEXT = ("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure")
_LONGEST_CONTEXT = 10_000


def read_events(payload: Payload, tools: Tools) -> tuple[Event, ...]:
    call = payload.text("tool_use_id")
    tool = payload.text("tool_name")
    in_subagent = bool(payload["agent_id"])
    match payload.text("hook_event_name"):
        case "SessionStart":
            return (SessionStart(),)
        case "UserPromptSubmit" if not in_subagent:
            return (_notification(prompt := payload.text("prompt")) or Prompt(prompt),)
        case "PreToolUse":
            return (describe_call(tools, call, tool, payload["tool_input"]),)
        case "PostToolUse":
            response = payload["tool_response"]
            job = response.text("backgroundTaskId", *(["agentId"] if response["isAsync"] else []))
            return (CallEnd(call=call, signature=tool, output=response.all_text(), job=job),)
        case "PostToolUseFailure":
            error = payload.text("error")
            code = _EXIT_CODE.match(error)
            ended = CallEnd(
                call=call,
                signature=tool,
                outcome="interrupted" if payload["is_interrupt"] else "failed",
                output=error,
                exit_code=int(code[1]) if code else None,
            )
            return (ended,)
        case "PermissionDenied":
            return (CallEnd(call=call, signature=tool, outcome="denied"),)
        case "Stop" if not in_subagent:
            return (Stop(last_message=payload.text("last_assistant_message"), running=_running(payload)),)
        case "SubagentStart" if in_subagent:
            return (SessionStart(),)
        case "SubagentStop" if in_subagent:
            return (JobEnd(payload.text("agent_id")),)
        case "StopFailure" if not in_subagent:
            return (TurnEnd(),)
        case "SessionEnd" if not in_subagent:
            return (SessionEnd(),)
    return ()


def _notification(prompt: str) -> Notification | None:
    """When a job ends, the client wakes the model with a prompt of its own making."""
    if not prompt.lstrip().startswith("<task-notification>"):
        return None
    return Notification(tuple(_TASK_ID.findall(prompt)))


def _running(payload: Payload) -> tuple[str, ...] | None:
    if not payload["background_tasks"].is_list:
        return None
    tasks = payload["background_tasks"].items()
    return tuple(task.text("id") for task in tasks if task.text("status") not in _OVER)


def read(payload: Payload) -> Message:
    return Message(
        session=payload.text("session_id"),
        cwd=payload.text("cwd"),
        events=read_events(payload, TOOLS),
        subagent=payload.text("agent_id"),
        prompt_id=payload.text("prompt_id", "turn_id"),
    )


def write(payload: Payload, reply: Reply) -> Output | None:
    event = payload.text("hook_event_name")
    specific: Output = {}
    if event == "PreToolUse" and reply.decision != "pass":
        specific = {"permissionDecision": reply.decision, "permissionDecisionReason": reply.reason}
    if event in _TAKE_CONTEXT and reply.context:
        specific["additionalContext"] = reply.context[:_LONGEST_CONTEXT]
    output = without_blanks(
        hookSpecificOutput=specific and {"hookEventName": event, **specific}, systemMessage=reply.message
    )
    if event == "Stop" and reply.send_back:
        output |= {"decision": "block", "reason": reply.send_back}
    return output or None


ADAPTER = Adapter(name="claude", read=read, write=write, can_ask=True, has_stop_gate=True)
