"""Listens on the socket, and serves each connection's requests in order."""

import asyncio
import logging
import os
import shutil
import socket
import tempfile
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.server import rpc
from turnbackd.server.connection import Connection
from turnbackd.server.request import Request, Services

log = logging.getLogger(__name__)

MAX_CONNECTIONS = 512
# What fits in a socket's address on macOS, which allows the least.
_MAX_ADDRESS_BYTES = 103
_CLOSING_S = 5.0


class Server:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._path = services.shared.locations.socket
        self._serving: dict[Connection, asyncio.Task[None]] = {}
        self._busy: set[Connection] = set()
        self._short_folder: Path | None = None

    async def start(self) -> None:
        """The caller holds the daemon's lock, so a socket that is there is stale."""
        self._remove_socket()
        address = self._path
        if len(bytes(address)) > _MAX_ADDRESS_BYTES:
            address = Path(tempfile.mkdtemp(prefix="turnback-", dir="/tmp"), self._path.name)
            self._path.symlink_to(address)
            self._short_folder = address.parent
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(bytes(address))
        address.chmod(0o600)
        self._server = await asyncio.get_running_loop().create_unix_server(
            lambda: Connection(self._accept), sock=listener, backlog=MAX_CONNECTIONS
        )

    def stop_listening(self) -> None:
        self._server.close()
        self._remove_socket()

    def remove_short_folder(self) -> None:
        if self._short_folder:
            shutil.rmtree(self._short_folder, ignore_errors=True)

    def _remove_socket(self) -> None:
        """Removes the socket, and the temporary folder that gave it a short address, if there is one."""
        if self._path.is_symlink() and (short := self._path.readlink().parent).match("/tmp/turnback-*"):
            shutil.rmtree(short, ignore_errors=True)
        self._path.unlink(missing_ok=True)

    async def close_connections(self) -> None:
        """Lets requests under way give their answers, then closes every connection."""
        for connection in self._serving.keys() - self._busy:
            connection.close()
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=_CLOSING_S)

    def _accept(self, connection: Connection) -> None:
        if connection.peer.uid != os.getuid():
            refusal = TurnbackError(ErrorKind.FORBIDDEN, "this daemon serves another user")
        elif len(self._serving) >= MAX_CONNECTIONS:
            refusal = TurnbackError(ErrorKind.LIMIT, f"the limit of {MAX_CONNECTIONS} connections is reached")
        else:
            self._serving[connection] = asyncio.create_task(self._serve(connection))
            return
        connection.send(rpc.error_line(refusal))
        connection.close()

    async def _serve(self, connection: Connection) -> None:
        try:
            while (line := await connection.next_line()) is not None:
                self._busy.add(connection)
                request = Request(self._services, connection)
                try:
                    if answer := await rpc.answer(line, request):
                        connection.send(answer)
                finally:
                    request.finish()
                self._busy.discard(connection)
                if self._services.stopping.is_set():
                    break
        finally:
            connection.close()
            del self._serving[connection]
            self._busy.discard(connection)
            for callback in connection.on_close:
                callback()
