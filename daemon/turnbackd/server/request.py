"""What a handler has to work with."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

import msgspec

from turnbackd.maintenance.jobs import Maintenance
from turnbackd.recording.shared import Shared
from turnbackd.server.connection import Connection
from turnbackd.server.events import Events
from turnbackd.server.pages import HeldPages
from turnbackd.server.table import METHODS
from turnbackd.sessions.conversations import Conversations
from turnbackd.sessions.requester import Requester
from turnbackd.supervision import SupervisedThread, heartbeats
from turnbackd.tasks.manager import Tasks
from turnbackd.telemetry.export import Export
from turnbackd.workspace.access import Lookups
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker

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


class Request(Requester):
    connection: Connection

    def __init__(self, services: Services, connection: Connection) -> None:
        super().__init__(
            services.registry, services.lookups, services.conversations, connection, connection.peer.pid
        )
        self.services = services

    async def ask(self, method: str, /, **params: object) -> Any:
        handler, declared, _ = METHODS[method]
        return await handler(self, msgspec.convert(params, declared))

    async def until_ready(self, worker: Worker, *, progress: bool = False) -> None:
        if worker.ready.done():
            worker.ready.result()
            return
        ready = asyncio.wrap_future(worker.ready)
        if progress:
            async for _ in heartbeats(ready, _PROGRESS_INTERVAL_S):
                self.connection.notify("progress", worker.progress)
        await ready
