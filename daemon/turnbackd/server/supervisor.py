"""Tells systemd that the daemon is ready, and that it still answers. See sd_notify(3)."""

import asyncio
import logging
import os
import socket
from collections.abc import MutableMapping

log = logging.getLogger(__name__)

_PINGS_PER_PERIOD = 4


class Supervisor:
    """Does nothing unless systemd started the daemon."""

    def __init__(self, environment: MutableMapping[str, str]) -> None:
        """Takes systemd's variables out of `environment`, so that no child process uses them."""
        address = environment.pop("NOTIFY_SOCKET", "")
        period_us = environment.pop("WATCHDOG_USEC", "")
        is_ours = environment.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._period_s = int(period_us) / 1e6 if is_ours and period_us.isdecimal() else 0

    def ready(self, loop: asyncio.AbstractEventLoop) -> None:
        self._say("READY=1")
        if self._address and self._period_s:
            self._ping(loop)

    def stopping(self) -> None:
        self._say("STOPPING=1")

    def _ping(self, loop: asyncio.AbstractEventLoop) -> None:
        """Runs on the loop that serves the socket, so that the pings stop if the answers do."""
        self._say("WATCHDOG=1")
        loop.call_later(self._period_s / _PINGS_PER_PERIOD, self._ping, loop)

    def _say(self, message: str) -> None:
        if not self._address:
            return
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)
        except OSError as error:
            log.warning("the service manager was not told %s: %s", message, error)
