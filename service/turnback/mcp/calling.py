"""From a tool's call to the daemon and back."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Protocol, TypeVar

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent

from turnback import api, json_bytes
from turnback.client import Client, Message
from turnback.protocol.errors import TurnbackError

R = TypeVar("R")

_DEFAULT_MAX_BYTES = 16384
_SHORTEST_CUT = 60
# Keys that are dropped last, since a caller needs them in order to go on.
_KEPT_LONGEST = (
    "error",
    "id",
    "lineage_id",
    "final_status",
    "stop_reason",
    "plan_id",
    "complete",
    "truncated",
)


class CallMethod(Protocol):
    def __call__(self, method: api.Method[R], /, **params: Any) -> R:
        """Calls a method on the workspace. None leaves a param out."""


async def answer(
    workspace: str, context: Context[Any, Any], work: Callable[[CallMethod], Message | api.Result]
) -> CallToolResult:
    """Runs `work` on a new connection, so that calls can overlap and a restarted daemon is found."""
    loop, steps = asyncio.get_running_loop(), itertools.count(1)

    def report(method: str, params: Message) -> None:
        if method in ("task.progress", "check.begin"):
            message = params.get("message") or f"Running the check {params['id']}"
            asyncio.run_coroutine_threadsafe(context.report_progress(next(steps), None, message), loop)

    def ask() -> tuple[Any, int]:
        max_bytes = _DEFAULT_MAX_BYTES
        try:
            with Client(on_notification=report) as client:
                hello = api.ask(client, api.HELLO, as_agent="mcp", workspace=workspace)
                max_bytes = hello.mcp_max_bytes or max_bytes
                return work(partial(api.ask, client, workspace=workspace)), max_bytes
        except TurnbackError as error:
            return {"error": error.summary()}, max_bytes

    result, max_bytes = await asyncio.to_thread(ask)
    cut = bounded(result, max_bytes)
    return CallToolResult(
        content=[TextContent(type="text", text=as_text(cut))],
        structured_content=cut,
        is_error="error" in result,
    )


def as_text(result: Message) -> str:
    return json_bytes.dumps(result).decode()


def bounded(result: Message, max_bytes: int) -> Message:
    """Halves its largest list or text until it fits. `omitted` says how many items each list has lost."""
    cut: Message = json_bytes.loads(json_bytes.dumps(result)) | {"truncated": False}
    omitted: dict[str, int] = {}
    while _size(cut) > max_bytes:
        cut["truncated"] = True
        if largest := max(_cuttable(cut), key=lambda place: _size(place[0][place[1]]), default=None):
            holder, key = largest
            value, half = holder[key], len(holder[key]) // 2
            holder[key] = value[:half] if isinstance(value, list) else value[:half] + "…"
            if isinstance(value, list):
                omitted[key] = omitted.get(key, 0) + len(value) - half
                cut["omitted"] = omitted
        else:
            del cut[max(cut, key=lambda key: (key not in _KEPT_LONGEST, _size(cut[key])))]
    return cut


def _cuttable(holder: Message) -> Iterator[tuple[Message, str]]:
    for key, value in holder.items():
        if isinstance(value, dict):
            yield from _cuttable(value)
        elif (isinstance(value, list) and value) or (isinstance(value, str) and len(value) > _SHORTEST_CUT):
            yield holder, key


def _size(value: Any) -> int:
    return len(json_bytes.dumps(value))
