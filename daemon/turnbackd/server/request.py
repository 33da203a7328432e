"""What a handler has to work with, and the ways from the event loop to a workspace."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from turnback.protocol.errors import TurnbackError
from turnbackd.history.attribution import WINDOW_KINDS
from turnbackd.history.open_turns import OpenTurn, SessionKey
from turnbackd.history.timeline import Timeline
from turnbackd.maintenance.jobs import Maintenance
from turnbackd.recording.processes import environment_of, lineage
from turnbackd.recording.shared import Shared
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.chats import Chats
from turnbackd.server.connection import Connection
from turnbackd.server.conversations import Conversations
from turnbackd.server.events import Events
from turnbackd.server.lookups import Lookups
from turnbackd.server.pages import HeldPages
from turnbackd.supervision import SupervisedThread
from turnbackd.tasks.manager import Tasks
from turnbackd.telemetry.export import Export
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

T = TypeVar("T")

# A first snapshot delays an agent this long at most.
SNAPSHOT_PATIENCE_S = 4.0
# After this long, reading goes ahead without the very latest changes.
_CATCH_UP_PATIENCE_S = 10.0
_PROGRESS_INTERVAL_S = 0.1


@dataclass
class Services:
    """The parts of the daemon that all requests share."""

    shared: Shared
    registry: Registry
    events: Events
    maintenance: Maintenance
    tasks: Tasks
    telemetry: Export
    started_at: str
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    lookups: Lookups = field(default_factory=Lookups)
    # The long-lived threads that belong to no workspace.
    threads: list[SupervisedThread] = field(default_factory=list)
    pages: HeldPages = field(default_factory=HeldPages)
    conversations: Conversations = field(default_factory=Conversations)
    chats: Chats = field(default_factory=Chats)


@dataclass(eq=False)
class Request:
    services: Services
    connection: Connection
    _used: set[Worker] = field(default_factory=set)

    @property
    def registry(self) -> Registry:
        return self.services.registry

    @cached_property
    def lineage(self) -> list[int]:
        """The caller's pid, its parent's, and so on up."""
        return lineage(self.connection.peer.pid)

    def environment(self) -> dict[str, str]:
        """The variables that the caller was started with. Empty if it cannot be seen."""
        return environment_of(pid) if (pid := self.connection.peer.pid) else {}

    @property
    def is_from_own_child(self) -> bool:
        """Whether the daemon started the caller: a task's agent, or a check, which runs an agent's code."""
        return os.getpid() in self.lineage[1:]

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
            for worker in self.registry.workers()
            if (workspace := worker.workspace)
            for turn in workspace.open_work.turns
            if turn.process and turn.calls
        ]
        by_pid = {pid: key for _, pid, key in sorted(at_work)}
        return next((by_pid[pid] for pid in self.lineage if pid in by_pid), None) if by_pid else None

    async def on_disk(self, path: str, look: Callable[[str], T]) -> T:
        """The only way from the event loop to a user's path."""
        return self._using(await self.services.lookups.run(path, look))

    def _using(self, found: T) -> T:
        if isinstance(found, Worker):
            found.users.add(self)
            self._used.add(found)
        return found

    def finish(self) -> None:
        """Ends the request, so that the workspaces that it used may sleep again."""
        for worker in self._used:
            worker.users.discard(self)

    async def find(self, path: str | None) -> Worker | None:
        if not path:
            return None
        return self._using(self.registry.awake_at(path)) or await self.on_disk(path, self.registry.find)

    async def require(self, path: str) -> Worker:
        return self._using(self.registry.awake_at(path)) or await self.on_disk(path, self.registry.require)

    async def ready_worker(self, path: str) -> Worker:
        """The worker of the workspace that holds `path`, once that is protected."""
        worker = await self.require(path)
        await self.until_ready(worker)
        return worker

    async def until_ready(self, worker: Worker, *, progress: bool = False) -> None:
        if worker.ready.done():
            worker.ready.result()
            return
        ready = asyncio.wrap_future(worker.ready)
        while progress and not (await asyncio.wait([ready], timeout=_PROGRESS_INTERVAL_S))[0]:
            self.connection.notify("progress", worker.progress)
        await ready

    async def worker_for_agent(self, path: str) -> Worker:
        """Watches the project if need be, but never one that the user has unwatched.

        Its first snapshot may still be running on return.
        """
        if worker := await self.find(path):
            if not worker.is_worth_retrying:
                return worker
        elif await self.on_disk(path, self.registry.roots.unwatched_above):
            return await self.require(path)
        return await self.on_disk(path, self.registry.watch_project)

    async def read(
        self,
        path: str,
        question: Callable[[WorkspaceView, Timeline], T],
        *,
        scan_patience_s: float | None = 0,
    ) -> T:
        """Asks `question` of history as it is now, on a thread of its own.

        It waits `scan_patience_s` for the audit's pending scans; with None, until they are done.
        """
        worker = await self.require(path)
        workspace = await asyncio.wrap_future(worker.opened)
        await catch_up(worker)
        if scan_patience_s is None:
            await finish_scans(worker)
        elif scan_patience_s:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(worker.scan_soon()), scan_patience_s)

        def ask() -> T:
            with workspace.reading() as timeline:
                return question(workspace, timeline)

        return await asyncio.to_thread(ask)


def _likelihood(turn: OpenTurn) -> tuple[bool, bool, float]:
    """One process may serve several sessions. This ranks them as the source of a request."""
    calls = turn.calls.values()
    runs_us = any("turnback" in (call.command or "") for call in calls)
    return runs_us, any(call.kind in WINDOW_KINDS for call in calls), turn.last_active


async def do(worker: Worker, job: Callable[[WorkspaceWriter], T]) -> T:
    """Runs `job` on the workspace's worker."""
    return await asyncio.wrap_future(worker.submit(job))


async def catch_up(worker: Worker) -> None:
    """Records pending changes if it can. A full disk or a busy worker must not prevent reading."""
    with suppress(TurnbackError, TimeoutError):
        async with asyncio.timeout(_CATCH_UP_PATIENCE_S):
            await do(worker, worker.catch_up)


async def finish_scans(worker: Worker) -> None:
    # Wait without a limit, since a gate may depend on the findings being complete.
    await asyncio.wrap_future(worker.ready)
    await do(worker, lambda workspace: workspace.ledger.flush())
    await asyncio.to_thread(worker.finish_scans)


async def give_snapshot_time(worker: Worker, patience_s: float) -> None:
    if patience_s > 0 and not worker.ready.done():
        with suppress(TurnbackError, TimeoutError):
            await asyncio.wait_for(asyncio.wrap_future(worker.ready), patience_s)
