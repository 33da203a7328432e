"""From a tool's call to the daemon and back."""

import asyncio
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from mcp.server.mcpserver import Context
from mcp.types import CallToolResult, TextContent

from turnback import api
from turnback.client import Client, Message
from turnback.mcp.bounding import as_text, bounded
from turnback.protocol.errors import TurnbackError

R = TypeVar("R")

_DEFAULT_MAX_BYTES = 16384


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
