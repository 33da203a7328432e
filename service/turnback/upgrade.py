"""After an upgrade, the daemon that still runs the older version makes way for the new one."""

import re
from contextlib import suppress

from turnback import api
from turnback.connection import Connection, connect
from turnback.launch import start_daemon, wait_until_gone
from turnback.paths import Locations
from turnback.protocol import VERSION
from turnback.protocol.errors import TurnbackError
from turnback.system.hook_program import refresh_program

_PATIENCE_S = 5


def is_older(version: str, than: str = VERSION) -> bool:
    return _numbers(version) < _numbers(than)


def retire_older_daemon(locations: Locations) -> None:
    """Replaces a running daemon of an older version. It stops with a last checkpoint.

    If it is busy, or an agent asks, it goes on serving.
    """
    with suppress(TurnbackError, OSError):
        if (connected := connect(locations, _PATIENCE_S)) is None:
            return
        with Connection(locations, connected) as client:
            if not is_older(api.ask(client, api.HELLO).version):
                return
            pid = api.ask(client, api.STOP, if_idle=True).pid
        wait_until_gone(pid)
        refresh_program(locations)
        start_daemon(locations).close()


def _numbers(version: str) -> tuple[list[int], bool, list[int]]:
    """A key to sort versions by, in which a release comes after its own pre-releases."""
    found = re.match(r"([0-9.]*)(.*)", version.strip())
    release, rest = found.groups() if found else ("", "")
    return [*map(int, re.findall("[0-9]+", release))], not rest, [*map(int, re.findall("[0-9]+", rest))]
