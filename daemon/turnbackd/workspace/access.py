"""The ways from the event loop to a workspace, and to a user's path."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from turnback.protocol.base import LONGEST_PATH, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.timeline import Timeline
from turnbackd.recording.view import WorkspaceView
from turnbackd.supervision import ends_within
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

T = TypeVar("T")

# After this long, reading goes ahead without the very latest changes.
_CATCH_UP_PATIENCE_S = 10.0
# Shorter than a hook's timeout, so that the agent's user can be told.
_DISK_PATIENCE_S = 5.0
# A thread that hangs on a mount cannot be ended, so these have a large pool of their own.
_THREADS = 512


class Lookups:
    """Looks at users' paths off the event loop, so a hanging mount delays only the requests that name it."""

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
            if await ends_within(waiting, _DISK_PATIENCE_S) or looking.done():
                return await waiting
            waiting.cancel()
            self._hanging[path] = looking
        message = f"the disk that holds {readable(path)} does not answer"
        raise TurnbackError(ErrorKind.NOT_READY, message, "if it is a network or FUSE mount, check on it")


class Access:
    """Finds workspaces for one request, and keeps them awake until it finishes."""

    def __init__(self, registry: Registry, lookups: Lookups) -> None:
        self.registry = registry
        self._lookups = lookups
        self._used: set[Worker] = set()

    async def on_disk(self, path: str, look: Callable[[str], T]) -> T:
        """The only way from the event loop to a user's path."""
        return self._using(await self._lookups.run(path, look))

    def _using(self, found: T) -> T:
        if isinstance(found, Worker):
            found.users.add(self)
            self._used.add(found)
        return found

    def finish(self) -> None:
        """Ends the request, so that the workspaces that it used may sleep again."""
        for worker in self._used:
            worker.users.discard(self)

    async def find(self, path: str | None) -> Worker | None:
        if not path:
            return None
        return self._using(self.registry.awake_at(path)) or await self.on_disk(path, self.registry.find)

    async def require(self, path: str) -> Worker:
        return self._using(self.registry.awake_at(path)) or await self.on_disk(path, self.registry.require)

    async def ready_worker(self, path: str) -> Worker:
        """The worker of the workspace that holds `path`, once that is protected."""
        worker = await self.require(path)
        await asyncio.wrap_future(worker.ready)
        return worker

    async def worker_for_agent(self, path: str) -> Worker:
        """Watches the project if need be, but never one that the user has unwatched.

        Its first snapshot may still be running on return.
        """
        if worker := await self.find(path):
            if not worker.is_worth_retrying:
                return worker
        elif await self.on_disk(path, self.registry.roots.unwatched_above):
            return await self.require(path)
        return await self.on_disk(path, self.registry.watch_project)

    async def read(
        self,
        path: str,
        question: Callable[[WorkspaceView, Timeline], T],
        *,
        scan_patience_s: float | None = 0,
    ) -> T:
        """Asks `question` of history as it is now, on a thread of its own.

        It waits `scan_patience_s` for the audit's pending scans; with None, until they are done.
        """
        worker = await self.require(path)
        workspace = await asyncio.wrap_future(worker.opened)
        await catch_up(worker)
        if scan_patience_s is None:
            await finish_scans(worker)
        elif scan_patience_s:
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.wrap_future(worker.scan_soon()), scan_patience_s)

        def ask() -> T:
            with workspace.reading() as timeline:
                return question(workspace, timeline)

        return await asyncio.to_thread(ask)


async def do(worker: Worker, job: Callable[[WorkspaceWriter], T]) -> T:
    """Runs `job` on the workspace's worker."""
    return await asyncio.wrap_future(worker.submit(job))


async def catch_up(worker: Worker) -> None:
    """Records pending changes if it can. A full disk or a busy worker must not prevent reading."""
    with suppress(TurnbackError, TimeoutError):
        async with asyncio.timeout(_CATCH_UP_PATIENCE_S):
            await do(worker, worker.catch_up)


async def finish_scans(worker: Worker) -> None:
    # Wait without a limit, since a gate may depend on the findings being complete.
    await asyncio.wrap_future(worker.ready)
    await do(worker, lambda workspace: workspace.ledger.flush())
    await asyncio.to_thread(worker.finish_scans)
