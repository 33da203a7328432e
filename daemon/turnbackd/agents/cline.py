"""Cline. Its CLI names events like `tool_call`, and its editor extension like `PreToolUse`.

The CLI waits only for the hooks around a call, so its other events can arrive late. It does not send the
prompt that starts a run, which is read from its own record of the session.
"""

import os
import re
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from turnbackd.agents.events import (
    Adapter,
    CallBegin,
    CallEnd,
    Event,
    JobEnd,
    Message,
    Output,
    PossiblePrompt,
    Prompt,
    Reply,
    RunStart,
    SessionRecord,
    SessionStart,
    Stop,
    TurnEnd,
)
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import describe_call, signed, tool_table

TOOLS = tool_table(
    write="editor apply_patch write_to_file replace_in_file new_rule",
    shell="run_commands execute_command",
    http="fetch_web_content web_fetch",
    read="read_files search_codebase skills ask_question submit_and_exit spawn_agent web_search "
    "read_file list_files search_files list_code_definition_names ask_followup_question attempt_completion "
    "plan_mode_respond act_mode_respond new_task use_skill use_subagents access_mcp_resource focus_chain",
)
_USER_INPUT = re.compile(r"<(user_input|task|feedback)\b[^>]*>(.*?)</\1>", re.DOTALL)
_EXIT_CODE = re.compile(r"Command exited with code (\d{1,3})\Z")


def read(payload: Payload) -> Message:
    return Message(
        session=payload["sessionContext"].text("rootSessionId") or payload.text("taskId"),
        cwd=next(iter(payload["workspaceRoots"].strings()), ""),
        events=_events(payload),
        subagent=payload.text("agent_id") if payload["parent_agent_id"] else "",
        delivery=str(payload.time("timestamp") or ""),
        sent_at=payload.time("timestamp"),
    )


def _events(payload: Payload) -> tuple[Event, ...]:
    in_subagent = bool(payload["parent_agent_id"])
    match payload.text("hookName"):
        case "tool_call" | "PreToolUse":
            call = _call(payload["tool_call"], payload["preToolUse"])
            return (call,) if in_subagent else (PossiblePrompt(""), call)
        case "tool_result" | "PostToolUse":
            end = _end(payload["tool_result"], payload["postToolUse"])
            # This ends a headless run, and unlike `agent_end` it is waited for.
            if payload["tool_result"].text("name") == "submit_and_exit" and end.outcome == "ok":
                return (end, Stop(last_message=payload["tool_result"]["input"].text("summary")))
            return (end,)
        case "agent_end" | "agent_abort" | "agent_error" if in_subagent:
            return (JobEnd(payload.text("agent_id")),)
        case _ if in_subagent:
            return ()
        case "agent_start" | "agent_resume":
            return (RunStart(), SessionStart())
        case "TaskStart" | "TaskResume":
            return (SessionStart(),)
        case "prompt_submit" | "UserPromptSubmit":
            text = payload["userPromptSubmit"].text("prompt")
            return () if text.startswith("[SYSTEM]") else (Prompt(_typed_part(text) or text),)
        case "agent_end" | "TaskComplete":
            of_extension = payload["taskComplete"]["taskMetadata"].text("result")
            return (Stop(last_message=payload["turn"].text("outputText") or of_extension),)
        case "agent_error" | "TaskError":
            return (TurnEnd(),)
        # The CLI says that the session shuts down whenever a run is cut short.
        case "agent_abort" | "session_shutdown" | "TaskCancel" | "SessionShutdown":
            return (TurnEnd(interrupted=True),)
    return ()


def _call(of_cli: Payload, of_extension: Payload) -> CallBegin:
    """A call as either client reports it. The extension gives no id, and each argument as text."""
    tool = of_cli.text("name") or of_extension.text("toolName")
    arguments = of_cli["input"] or of_extension["parameters"]
    call = describe_call(TOOLS, of_cli.text("id"), tool, arguments)
    if tool == "run_commands":
        call = replace(call, command=_script(arguments) or None)
    elif tool == "fetch_web_content":
        requests = arguments["requests"].unpacked().items()
        call = replace(call, url=next((each.text("url") for each in requests), None))
    elif tool.startswith("team_"):
        call = replace(call, kind="read")  # Teammates report their own calls.
    return signed(call)


def _script(arguments: Payload) -> str:
    """The commands as one script, with a subshell for each, since each runs in a shell of its own.

    The model may give one command in place of the list, and a program with `args` in place of a line.
    """
    listed = arguments["commands"].unpacked() or arguments
    commands = []
    for each in listed.items() or [listed]:
        line, words = each.text("command", "cmd") or each.all_text(), each["args"].strings()
        commands.append(shlex.join([line, *words]) if words else line)
    return commands[0] if len(commands) == 1 else "\n".join(f"(\n{command}\n)" for command in commands)


def _end(of_cli: Payload, of_extension: Payload) -> CallEnd:
    """A tool that fails mostly says so inside its output, which has one result for each command or file."""
    call = _call(of_cli, of_extension)
    output = of_cli["output"].unpacked() or of_extension["result"].unpacked()
    results = output.items() or [output]
    has_failed = of_cli["error"] or any(each["success"].is_false for each in (of_extension, *results))
    code = None
    if call.kind == "shell" and len(results) == 1:
        found = _EXIT_CODE.match(results[0].text("error"))
        code = int(found[1]) if found else 0 if results[0]["success"] else None
    return CallEnd(
        call=call.call,
        signature=call.signature,
        outcome="failed" if has_failed else "ok",
        output="\n".join(each.text("result", "error") or each.all_text() for each in results),
        exit_code=code,
    )


def _typed_part(message: str) -> str:
    found = _USER_INPUT.search(message)
    return found[2].strip() if found else ""


def session_file(session: str, environment: Mapping[str, str]) -> str:
    own = environment.get("CLINE_DIR") or os.path.join(environment.get("HOME", "/"), ".cline")
    data = environment.get("CLINE_DATA_DIR") or os.path.join(own, "data")
    sessions = environment.get("CLINE_SESSION_DATA_DIR") or os.path.join(data, "sessions")
    name = os.path.basename(session)
    return os.path.join(sessions, name, f"{name}.messages.json")


def latest_prompt(record: Payload) -> str:
    messages = (each for each in reversed(record["messages"].items()) if each.text("role") == "user")
    return next(filter(None, (_typed_part(each["content"].text_of_parts()) for each in messages)), "")


def write(payload: Payload, reply: Reply) -> Output | None:
    """Cline cannot ask, nor refuse just one call: a cancel ends the whole run."""
    event = payload.text("hookName")
    if event in ("tool_call", "PreToolUse") and reply.decision != "pass":
        return {"cancel": True, "errorMessage": reply.reason}
    if event in ("tool_result", "PostToolUse") and reply.context:
        return {"cancel": False, "contextModification": reply.context}
    return None


ADAPTER = Adapter(
    name="cline",
    keeps_shell=True,
    read=read,
    write=write,
    can_ask=False,
    has_stop_gate=False,
    shows_stop_message=False,
    takes_context_at_prompt=False,
    runs_hooks_in_cwd=True,
    session_record=SessionRecord(session_file, latest_prompt),
)
