"""Goose. It heeds a hook only before a call and at its stop, and takes any other output for a failure."""

from turnbackd.agents.events import (
    Adapter,
    CallEnd,
    Event,
    Message,
    Output,
    Prompt,
    Reply,
    SessionEnd,
    SessionStart,
    Stop,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, tool_table

TOOLS = tool_table(
    write="write edit text_editor",
    # A subagent's calls are not reported, so the call that runs it is an unknown program.
    shell="shell delegate",
    read="tree read_image analyze load load_skill todo__todo_write apps__list_apps "
    "extensionmanager__list_resources extensionmanager__read_resource "
    "extensionmanager__search_available_extensions",
)


def read(payload: Payload) -> Message:
    """A prompt names no folder, so the turn of a session's first prompt begins with its first call."""
    session = payload.text("session_id")
    # It reports every prompt, so work after a stop belongs to the latest one. A constant id has that effect.
    return Message(
        session=session, cwd=payload.text("working_dir"), events=_events(payload), prompt_id=session
    )


def _events(payload: Payload) -> tuple[Event, ...]:
    call, tool = payload.text("tool_call_id"), payload.text("tool_name").removeprefix("developer__")
    match payload.text("event"):
        case "SessionStart":
            return (SessionStart(),)
        case "UserPromptSubmit":
            return (Prompt(payload.text("message")),)
        case "PreToolUse":
            return (describe_call(TOOLS, call, tool, payload["tool_input"]),)
        case "PostToolUse":
            return (CallEnd(call=call, signature=tool, exit_code=0 if tool == "shell" else None),)
        case "PostToolUseFailure":
            return (CallEnd(call=call, signature=tool, outcome="failed"),)
        case "Stop":
            return (Stop(last_message=payload.text("last_assistant_message")),)
        case "SessionEnd":
            return (SessionEnd(),)
    return ()


def write(payload: Payload, reply: Reply) -> Output | None:
    match payload.text("event"):
        case "PreToolUse" if reply.decision != "pass":
            return {"decision": "block", "reason": reply.reason}
        case "Stop" if reply.send_back:
            return {"decision": "block", "reason": reply.send_back}
        case "SessionStart" if reply.message:
            return {"banner": reply.message}
    return None


ADAPTER = Adapter(
    name="goose", read=read, write=write, can_ask=False, has_stop_gate=True, shows_stop_message=False
)
