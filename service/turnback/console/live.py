"""Tells an open page that something happened. The page then fetches itself again."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress

from starlette.responses import StreamingResponse

from turnback import json_bytes
from turnback.connection import connect
from turnback.paths import Locations
from turnback.protocol.errors import TurnbackError

_STOP_POLL_S = 0.25


def stream(root: str, is_stopping: Callable[[], bool]) -> StreamingResponse:
    """Server-sent events. They end when the daemon does, and the browser then keeps reconnecting."""
    return StreamingResponse(_events(root, is_stopping), media_type="text/event-stream")


async def _events(root: str, is_stopping: Callable[[], bool]) -> AsyncIterator[str]:
    yield "retry: 1000\n\n"
    with suppress(OSError, TurnbackError):
        if (connection := connect(Locations.from_environment())) is None:
            return
        reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=connection.detach()))
        with closing(writer):
            request = {"jsonrpc": "2.0", "id": 1, "method": "subscribe", "params": {"workspace": root}}
            writer.write(json_bytes.dumps(request) + b"\n")
            if "result" not in json_bytes.loads(await reader.readline() or b"{}"):
                return
            # Something may have changed between rendering the page and subscribing.
            yield "data: changed\n\n"
            while not (is_stopping() or reader.at_eof()):
                with suppress(TimeoutError):
                    if await asyncio.wait_for(reader.read(2**20), _STOP_POLL_S):
                        yield "data: changed\n\n"
