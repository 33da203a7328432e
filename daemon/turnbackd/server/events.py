"""Tells subscribers of announced records as they become durable."""

import asyncio
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from turnbackd.server.connection import Connection
from turnbackd.storage import codec
from turnbackd.storage.journal import JournalReader
from turnbackd.storage.records import Logged, Record

_REPLAY_BATCH = 500


@dataclass
class _Subscription:
    root: str | None
    # During a replay, new records wait here until it ends.
    held: list[Logged[Record]] | None = None


class Events:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._subscriptions: dict[Connection, _Subscription] = {}

    def publish(self, root: str, records: Sequence[Logged[Record]]) -> None:
        """May be called from any thread."""
        if self._subscriptions and (announced := [logged for logged in records if logged.record.ANNOUNCED]):
            self._loop.call_soon_threadsafe(self._deliver, root, announced)

    def subscribe(self, connection: Connection, root: str | None) -> None:
        """Replaces the connection's subscription. `root` None is every workspace."""
        self._subscriptions[connection] = _Subscription(root)
        connection.on_close.append(lambda: self._subscriptions.pop(connection, None))

    async def replay(self, connection: Connection, root: str, journal: JournalReader, since: int) -> None:
        """Sends a new subscriber what came after `since`, with no gap or repeat before what follows."""
        subscription = self._subscriptions[connection]
        held: list[Logged[Record]] = []
        subscription.held = held
        past: Iterator[Logged[Record]] = (
            logged for logged in journal.records(since) if logged.record.ANNOUNCED
        )
        try:
            while batch := await asyncio.to_thread(lambda: list(itertools.islice(past, _REPLAY_BATCH))):
                _send(connection, root, batch)
                since = batch[-1].seq
                await connection.drain()
        finally:
            subscription.held = None
        _send(connection, root, [logged for logged in held if logged.seq > since])

    def _deliver(self, root: str, records: list[Logged[Record]]) -> None:
        for connection, subscription in self._subscriptions.items():
            if subscription.root not in (None, root):
                continue
            if subscription.held is None:
                _send(connection, root, records)
            else:
                subscription.held += records


def _send(connection: Connection, root: str, records: list[Logged[Record]]) -> None:
    for seq, at, record in records:
        fields: dict[str, Any] = codec.as_json(record)
        connection.notify("event", {**fields, "workspace": root, "seq": seq, "at": at, "type": record.TYPE})
