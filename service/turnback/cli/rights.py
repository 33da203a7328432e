"""For commands that act without the daemon, and that only the user may run."""

from turnback import api
from turnback.client import Client
from turnback.protocol.errors import ErrorKind, TurnbackError

_DAEMON_PATIENCE_S = 2


def refuse_an_agent(doing: str) -> None:
    try:
        with Client(start=False, timeout=_DAEMON_PATIENCE_S) as client:
            is_agent = api.ask(client, api.HELLO).agent is not None
    except TurnbackError:
        return  # A broken daemon must not keep the user from uninstalling.
    if is_agent:
        raise TurnbackError(ErrorKind.FORBIDDEN, f"an agent may not {doing}", "ask the user to do it")
