"""Claude Code. Codex, Copilot, DSH and Qwen Code speak variants of its dialect, and build on this module."""

import re

from msgspec.structs import replace

from turnbackd.agents.events import (
    Adapter,
    CallBegin,
    CallEnd,
    CallsOver,
    CallWaits,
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
    WakeUp,
    without_blanks,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import Tools, describe_call, tool_table

TOOLS = tool_table(
    write="Write Edit MultiEdit NotebookEdit",
    # The last two run git, which makes and removes files.
    shell="Bash PowerShell Monitor EnterWorktree ExitWorktree",
    http="WebFetch",
    read="Read Glob Grep LS LSP NotebookRead WebSearch ToolSearch Skill Agent Task TaskCreate TaskGet "
    "TaskList TaskUpdate TodoWrite AskUserQuestion EnterPlanMode ExitPlanMode "
    "ListMcpResourcesTool ReadMcpResourceTool ReadMcpResourceDirTool RefreshMcpTools "
    "TaskOutput BashOutput TaskStop KillShell Sleep SendMessage SendUserMessage ListAgents Workflow "
    "CronCreate CronDelete CronList ScheduleWakeup ReadNotifications PushNotification ReportFindings "
    "ProposeGoal ProposeSkills ShowOnboardingRolePicker OfferChromeSetup StructuredOutput",
)
_EXIT_CODE = re.compile(r"Exit code:? (\d{1,3})\b")
_TASK_ID = re.compile(r"<task-id>([^<]{1,256})</task-id>")
_STATUS = re.compile(r"<status>(\w+)</status>")
_NOTIFICATION = "<task-notification>"
_OVER = ("completed", "failed", "killed", "stopped")
_BEFORE_CALL = ("PreToolUse", "PreSkillShellCommand")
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
            return (_begin(describe_call(tools, call, tool, payload["tool_input"]), payload["tool_input"]),)
        case "PermissionRequest":
            return (CallWaits(describe_call(tools, call, tool, payload["tool_input"])),)
        case "PreSkillShellCommand":
            return (replace(describe_call(tools, call, tool, payload["tool_input"]), reports_end=False),)
        case "PostToolUse":
            output = payload["tool_response"].all_text()
            ended = CallEnd(call=call, signature=tool, output=output, job=_job_started(payload))
            stopped = tool in ("TaskStop", "KillShell") and payload["tool_input"].text("task_id", "shell_id")
            return (JobEnd(stopped), ended) if stopped else (ended,)
        case "PostToolBatch":
            return (CallsOver(tuple(each.text("tool_use_id") for each in payload["tool_calls"].items())),)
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
            said = payload.text("last_assistant_message")
            return (Stop(last_message=said, running=_running(payload), wake_ups=_wake_ups(payload)),)
        case "Interrupt" if not in_subagent:
            return (TurnEnd(interrupted=True),)
        case "SubagentStart" if in_subagent:
            return (SessionStart(),)
        case "SubagentStop" if in_subagent:
            return (JobEnd(payload.text("agent_id")),)
        case "StopFailure" if not in_subagent:
            return (TurnEnd(),)
        case "SessionEnd" if not in_subagent:
            return (SessionEnd(),)
    return ()


def _begin(call: CallBegin, arguments: Payload) -> CallBegin:
    if call.tool in ("CronCreate", "ScheduleWakeup"):
        return replace(call, schedules=arguments.text("prompt"))
    if call.tool == "Monitor" and not call.command:
        return replace(call, kind="read")  # It listens to a WebSocket.
    return replace(call, starts_subagent=call.tool in ("Agent", "Task"))


def _job_started(payload: Payload) -> str:
    response = payload["tool_response"]
    match payload.text("tool_name"):
        case "Monitor" | "Workflow":
            return response.text("taskId")
        case "SendMessage":
            return response.text("resumedAgentId")
    in_background = response["isAsync"] or response["background"]
    return response.text("backgroundTaskId", *(["agentId"] if in_background else []))


def _notification(prompt: str) -> Notification | None:
    """When jobs end or have news, the client wakes the model with a prompt of its own making."""
    if not prompt.lstrip().startswith(_NOTIFICATION):
        return None
    jobs, ended = [], []
    for text in prompt.split(_NOTIFICATION):
        status = _STATUS.search(text)
        ids = _TASK_ID.findall(text.partition("<summary>")[0])  # What follows may quote a job's output.
        jobs += ids
        if "<event>" not in text and (status is None or status[1] in _OVER):
            ended += ids
    return Notification(tuple(jobs), tuple(ended))


def _wake_ups(payload: Payload) -> tuple[WakeUp, ...]:
    return tuple(
        WakeUp(cron.text("id"), cron.text("prompt"), (cron.number("next_fire_at") or 0) / 1000)
        for cron in payload["session_crons"].items()
    )


def _running(payload: Payload) -> tuple[str, ...] | None:
    if not payload["background_tasks"].is_list:
        return None
    tasks = payload["background_tasks"].items()
    return tuple(task.text("id") for task in tasks if task.text("status") not in _OVER)


def _with_exit_code(event: Event, response: Payload) -> Event:
    """Fills in exit code 0. Failures come as another event, except codes that it excuses, like grep's 1."""
    match event:
        case CallEnd(signature="Bash", outcome="ok", job="") if not (
            response["interrupted"] or response["returnCodeInterpretation"]
        ):
            return replace(event, exit_code=0)
    return event


def _with_duration(event: Event, payload: Payload) -> Event:
    return replace(event, duration_ms=payload.number("duration_ms")) if isinstance(event, CallEnd) else event


def read(payload: Payload) -> Message:
    events = (_with_exit_code(each, payload["tool_response"]) for each in read_events(payload, TOOLS))
    return Message(
        session=payload.text("session_id"),
        cwd=payload.text("cwd"),
        events=tuple(_with_duration(each, payload) for each in events),
        subagent=payload.text("agent_id"),
        prompt_id=payload.text("prompt_id", "turn_id"),
    )


def write(payload: Payload, reply: Reply) -> Output | None:
    event = payload.text("hook_event_name")
    specific: Output = {}
    if event in _BEFORE_CALL and reply.decision != "pass":
        specific = {"permissionDecision": reply.decision, "permissionDecisionReason": reply.reason}
    if event in _TAKE_CONTEXT and reply.context:
        specific["additionalContext"] = reply.context[:_LONGEST_CONTEXT]
    output = without_blanks(
        hookSpecificOutput=specific and {"hookEventName": event, **specific}, systemMessage=reply.message
    )
    if event == "Stop" and reply.send_back:
        output |= {"decision": "block", "reason": reply.send_back}
    if reply.instead:
        output |= {"decision": "block", "reason": reply.instead}
    return output or None


def _write_to_claude(payload: Payload, reply: Reply) -> Output | None:
    """Also stops at a chat command, since a prompt that is only blocked returns to the input box."""
    output = write(payload, reply)
    return output | {"continue": False, "stopReason": reply.instead} if output and reply.instead else output


ADAPTER = Adapter(
    name="claude",
    read=read,
    write=_write_to_claude,
    can_ask=True,
    has_stop_gate=True,
    can_hold_prompt=True,
    can_be_observed=True,
)
