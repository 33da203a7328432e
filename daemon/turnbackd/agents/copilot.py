"""Copilot, in its CLI and in VS Code. Both speak variants of Claude Code's dialect, and run its hooks."""

import re

from msgspec.structs import replace

from turnbackd.agents import claude
from turnbackd.agents.events import Adapter, CallEnd, Event, Message, Output, Reply, without_blanks
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import tool_table

# The CLI reports Claude Code's name for a tool that has one, and VS Code its own.
TOOLS = {
    **claude.TOOLS,
    **tool_table(
        write="create edit apply_patch create_file create_directory replace_string_in_file "
        "multi_replace_string_in_file insert_edit_into_file edit_notebook_file",
        shell="bash powershell run_in_terminal",
        http="web_fetch fetch_webpage",
        read="view glob grep rg task skill ask_user report_intent update_todo read_bash list_bash stop_bash "
        "read_agent list_agents read_file list_dir file_search grep_search semantic_search get_errors "
        "get_changed_files get_terminal_output manage_todo_list runSubagent",
    ),
}
_EXIT_CODE = re.compile(r"with exit code (\d{1,3})>?\s*\Z")


def is_sender_of(payload: Payload) -> bool:
    """Both date their events, and Claude Code does not."""
    return bool(payload["timestamp"])


def read(payload: Payload) -> Message:
    return Message(
        session=payload.text("session_id", "sessionId"),
        cwd=payload.text("cwd"),
        events=_events(payload),
        subagent=payload.text("agent_id"),
        delivery=payload.text("timestamp"),
    )


def _events(payload: Payload) -> tuple[Event, ...]:
    match events := claude.read_events(payload, TOOLS):
        case [CallEnd(outcome="ok") as end] if output := payload["tool_result"].text("text_result_for_llm"):
            found = _EXIT_CODE.search(output) if TOOLS.get(end.signature) == "shell" else None
            code = int(found[1]) if found else None
            return (replace(end, output=output, exit_code=code, outcome="failed" if code else "ok"),)
    return events


def write(payload: Payload, reply: Reply) -> Output | None:
    """The CLI reads its answer at the top level, and VS Code under `hookSpecificOutput`."""
    output = claude.write(payload, reply) or {}
    nested = output.get("hookSpecificOutput", {})
    if "decision" in output:
        nested = {"hookEventName": "Stop", "decision": output["decision"], "reason": output["reason"]}
    top = {name: value for name, value in nested.items() if name != "hookEventName"}
    return output | top | without_blanks(hookSpecificOutput=nested) or None


ADAPTER = Adapter(
    name="copilot", read=read, write=write, can_ask=True, has_stop_gate=True, takes_context_at_prompt=False
)
