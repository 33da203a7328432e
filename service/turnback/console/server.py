"""The console of one workspace, on a port of the loopback address."""

import socket
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from turnback.console import live
from turnback.console.guard import Guard
from turnback.console.routing import load_routes, no_such_page, wrong_method
from turnback.console.visit import Console
from turnback.protocol.errors import ErrorKind, TurnbackError

_SHUTDOWN_PATIENCE_S = 2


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
            Route("/events", lambda _: live.stream(root, lambda: self._server.should_exit)),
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
