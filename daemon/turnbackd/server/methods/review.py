"""`review`, `review.keep` and `review.undo`: go through the agents' changes, hunk by hunk."""

from collections.abc import Sequence

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.review import (
    ReviewKeepParams,
    ReviewKeepResult,
    ReviewParams,
    ReviewResult,
    ReviewUndoParams,
)
from turnback.protocol.undo import Report
from turnbackd.history.points import Points
from turnbackd.history.queries import History
from turnbackd.history.timeline import Timeline, prompt_of
from turnbackd.paths import is_within
from turnbackd.recording.view import WorkspaceView
from turnbackd.review.listing import hunk_info, ranked
from turnbackd.review.records import Reviewed, packed
from turnbackd.review.replay import OpenHunk, Unreviewed
from turnbackd.review.start import Start, default_start
from turnbackd.server.methods.undo import first_page, stopped
from turnbackd.server.pages import PAGE_BYTES, position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.undo.reviewed import take_back_hunks
from turnbackd.watching.dirty import Boundary
from turnbackd.workspace.access import do
from turnbackd.workspace.writer import WorkspaceWriter

_SCAN_PATIENCE_S = 0.5


@method("review")
async def review(request: Request, params: ReviewParams) -> ReviewResult:
    params.reveal = params.reveal and not request.calling_agent()

    def list_hunks(workspace: WorkspaceView, timeline: Timeline) -> ReviewResult:
        history = timeline.history
        start = _start(workspace, history, params.since, request)
        wanted = _filtered(workspace.reviews.unreviewed(history, start.seq).hunks, workspace, history, params)
        first, page, size = position_of(params.cursor), [], 0
        entries = ranked(wanted, history, workspace.project)
        for entry in entries[first : first + params.limit]:
            page.append(info := hunk_info(entry, workspace.root, params))
            if (size := size + (sum(map(len, info.diff.lines)) if info.diff else 0)) > PAGE_BYTES:
                break
        end, turns = (
            first + len(page),
            {turn for entry in entries[first:][: len(page)] for turn in entry.open.turns},
        )
        return ReviewResult(
            workspace=workspace.root,
            since=start.words,
            hunks=page,
            total=len(entries),
            turns=[prompt_of(history.turn(turn)) for turn in sorted(turns, reverse=True)],
            next_cursor=str(end) if end < len(entries) else None,
        )

    return await request.read(params.workspace, list_hunks, scan_patience_s=_SCAN_PATIENCE_S)


@method("review.keep", user_only="mark changes as reviewed")
async def keep(request: Request, params: ReviewKeepParams) -> ReviewKeepResult:
    def journal(workspace: WorkspaceWriter) -> ReviewKeepResult:
        workspace.catch_up()
        choice = _Choice(workspace, params, request)
        workspace.ledger.commit([choice.record(choice.hunks, None)])
        return ReviewKeepResult(kept=len(choice.hunks), left=len(choice.unreviewed.hunks) - len(choice.hunks))

    return await do(await request.ready_worker(params.workspace), journal)


@method("review.undo", user_only="mark changes as reviewed")
async def undo(request: Request, params: ReviewUndoParams) -> Report:
    def take_back(workspace: WorkspaceWriter) -> Report:
        recorder = workspace.recorder
        _, unstored = recorder.record_what_fits(Boundary.TURN)
        workspace.capture.require_online()
        workspace.ledger.flush()
        workspace.ledger.index.catch_up()
        choice = _Choice(workspace, params, request)
        try:
            return take_back_hunks(recorder, unstored, choice.unreviewed, choice.hunks, params, choice.record)
        finally:
            recorder.holds.end_loans()

    if params.cursor:
        return first_page(request, request.services.pages.take(params.cursor, Report))
    report = first_page(request, await do(await request.ready_worker(params.workspace), take_back))
    if report.stops and not params.dry_run:
        raise stopped("take these hunks back", report)
    return report


class _Choice:
    """The hunks that the user has named, as the workspace stands now."""

    def __init__(
        self, workspace: WorkspaceView, params: ReviewKeepParams | ReviewUndoParams, request: Request
    ) -> None:
        with workspace.reading() as timeline:
            history = timeline.history
            self._default = default_start(history).seq
            self._by_default = workspace.reviews.unreviewed(history, self._default)
            since = _start(workspace, history, params.since, request).seq
            self.unreviewed: Unreviewed = workspace.reviews.unreviewed(history, since)
        by_id = {each.id: each for each in self.unreviewed.hunks}
        if gone := [each for each in params.ids if each not in by_id]:
            raise TurnbackError(
                ErrorKind.STALE,
                f"{gone[0][:40]} is not waiting for review, or has been edited since; nothing was changed",
                "`turnback review --list` gives the hunks as they are now; use the same `--since` for both",
            )
        self.hunks = [by_id[each] for each in dict.fromkeys(params.ids)]

    def record(self, hunks: Sequence[OpenHunk], undo_turn: TurnId | None) -> Reviewed:
        """It names the default start whatever `--since` says, so that the next review skips nothing."""
        marks = {mark for each in hunks for mark in each.hunk.marks}
        is_finished = all(each.hunk.marks <= marks for each in self._by_default.hunks)
        return Reviewed(marks=packed(marks), undo=undo_turn, since=self._default, is_finished=is_finished)


def _start(workspace: WorkspaceView, history: History, since: str | None, request: Request) -> Start:
    if since is None:
        return default_start(history)
    point = Points(history, workspace.shared.clock(), request.connection.timezone).since(since)
    return Start(point.seq, since)


def _filtered(
    hunks: Sequence[OpenHunk], workspace: WorkspaceView, history: History, params: ReviewParams
) -> list[OpenHunk]:
    paths, turns = workspace.locate(params.paths), None
    if params.session or params.agent:
        turns = {turn.number for turn in history.turns(session_name=params.session, agent=params.agent)}
    return [
        each
        for each in hunks
        if (not paths or any(is_within(each.file.path, path) for path in paths))
        and (turns is None or not turns.isdisjoint(each.turns))
        and (not params.ids or each.id in params.ids)
    ]
