"""`log.paths` and `log.sessions`: history by file and by session, where `log` has it by turn."""

import itertools
from functools import cache

from turnback.protocol.base import exact_fields
from turnback.protocol.listings import (
    ChangedPath,
    LogPathsParams,
    LogPathsResult,
    LogSessionsParams,
    LogSessionsResult,
)
from turnbackd.history.paths import latest_changes
from turnbackd.history.queries import PastChange
from turnbackd.history.timeline import Timeline
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method


@method("log.paths")
async def log_paths(request: Request, params: LogPathsParams) -> LogPathsResult:
    def look(workspace: WorkspaceView, timeline: Timeline) -> LogPathsResult:
        turn_info = cache(lambda number: timeline.turn_info(timeline.history.turn(number)))

        def described(past: PastChange) -> ChangedPath:
            change = past.change
            return ChangedPath(
                **exact_fields("path", change.path),
                status="deleted" if change.after is None else "modified" if change.before else "added",
                turn=turn_info(past.owners[-1].turn),
            )

        found = latest_changes(timeline.history, params.search)
        wanted = (past for past in found if past.change.after is None or not params.deleted)
        start = position_of(params.cursor)
        page = list(itertools.islice(wanted, start, start + params.limit + 1))
        return LogPathsResult(
            files=list(map(described, page[: params.limit])),
            next_cursor=str(start + params.limit) if page[params.limit :] else None,
        )

    return await request.read(params.workspace, look)


@method("log.sessions")
async def log_sessions(request: Request, params: LogSessionsParams) -> LogSessionsResult:
    def look(workspace: WorkspaceView, timeline: Timeline) -> LogSessionsResult:
        query = "SELECT min(number) FROM turns WHERE session = ? AND kind = 'agent' GROUP BY agent"
        history = timeline.history
        numbers = [row[0] for name in params.sessions for row in history.database.execute(query, (name,))]
        return LogSessionsResult(first_turns=[timeline.turn_info(history.turn(each)) for each in numbers])

    return await request.read(params.workspace, look)
