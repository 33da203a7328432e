"""DSH (DeepSeek Harness). Our plugin and DSH's own bridge both speak the dialect of Claude Code."""

import re

from msgspec.structs import replace

from turnbackd.agents import claude
from turnbackd.agents.events import Adapter, CallEnd, Event, JobEnd, Message, Notification, Typed
from turnbackd.agents.payload import Payload
from turnbackd.agents.tools import tool_table

TOOLS = tool_table(
    write="write edit str_replace_editor",
    delete="delete",
    shell="bash pwsh",
    http="web_fetch http.request",
    read="read read_image glob grep web_search skill todo_write ask_user_question exit_plan_mode subagent "
    "subagent_fork wait_agent send_message list_agents interrupt_agent job_output job_list job_kill",
)
# DSH's own bridge, and its persistent shell, tell a command's fate only in the text that the model reads.
_EXIT_CODE = re.compile(r"\[exit code: (\d{1,3})\]\s*\Z")
_CUT_SHORT = re.compile(r"\[(?:timed out after|killed by signal:) [^\]\n]{1,40}\]\s*\Z")
_STARTED = re.compile(r"started background (?:subagent )?job (\S+)")
_JOB_IS_OVER = re.compile(r"\[status: (?:completed|killed|failed)\b[^\n]*\]\s*\Z")
_FINISHED = re.compile(r"^background job (\S+)", re.MULTILINE)


def read(payload: Payload) -> Message:
    return Message(
        session=payload.text("session_id"),
        parent=payload.text("parent_session_id"),
        cwd=payload.text("cwd"),
        events=_events(payload),
    )


def _events(payload: Payload) -> tuple[Event, ...]:
    if payload.text("hook_event_name") == "Typed":
        return (Typed(payload.text("text")),)
    if payload.text("hook_event_name") == "Woken":
        jobs = tuple(_FINISHED.findall(payload.text("notices")))
        return (Notification((*jobs, *payload["senders"].strings()), jobs),)
    match events := claude.read_events(payload, TOOLS):
        case [CallEnd(outcome="ok") as end] if started := _STARTED.fullmatch(end.output.strip()):
            return (replace(end, job=started[1]),)
        case [CallEnd(outcome="ok", signature="bash" | "pwsh") as end]:
            return (_with_fate(end, payload),)
        case [CallEnd(outcome="ok") as end] if end.signature == "job_kill" or (
            end.signature == "job_output" and _JOB_IS_OVER.search(end.output[-1000:])
        ):
            return (JobEnd(payload["tool_input"].text("job_id")), end)
    return events


def _with_fate(end: CallEnd, payload: Payload) -> CallEnd:
    code = payload.number("exit_code")
    if code is None and (found := _EXIT_CODE.search(end.output)):
        code = int(found[1])
    has_failed = _CUT_SHORT.search(end.output) if code is None else code
    end = replace(end, exit_code=code, duration_ms=payload.number("duration_ms"))
    return replace(end, outcome="failed") if has_failed else end


ADAPTER = Adapter(
    name="dsh",
    keeps_shell=True,
    read=read,
    write=claude.write,
    can_ask=True,
    has_stop_gate=True,
    shows_stop_message=False,
)
