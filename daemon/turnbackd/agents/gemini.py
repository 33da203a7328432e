"""Gemini CLI. Its calls have no ids, and an `ask` hangs a headless run."""

import re

from msgspec.structs import replace

from turnbackd.agents.events import (
    Adapter,
    CallBegin,
    CallEnd,
    Event,
    Message,
    Output,
    Prompt,
    Reply,
    SessionEnd,
    SessionStart,
    Stop,
    without_blanks,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, signed, tool_table

TOOLS = tool_table(
    write="write_file replace",
    shell="run_shell_command",
    http="web_fetch",
    read="read_file read_many_files list_directory glob grep_search search_file_content google_web_search "
    "invoke_agent complete_task write_todos ask_user activate_skill enter_plan_mode exit_plan_mode "
    "update_topic get_internal_docs",
)
_HOOK_CONTEXT = re.compile(r"\A(?:\s*<hook_context>.*?</hook_context>)+\s*", re.DOTALL)
_EXIT_CODE = re.compile(r"^Exit Code: (\d{1,3})$", re.MULTILINE)
_RAN_TO_ITS_END = re.compile(r"^Process Group PGID: \d+$", re.MULTILINE)
_CUT_SHORT = re.compile(r"^(?:Signal: |Background PIDs: |Command (?:was|is|moved) )", re.MULTILINE)
_TAKE_CONTEXT = ("SessionStart", "BeforeAgent", "AfterTool")


def read(payload: Payload) -> Message:
    return Message(session=payload.text("session_id"), cwd=payload.text("cwd"), events=_events(payload))


def _events(payload: Payload) -> tuple[Event, ...]:
    match payload.text("hook_event_name"):
        case "SessionStart":
            return (SessionStart(),)
        case "BeforeAgent":
            return (Prompt(_HOOK_CONTEXT.sub("", payload.text("prompt"))),)
        case "BeforeTool":
            return (_call(payload),)
        case "AfterTool":
            end = _end(_call(payload), payload["tool_response"])
            return (replace(end, exit_code=None) if payload["tool_input"]["is_background"] else end,)
        case "AfterAgent":
            return (Stop(last_message=payload.text("prompt_response")),)
        case "SessionEnd":
            return (SessionEnd(),)
    return ()


def _call(payload: Payload) -> CallBegin:
    return signed(describe_call(TOOLS, "", payload.text("tool_name"), payload["tool_input"]))


def _end(call: CallBegin, response: Payload) -> CallEnd:
    ended = CallEnd(call="", signature=call.signature, output=response["llmContent"].all_text())
    if call.kind == "shell":
        if response.text("returnDisplay").startswith("Command cancelled by user"):
            return replace(ended, outcome="interrupted")
        if codes := _EXIT_CODE.findall(ended.output):
            ended = replace(ended, exit_code=int(codes[-1]))
        elif _RAN_TO_ITS_END.search(ended.output) and not (
            response["error"] or _CUT_SHORT.search(ended.output)
        ):
            ended = replace(ended, exit_code=0)  # Gemini states the exit code only if it is not 0.
    return replace(ended, outcome="failed") if response["error"] or ended.exit_code else ended


def write(payload: Payload, reply: Reply) -> Output | None:
    event = payload.text("hook_event_name")
    output = without_blanks(systemMessage=reply.message)
    if event == "BeforeTool" and reply.decision != "pass":
        output |= {"decision": "deny", "reason": reply.reason}
    if event == "AfterAgent" and reply.send_back:
        output |= {"decision": "block", "reason": reply.send_back}
    if reply.instead:
        output |= {"decision": "deny", "reason": reply.instead}
    if event in _TAKE_CONTEXT and reply.context:
        output["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": reply.context}
    return output or None


ADAPTER = Adapter(
    name="gemini",
    shell="bash",
    read=read,
    write=write,
    can_ask=False,
    has_stop_gate=True,
    can_hold_prompt=True,
)
