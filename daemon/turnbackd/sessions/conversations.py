"""What is remembered of a hooked session between its events. None of it needs to outlive the daemon."""

import asyncio
import os
import time
from collections import Counter, OrderedDict, deque
from dataclasses import dataclass, field
from typing import NamedTuple

from turnback.protocol.base import TurnId
from turnback.protocol.errors import TurnbackError
from turnback.protocol.hooks import HookParams
from turnback.protocol.undo import UndoParams
from turnbackd.agents.events import CallBegin, CallEnd, Message, Prompt, Reply, WakeUp
from turnbackd.history.open_turns import SessionKey
from turnbackd.paths import is_within
from turnbackd.sessions.observer_start import Expectations

_REMEMBERED_SESSIONS = 1000
_REMEMBERED_DELIVERIES = 256
_REMEMBERED_PROMPTS = 32
# Hooks installed for both the user and the project deliver a prompt twice, at nearly the same moment.
_ECHO_S = 2.0
# An agent lists only the start of a long scheduled prompt, and may send it a little early.
_WAKE_UP_CHARS = 500
_WAKE_UP_EARLY_S = 120


@dataclass
class UserPrompt:
    label: str
    # The ids that the agent uses for it: its own, and those of notifications about its jobs.
    ids: set[str] = field(default_factory=set)
    # Its turn in each workspace, by root.
    turns: dict[str, TurnId] = field(default_factory=dict)
    # The subagents and background commands that it started.
    jobs: set[str] = field(default_factory=set)
    has_calls: bool = False


class ShownPlan(NamedTuple):
    verb: str
    # The call that applies it, with its `plan_id`.
    params: UndoParams
    # Those that it takes back in this workspace, newest first.
    turns: list[str]


@dataclass
class Chat:
    """A session's latest command to Turnback."""

    # The latest command as it was typed, and the work on its answer, with the plan that the answer shows.
    text: str = ""
    answer: "asyncio.Task[tuple[Reply, ShownPlan | None]] | None" = None
    # That work is applying a plan, and so must not be cancelled.
    is_applying: bool = False
    # The user has not been given that answer.
    is_owed: bool = False
    # The plan that a yes would apply.
    shown: ShownPlan | None = None


