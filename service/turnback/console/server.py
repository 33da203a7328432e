"""The console of one workspace, on a port of the loopback address."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import closing, suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from turnback import json_bytes
from turnback.connection import connect
from turnback.console.guard import Guard
from turnback.console.routing import load_routes, no_such_page, wrong_method
from turnback.console.visit import Console
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError

_SHUTDOWN_PATIENCE_S = 2
_STOP_POLL_S = 0.25


class Server:
    """It listens from the moment that it is made, so its address can be handed out before `serve`."""

    def __init__(self, root: str, port: int = 0) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            message = f"cannot listen on 127.0.0.1:{port}: {error.strerror}"
            raise TurnbackError(ErrorKind.FAILED, message, "leave out `--port`, for a free one") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        port = self._socket.getsockname()[1]
        routes = [
            *load_routes(),
            Route("/events", lambda _: _live_updates(root, lambda: self._server.should_exit)),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        app = Starlette(routes=routes, exception_handlers={404: no_such_page, 405: wrong_method})
        app.state.console = Console(root)
        guard = Guard(app, port)
        self.url = f"http://127.0.0.1:{port}/?token={guard.token}"
        # Given to the browser, whose command line other users can read.
        self.single_use_url = f"http://127.0.0.1:{port}/?token={guard.single_use_token}"
        config = uvicorn.Config(
            guard,
            lifespan="off",
            ws="none",
            log_level="error",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=_SHUTDOWN_PATIENCE_S,
        )
        self._server: uvicorn.Server = uvicorn.Server(config)

    def serve(self) -> None:
        with suppress(KeyboardInterrupt):
            self._server.run([self._socket])


def _live_updates(root: str, is_stopping: Callable[[], bool]) -> StreamingResponse:
    """Server-sent events, on which an open page fetches itself again.

    They end when the daemon does, and the browser then keeps reconnecting.
    """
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
