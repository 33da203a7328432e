"""Methods that begin and end the protection of a folder."""

import asyncio
import os

from turnback.protocol.base import WorkspaceParams
from turnback.protocol.daemon import UnwatchResult, WatchParams, WatchResult
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.control.request import Request, catch_up
from turnbackd.control.table import method
from turnbackd.storage.entries import Reason
from turnbackd.workspace.threads.health import problems_of, summary_of


@method("watch")
async def watch(request: Request, params: WatchParams) -> WatchResult:
    known = request.registry.find(params.workspace)
    # A snapshot taken under the wrong settings might store what the user meant to exclude.
    if error := request.services.shared.settings(known.root if known else params.workspace).error:
        raise error
    if known and not os.path.isdir(params.workspace) and os.path.realpath(params.workspace) != known.root:
        raise TurnbackError(ErrorKind.NOT_FOUND, f"cannot watch {params.workspace}: there is no such folder")
    worker = await asyncio.to_thread(request.registry.watch, params.workspace)
    await request.until_ready(worker, progress=params.progress)
    if known:
        await catch_up(worker)
    unprotected = worker.opened.result().captured.tree.unprotected.copy().values()
    return WatchResult(
        workspace=worker.root,
        files=summary_of(worker).files,
        already_watched=known is worker,
        unprotected_count=sum(entry.reason != Reason.GIT for entry in unprotected),
        problems=problems_of(worker),
    )


@method("unwatch", user_only="stop a folder from being watched")
async def unwatch(request: Request, params: WorkspaceParams) -> UnwatchResult:
    worker = request.registry.require(params.workspace)
    await asyncio.to_thread(request.registry.unwatch, worker)
    return UnwatchResult(workspace=worker.root, files=summary_of(worker).files)
