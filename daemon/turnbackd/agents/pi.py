"""pi. Our extension sends each event as `{hook_event_name, event, session_id, cwd, hasUI}`."""

import re
from urllib.parse import unquote

from msgspec.structs import replace

from turnbackd.agents import shim
from turnbackd.agents.events import (
    Adapter,
    CallEnd,
    Event,
    Message,
    Prompt,
    SessionEnd,
    SessionStart,
    Stop,
    TurnEnd,
    Typed,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, tool_table

TOOLS = tool_table(write="write edit", shell="bash powershell", read="read grep find ls")
_UNUSUAL_SPACE = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def read(payload: Payload) -> Message:
    return Message(
        session=payload.text("session_id"),
        cwd=payload.text("cwd"),
        events=_events(payload.text("hook_event_name"), payload["event"]),
        attended=bool(payload["hasUI"]),
    )


def _events(name: str, event: Payload) -> tuple[Event, ...]:
    match name:
        case "session_start":
            return (SessionStart(),)
        case "input" if event.text("source") in ("interactive", "rpc"):
            return (Typed(event.text("text"), has_dialog=bool(event["hasDialog"])),)
        case "before_agent_start":
            return (Prompt(event.text("prompt")),)
        case "tool_call":
            call = describe_call(TOOLS, event.text("toolCallId"), event.text("toolName"), event["input"])
            return (replace(call, paths=tuple(filter(None, map(_as_pi_reads, call.paths)))),)
        case "tool_result":
            return (_end(event, event),)
        case "tool_execution_end":  # The only end that a blocked call gets.
            return (_end(event, event["result"]),)
        case "agent_before_settle" if event.text("outcome") == "completed":
            return (Stop(last_message=event.text("lastMessage"), ends_turn=False),)
        case "agent_settled":
            return (TurnEnd(interrupted=bool(event["aborted"])),)
        case "session_shutdown" if event.text("reason") != "reload":
            return (SessionEnd(),)
    return ()


def _as_pi_reads(path: str) -> str:
    path = _UNUSUAL_SPACE.sub(" ", path).removeprefix("@")
    return unquote(path.removeprefix("file://")).replace("\0", "") if path.startswith("file:///") else path


def _end(event: Payload, result: Payload) -> CallEnd:
    output = result["content"].text_of_parts()
    ended = CallEnd(
        call=event.text("toolCallId"),
        output=output,
        exit_code=result["structuredContent"].number("exit_code"),
    )
    if not event["isError"]:
        return ended
    return replace(ended, outcome="interrupted" if output.endswith("Command aborted") else "failed")


ADAPTER = Adapter(
    name="pi",
    shell="bash",
    read=read,
    write=shim.write,
    can_ask=True,
    can_be_observed=True,
    has_stop_gate=True,
)
