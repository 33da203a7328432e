"""`undo`, `rewind`, `redo` and `restore`, and `mine`, which keeps a change out of them."""

import asyncio
from typing import TypeVar

import msgspec

from turnback.protocol.base import WithPath, exact_fields
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import MineParams, MineResult
from turnback.protocol.undo import PlanParams, RedoParams, Report, RestoreParams, RewindParams, UndoParams
from turnbackd.server.pages import PAGE_ITEMS
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.supervision import heartbeats
from turnbackd.undo.undoing import Choose
from turnbackd.workspace.access import do
from turnbackd.workspace.crossing.together import take_back
from turnbackd.workspace.writer import WorkspaceWriter

_PROGRESS_INTERVAL_S = 0.5
R = TypeVar("R", bound=Report)


@method("undo")
async def undo(request: Request, params: UndoParams) -> Report:
    # Select each hunk's file. `Undoing` then narrows that file's part of the plan to the hunks.
    params.paths = [*params.paths, *(hunk.rpartition(":")[0] for hunk in params.hunks)]
    if call := params.call:
        return await _take_back(
            request, params, "undo", lambda selector: selector.undo_call(call, params.turns)
        )
    return await _take_back(request, params, "undo", lambda selector: selector.undo(params.turns))


@method("mine", user_only="say whose a change is")
async def mine(request: Request, params: MineParams) -> MineResult:
    def correct(workspace: WorkspaceWriter) -> MineResult:
        named = workspace.locate(params.paths)
        if params.reverse:
            turn, paths = workspace.credits.give_back(params.turn, named)
            now_in = turn
        else:
            turn, paths, now_in = workspace.credits.claim(params.turn, named)
        listed = [WithPath(**exact_fields("path", path or ".")) for path in paths[:PAGE_ITEMS]]
        return MineResult(turn=turn, paths=listed, now_in=now_in)

    return await do(await request.ready_worker(params.workspace), correct)


@method("rewind")
async def rewind(request: Request, params: RewindParams) -> Report:
    if params.all == (params.turn is not None):
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "rewind takes either a turn or `all`")
    return await _take_back(
        request,
        params,
        "rewind",
        lambda selector: selector.rewind(params.turn, params.scope, request.connection.timezone),
    )


@method("redo")
async def redo(request: Request, params: RedoParams) -> Report:
    return await _take_back(request, params, "redo", lambda selector: selector.redo())


@method("restore")
async def restore(request: Request, params: RestoreParams) -> Report:
    return await _take_back(
        request,
        params,
        "restore",
        lambda selector: selector.restore(params.before, request.connection.timezone),
    )


async def _take_back(request: Request, params: PlanParams, verb: str, choose: Choose) -> Report:
    if params.cursor:
        return first_page(request, request.services.pages.take(params.cursor, Report))
    worker, agent = await request.ready_worker(params.workspace), request.calling_agent()
    working = asyncio.ensure_future(take_back(request, worker, choose, params, agent))
    if params.progress:
        async for _ in heartbeats(working, _PROGRESS_INTERVAL_S):
            request.connection.notify("progress", worker.opened.result().plan_progress._asdict())
    report = first_page(request, await working)
    if report.stops and not params.dry_run:
        raise stopped(f"{verb} {report.turns[0]}" if len(report.turns) == 1 else verb, report)
    return report


def first_page(request: Request, report: R) -> R:
    page, rest = report.details[:PAGE_ITEMS], report.details[PAGE_ITEMS:]
    cursor = (
        request.services.pages.hold(msgspec.structs.replace(report, details=rest, manual=[]))
        if rest
        else None
    )
    return msgspec.structs.replace(report, details=page, next_cursor=cursor)


def stopped(action: str, report: Report) -> TurnbackError:
    message = f"cannot {action}: {'; '.join(stop.message for stop in report.stops)}"
    hints = [hint for stop in report.stops for hint in stop.hints]
    return TurnbackError(ErrorKind.CONFLICT, message, *hints, report=report)
