"""A hook's message is answered as a chat command, or recorded. The reply says if it could not be."""

import asyncio
import time

from msgspec.structs import replace

from turnback.protocol.base import LONGEST_NAME
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.hooks import HookParams
from turnbackd.agents.events import Adapter, CallEnd, Event, Message, Notification, Prompt, Reply, Stop, Typed
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.hook_trail import note_drop
from turnbackd.sessions.chat.dialogue import Dialogue
from turnbackd.sessions.conversations import Conversation
from turnbackd.sessions.hooked_session import HookedSession
from turnbackd.sessions.normalising import Normaliser, with_folder
from turnbackd.sessions.requester import Requester
from turnbackd.supervision import as_failure, heartbeats
from turnbackd.workspace.health import failures_of, is_out_of_space

_ALARM_INTERVAL_S = 120
_LONGER_FOR_A_STOP_S = 60


async def reply_to(requester: Requester, params: HookParams, adapter: Adapter, message: Message) -> Reply:
    if not message.session:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "the payload names no session")
    conversation = requester.conversations.of(SessionKey(adapter.name, message.session[:LONGEST_NAME]))
    requester.deadline = params.deadline
    if message.parent:
        conversation.parent = SessionKey(adapter.name, message.parent[:LONGEST_NAME])
    is_echo = conversation.is_echo(message, params)
    if adapter.runs_hooks_in_cwd and params.child_of_agent:
        message = with_folder(requester, conversation, message)
    dialogue = Dialogue(requester, conversation, message)
    if answer := await dialogue.reply_to(message.events[0], is_echo=is_echo):
        return replace(answer, is_echo=is_echo)
    if is_echo or isinstance(message.events[0], Typed):
        return Reply()
    message = replace(message, events=await Normaliser(requester, adapter, conversation, message).events())
    session, reply = HookedSession(requester, conversation, message, params), Reply()
    for event in message.events:
        try:
            reply, stoppage = await _handled(requester, session, event), None
        except Exception as error:
            stoppage = error if isinstance(error, TurnbackError) else as_failure(error, "record an event")
            cause = "full" if is_out_of_space(stoppage) else "failed"
            note_drop(requester.registry.shared.locations, adapter.name, cause, message.folder)
            reply = Reply()
        if isinstance(event, Prompt):
            reply = replace(reply, message="\n".join(filter(None, [dialogue.notice(), reply.message])))
        reply = _with_alarm(reply, requester, conversation, event, stoppage)
        if isinstance(event, Prompt) and not adapter.takes_context_at_prompt:
            conversation.context = "\n\n".join(filter(None, [conversation.context, reply.context]))
        elif conversation.context and _takes_context(event, adapter):
            reply = replace(reply, context=f"{conversation.context}\n\n{reply.context}".strip())
            conversation.context = ""
    return reply


def _takes_context(event: Event, adapter: Adapter) -> bool:
    if isinstance(event, Prompt | Notification):
        return adapter.takes_context_at_prompt
    return isinstance(event, CallEnd) and event.outcome == "ok"


async def _handled(requester: Requester, session: HookedSession, event: Event) -> Reply:
    """Handles an event. At a stop, it keeps the hook waiting with notifications, up to a limit.

    A stop queues behind the recording of the last call, which may take longer than the hook's timeout.
    """
    if not isinstance(event, Stop):
        return await session.handle(event)
    handling = asyncio.ensure_future(session.handle(event))
    async for waited_s in heartbeats(handling, 1):
        if waited_s > _LONGER_FOR_A_STOP_S:
            break
        requester.connection.notify("progress", {})
    return await handling


def _with_alarm(
    reply: Reply,
    requester: Requester,
    conversation: Conversation,
    event: Event,
    stoppage: TurnbackError | None,
) -> Reply:
    """Adds a warning while nothing can be recorded: at every prompt, and now and then in between."""
    lines, conversation.notice = [conversation.notice], ""
    if worker := next(
        (each for each in requester.registry.workers() if each.root == conversation.root), None
    ):
        stoppage = stoppage or next(iter(failures_of(worker)), None)
        if (lost := worker.workspace and worker.workspace.lost_history) and lost is not conversation.told_of:
            conversation.told_of = lost
            lines.append(f"Turnback: {lost}")
    now, last = time.monotonic(), conversation.alarmed_at
    if stoppage and (isinstance(event, Prompt) or last is None or now - last >= _ALARM_INTERVAL_S):
        conversation.alarmed_at = now
        lines += [f"Turnback cannot record, so this work cannot be undone. {stoppage}", *stoppage.hints]
    return replace(reply, message="\n".join(filter(None, [*lines, reply.message])))
