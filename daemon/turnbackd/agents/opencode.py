"""opencode 1.x. Our plugin sends a hook's arguments as `input` and `output`, and a bus event as `event`."""

import re

from msgspec.structs import replace

from turnbackd.agents import shim
from turnbackd.agents.events import (
    Adapter,
    CallEnd,
    Event,
    Message,
    Notification,
    Prompt,
    SessionEnd,
    SessionStart,
    Stop,
    TurnEnd,
    Typed,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, tool_table

TOOLS = tool_table(
    write="write edit multiedit apply_patch patch",
    shell="bash",
    http="webfetch",
    read="read glob grep list lsp websearch codesearch task skill question todoread todowrite plan_enter "
    "plan_exit invalid",
)
_SESSION_ID = re.compile(r"\bses_\w+")


def read(payload: Payload) -> Message:
    properties = payload["event"]["properties"]
    info = properties["info"]
    return Message(
        session=payload["input"].text("sessionID") or properties.text("sessionID") or info.text("id"),
        parent=payload.text("parentID") or info.text("parentID"),
        cwd=info.text("directory") or payload.text("directory"),
        events=_events(payload, properties),
    )


def _events(payload: Payload, properties: Payload) -> tuple[Event, ...]:
    given, output = payload["input"], payload["output"]
    match payload.text("hook_event_name"):
        case "event:session.created":
            return (SessionStart(),)
        case "typed":
            return (Typed(payload.text("text")),)
        case "chat.message":
            typed = [part.text("text") for part in output["parts"].items() if not part["synthetic"]]
            if output["parts"] and not typed:  # The client wrote all of it, as when a subagent reports back.
                return (Notification(tuple(_SESSION_ID.findall(output["parts"].text_of_parts()))),)
            return (Prompt("\n".join(filter(None, typed))),)
        case "tool.execute.before":
            return (describe_call(TOOLS, given.text("callID"), given.text("tool"), output["args"]),)
        case "tool.execute.after":
            return (_end(given.text("callID"), output),)
        case "event:message.part.updated" if properties["part"]["state"].text("status") == "error":
            part = properties["part"]
            return (CallEnd(call=part.text("callID"), outcome="failed", output=part["state"].text("error")),)
        case "event:session.error" if properties["error"].text("name") == "MessageAbortedError":
            return (TurnEnd(interrupted=True),)
        case "event:session.idle":
            return (Stop(last_message=payload.text("lastMessage")),)
        case "event:session.deleted":
            return (SessionEnd(),)
    return ()


def _end(call: str, result: Payload) -> CallEnd:
    output = result.text("output") or result["content"].text_of_parts()
    ended = CallEnd(call=call, output=output, exit_code=result["metadata"].number("exit"))
    if ended.exit_code is None and "<shell_metadata>\nUser aborted" in output:
        return replace(ended, outcome="interrupted")
    return replace(ended, outcome="failed") if ended.exit_code else ended


ADAPTER = Adapter(
    name="opencode",
    read=read,
    write=shim.write,
    can_ask=False,
    can_be_observed=True,
    has_stop_gate=False,
    shows_stop_message=False,
)
