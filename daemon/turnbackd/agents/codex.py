"""Codex CLI. It drops a whole reply that has one key it does not know, and an `ask` lets the call run."""

from msgspec.structs import replace

from turnbackd.agents import claude
from turnbackd.agents.events import Adapter, CallBegin, CallEnd, Event, JobEnd, Message, Output, Reply
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import tool_table

TOOLS = tool_table(
    write="apply_patch",
    shell="Bash shell shell_command exec_command",
    read="view_image update_plan request_user_input tool_search spawn_agent send_input send_message "
    "wait_agent resume_agent close_agent list_agents list_mcp_resources "
    "list_mcp_resource_templates read_mcp_resource",
)


def read(payload: Payload) -> Message:
    return replace(claude.read(payload), events=_events(payload))


def _events(payload: Payload) -> tuple[Event, ...]:
    if payload["review_only"]:
        return ()  # Nothing runs, and no end follows.
    match events := claude.read_events(payload, TOOLS):
        case [CallBegin() as call] if payload["tool_target_is_remote"]:
            return (replace(call, kind="read", paths=()),)  # It changes nothing on this disk.
        case [CallBegin(tool="apply_patch") as call] if shell_call := payload.text("parent_tool_use_id"):
            # Codex took the patch out of a shell command, which it will neither run nor report the end of.
            return (CallEnd(call=shell_call), call)
        case [CallEnd(signature="spawn_agent") as end]:
            return (replace(end, job=payload["tool_response"].unpacked().text("agent_id")),)
        case [CallEnd(signature="close_agent") as end]:
            return (JobEnd(payload["tool_input"].text("target", "id")), end)
    return events


def write(payload: Payload, reply: Reply) -> Output | None:
    return claude.write(payload, replace(reply, decision="deny") if reply.decision == "ask" else reply)


ADAPTER = Adapter(
    name="codex",
    read=read,
    write=write,
    can_ask=False,
    has_stop_gate=True,
    can_hold_prompt=True,
    commands_outlast_stop=True,
)
