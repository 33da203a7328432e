"""Runs checks on a thread for a request, for as long as its client is connected."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from turnbackd.checks.manifest import Check
from turnbackd.sessions.requester import Requester
from turnbackd.supervision import heartbeats
from turnbackd.verify.running import Caller

T = TypeVar("T")

# Much shorter than a hook's timeout, which starts again with each notification.
_HEARTBEAT_S = 0.5
# Live output stops here, or a slow client would be disconnected for leaving too much unread.
_LIVE_CHARACTERS = 2_000_000


async def for_client(
    requester: Requester, work: Callable[[Caller], T], *, live: bool = False, heartbeat: bool = False
) -> T:
    """`live` sends the checks' output to the client. If the client goes, the running check is ended."""
    loop, connection = asyncio.get_running_loop(), requester.connection
    caller, sent = Caller(ancestor_pids=requester.ancestor_pids, environment=requester.environment), 0

    def begin(check: Check) -> None:
        nonlocal sent
        sent = 0
        loop.call_soon_threadsafe(connection.notify, "check.begin", {"id": check.id})

    def pass_on(check: Check, text: str) -> None:
        nonlocal sent
        if sent < _LIVE_CHARACTERS:
            sent += len(text)
            text += "\n[… the rest is not shown live …]\n" if sent >= _LIVE_CHARACTERS else ""
            loop.call_soon_threadsafe(connection.notify, "check.output", {"id": check.id, "text": text})

    if live:
        caller.on_begin, caller.on_output = begin, pass_on
    working = asyncio.ensure_future(asyncio.to_thread(work, caller))
    try:
        async for _ in heartbeats(working, _HEARTBEAT_S):
            # A client that has stopped sending may still be reading. Only a write shows whether it is.
            if heartbeat or connection.hung_up.is_set():
                connection.notify("progress", {})
            if connection.is_closed:
                caller.cancelled.set()
    finally:
        caller.cancelled.set()
    return working.result()
