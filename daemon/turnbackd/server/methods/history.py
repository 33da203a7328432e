"""Methods that read history: `log`, `show`, `diff.file` and `cat`."""

import asyncio
import base64
import itertools
import os
from collections.abc import Iterator

from msgspec.structs import replace

from turnback.protocol.base import WithPath, exact_fields, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import (
    CatParams,
    CatResult,
    DiffFileParams,
    DiffFileResult,
    LogParams,
    LogResult,
    ShowParams,
    ShowResult,
    TurnInfo,
)
from turnbackd.audit.queries import Filter, Findings
from turnbackd.audit.sensitive import secret_kind
from turnbackd.checks.opinions import OpinionLog
from turnbackd.history import search
from turnbackd.history.net import net_changes, worth_listing
from turnbackd.history.points import Points
from turnbackd.history.timeline import Timeline, call_info, observed_info
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import ROOT
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import PAGE_ITEMS, page_of, position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.storage.entries import File, Symlink, Unprotected
from turnbackd.storage.records import format_time
from turnbackd.workspace.access import catch_up, do
from turnbackd.workspace.past import content_at, point_of

_LOG_SCAN_PATIENCE_S = 0.04
_SHOW_SCAN_PATIENCE_S = 2.0
# Small enough that both sides of a diff, in base64, fit in one message.
_SIDE_BYTES = 4 * 2**20


@method("log")
async def log(request: Request, params: LogParams) -> LogResult:
    def list_turns(workspace: WorkspaceView, timeline: Timeline) -> LogResult:
        size = min(params.limit, PAGE_ITEMS)
        found = _matching(params, workspace, timeline, request.connection.timezone)
        turns: list[Turn] = []
        folded = 0
        for turn in found:
            if params.fold_ignored and turn.began.kind == "outside" and _is_all_ignored(timeline, turn):
                folded += len(turns) < size  # Later ones are counted on the next page.
                continue
            turns.append(turn)
            if len(turns) > size:
                break
        return LogResult(
            workspace=workspace.root,
            turns=[_with_findings(timeline, turn) for turn in turns[:size]],
            folded=folded,
            next_cursor=str(turns[size - 1].number) if len(turns) > size else None,
        )

    result = await request.read(params.workspace, list_turns, scan_patience_s=_LOG_SCAN_PATIENCE_S)
    if params.worktrees:
        turns = []
        siblings = await request.on_disk(result.workspace, request.registry.roots.sibling_checkouts)
        for root in (result.workspace, *siblings):
            page = result if root == result.workspace else await request.read(root, list_turns)
            turns += [replace(turn, workspace=root) for turn in page.turns]
        turns.sort(key=lambda turn: turn.began_at, reverse=True)
        result.turns, result.next_cursor = turns[: min(params.limit, PAGE_ITEMS)], None
    return result


def _matching(
    params: LogParams, workspace: WorkspaceView, timeline: Timeline, timezone: str | None
) -> Iterator[Turn]:
    history, path = timeline.history, workspace.locate([params.path])[0] if params.path else ROOT
    points = Points(history, workspace.shared.clock(), timezone)
    ends = [position_of(params.cursor) or history.last_number() + 1]
    ends += (
        [history.first_number_from(format_time(points.time(params.until) + 0.001))] if params.until else []
    )
    found = history.turns(
        since=history.first_number_from(format_time(points.time(params.since))) if params.since else 0,
        before=min(ends),
        session_name=params.session,
        path=path,
        agent=params.agent,
        matching=search.conditions(params.grep, params.path_part, params.search),
    )
    return search.adding_or_removing(params.pickaxe, found, timeline, path) if params.pickaxe else found


