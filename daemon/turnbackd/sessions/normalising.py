"""Makes up for what some agents leave out of their events, or send late, before those are recorded."""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from turnback.protocol.errors import TurnbackError
from turnbackd.agents.events import (
    Adapter,
    CallEnd,
    Event,
    Message,
    PossiblePrompt,
    Prompt,
    RunStart,
    SessionRecord,
    Stop,
    TurnEnd,
    UnnamedSubagent,
)
from turnbackd.agents.payload import Payload
from turnbackd.recording.processes import cwd_of, environment_of
from turnbackd.sessions.conversations import Conversation
from turnbackd.sessions.requester import Requester

_LATE_EVENT_PATIENCE_S = 2.0
_POLL_S = 0.02
_LARGEST_SESSION_RECORD = 16 << 20


def with_folder(requester: Requester, conversation: Conversation, message: Message) -> Message:
    """For an agent that runs hooks where it works, and names only the project's root or nothing at all."""
    cwd = cwd_of(requester.pid)
    is_better = cwd.startswith(f"{message.cwd}/") if message.cwd else conversation.root is None
    return replace(message, cwd=cwd) if is_better else message


class Normaliser:
    def __init__(
        self, requester: Requester, adapter: Adapter, conversation: Conversation, message: Message
    ) -> None:
        self._requester = requester
        self._adapter = adapter
        self._conversation = conversation
        self._message = message

    async def events(self) -> tuple[Event, ...]:
        """The events to record for this message."""
        conversation, sent_at = self._conversation, self._message.sent_at
        is_late = 0 < sent_at < conversation.latest_sent_at <= time.time() + _LATE_EVENT_PATIENCE_S
        if not self._message.subagent:
            conversation.latest_sent_at = conversation.latest_sent_at if is_late else sent_at
        return tuple(
            [each for event in self._message.events for each in await self._normalised(event, is_late)]
        )

    async def _normalised(self, event: Event, is_late: bool) -> list[Event]:
        conversation = self._conversation
        current = conversation.prompts[-1] if conversation.is_working else None
        # Its first call began the turn, and the agent's record of the session did not have the prompt.
        lacks_label = (
            self._adapter.session_record and current and not (current.label or conversation.late_label)
        )
        match event:
            case Prompt() if is_late or lacks_label:
                conversation.late_label = event.text if conversation.is_working else ""
                return []
            case Stop() | TurnEnd() | PossiblePrompt() | RunStart() if is_late:
                return []
            case RunStart():
                is_for_current = current and not current.has_calls
                return [] if is_for_current else await self._normalised(TurnEnd(), is_late)
            case PossiblePrompt():
                return await self._prompt_if_new(event.text)
            case TurnEnd(interrupted=False) if self._adapter.call_ends_come_late:
                conversation.unnamed_subagents = 0
                return await self._after_late_ends(event)
            case Prompt() | TurnEnd():
                conversation.unnamed_subagents, conversation.late_label = 0, ""
            case UnnamedSubagent():
                change = 1 if event.is_running else -1
                conversation.unnamed_subagents = max(conversation.unnamed_subagents + change, 0)
                return []
            case Stop() if self._adapter.call_ends_come_late:
                return await self._after_late_ends(event)
        return [event]

    async def _prompt_if_new(self, text: str) -> list[Event]:
        conversation, prompt_id = self._conversation, self._message.prompt_id
        if prompt_id:
            is_known = any(prompt_id in prompt.ids for prompt in conversation.prompts)
        else:
            is_known = conversation.is_working
        # After a restart of the daemon, only the journal knows that a prompt is being worked on.
        if is_known or (not conversation.prompts and self._open_calls() is not None):
            return []
        conversation.late_label = ""
        if not text and (record := self._adapter.session_record):
            text = await self._recorded_prompt(record)
        return [Prompt(text)]

    async def _recorded_prompt(self, record: SessionRecord) -> str:
        def read(path: str) -> str:
            if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SESSION_RECORD:
                return ""
            return record.latest_prompt(Payload.parse(Path(path).read_bytes()))

        environment = environment_of(self._requester.pid or os.getpid())
        with suppress(TurnbackError, OSError, ValueError):
            return await self._requester.on_disk(record.path(self._message.session, environment), read)
        return ""

    async def _after_late_ends(self, stop: Stop | TurnEnd) -> list[Event]:
        """The agent stops once all its calls have ended, though their hooks may still be on their way."""
        conversation, deadline = self._conversation, time.monotonic() + _LATE_EVENT_PATIENCE_S
        prompts = list(conversation.prompts)
        while self._open_calls() and not conversation.unnamed_subagents and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_S)
        if conversation.unnamed_subagents:
            return []  # The stop is a subagent's, or the agent will be woken to stop again.
        if list(conversation.prompts) != prompts:
            return []  # The next prompt has ended the turn meanwhile.
        return [*(CallEnd(call=call) for call in self._open_calls() or []), stop]

    def _open_calls(self) -> list[str] | None:
        """Of the turn that the agent is at work on; None if there is no such turn."""
        workspaces = filter(None, (worker.workspace for worker in self._requester.registry.workers()))
        turns = [turn for each in workspaces if (turn := each.open_work.current(self._conversation.key))]
        return list(dict.fromkeys(call for turn in turns for call in turn.calls)) if turns else None
