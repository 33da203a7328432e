"""Copilot, in its CLI and in VS Code. Both speak variants of Claude Code's dialect, and run its hooks.

The CLI has a second dialect, in camelCase, for hooks that are registered under that spelling.
"""

import re
from zlib import crc32

from msgspec.structs import replace

from turnbackd.agents import claude
from turnbackd.agents.events import (
    Adapter,
    CallBegin,
    CallEnd,
    Event,
    JobEnd,
    Message,
    Notification,
    Output,
    Prompt,
    Reply,
    SessionEnd,
    TurnEnd,
    without_blanks,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, signed, tool_table

TOOLS = {
    **claude.TOOLS,
    **tool_table(
        write="create_file create_directory replace_string_in_file multi_replace_string_in_file "
        "insert_edit_into_file edit_notebook_file apply_patch editFiles createFile",
        # Only the first three have their command in their arguments. The others count as unknown programs.
        shell="powershell run_in_terminal runTerminalCommand write_bash send_to_terminal run_task "
        "create_and_run_task runTests run_notebook_cell vscode_renameSymbol",
        delete="deleteFile",
        http="fetch_webpage",
        read="skill report_intent read_bash list_bash stop_bash read_agent write_agent list_agents sql "
        "session_store_sql fetch_copilot_cli_documentation manage_schedule task_complete exit_plan_mode "
        "read_file list_dir file_search grep_search semantic_search get_errors get_changed_files view_image "
        "get_terminal_output get_task_output kill_terminal await_terminal terminal_last_command "
        "terminal_selection manage_todo_list runSubagent search_subagent tool_search test_failure "
        "list_code_usages vscode_listCodeUsages vscode_askQuestions copilot_getNotebookSummary",
    ),
}
# In PascalCase events the CLI reports the second name.
_CLAUDE_NAMES = {
    "bash": "Bash",
    "create": "Write",
    "edit": "Edit",
    "str_replace_editor": "Edit",
    "view": "Read",
    "grep": "Grep",
    "rg": "Grep",
    "glob": "Glob",
    "web_fetch": "WebFetch",
    "web_search": "WebSearch",
    "ask_user": "AskUserQuestion",
    "update_todo": "TodoWrite",
    "task": "Agent",
}
_CAMEL_CASE = {
    "sessionId": "session_id",
    "agentId": "agent_id",
    "hookEventName": "hook_event_name",
    "toolName": "tool_name",
    "toolArgs": "tool_input",
    "toolResult": "tool_result",
}
# A camelCase payload does not name its event, so the first of these fields that it has decides.
# An empty name is an event that we ignore.
_EVENT_BY_FIELD = {
    "tool_result": "PostToolUse",
    # Only its `permissionRequest`, which it sends to Claude Code's hook of that name, has this one.
    "toolInput": "",
    "tool_name": "PreToolUse",
    "transformedPrompt": "",
    "prompt": "UserPromptSubmit",
    "agentName": "",
    "stopReason": "Stop",
    "source": "SessionStart",
    "reason": "SessionEnd",
}
_EXIT_CODE = re.compile(r"with exit code (\d{1,3})>?\s*\Z")
_GOES_ON = re.compile(r"<command [^<>]*?shellId: ([^\s>]+)[^<>]*>\s*\Z")
_SUBAGENT_GOES_ON = re.compile(r"\AAgent started in background with agent_id: ([\w-]+)")
_SHELL_ID = re.compile(r"\(shellId: ([^\s)]+)\)")


def is_sender_of(payload: Payload) -> bool:
    """Whether Copilot sent it: its CLI and VS Code put a time in each event, and Claude Code does not."""
    return bool(payload["timestamp"])


def read(payload: Payload) -> Message:
    payload = _in_one_dialect(payload)
    # Older versions of the CLI name no session. Those in one folder then count as one.
    session = payload.text("session_id") or (
        payload.text("cwd") and f"{crc32(payload.text('cwd').encode()):08x}"
    )
    return Message(
        session=session,
        cwd=payload.text("cwd"),
        events=_events(payload),
        # In the CLI a subagent has a session of its own.
        parent=payload.text("parent_agent_id") if payload.text("agent_id") == session else "",
        subagent=payload.text("agent_id"),
        delivery=str(payload.time("timestamp") or payload.text("timestamp") or "undated"),
    )


def _in_one_dialect(payload: Payload) -> Payload:
    payload = payload.renamed(_CAMEL_CASE)
    event = payload.text("hook_event_name")
    event = {"userPromptSubmitted": "UserPromptSubmit", "agentStop": "Stop"}.get(event, event)
    if not event:
        event = next((name for field, name in _EVENT_BY_FIELD.items() if payload[field]), "")
        if event == "PreToolUse" and payload["error"]:
            event = "PostToolUseFailure"
        elif payload["agentName"] and payload["stopReason"]:
            event = "SubagentStop"
    tool = payload.text("tool_name")
    return payload.updated(
        hook_event_name=event[:1].upper() + event[1:], tool_name=_CLAUDE_NAMES.get(tool, tool)
    )


def _events(payload: Payload) -> tuple[Event, ...]:
    arguments = payload["tool_input"].unpacked()
    match events := claude.read_events(payload, TOOLS):
        case [Prompt(text=text)] if text.lstrip().startswith("<system_notification>"):
            shells = tuple(map(_shell_job, _SHELL_ID.findall(text)))
            return (Notification(shells, shells),)
        case [CallBegin(tool="manage_schedule") as call]:
            return (replace(signed(call, payload.text("agent_id")), schedules=arguments.text("prompt")),)
        case [CallBegin(tool="Edit") as call] if arguments.text("command") == "view":
            return (replace(signed(call, payload.text("agent_id")), kind="read"),)
        case [CallBegin() as call]:
            return (signed(call, payload.text("agent_id")),)
        case [CallEnd() as end]:
            call = describe_call(TOOLS, end.call, payload.text("tool_name"), arguments)
            end = replace(end, signature=signed(call, payload.text("agent_id")).signature)
            return _with_result(end, call, arguments, payload["tool_result"])
        case [SessionEnd()] if payload.text("reason") == "complete":
            # Headless, it reports a session's end at each stop, and goes on if a command is still running.
            return (TurnEnd(),)
    return events


def _with_result(end: CallEnd, call: CallBegin, arguments: Payload, result: Payload) -> tuple[Event, ...]:
    """The CLI says how a command ended, or that it has not, only in the text for the model."""
    output = result.text("text_result_for_llm", "textResultForLlm")
    end = replace(end, output=output or end.output)
    match result.text("result_type", "resultType"):
        case "failure":
            return (replace(end, outcome="failed"),)
        case "denied" | "rejected":
            return (replace(end, outcome="denied"),)
    exited = _EXIT_CODE.search(output)
    if call.tool == "stop_bash" or (call.tool == "read_bash" and exited):
        return (JobEnd(_shell_job(arguments.text("shellId"))), end)
    if call.command and exited:
        return (replace(end, exit_code=int(exited[1]), outcome="failed" if int(exited[1]) else "ok"),)
    if call.command and (shell := _GOES_ON.search(output)):
        return (replace(end, job=_shell_job(shell[1])),)
    if call.tool == "Agent" and (subagent := _SUBAGENT_GOES_ON.search(output)):
        return (replace(end, job=subagent[1]),)
    return (end,)


def _shell_job(shell_id: str) -> str:
    return f"shell-{shell_id}"


def write(payload: Payload, reply: Reply) -> Output | None:
    """The CLI reads its answer at the top level, and VS Code under `hookSpecificOutput`."""
    payload = _in_one_dialect(payload)
    output = claude.write(payload, reply) or {}
    if list(output) == ["systemMessage"]:
        # The CLI shows only a progress line, and reads nothing else in one.
        return output | {"type": "progress", "message": reply.message}
    if reply.instead:
        return output
    nested = output.get("hookSpecificOutput", {})
    if "decision" in output:
        nested = {"hookEventName": "Stop", "decision": output["decision"], "reason": output["reason"]}
    top = {name: value for name, value in nested.items() if name != "hookEventName"}
    return output | top | without_blanks(hookSpecificOutput=nested) or None


ADAPTER = Adapter(
    name="copilot",
    keeps_shell=True,
    shell="bash",
    read=read,
    write=write,
    can_ask=True,
    has_stop_gate=True,
    can_hold_prompt=True,
    runs_hooks_in_cwd=True,
)
