"""`log.paths` and `log.sessions`: history by file and by session, where `log` has it by turn."""

import itertools
import os
from collections.abc import Iterator
from functools import cache

from turnback.protocol.base import exact_fields, readable
from turnback.protocol.listings import (
    ChangedPath,
    LogPathsParams,
    LogPathsResult,
    LogSessionsParams,
    LogSessionsResult,
)
from turnbackd.history.queries import History, PastChange
from turnbackd.history.timeline import Timeline
from turnbackd.paths import WorkspacePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.storage.entries import Directory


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

        found = _latest_changes(timeline.history, params.search)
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


def _latest_changes(history: History, part: str) -> Iterator[PastChange]:
    """The last change to each file whose path holds `part`, in any case. The latest first."""
    query = "SELECT path, max(seq) FROM changes WHERE NOT in_git GROUP BY path ORDER BY 2 DESC"
    wanted = readable(part).casefold()
    for name, seq in history.database.execute(query).fetchall():
        if wanted in readable(path := WorkspacePath(os.fsdecode(name))).casefold():
            for past in history.first_change_since(seq - 1, path):
                if past.owners and not isinstance(past.change.after or past.change.before, Directory):
                    yield past
