"""The observer's two ways to the daemon: a question on its socket, and a note in the trail."""

from __future__ import annotations

import _json
import _socket
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# As long as a hook waits. After one failure the daemon is left alone for a while.
PATIENCE_S = 8.0
_PAUSE_AFTER_FAILURE_S, _PAUSE_AFTER_TIMEOUT_S = 1, 60

# Each note in the trail is one of these letters, a text, and a NUL.
FILTERED = "f"  # The filter is in place, and the command is about to start.
WROTE = "w"  # A path.
WROTE_BELOW = "b"  # A folder, anything in which may have changed.
MADE = "m"  # A path that is not covered, and did not exist.
MISSED = "p"  # Why something may have gone unseen.
ASKED_SERVER = "s"  # Its address.
HINDERED = "h"  # How observing may have made the command fail.
LEFT_RUNNING = "l"  # The supervisor's pid: the command has ended, and processes of it go on.
ENDED = "e"  # The last observed process has ended.
UNOBSERVED = "u"  # Why the filter could not be had.


class Daemon:
    def __init__(self, state_dir: str) -> None:
        self.socket_path = f"{state_dir}/turnback.sock"
        self._connection: _socket.socket | None = None
        self._paused_until = 0.0

    def fileno(self) -> int:
        return self._connection.fileno() if self._connection else -1

    def ask(self, method: str, **params: object) -> dict[str, Any] | None:
        """None if the daemon is down, slow, or of a version that does not know the question."""
        if time.monotonic() < self._paused_until:
            return None
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        params["deadline"] = time.time() + PATIENCE_S
        was_connected = self._connection is not None
        try:
            result: dict[str, Any] = self._exchange(f"{_encoded(request)}\n".encode())["result"]
        except (OSError, KeyError, ValueError, StopIteration) as error:
            if self._connection:
                self._connection.close()
            self._connection = None
            if was_connected and isinstance(error, ConnectionError):
                return self.ask(method, **params)  # It may have been restarted.
            pause_s = _PAUSE_AFTER_TIMEOUT_S if isinstance(error, TimeoutError) else _PAUSE_AFTER_FAILURE_S
            self._paused_until = time.monotonic() + pause_s
            return None
        return result

    def _exchange(self, request: bytes) -> Any:
        if self._connection is None:
            path = os.path.realpath(self.socket_path)
            # A link into /tmp can outlive its target, and anyone may then take the name.
            if os.stat(path).st_uid != os.getuid():
                raise PermissionError
            self._connection = _socket.socket(_socket.AF_UNIX)
            self._connection.settimeout(PATIENCE_S)
            self._connection.connect(path)
        self._connection.sendall(request)
        received = bytearray()
        while not received.endswith(b"\n"):
            if not (chunk := self._connection.recv(1 << 16)):
                raise ConnectionResetError
            received += chunk
        return _decoded(received.decode())


class Trail:
    """A note is written before its call goes ahead, so the daemon has it by the time it sees the change."""

    def __init__(self, path: str) -> None:
        self.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
        self._said: set[tuple[str, str]] = set()

    def note(self, kind: str, text: str = "") -> None:
        self._append(f"{kind}{text}\0")

    def note_each(self, kind: str, texts: list[str]) -> None:
        self._append("".join(f"{kind}{text}\0" for text in texts))

    def _append(self, notes: str) -> None:
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.write(self.descriptor, os.fsencode(notes))
        except OSError:
            pass  # The disk is full. Without an `ENDED`, the daemon takes the trail for incomplete.

    def is_deleted(self) -> bool:
        """The daemon deletes it once the call or run has ended."""
        return os.fstat(self.descriptor).st_nlink == 0

    def note_once(self, kind: str, text: str) -> None:
        if (kind, text) not in self._said:
            self._said.add((kind, text))
            self.note(kind, text)


# Importing `json` would take a third of the time that starting a command may take, so this uses its C part.
def _encoded(value: object) -> str:
    if isinstance(value, str):
        return _json.encode_basestring_ascii(value)
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{_encoded(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_encoded, value)) + "]"
    return "null" if value is None else str(value).lower()


class _JsonOptions:
    strict, object_hook, object_pairs_hook, array_hook = True, None, None, None
    parse_float, parse_int, parse_constant = float, int, float


def _decoded(text: str) -> Any:
    return _json.make_scanner(_JsonOptions)(text, 0)[0]  # type: ignore[arg-type]
