"""One client: lines in, lines out, and who is at the other end."""

import asyncio
import socket
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from turnback.protocol import MAX_MESSAGE_BYTES
from turnbackd.storage import codec

# A client that lets this much go unread has stopped listening.
_UNREAD_BYTES = 2 * MAX_MESSAGE_BYTES
_QUEUED_LINES = 16
# From macOS's <sys/un.h>.
_SOL_LOCAL, _LOCAL_PEERCRED, _LOCAL_PEERPID = 0, 1, 2


class Peer(NamedTuple):
    # None if it is in a process namespace that we cannot see into.
    pid: int | None
    uid: int


def peer_of(connected: socket.socket) -> Peer:
    if sys.platform == "linux":
        pid, uid, _ = struct.unpack("iII", connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return Peer(pid or None, uid)
    _, uid = struct.unpack_from("II", connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERCRED, 76))
    return Peer(connected.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID), uid)


class Oversized:
    """Stands for a line that was over the limit, and has been thrown away."""


class Connection(asyncio.Protocol):
    """Used only on the event loop."""

    def __init__(self, on_connected: Callable[["Connection"], None]) -> None:
        # Set when the client has sent all that it will. It may still be reading.
        self.hung_up = asyncio.Event()
        self.is_closed = False
        # Set for good once the client has said that it speaks for an agent.
        self.agent: str | None = None
        self.timezone: str | None = None
        # Called once the last request is answered, however the connection ended.
        self.on_close: list[Callable[[], object]] = []
        self._on_connected = on_connected
        self._lines: asyncio.Queue[bytes | Oversized | None] = asyncio.Queue()
        self._partial = bytearray()
        self._discarding = False
        self._writable = asyncio.Event()
        self._writable.set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport
        self.peer = peer_of(transport.get_extra_info("socket"))
        self._on_connected(self)

    def data_received(self, data: bytes) -> None:
        *ended, rest = data.split(b"\n")
        for piece in ended:
            self._collect(piece)
            self._end_line()
        self._collect(rest)
        if self._lines.qsize() > _QUEUED_LINES:
            self._transport.pause_reading()

    def eof_received(self) -> bool:
        self._end_line()
        self._lines.put_nowait(None)
        self.hung_up.set()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.is_closed = True
        self._lines.put_nowait(None)
        self.hung_up.set()
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    async def next_line(self) -> bytes | Oversized | None:
        """None at the end. It waits while the client is behind with its reading."""
        await self.drain()
        if self._lines.empty():
            self._transport.resume_reading()
        return await self._lines.get()

    async def drain(self) -> None:
        await self._writable.wait()

    def send(self, line: bytes) -> None:
        if self._transport.get_write_buffer_size() > _UNREAD_BYTES:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(line + b"\n")

    def notify(self, method: str, params: Any) -> None:
        self.send(codec.encode({"jsonrpc": "2.0", "method": method, "params": params}))

    def close(self) -> None:
        self._transport.close()

    def _collect(self, piece: bytes) -> None:
        if self._discarding:
            return
        self._partial += piece
        if len(self._partial) > MAX_MESSAGE_BYTES:
            self._partial.clear()
            self._discarding = True
            self._lines.put_nowait(Oversized())

    def _end_line(self) -> None:
        if self._partial.strip():
            self._lines.put_nowait(bytes(self._partial))
        self._partial.clear()
        self._discarding = False
