"""A small blocking client of the daemon's socket."""

import os

from turnback.connection import Connection, Listener, connect
from turnback.connection import Message as Message
from turnback.paths import Locations
from turnback.protocol import VERSION
from turnback.protocol.errors import ErrorKind, TurnbackError


class Client(Connection):
    """One connection to the user's daemon, which is started if need be. Use it from one thread at a time.

    >>> with Client() as client:
    ...     client.call("log", workspace="/home/me/project", limit=5)["turns"]

    `home` stands in for `TURNBACK_HOME`. `timeout` bounds each wait for the daemon, in seconds.
    `on_notification(method, params)` hears of notifications that arrive during a call.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        start: bool = True,
        timeout: float | None = None,
        on_notification: Listener | None = None,
    ) -> None:
        locations = Locations.from_environment() if home is None else Locations.under(home)
        if start and _may_be_older(locations):
            from turnback.upgrade import retire_older_daemon

            retire_older_daemon(locations)
        connected = connect(locations)
        if connected is None:
            if not start:
                raise TurnbackError(
                    ErrorKind.UNREACHABLE, "the daemon is not running", "run `turnback start`"
                )
            from turnback.launch import start_daemon
            from turnback.system.hook_program import refresh_program

            refresh_program(locations)
            connected = start_daemon(locations)
        connected.settimeout(timeout)
        super().__init__(locations, connected, on_notification)


def _may_be_older(locations: Locations) -> bool:
    """Reads the version file, which is quicker than asking the daemon in every command."""
    try:
        return locations.version_file.read_bytes().strip() != VERSION.encode()
    except OSError:
        return False
