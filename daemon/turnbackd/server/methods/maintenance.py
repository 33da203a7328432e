"""Methods that look after the store. They work on unwatched workspaces too."""

import asyncio
import os
from functools import partial

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.maintenance import (
    ForgetParams,
    ForgetResult,
    FsckParams,
    FsckResult,
    GcParams,
    GcResult,
    PinParams,
    PinResult,
)
from turnbackd.history.records import Forgotten
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.paths import AbsolutePath, WorkspacePath, child_path, without_symlinks, workspace_path
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.workspace.health import as_problem


@method("gc", user_only="delete history")
async def gc(request: Request, params: GcParams) -> GcResult:
    maintenance = request.services.maintenance
    await asyncio.to_thread(request.registry.put_to_sleep)
    result = await asyncio.to_thread(maintenance.collect, is_requested=True)
    if shortage := await asyncio.to_thread(maintenance.size_limit.shortage):
        result.problems.append(as_problem(shortage))
    return result


@method("pin")
async def pin(request: Request, params: PinParams) -> PinResult:
    return await _pin(request, params, pinned=True)


@method("unpin", user_only="let a pinned turn expire")
async def unpin(request: Request, params: PinParams) -> PinResult:
    return await _pin(request, params, pinned=False)


@method("forget", user_only="delete history")
async def forget(request: Request, params: ForgetParams) -> ForgetResult:
    if [params.path is not None, params.before is not None, params.all].count(True) != 1:
        raise TurnbackError(
            ErrorKind.INVALID_PARAMS, "`forget` takes exactly one of `path`, `before` and `all`"
        )
    root = await _root(request, params.workspace)
    wanted = Forgotten(
        path=None
        if params.path is None
        else await request.on_disk(root, partial(_recorded_path, named=params.path)),
        before=None if params.before is None else turn_id(turn_number(params.before)),
    )
    directory = request.registry.directory_of(root)
    maintenance = request.services.maintenance
    return await asyncio.to_thread(maintenance.forget, directory, wanted, dry_run=params.dry_run)


@method("fsck")
async def fsck(request: Request, params: FsckParams) -> FsckResult:
    if params.repair and request.calling_agent():
        raise TurnbackError(ErrorKind.FORBIDDEN, "an agent may not repair the store", "ask the user to do it")
    root = await request.on_disk(params.workspace, request.registry.known_root) if params.workspace else None
    directory = request.registry.directory_of(root) if root else None
    return await asyncio.to_thread(request.services.maintenance.fsck, directory, repair=params.repair)


async def _pin(request: Request, params: PinParams, *, pinned: bool) -> PinResult:
    directory = request.registry.directory_of(await _root(request, params.workspace))
    return await asyncio.to_thread(request.services.maintenance.pin, directory, params.turn, pinned=pinned)


async def _root(request: Request, path: str) -> AbsolutePath:
    known = await request.on_disk(path, request.registry.known_root)
    return known or (await request.require(path)).root


def _recorded_path(root: AbsolutePath, named: str) -> WorkspacePath:
    parent, name = os.path.split(os.path.normpath(os.path.join(root, named)))
    if path := workspace_path(root, child_path(without_symlinks(parent), name)):
        return path
    raise TurnbackError(
        ErrorKind.INVALID_PARAMS,
        "that path is the whole workspace",
        "`turnback forget --all` erases its history",
    )
