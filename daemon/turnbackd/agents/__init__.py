"""One adapter for each coding agent. They only translate: payloads to events, and a reply to its dialect."""

from importlib import import_module

from turnback.protocol.agents import KNOWN_AGENTS
from turnbackd.agents.events import Adapter
from turnbackd.agents.payload import Payload

ADAPTERS: dict[str, Adapter] = {
    row.name: import_module(f"{__name__}.{row.name}").ADAPTER for row in KNOWN_AGENTS
}


def adapter_for(agent: str, payload: Payload) -> Adapter | None:
    """Cursor also runs the hooks of Claude Code, so the payload decides which agent sent it."""
    return ADAPTERS.get("cursor" if agent == "claude" and payload.text("cursor_version") else agent)
