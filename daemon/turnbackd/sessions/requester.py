"""Who is asking: their process, the agent that they work for, and how long they will wait."""

import asyncio
import os
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol

from turnback.protocol.errors import TurnbackError
from turnbackd.history.attribution import WINDOW_KINDS
from turnbackd.history.open_turns import OpenTurn, SessionKey
from turnbackd.recording.processes import ancestor_pids, environment_of
from turnbackd.sessions.conversations import Conversations
from turnbackd.workspace.access import Access, Lookups
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker

# A first snapshot delays an agent this long at most.
SNAPSHOT_PATIENCE_S = 4.0
# Of a hook's time, this much is kept for recording its event and answering.
_ANSWER_S = 0.7


class Channel(Protocol):
    """The requester's connection, as far as a session needs it."""

    # Set if the requester has said that it speaks for an agent.
    agent: str | None
    hung_up: asyncio.Event
    is_closed: bool

    def notify(self, method: str, params: Any) -> None: ...


class Requester(Access, ABC):
    def __init__(
        self,
        registry: Registry,
        lookups: Lookups,
        conversations: Conversations,
        connection: Channel,
        pid: int | None,
    ) -> None:
        super().__init__(registry, lookups)
        self.conversations = conversations
        self.connection = connection
        self.pid = pid
        # When a hook stops waiting and lets the agent go on, in seconds since the epoch.
        self.deadline: float | None = None

    @abstractmethod
    async def ask(self, method: str, /, **params: object) -> Any:
        """Answers one of the socket's methods that only read, as if the requester had called it."""

    @cached_property
    def ancestor_pids(self) -> list[int]:
        """The caller's pid, its parent's, and so on up."""
        return ancestor_pids(self.pid)

    def environment(self) -> dict[str, str]:
        """The variables that the caller was started with. Empty if it cannot be seen."""
        return environment_of(self.pid) if self.pid else {}

    @property
    def is_from_own_child(self) -> bool:
        """Whether the daemon started the caller: a task's agent, or a check, which runs an agent's code."""
        return os.getpid() in self.ancestor_pids[1:]

    def calling_agent(self) -> SessionKey | None:
        """The agent that is calling, or None for the user. One without hooks has an empty session."""
        if session := self._session_at_work():
            return session
        if self.connection.agent:
            return SessionKey(self.connection.agent, "")
        return SessionKey("task", "") if self.is_from_own_child else None

    def _session_at_work(self) -> SessionKey | None:
        """The session that the caller descends from, if that has a call open."""
        at_work = [
            (_likelihood(turn), turn.process.pid, turn.key)
            for turn in self.open_turns()
            if turn.process and turn.calls
        ]
        by_pid = {pid: key for _, pid, key in sorted(at_work)}
        return next((by_pid[pid] for pid in self.ancestor_pids if pid in by_pid), None) if by_pid else None

    def open_turns(self) -> list[OpenTurn]:
        """Those of every session, in every workspace."""
        workspaces = filter(None, (worker.workspace for worker in self.registry.workers()))
        return [turn for workspace in workspaces for turn in workspace.open_work.turns]

    def patience(self, seconds: float) -> float:
        """How much of `seconds` can be spent waiting, so that the answer is still in time."""
        return seconds if self.deadline is None else min(seconds, self.deadline - time.time() - _ANSWER_S)

    async def wait_for_snapshot(self, worker: Worker, seconds: float = SNAPSHOT_PATIENCE_S) -> None:
        if not worker.ready.done() and (patience_s := self.patience(seconds)) > 0:
            with suppress(TurnbackError, TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(worker.ready), patience_s)


def _likelihood(turn: OpenTurn) -> tuple[bool, bool, float]:
    """One process may serve several sessions. This ranks them as the source of a request."""
    calls = turn.calls.values()
    runs_us = any("turnback" in (call.command or "") for call in calls)
    return runs_us, any(call.kind in WINDOW_KINDS for call in calls), turn.last_active
