"""`hook`: an agent's own payload in, and a reply in its dialect out."""

import asyncio
import base64
import json
import time

from msgspec.structs import replace

from turnback.protocol.base import LONGEST_NAME
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.hooks import HookParams, HookResult
from turnbackd.agents import ADAPTERS, adapter_for
from turnbackd.agents.events import Adapter, CallEnd, Event, Message, Prompt, Reply, Stop, Typed
from turnbackd.agents.payload import Payload
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.hook_trail import note_drop, note_heard
from turnbackd.server.chat.dialogue import Dialogue
from turnbackd.server.conversations import Conversation
from turnbackd.server.gaps import Gaps, with_folder
from turnbackd.server.hooked_session import HookedSession
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.supervision import as_failure
from turnbackd.workspace.health import failures_of, is_out_of_space

# Anything larger is read off the event loop, so that it holds up no other agent.
_SMALL_PAYLOAD = 256 * 1024
_ALARM_INTERVAL_S = 120
_LONGER_FOR_A_STOP_S = 20


@method("hook")
async def hook(request: Request, params: HookParams) -> HookResult:
    is_small = len(params.payload_b64) <= _SMALL_PAYLOAD
    adapter, payload, message = _read(params) if is_small else await asyncio.to_thread(_read, params)
    as_copilots = SessionKey("copilot", message.session[:LONGEST_NAME])
    if adapter.name == "claude" and request.services.conversations.is_in(as_copilots, message.folder):
        # Copilot runs Claude Code's hooks too, and here only the session shows that it is the sender.
        adapter = ADAPTERS["copilot"]
        message = adapter.read(payload)
    note_heard(request.services.shared.locations, adapter.name)
    reply = await _handle(request, params, adapter, message) if message.events else Reply()
    output = adapter.write(payload, reply)
    printed = b"" if output is None else json.dumps(output).encode() + b"\n"
    return HookResult(output_b64=base64.b64encode(printed).decode())


def _read(params: HookParams) -> tuple[Adapter, Payload, Message]:
    try:
        payload = Payload.parse(base64.b64decode(params.payload_b64, validate=True))
    except ValueError as error:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "`payload_b64` is not base64") from error
    adapter = adapter_for(params.agent, payload)
    if adapter is None:
        message = f"there is no adapter for {params.agent!r}"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, f"there are these: {', '.join(ADAPTERS)}")
    return adapter, payload, adapter.read(payload)


async def _handle(request: Request, params: HookParams, adapter: Adapter, message: Message) -> Reply:
    if not message.session:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "the payload names no session")
    conversation = request.services.conversations.of(SessionKey(adapter.name, message.session[:LONGEST_NAME]))
    if message.parent:
        conversation.parent = SessionKey(adapter.name, message.parent[:LONGEST_NAME])
    is_echo = conversation.is_echo(message, params.agent, params.scope)
    if adapter.runs_hooks_in_cwd and params.child_of_agent:
        message = with_folder(request, conversation, message)
    dialogue = Dialogue(request, conversation, message, params.deadline)
    if answer := await dialogue.reply_to(message.events[0], is_echo=is_echo):
        return answer
    if is_echo or isinstance(message.events[0], Typed):
        return Reply()
    message = replace(message, events=await Gaps(request, adapter, conversation, message).filled())
    session, reply = HookedSession(request, conversation, message, params), Reply()
    for event in message.events:
        try:
            reply, stoppage = await _handled(request, session, event), None
        except Exception as error:
            stoppage = error if isinstance(error, TurnbackError) else as_failure(error, "record an event")
            cause = "full" if is_out_of_space(stoppage) else "failed"
            note_drop(request.services.shared.locations, adapter.name, cause, message.folder)
            reply = Reply()
        if isinstance(event, Prompt):
            reply = replace(reply, message="\n".join(filter(None, [dialogue.notice(), reply.message])))
        reply = _with_alarm(reply, request, conversation, event, stoppage)
        if isinstance(event, Prompt) and not adapter.takes_context_at_prompt:
            conversation.context = "\n\n".join(filter(None, [conversation.context, reply.context]))
        elif isinstance(event, CallEnd) and event.outcome == "ok" and conversation.context:
            reply = replace(reply, context=f"{conversation.context}\n\n{reply.context}".strip())
            conversation.context = ""
    return reply


async def _handled(request: Request, session: HookedSession, event: Event) -> Reply:
    """Handles an event. At a stop, it keeps the hook waiting with notifications, up to a limit.

    A stop queues behind the recording of the last call, which may take longer than the hook's timeout.
    """
    if not isinstance(event, Stop):
        return await session.handle(event)
    handling = asyncio.ensure_future(session.handle(event))
    for _ in range(_LONGER_FOR_A_STOP_S):
        if (await asyncio.wait([handling], timeout=1))[0]:
            break
        request.connection.notify("progress", {})
    return await handling


def _with_alarm(
    reply: Reply, request: Request, conversation: Conversation, event: Event, stoppage: TurnbackError | None
) -> Reply:
    """Adds a warning while nothing can be recorded: at every prompt, and now and then in between."""
    lines, conversation.notice = [conversation.notice], ""
    if worker := next((each for each in request.registry.workers() if each.root == conversation.root), None):
        stoppage = stoppage or next(iter(failures_of(worker)), None)
        if (lost := worker.workspace and worker.workspace.lost_history) and lost is not conversation.told_of:
            conversation.told_of = lost
            lines.append(f"Turnback: {lost}")
    now, last = time.monotonic(), conversation.alarmed_at
    if stoppage and (isinstance(event, Prompt) or last is None or now - last >= _ALARM_INTERVAL_S):
        conversation.alarmed_at = now
        lines += [f"Turnback cannot record, so this work cannot be undone. {stoppage}", *stoppage.hints]
    return replace(reply, message="\n".join(filter(None, [*lines, reply.message])))
