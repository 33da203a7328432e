"""`hook`: an agent's own payload in, and a reply in its dialect out."""

import asyncio
import base64
import json

from turnback.protocol.base import LONGEST_NAME
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.hooks import SELF_TEST, HookParams, HookResult
from turnbackd.agents import ADAPTERS, adapter_for
from turnbackd.agents.events import Adapter, Message, Reply
from turnbackd.agents.payload import Payload
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.hook_trail import note_heard
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions import hooks

# Anything larger is read off the event loop, so that it holds up no other agent.
_SMALL_PAYLOAD = 256 * 1024


@method("hook")
async def hook(request: Request, params: HookParams) -> HookResult:
    is_small = len(params.payload_b64) <= _SMALL_PAYLOAD
    adapter, payload, message = _read(params) if is_small else await asyncio.to_thread(_read, params)
    as_copilots = SessionKey("copilot", message.session[:LONGEST_NAME])
    if adapter.name == "claude" and request.conversations.is_in(as_copilots, message.folder):
        # Copilot runs Claude Code's hooks too, and here only the session shows that it is the sender.
        adapter = ADAPTERS["copilot"]
        message = adapter.read(payload)
    if params.scope != SELF_TEST:
        note_heard(request.services.shared.locations, adapter.name)
    reply = await hooks.reply_to(request, params, adapter, message) if message.events else Reply()
    output = adapter.write(payload, reply)
    printed = b"" if output is None else json.dumps(output).encode() + b"\n"
    return HookResult(output_b64=base64.b64encode(printed).decode())


def _read(params: HookParams) -> tuple[Adapter, Payload, Message]:
    try:
        payload = Payload.parse(base64.b64decode(params.payload_b64, validate=True))
    except ValueError as error:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "`payload_b64` is not base64") from error
    adapter = adapter_for(params.agent, payload)
    if adapter is None:
        message = f"there is no adapter for {params.agent!r}"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, f"there are these: {', '.join(ADAPTERS)}")
    return adapter, payload, adapter.read(payload)
