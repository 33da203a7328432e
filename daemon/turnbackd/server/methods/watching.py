"""Methods that begin and end the protection of a folder."""

import asyncio
import os
from functools import partial

from turnback.protocol.daemon import UnwatchParams, UnwatchResult, WatchParams, WatchResult
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.queries import History
from turnbackd.history.tasks import TaskLog
from turnbackd.maintenance.stored_workspace import StoredWriter, open_through
from turnbackd.paths import AbsolutePath, without_symlinks
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.storage.entries import Reason
from turnbackd.watching.names import real_path
from turnbackd.workspace.access import catch_up
from turnbackd.workspace.health import problems_of, summary_of
from turnbackd.workspace.moving import could_be_at
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker


@method("watch")
async def watch(request: Request, params: WatchParams) -> WatchResult:
    def start(path: str) -> Worker:
        # A snapshot taken under the wrong settings might store what the user meant to exclude.
        if error := request.services.shared.settings(known.root if known else path).error:
            raise error
        if known and not os.path.isdir(path) and os.path.realpath(path) != known.root:
            raise TurnbackError(ErrorKind.NOT_FOUND, f"cannot watch {path}: there is no such folder")
        if params.moved_from:
            _follow(request.registry, without_symlinks(params.moved_from), real_path(path))
        return request.registry.watch(path)

    if params.moved_from and request.calling_agent():
        raise TurnbackError(ErrorKind.FORBIDDEN, "an agent may not move a history", "ask the user to do it")
    known = await request.find(params.workspace)
    worker = await request.on_disk(params.workspace, start)
    await request.until_ready(worker, progress=params.progress)
    if known:
        await catch_up(worker)
    unprotected = dict(worker.opened.result().captured.tree.unprotected).values()
    return WatchResult(
        workspace=worker.root,
        files=summary_of(worker).files,
        already_watched=known is worker,
        unprotected_count=sum(entry.reason != Reason.GIT for entry in unprotected),
        problems=await asyncio.to_thread(problems_of, worker),
    )


def _follow(registry: Registry, old_root: AbsolutePath, root: AbsolutePath) -> None:
    if old_root not in registry.roots.registrations or old_root == root:
        message = f"there is no history of {old_root} to bring here"
        raise TurnbackError(ErrorKind.NOT_FOUND, message, "`turnback status --all` lists the workspaces")
    for worker in registry.workers():
        if worker.root in (old_root, root) and worker.workspace:
            _require_idle(worker.workspace)
    with open_through(registry, registry.directory_of(old_root)) as stored:
        is_same_project = stored.write(partial(_could_be_at, root))
    if not is_same_project:
        raise TurnbackError(
            ErrorKind.REFUSED,
            f"{root} does not look like the project that was in {old_root}: most of their files have other"
            " names; nothing was changed",
            "`turnback status --all` lists the workspaces",
            "to open that history elsewhere, make an empty folder, and run the same command there",
        )
    registry.move_history(old_root, root)


def _require_idle(workspace: WorkspaceView) -> None:
    """A move ends all turns, and only an agent's session can go on in a new one."""
    with workspace.index.reading() as database:
        if task := next((each.info for each in TaskLog(database).open() if not each.info.final_status), None):
            message = f"{task.id} is running in {workspace.root}"
            raise TurnbackError(ErrorKind.NOT_READY, message, f"wait, or `turnback task cancel {task.id}`")
    if workspace.open_work.has_runs:
        message = f"`turnback run` or a check is at work in {workspace.root}"
        raise TurnbackError(ErrorKind.NOT_READY, message, "try again when it has ended")


def _could_be_at(root: AbsolutePath, stored: StoredWriter) -> bool:
    tree = stored.tree()
    with stored.ledger.index.reading() as database:
        return tree is None or could_be_at(root, tree, History(database))


@method("unwatch", user_only="stop a folder from being watched")
async def unwatch(request: Request, params: UnwatchParams) -> UnwatchResult:
    worker = await request.require(params.workspace)
    await asyncio.to_thread(request.registry.unwatch, worker)
    if params.drop_if_gone:
        await asyncio.to_thread(request.registry.remove_if_gone, worker.root)
    return UnwatchResult(workspace=worker.root, files=summary_of(worker).files)
