"""`diff`: what some turns changed, or how two attempts differ, as a patch."""

import asyncio
import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import DiffParams, DiffResult
from turnbackd.history.net import NetChange, net_changes, worth_listing
from turnbackd.history.patches import in_patch_order, patch_of
from turnbackd.history.points import Points
from turnbackd.history.queries import PastChange
from turnbackd.history.tables import Standing
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_ids import is_turn_id
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import WorkspacePath, is_within
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import PAGE_BYTES, PAGE_ITEMS
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.storage.entries import Entry, Unprotected
from turnbackd.watching.records import Change
from turnbackd.workspace.access import catch_up, do
from turnbackd.workspace.past import point_of, tree_at


@dataclass
class _DiffPages:
    """A patch can be far larger than memory should hold, so it is made as it is fetched."""

    pages: Iterator[DiffResult]


@method("diff")
async def diff(request: Request, params: DiffParams) -> DiffResult:
    def of_turns(workspace: WorkspaceView, timeline: Timeline) -> _DiffPages:
        turns, notes = _chosen_turns(params, request.connection.timezone, workspace, timeline)
        nets = timeline.net_of([turn.number for turn in turns])
        return _pages(nets, [turn.id for turn in turns], notes, params, workspace, timeline)

    if params.cursor:
        rest = request.services.pages.take(params.cursor, _DiffPages)
    elif params.against:
        if not params.turns or params.session or params.agent:
            message = "to compare two attempts, name two turns and no session or agent"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, message)
        names = [params.turns, params.against]
        nets = _differences(*[await _tree_after(request, params.workspace, name) for name in names])
        rest = await request.read(params.workspace, lambda *view: _pages(nets, names, [], params, *view))
    else:
        rest = await request.read(params.workspace, of_turns)
    page = await asyncio.to_thread(next, rest.pages)
    if page.next_cursor:
        page.next_cursor = request.services.pages.hold(rest)
    return page


def _chosen_turns(
    params: DiffParams, timezone: str | None, workspace: WorkspaceView, timeline: Timeline
) -> tuple[list[Turn], list[str]]:
    """Also gives notes on how a time or a label was read."""
    matching = timeline.history.turns(session_name=params.session, agent=params.agent)
    is_filtered = bool(params.session or params.agent)
    if params.turns:
        turns, notes = Points(timeline.history, workspace.shared.clock(), timezone).turns_in(params.turns)
        numbers = {turn.number for turn in (matching if is_filtered else turns)}
        return [turn for turn in turns if turn.number in numbers], notes
    if is_filtered:
        if not (turns := [turn for turn in matching if turn.kind != "undo"]):
            message = "no turn is of that session or agent"
            raise TurnbackError(ErrorKind.NOT_FOUND, message, "see `turnback log`")
        return turns, []
    for turn in matching:
        if timeline.turn_info(turn).files:
            return [turn], []
    raise TurnbackError(ErrorKind.NOT_FOUND, "nothing has changed in this workspace yet")


async def _tree_after(request: Request, workspace: str, name: str) -> dict[WorkspacePath, Entry]:
    """`name` is a point in this workspace, or a sibling worktree's folder and turn, as in `try:T3`."""
    worker = await request.ready_worker(workspace)
    folder, _, turn = name.rpartition(":")
    # In a time such as 14:30, what follows the colon has no T.
    if folder and is_turn_id(turn) and not turn.isdecimal():
        roots = [worker.root, *await request.on_disk(worker.root, request.registry.roots.sibling_checkouts)]
        fitting = [root for root in roots if f"/{root}".endswith(f"/{folder.rstrip('/')}")]
        if len(fitting) != 1:
            which = "several watched worktrees are" if fitting else "no watched worktree is"
            hint = "give more of its path" if fitting else "`turnback log --worktrees` lists their turns"
            raise TurnbackError(ErrorKind.NOT_FOUND, f"{which} called {readable(folder)[:80]}", hint)
        worker, name = await request.ready_worker(fitting[0]), turn
    await catch_up(worker)
    point = await asyncio.to_thread(point_of, worker.opened.result(), None, name, request.connection.timezone)
    return await do(worker, lambda writer: tree_at(writer, point))


def _differences(old: dict[WorkspacePath, Entry], new: dict[WorkspacePath, Entry]) -> list[NetChange]:
    changes = (
        Change(path=path, open=[], before=old.get(path), after=new.get(path))
        for path in old.keys() | new.keys()
        if path and old.get(path) != new.get(path)
    )
    return worth_listing(
        net_changes(
            PastChange(0, change, Standing.LIVE, ())
            for change in changes
            if not all(isinstance(entry, Unprotected | None) for entry in (change.before, change.after))
        )
    )


def _pages(
    changed: Sequence[NetChange],
    turns: list[str],
    notes: list[str],
    params: DiffParams,
    workspace: WorkspaceView,
    timeline: Timeline,
) -> _DiffPages:
    """The pages are made later, from the store alone."""
    within = workspace.locate(params.paths)
    nets = [
        net
        for net in in_patch_order(changed)
        if not within or any(is_within(net.path, path) for path in within)
    ]

    def page(patch: bytes, listed: slice, *, more: bool) -> DiffResult:
        text = patch.decode(errors="replace")
        changes = timeline.change_infos(nets, listed) if listed.start < listed.stop else []
        if params.against:
            for change in changes:
                change.credit = ""  # A difference between two trees is nobody's change.
        return DiffResult(
            turns=turns,
            patch=text,
            notes=notes,
            patch_b64=None if text.encode() == patch else base64.b64encode(patch).decode(),
            changes=changes,
            next_cursor="more" if more else None,
        )

    def pages() -> Iterator[DiffResult]:
        pending, listed = bytearray(), 0
        for count, net in enumerate(nets, start=1):
            pending += patch_of(net, timeline, binary=params.binary)
            while len(pending) > PAGE_BYTES or count - listed >= PAGE_ITEMS:
                # A cut at the end of a line leaves each character whole.
                cut = pending.rfind(b"\n", 0, PAGE_BYTES) + 1 or PAGE_BYTES
                yield page(bytes(pending[:cut]), slice(listed, count), more=True)
                del pending[:cut]
                listed = count
        yield page(bytes(pending), slice(listed, len(nets)), more=False)

    return _DiffPages(pages())
