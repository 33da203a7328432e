"""Qwen Code. It speaks Claude Code's dialect, but runs the prompt hook before each request to the model."""

import re

from msgspec.structs import replace

from turnbackd.agents import claude
from turnbackd.agents.events import (
    Adapter,
    CallBegin,
    CallEnd,
    CallsOver,
    Event,
    JobEnd,
    Message,
    PossiblePrompt,
    Prompt,
    Stop,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import tool_table

TOOLS = tool_table(
    write="write_file edit replace notebook_edit",
    # The last two run git, which makes and removes files.
    shell="run_shell_command monitor enter_worktree exit_worktree",
    http="web_fetch",
    read="read_file read_many_files list_directory glob grep_search lsp web_search zoom_image display_image "
    "agent task skill exec workflow tool_search read_mcp_resource todo_write ask_user_question "
    "enter_plan_mode exit_plan_mode cron_create cron_list cron_delete loop_wakeup list_agents send_message "
    "task_create task_update task_list task_stop team_create team_delete team_plan_approval "
    "request_shutdown structured_output report_findings get_goal update_goal propose_goal",
)
_EXIT_CODE = re.compile(r"^Exit Code: (\d{1,3})\nSignal: \(none\)$", re.MULTILINE)
_JOB = re.compile(r"\ABackground (?:shell started|agent launched successfully)\.\n(?:task_)?id: (\S+)")


def read(payload: Payload) -> Message:
    return Message(
        session=payload.text("session_id"),
        cwd=payload.text("cwd"),
        events=_events(payload),
        subagent=payload.text("agent_id"),
        prompt_id=payload.text("prompt_id"),
    )


def _events(payload: Payload) -> tuple[Event, ...]:
    arguments = payload["tool_input"]
    match events := claude.read_events(payload, TOOLS):
        case [Prompt(text=text)]:
            if typed := payload.text("submitted_prompt"):
                return (Prompt(typed),)
            return (PossiblePrompt(text),) if text.strip() else ()
        case [CallBegin() as call]:
            call = replace(
                call,
                call=_call_id(payload, payload),
                workdir=arguments.text("directory") or None,
                starts_subagent=call.tool == "agent",
                schedules=arguments.text("prompt") if call.tool in ("cron_create", "loop_wakeup") else "",
            )
            return (call,)
        case [CallEnd() as end]:
            end = _with_result(replace(end, call=_call_id(payload, payload)), payload)
            return (JobEnd(arguments.text("task_id")), end) if end.signature == "task_stop" else (end,)
        case [CallsOver()]:
            return (CallsOver(tuple(_call_id(payload, each) for each in payload["tool_calls"].items())),)
        case [Stop() as stop]:
            return (replace(stop, running=None),)  # Its list of running jobs leaves out commands.
    return events


def _call_id(payload: Payload, call: Payload) -> str:
    """The model's id, since `PostToolBatch` gives no other. A subagent's model may use the same ids."""
    subagent, own = payload.text("agent_id"), call.text("tool_call_id", "tool_use_id")
    return f"{subagent}/{own}" if subagent and own else own


def _with_result(end: CallEnd, payload: Payload) -> CallEnd:
    output = payload["tool_response"]["llmContent"].all_text() or end.output
    codes = _EXIT_CODE.findall(output) if end.signature == "run_shell_command" else []
    job = _JOB.search(output) if end.signature in ("run_shell_command", "agent") else None
    return replace(end, output=output, exit_code=int(codes[-1]) if codes else None, job=job[1] if job else "")


ADAPTER = Adapter(
    name="qwen",
    shell="bash",
    read=read,
    write=claude.write,
    can_ask=True,
    has_stop_gate=True,
    can_hold_prompt=True,
)
