"""Cursor. It may take silence for a refusal, so it always gets an object, if only an empty one."""

from turnbackd.agents import claude
from turnbackd.agents.events import (
    Adapter,
    Answer,
    CallEnd,
    Event,
    Message,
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
from turnbackd.agents.tools import describe_call, tool_table

TOOLS = {
    **claude.TOOLS,
    **tool_table(
        write="StrReplace EditNotebook ApplyPatch",
        delete="Delete",
        shell="Shell",
        http="Fetch",
        read="List ReadLints SemanticSearch AskQuestion SwitchMode",
    ),
}
# Cursor may call a hook that it imported from Claude Code with Claude Code's name for the event.
_CLAUDE_NAMES = {"UserPromptSubmit": "beforeSubmitPrompt"}
# Cursor drops a longer context whole. Its limit is 10,000 UTF-16 units, of which a character may take two.
_LONGEST_CONTEXT = 5000


def read(payload: Payload) -> Message:
    roots = payload["workspace_roots"].strings()
    marks = [payload.text("generation_id"), payload.text("tool_use_id", "prompt")]
    return Message(
        session=payload.text("conversation_id", "session_id"),
        cwd=payload.text("cwd") or (roots[0] if roots else ""),
        events=_events(payload),
        delivery="\0".join([_event_name(payload), *marks, str(payload.number("loop_count"))]),
    )


def _event_name(payload: Payload) -> str:
    name = payload.text("hook_event_name")
    return _CLAUDE_NAMES.get(name, name[:1].lower() + name[1:])


def _events(payload: Payload) -> tuple[Event, ...]:
    call, tool = payload.text("tool_use_id"), payload.text("tool_name")
    match _event_name(payload):
        case "sessionStart":
            return (SessionStart(),)
        case "beforeSubmitPrompt":
            return (Prompt(payload.text("prompt")),)
        case "preToolUse":
            return (describe_call(TOOLS, call, tool, payload["tool_input"]),)
        case "postToolUse":
            result = payload["tool_output"].unpacked()
            code = result.number("exitCode")
            ended = CallEnd(
                call=call,
                signature=tool,
                outcome="failed" if code else "ok",
                output=result.all_text(),
                exit_code=code,
            )
            return (ended,)
        case "postToolUseFailure" if payload["is_interrupt"]:
            return (CallEnd(call=call, signature=tool, outcome="interrupted"),)
        case "postToolUseFailure" if payload.text("failure_type") == "permission_denied":
            return (CallEnd(call=call, signature=tool, outcome="denied"),)
        case "postToolUseFailure":
            return (
                CallEnd(call=call, signature=tool, outcome="failed", output=payload.text("error_message")),
            )
        case "afterAgentResponse":
            return (Answer(payload.text("text")),)
        case "stop" if payload.text("status") in ("aborted", "error"):
            return (TurnEnd(interrupted=payload.text("status") == "aborted"),)
        case "stop":
            return (Stop(),)
        case "sessionEnd":
            return (SessionEnd(),)
    return ()


def write(payload: Payload, reply: Reply) -> Output:
    context = without_blanks(additional_context=reply.context[:_LONGEST_CONTEXT])
    match _event_name(payload):
        case "preToolUse" if reply.decision != "pass":
            return {"permission": "deny", "user_message": reply.reason, "agent_message": reply.reason}
        case "sessionStart" | "postToolUse" | "postToolUseFailure":
            return context
        case "beforeSubmitPrompt" if reply.is_echo:
            return {"continue": False}  # Cursor joins the messages of all hooks, and another has this one.
        case "beforeSubmitPrompt" if reply.instead:
            return {"continue": False, "user_message": reply.instead}
        case "beforeSubmitPrompt":
            return {"continue": True, **context}
        case "stop":
            return without_blanks(followup_message=reply.send_back)
    return {}


ADAPTER = Adapter(
    name="cursor",
    keeps_shell=True,
    read=read,
    write=write,
    can_ask=False,
    has_stop_gate=True,
    shows_stop_message=False,
    can_hold_prompt=True,
)
