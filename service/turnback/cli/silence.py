"""Warns the user of a daemon that is suspended or hung. One that is only busy still answers `hello`."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from turnback.client import Client
from turnback.connection import Connection, Listener, Message, connect
from turnback.display.terminal import warn
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError

_PROBE_EVERY_S = 1
_PROBE_PATIENCE_S = 2
_GREETING_PATIENCE_S = 10


class WatchfulClient(Client):
    """Fails if `hello` gets no answer. After that it only warns, since a request may yet be carried out."""

    def __init__(self, on_notification: Listener) -> None:
        self._locations = Locations.from_environment()
        self._has_warned = False
        try:
            with self._watching():
                super().__init__(timeout=_GREETING_PATIENCE_S, on_notification=on_notification)
                super().call("hello", **({"timezone": zone} if (zone := os.environ.get("TZ")) else {}))
        except TurnbackError as error:
            if not _is_silence(error):
                raise
            message, hint = self._complaint()
            raise TurnbackError(ErrorKind.UNREACHABLE, f"{message}; nothing was asked of it", hint) from error
        self._socket.settimeout(None)

    def call(self, method: str, /, **params: Any) -> Message:
        with self._watching():
            return super().call(method, **params)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        answered = threading.Event()
        watcher = threading.Thread(target=self._watch, args=[answered], daemon=True)
        # A thread lives on for a moment after `join`, and must not take a signal that `run` waits for.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            watcher.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        try:
            yield
        finally:
            answered.set()
        watcher.join()

    def _watch(self, answered: threading.Event) -> None:
        while not (self._has_warned or answered.wait(_PROBE_EVERY_S)):
            try:
                if connected := connect(self._locations, _PROBE_PATIENCE_S):
                    with Connection(self._locations, connected) as probe:
                        probe.call("hello")
            except TurnbackError as error:
                if _is_silence(error) and not answered.is_set():
                    self._has_warned = True
                    message, hint = self._complaint()
                    warn(f"{message}; still waiting", hint)

    def _complaint(self) -> tuple[str, str]:
        pid = "PID"
        with suppress(OSError, ValueError):
            pid = str(int(self._locations.lock_file.read_text()))
        hint = f"`kill -CONT {pid}` resumes a stopped daemon, and `kill -KILL {pid}` ends a hung one"
        return f"the daemon (pid {pid}) is not answering", hint


def _is_silence(error: TurnbackError) -> bool:
    """Whether the daemon timed out, or has stopped accepting connections so that their queue is full."""
    return isinstance(error.__cause__, TimeoutError | BlockingIOError)
