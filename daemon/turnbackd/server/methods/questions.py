"""`blame`, `bisect` and `extract`."""

import asyncio

from turnback.protocol.base import exact_fields, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.questions import (
    BisectParams,
    BisectResult,
    BlamedLine,
    BlameParams,
    BlameResult,
    ExtractParams,
    ExtractResult,
)
from turnbackd.history.authorship import LARGEST_FILE
from turnbackd.history.timeline import Timeline, prompt_of
from turnbackd.history.turn_ids import turn_id
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions.check_calls import for_client
from turnbackd.storage.entries import File, Unprotected
from turnbackd.text.lines import is_text
from turnbackd.text.secrets import redact
from turnbackd.verify import bisecting
from turnbackd.verify.running import Caller
from turnbackd.workspace import extracting
from turnbackd.workspace.access import catch_up, do
from turnbackd.workspace.past import point_of, tree_at


@method("blame")
async def blame(request: Request, params: BlameParams) -> BlameResult:
    def replay(workspace: WorkspaceView, timeline: Timeline) -> BlameResult:
        (path,) = workspace.locate_on_disk([params.path])
        latest = timeline.history.latest_change_to(path)
        entry = latest.change.after if latest else workspace.captured.tree.entry(path)
        if not isinstance(entry, File):
            why = "does not exist" if entry is None else "is not a text file"
            why = f"is not protected: {entry.reason.explanation}" if isinstance(entry, Unprotected) else why
            raise TurnbackError(ErrorKind.NOT_FOUND, f"{readable(path) or '.'} {why}")
        if entry.size > LARGEST_FILE:
            raise TurnbackError(
                ErrorKind.LIMIT, f"{readable(path)} is larger than the limit of 8 MiB for blame"
            )
        if not is_text(content := workspace.store.read(entry.sha256)):
            raise TurnbackError(ErrorKind.REFUSED, f"{readable(path)} is binary, and has no lines")
        turns = workspace.blame.of(timeline.history, workspace.store.read, path, entry)
        text = content.decode(errors="replace")
        # A secret that spans lines is known only in the whole text.
        shows_text = params.text and not (request.connection.agent and redact(text).counts)
        texts = text.split("\n") if shows_text else None
        return BlameResult(
            **exact_fields("path", path),
            lines=[
                BlamedLine(
                    line=at + 1, turn=turn_id(turn) if turn else None, text=texts[at] if texts else None
                )
                for at, turn in enumerate(turns)
            ],
            turns=[
                prompt_of(timeline.history.turn(turn))
                for turn in sorted(filter(None, set(turns)), reverse=True)
            ],
        )

    return await request.read(params.workspace, replay)


@method("bisect", user_only="have the daemon run a command, outside its own sandbox and permissions")
async def bisect(request: Request, params: BisectParams) -> BisectResult:
    worker, connection = await request.ready_worker(params.workspace), request.connection
    loop = asyncio.get_running_loop()

    def say(message: str) -> None:
        if params.progress:
            loop.call_soon_threadsafe(connection.notify, "bisect.progress", {"message": message})

    def work(caller: Caller) -> BisectResult:
        return bisecting.bisect(
            worker, params, connection.timezone, bisecting.Follower(say, caller.cancelled.is_set)
        )

    await catch_up(worker)
    return await for_client(request, work)


@method("extract")
async def extract(request: Request, params: ExtractParams) -> ExtractResult:
    worker, timezone = await request.ready_worker(params.workspace), request.connection.timezone
    await catch_up(worker)
    view = worker.opened.result()
    point = await asyncio.to_thread(point_of, view, params.before, params.after, timezone)
    entries = await do(worker, lambda writer: tree_at(writer, point))
    return await asyncio.to_thread(extracting.extract, view, entries, point, params)
