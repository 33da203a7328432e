"""One adapter for each coding agent. They only translate: payloads to events, and a reply to its dialect."""

from importlib import import_module

from turnback.protocol.agents import KNOWN_AGENTS
from turnbackd.agents import copilot
from turnbackd.agents.events import Adapter
from turnbackd.agents.payload import Payload

ADAPTERS: dict[str, Adapter] = {
    row.name: import_module(f"{__name__}.{row.name}").ADAPTER for row in KNOWN_AGENTS
}


def adapter_for(agent: str, payload: Payload) -> Adapter | None:
    """Cursor and Copilot also run the hooks of Claude Code, so the payload decides which agent sent it."""
    if agent == "claude" and payload.text("cursor_version"):
        return ADAPTERS["cursor"]
    return ADAPTERS.get("copilot" if agent == "claude" and copilot.is_sender_of(payload) else agent)