@dataclass
class Conversation:
    key: SessionKey
    # The workspace of its latest prompt or, before any, of its first event.
    root: str | None = None
    # Identifies that folder, so that it is recognised after a move.
    root_stat: os.stat_result | None = None
    # Set for a subagent's session.
    parent: SessionKey | None = None
    # The last one is the prompt that the agent is working on, or worked on most recently.
    prompts: deque[UserPrompt] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_PROMPTS))
    is_working: bool = False
    # Text for the model, to send with the next event that can carry it.
    context: str = ""
    # Text for the user, to send in the next reply.
    notice: str = ""
    # The loss of history that the user has been told of.
    told_of: TurnbackError | None = None
    # What we last sent the agent back to work with. Some agents report that as a prompt.
    sent_back: str = ""
    last_answer: str = ""
    # The prompts that the agent had scheduled for itself at its latest stop.
    wake_ups: tuple[WakeUp, ...] = ()
    # The prompt of each call that is about to start a subagent, by the call's id.
    spawning: dict[str, UserPrompt] = field(default_factory=dict)
    # The ids of calls that will not report their end, by the subagent that made them.
    unreported: dict[str, list[str]] = field(default_factory=dict)
    # The pids that its latest hook descended from.
    ancestor_pids: list[int] = field(default_factory=list)
    # When the user was last told that nothing is being recorded.
    alarmed_at: float | None = None
    # These three are for `normalising.py`. The label is of a prompt that arrived after its first call.
    unnamed_subagents: int = 0
    latest_sent_at: float = 0
    late_label: str = ""
    chat: Chat = field(default_factory=Chat)
    _latest: tuple[int, float] = (0, 0.0)
    _deliveries: OrderedDict[int, Counter[tuple[str, str | None]]] = field(default_factory=OrderedDict)

    def work_on(self, prompt: UserPrompt) -> None:
        self.prompts = deque(
            [*(each for each in self.prompts if each is not prompt), prompt], _REMEMBERED_PROMPTS
        )
        self.is_working = True

    def started(self, job: str) -> UserPrompt | None:
        """The prompt that started a job."""
        return next((prompt for prompt in reversed(self.prompts) if job in prompt.jobs), None)

    def note_call(self, call: CallBegin, subagent: str, prompt: UserPrompt | None) -> None:
        if prompt:
            prompt.has_calls = True
        if not call.reports_end:
            self.unreported.setdefault(subagent, []).append(call.call)
        if call.starts_subagent and call.call and prompt:
            self.spawning[call.call] = prompt

    def scheduled(self, prompt: str) -> str | None:
        """The id of the job that scheduled this prompt. None if the user typed it."""
        for each in self.wake_ups:
            is_due = time.time() >= each.due - _WAKE_UP_EARLY_S
            if is_due and each.prompt.strip()[:_WAKE_UP_CHARS] == prompt.strip()[:_WAKE_UP_CHARS]:
                return each.job
        return None

    def prompt_of(self, prompt_id: str, subagent: str) -> UserPrompt | None:
        """Which prompt an event is for. After a stop, another hook may send the agent back to it."""
        latest = self.prompts[-1] if self.prompts else None
        if not subagent:
            return latest if latest and (self.is_working or prompt_id in latest.ids) else None
        by_id = next((prompt for prompt in reversed(self.prompts) if prompt_id in prompt.ids), None)
        prompt = self.started(subagent)
        if prompt is None and self.spawning:
            # A subagent's events carry the id of the latest prompt, even if an earlier prompt started it.
            prompt = self.spawning.pop(next(iter(self.spawning)))
        if prompt := prompt or by_id or latest:
            prompt.jobs.add(subagent)
        return prompt

    def is_echo(self, message: Message, sent: HookParams) -> bool:
        """Whether this event has been delivered already."""
        is_repeat = self._repeats_latest(message, sent.agent)
        # An agent gives the user's hook and a project's shared one the same bytes.
        key = hash((message.delivery, message.events) if message.delivery else sent.payload_b64)
        return self._came_by_another_hook(key, sent.agent, sent.scope) or is_repeat

    def _repeats_latest(self, message: Message, hook: str) -> bool:
        """For hooks that name no scope, whose copies from the user's and the project's settings are alike."""
        event, (latest, heard_at), now = message.events[-1], self._latest, time.monotonic()
        # Two calls without ids may be alike too, even in their time, and both must count.
        lacks_id = isinstance(event, CallBegin | CallEnd) and not event.call
        may_come_twice = bool(message.delivery) and hook != self.key.agent and not lacks_id
        self._latest = (hash(message) if may_come_twice or isinstance(event, Prompt) else 0, now)
        return 0 != latest == self._latest[0] and (may_come_twice or now - heard_at < _ECHO_S)

    def _came_by_another_hook(self, key: int, hook: str, scope: str | None) -> bool:
        """Each hook delivers each event once, so one is new only if no hook has delivered as many like it."""
        counts = self._deliveries[key] = self._deliveries.pop(key, Counter())
        most = max(counts.values(), default=0)
        counts[hook, scope] += 1
        if len(self._deliveries) > _REMEMBERED_DELIVERIES:
            self._deliveries.popitem(last=False)
        return counts[hook, scope] <= most


class Conversations:
    """The sessions heard from most recently. Used only on the event loop."""

    def __init__(self) -> None:
        self._known: OrderedDict[SessionKey, Conversation] = OrderedDict()
        self.expectations = Expectations()

    def of(self, key: SessionKey) -> Conversation:
        if key not in self._known:
            self._known[key] = Conversation(key)
            if len(self._known) > _REMEMBERED_SESSIONS:
                self._known.popitem(last=False)
        self._known.move_to_end(key)
        return self._known[key]

    def is_in(self, key: SessionKey, folder: str) -> bool:
        """Whether that session is known to work in this folder."""
        root = self._known[key].root if key in self._known else None
        return bool(root and is_within(folder, root))

    def topmost(self, conversation: Conversation) -> Conversation:
        """The session that a subagent works for, however deeply it is nested."""
        seen = {conversation.key}
        while conversation.parent and conversation.parent not in seen:
            seen.add(conversation.parent)
            conversation = self.of(conversation.parent)
        return conversation

    def forget(self, key: SessionKey) -> None:
        """All but its chat, since a headless client ends its session between a plan and the yes to it."""
        self._known[key] = Conversation(key, chat=self.of(key).chat)