@method("show")
async def show(request: Request, params: ShowParams) -> ShowResult:
    def describe(workspace: WorkspaceView, timeline: Timeline) -> ShowResult:
        history = timeline.history
        turn = history.turn(params.turn) if params.turn else _latest(history.turns())
        nets = timeline.files_of(turn.number)
        start = position_of(params.cursor)
        claimed = [] if params.cursor else worth_listing(net_changes(history.claimed_from(turn.number)))
        findings = Findings(history.database).matching(Filter(turns=[turn.number]))
        observed = history.observations(turn.number)
        return ShowResult(
            workspace=workspace.root,
            turn=_with_findings(timeline, turn),
            prompt=turn.began.prompt,
            findings=[]
            if params.cursor
            else [found.info for found in itertools.islice(findings, PAGE_ITEMS // 4)],
            changes=timeline.change_infos(nets, slice(start, start + PAGE_ITEMS)),
            calls=[]
            if params.cursor
            else [call_info(call, observed.get(call.seq)) for call in history.calls(turn.number)],
            observed=observed_info(observed.get(None)),
            git=[] if params.cursor else timeline.git_infos(turn.number)[: PAGE_ITEMS // 4],
            claimed=[WithPath(**exact_fields("path", net.path)) for net in claimed[:PAGE_ITEMS]],
            opinion=OpinionLog(history.database).latest(turn.number),
            next_cursor=page_of(nets, params.cursor)[1],
        )

    return await request.read(params.workspace, describe, scan_patience_s=_SHOW_SCAN_PATIENCE_S)


@method("diff.file")
async def diff_file(request: Request, params: DiffFileParams) -> DiffFileResult:
    def read_sides(workspace: WorkspaceView, timeline: Timeline) -> DiffFileResult:
        turn = timeline.history.turn(params.turn)
        (path,) = workspace.locate([params.path])
        net = next((net for net in timeline.net_of([turn.number]) if net.path == path), None)
        if net is None:
            raise TurnbackError(ErrorKind.NOT_FOUND, f"{turn.id} did not change {readable(path)}")
        for entry in (net.before, net.after):
            if isinstance(entry, Unprotected):
                message = f"{readable(path)} is not protected: {entry.reason.explanation}"
                raise TurnbackError(ErrorKind.NOT_FOUND, message)
            if isinstance(entry, File) and entry.size > _SIDE_BYTES:
                message = f"{readable(path)} is larger than the limit of 4 MiB for showing both sides"
                raise TurnbackError(ErrorKind.LIMIT, message, f"`turnback diff {turn.id}` gives the patch")
        before, after = timeline.contents(net)
        return DiffFileResult(
            **exact_fields("path", path), before_b64=_base64(before), after_b64=_base64(after)
        )

    return await request.read(params.workspace, read_sides)


@method("cat")
async def cat(request: Request, params: CatParams) -> CatResult:
    worker = await request.ready_worker(params.workspace)
    if not params.cursor:
        await catch_up(worker)
    point = await asyncio.to_thread(
        point_of, worker.opened.result(), params.before, params.after, request.connection.timezone
    )
    path, entry = await do(worker, lambda workspace: content_at(workspace, params.path, point))
    if params.text and request.connection.agent and secret_kind(os.path.join(worker.root, path)):
        raise TurnbackError(
            ErrorKind.FORBIDDEN, f"an agent may not read {readable(path)}, which holds credentials"
        )
    if isinstance(entry, Symlink):
        target = os.fsencode(entry.target)
        return CatResult(
            **exact_fields("path", path), kind="symlink", size=len(target), content_b64=_base64(target)
        )
    number = position_of(params.cursor)
    content, is_last = await asyncio.to_thread(request.services.shared.store.chunk, entry.sha256, number)
    return CatResult(
        **exact_fields("path", path),
        kind="file",
        size=entry.size,
        content_b64=_base64(content),
        text=content.decode(errors="replace") if params.text else None,
        next_cursor=None if is_last else str(number + 1),
    )


def _is_all_ignored(timeline: Timeline, turn: Turn) -> bool:
    nets = timeline.net_of([turn.number])
    # A folder that was made to hold ignored files need not be ignored itself.
    return any(net.ignored for net in nets) and all(net.ignored or net.is_directory for net in nets)


def _with_findings(timeline: Timeline, turn: Turn) -> TurnInfo:
    info = timeline.turn_info(turn)
    findings = Findings(timeline.history.database)
    info.findings, info.severity = findings.summary_of_turn(turn.number)
    info.audit_pending = turn.ended is not None and findings.is_unscanned(turn.number)
    return info


def _latest(turns: Iterator[Turn]) -> Turn:
    for turn in turns:
        return turn
    raise TurnbackError(ErrorKind.NOT_FOUND, "nothing has changed in this workspace yet")


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
