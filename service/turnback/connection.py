"""JSON-RPC on the daemon's socket. Nothing here starts a daemon."""

import os
import sys
from _socket import AF_UNIX, socket  # The module around it is slow to import.
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Self

from turnback import json_bytes
from turnback.paths import Locations
from turnback.protocol import MAX_MESSAGE_BYTES
from turnback.protocol.errors import ErrorKind, TurnbackError

Message = dict[str, Any]
Listener = Callable[[str, Message], None]

_MACOS_SANDBOX = "in Claude Code, add {} to `sandbox.network.allowUnixSockets` in its settings"


class Connection:
    def __init__(
        self, locations: Locations, connected: socket, on_notification: Listener | None = None
    ) -> None:
        self._locations = locations
        self._socket = connected
        self._lines: deque[bytearray] = deque()
        self._unfinished_line = bytearray()
        self._on_notification = on_notification
        self._events: deque[Message] = deque()
        self._last_id = 0

    def call(self, method: str, /, **params: Any) -> Message:
        """The method's result. Raises TurnbackError if it fails."""
        self._last_id += 1
        request = {"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params}
        line = json_bytes.dumps(request) + b"\n"
        if len(line) > MAX_MESSAGE_BYTES:
            raise TurnbackError(ErrorKind.LIMIT, "the request is larger than the limit of 16 MiB")
        try:
            self._socket.sendall(line)
        except BrokenPipeError:
            pass  # The daemon may have said why before it hung up.
        except OSError as error:
            raise self._lost(error) from error
        while True:
            message = self._receive()
            if message.get("id") not in (None, self._last_id):
                continue  # The answer to a call that was interrupted.
            if "error" in message:
                raise TurnbackError.from_wire(message["error"])
            if "result" in message:
                result: Message = message["result"]
                return result

    def pages(self, method: str, /, **params: Any) -> Iterator[Message]:
        """Each page of a paged method's result."""
        while True:
            page = self.call(method, **params)
            yield page
            if not page.get("next_cursor"):
                return
            params["cursor"] = page["next_cursor"]

    def events(self) -> Iterator[Message]:
        """The events that a `subscribe` call asked for, as they happen."""
        while True:
            while self._events:
                yield self._events.popleft()
            self._receive()

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _receive(self) -> Message:
        while not self._lines:
            try:
                received = self._socket.recv(1 << 16)
            except OSError as error:
                raise self._lost(error) from error
            if not received:
                raise self._lost("it closed the connection")
            self._unfinished_line += received
            if b"\n" in received:
                *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
                self._lines += lines
        message: Message = json_bytes.loads(self._lines.popleft())
        if message.get("method") == "event":
            self._events.append(message["params"])
        elif "method" in message and self._on_notification:
            self._on_notification(message["method"], message["params"])
        return message

    def _lost(self, cause: object) -> TurnbackError:
        return TurnbackError(
            ErrorKind.UNREACHABLE,
            f"no answer from the daemon: {cause}",
            f"try again; its log is {self._locations.log_file}",
        )


def connect(locations: Locations, timeout: float | None = None) -> socket | None:
    """A connection to the daemon, or None if none is listening."""
    path = os.path.realpath(locations.socket)
    connection = socket(AF_UNIX)
    connection.settimeout(timeout)
    try:
        # A link into /tmp can outlive its target, and anyone may then take the name.
        if os.stat(path).st_uid != os.getuid():
            raise PermissionError(0, "it belongs to another user")
        connection.connect(path)
    except (FileNotFoundError, ConnectionRefusedError):
        connection.close()
        return None
    except OSError as error:
        connection.close()
        raise TurnbackError(
            ErrorKind.UNREACHABLE,
            f"cannot connect to the daemon's socket {path}: {error.strerror}",
            "an agent's sandbox may forbid it: run this command outside the sandbox",
            *([_MACOS_SANDBOX.format(path)] if sys.platform == "darwin" else []),
        ) from error
    return connection
