"""The methods of tasks, from `task.run` to `task.discard`."""

import asyncio
import itertools
import math
import os
import time
from contextlib import suppress

from msgspec.structs import asdict, replace

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.excerpts import DiffHunksResult
from turnback.protocol.tasks import (
    AgentInfo,
    AgentsParams,
    AgentsResult,
    ApplyReport,
    TaskApplyParams,
    TaskDiffParams,
    TaskListParams,
    TaskListResult,
    TaskParams,
    TaskResult,
    TaskRunParams,
    TaskShowParams,
)
from turnbackd.evidence.task_lineage import current_info
from turnbackd.history.queries import History
from turnbackd.history.tasks import TaskLog
from turnbackd.server.methods.excerpts import page_of_diffs
from turnbackd.server.methods.undo import first_page, stopped
from turnbackd.server.pages import position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions.check_calls import for_client
from turnbackd.tasks import applying
from turnbackd.tasks.agents import known_agents
from turnbackd.tasks.review import files_of, findings_of
from turnbackd.tasks.saving import as_it_stands, load
from turnbackd.text.secrets import redact
from turnbackd.verify.running import Caller
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

_FOLLOW_INTERVAL_S = 0.05
_HEARTBEAT_S = 1.0
_LISTED_FINDINGS = 100


@method("task.agents")
async def agents(request: Request, params: AgentsParams) -> AgentsResult:
    def look() -> AgentsResult:
        source = request.services.shared.settings()
        if source.error:
            raise source.error
        infos = [
            AgentInfo(
                name=name,
                installed=agent.is_installed(params.environment or os.environ, params.workspace),
                source="preset" if agent.is_preset else "settings",
                command=[redact(word).text for word in agent.command],
            )
            for name, agent in known_agents(source.current).items()
        ]
        return AgentsResult(agents=infos)

    return await asyncio.to_thread(look)


@method("task.run")
async def run(request: Request, params: TaskRunParams) -> TaskResult:
    if request.is_from_own_child:
        raise TurnbackError(ErrorKind.FORBIDDEN, "a task's agent or a check may not start a task")
    origin = await request.on_disk(params.workspace, request.registry.watch_project)
    await request.until_ready(origin, progress=params.progress)
    task = await asyncio.to_thread(request.services.tasks.start, origin, params)
    return await _result(
        request, origin, task.info.id, math.inf if params.wait else 0, progress=params.progress
    )


@method("task.show")
async def show(request: Request, params: TaskShowParams) -> TaskResult:
    origin = await _origin(request, params.workspace)
    return await _result(request, origin, params.task, params.wait_s, progress=params.progress)


@method("task.diff")
async def diff(request: Request, params: TaskDiffParams) -> DiffHunksResult:
    def compare() -> DiffHunksResult:
        info = load(origin, params.task).info
        site = request.services.tasks.workers_of(origin, info).site
        site.run(WorkspaceWriter.catch_up)
        with site.opened.result().reading() as timeline:
            return page_of_diffs(files_of(info, timeline.history), info.root, timeline, params)

    origin = await _origin(request, params.workspace)
    return await asyncio.to_thread(compare)


@method("task.list")
async def list_tasks(request: Request, params: TaskListParams) -> TaskListResult:
    def look() -> TaskListResult:
        start = position_of(params.cursor)
        end = start + params.limit
        with origin.opened.result().reading_index() as database:
            log = TaskLog(database)
            wanted = (
                [task for task in log.open() if not task.info.final_status] if params.running else log.all()
            )
            page = itertools.islice(wanted, start, end + 1)
            found = [replace(task, info=as_it_stands(task.info, History(database))) for task in page]
        tasks = [current_info(request.services.tasks, origin, task) for task in found]
        return TaskListResult(
            tasks=tasks[: params.limit], next_cursor=str(end) if tasks[params.limit :] else None
        )

    origin = await _origin(request, params.workspace)
    return await asyncio.to_thread(look)


@method("task.cancel")
async def cancel(request: Request, params: TaskParams) -> TaskResult:
    origin = await _origin(request, params.workspace)
    await asyncio.to_thread(request.services.tasks.cancel, origin, params.task)
    return await _result(request, origin, params.task)


@method("task.apply", user_only="apply a task")
async def apply(request: Request, params: TaskApplyParams) -> ApplyReport:
    def work(caller: Caller) -> ApplyReport:
        with tasks.with_worktree(origin, params.task, only_looks=params.dry_run) as task:
            return applying.apply(tasks.workers_of(origin, task.info), task, params, caller)

    if params.cursor:
        return first_page(request, request.services.pages.take(params.cursor, ApplyReport))
    origin, tasks = await _origin(request, params.workspace), request.services.tasks
    report = first_page(request, await for_client(request, work, live=params.progress))
    if report.stops and not params.dry_run:
        raise stopped(f"apply {report.id}", report)
    return report


@method("task.discard", user_only="discard a task's worktree")
async def discard(request: Request, params: TaskParams) -> TaskResult:
    origin = await _origin(request, params.workspace)
    await asyncio.to_thread(request.services.tasks.discard, origin, params.task)
    return await _result(request, origin, params.task)


async def _origin(request: Request, path: str) -> Worker:
    origin = await request.ready_worker(path)
    await asyncio.to_thread(request.services.tasks.take_up, origin)
    return origin


async def _result(
    request: Request, origin: Worker, name: str | None, wait_s: float = 0, *, progress: bool = False
) -> TaskResult:
    def describe() -> TaskResult:
        task = load(origin, info.id)
        result = TaskResult(**asdict(current_info(request.services.tasks, origin, task)))
        with suppress(TurnbackError):  # Its worktree may be gone, or not there yet.
            if task.info.rounds:
                site = request.services.tasks.workers_of(origin, task.info).site.opened.result()
                result.findings = [found.info for found in findings_of(task.info, site)[:_LISTED_FINDINGS]]
        if driver and not task.info.final_status:
            result.output, result.check_output = driver.output, driver.check_output
            return result
        with suppress(TurnbackError):
            result.output, result.check_output = (
                origin.opened.result().store.read(name).decode() if name else ""
                for name in (task.output, task.check_output)
            )
        return result

    info = (await asyncio.to_thread(load, origin, name)).info
    connection, sent = request.connection, 0
    give_up_at, beat_at = time.monotonic() + wait_s, time.monotonic()
    driver = running = request.services.tasks.driver_of(info)
    while driver and running and time.monotonic() < give_up_at and not connection.is_closed:
        await asyncio.sleep(_FOLLOW_INTERVAL_S)
        running = request.services.tasks.driver_of(info)
        for notice in driver.notices.copy():
            if progress and notice.number > sent:
                sent = notice.number
                connection.notify(notice.method, notice.params)
        # A client that has stopped sending may still be reading. Only a write shows whether it is.
        if connection.hung_up.is_set() and time.monotonic() > beat_at:
            beat_at += _HEARTBEAT_S
            connection.notify("progress", {})
    return await asyncio.to_thread(describe)
