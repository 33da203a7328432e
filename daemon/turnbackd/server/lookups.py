"""Accesses users' paths off the event loop, so that a hanging mount delays only the requests that name it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from turnback.protocol.base import LONGEST_PATH, readable
from turnback.protocol.errors import ErrorKind, TurnbackError

T = TypeVar("T")

# Shorter than a hook's timeout, so that the agent's user can be told.
_PATIENCE_S = 5.0
# A thread that hangs on a mount cannot be ended, so these have a large pool of their own.
_THREADS = 512


class Lookups:
    """Used only on the event loop."""

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(_THREADS, "lookup")
        self._hanging: dict[str, Future[Any]] = {}

    async def run(self, path: str, look: Callable[[str], T]) -> T:
        if len(path) > LONGEST_PATH:
            message = f"a path of {len(path):,} characters is longer than the limit of {LONGEST_PATH:,}"
            raise TurnbackError(ErrorKind.LIMIT, message)
        self._hanging = {each: future for each, future in self._hanging.items() if not future.done()}
        if path not in self._hanging:
            looking = self._threads.submit(look, path)
            waiting = asyncio.wrap_future(looking)
            if (await asyncio.wait([waiting], timeout=_PATIENCE_S))[0] or looking.done():
                return await waiting
            waiting.cancel()
            self._hanging[path] = looking
        message = f"the disk that holds {readable(path)} does not answer"
        raise TurnbackError(ErrorKind.NOT_READY, message, "if it is a network or FUSE mount, check on it")
