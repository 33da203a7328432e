"""The methods of tasks, from `task.run` to `task.discard`."""

import asyncio
import itertools
import math
import os
import time
from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import asdict

from turnback.protocol.base import readable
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
    TaskOutput,
    TaskParams,
    TaskResult,
    TaskRunParams,
    TaskShowParams,
)
from turnbackd.evidence.task_lineage import current_info
from turnbackd.git.repository import Repository
from turnbackd.history.tasks import Task, TaskLog
from turnbackd.server.methods.excerpts import page_of_diffs
from turnbackd.server.methods.undo import first_page, stopped
from turnbackd.server.pages import position_of
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions.check_calls import for_client
from turnbackd.storage.entries import Digest
from turnbackd.tasks import applying
from turnbackd.tasks.agents import known_agents
from turnbackd.tasks.drafting import GOAL_LENGTH
from turnbackd.tasks.driver import SHOWN_CHARS, Driver
from turnbackd.tasks.review import files_in_workspace, files_of, findings_of
from turnbackd.tasks.saving import load
from turnbackd.tasks.worktree import has_commit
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
        repository = Repository.discover(params.workspace)
        return AgentsResult(agents=infos, can_use_worktree=bool(repository and has_commit(repository)))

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
    return await _result(
        request, origin, params.task, params.wait_s, progress=params.progress, in_full=params.in_full
    )


@method("task.diff")
async def diff(request: Request, params: TaskDiffParams) -> DiffHunksResult:
    def compare() -> DiffHunksResult:
        task = load(origin, params.task)
        worktree = task.info.worktree
        # Once its worktree is gone, the turn that applied it has its changes.
        is_applied = bool(worktree and worktree.status == "discarded" and worktree.applied_turn)
        site = origin if is_applied else request.services.tasks.workers_of(origin, task.info).site
        site.run(WorkspaceWriter.catch_up)
        with site.opened.result().reading() as timeline:
            history = timeline.history
            nets = files_in_workspace(task, history) if is_applied else files_of(task.info, history)
            nets = [net for net in nets if params.path in (None, readable(net.path))]
            return page_of_diffs(nets, site.root, timeline, params)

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
            found = list(itertools.islice(wanted, start, end + 1))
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
    request: Request,
    origin: Worker,
    name: str | None,
    wait_s: float = 0,
    *,
    progress: bool = False,
    in_full: bool = False,
) -> TaskResult:
    def describe() -> TaskResult:
        task = load(origin, info.id)
        result = TaskResult(**asdict(current_info(request.services.tasks, origin, task)))
        with suppress(TurnbackError):  # Its worktree may be gone, or not there yet.
            if task.info.rounds:
                site = request.services.tasks.workers_of(origin, task.info).site.opened.result()
                result.findings = [found.info for found in findings_of(task.info, site)[:_LISTED_FINDINGS]]
        live = driver if driver and not task.info.final_status else None
        result.is_goal_masked = bool(task.redactions)
        result.output = live.output[-SHOWN_CHARS:] if live else read(task.output)
        result.check_output = live.check_output[-SHOWN_CHARS:] if live else read(task.check_output)
        if in_full:
            is_cut = len(task.info.goal) == GOAL_LENGTH and task.info.goal.endswith("…")
            result.whole_goal = read(task.goal) or (None if is_cut else task.info.goal)
            result.outputs = _outputs(task, live, read)
        return result

    def read(name: Digest | None) -> str:
        with suppress(TurnbackError):  # It may have been forgotten.
            return origin.opened.result().store.read(name).decode() if name else ""
        return ""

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


def _outputs(task: Task, live: Driver | None, read: Callable[[Digest | None], str]) -> list[TaskOutput]:
    """Of every round, and of its latest apply. A task of version 0.1 has only its last round's."""
    last = len(task.info.rounds)
    texts = {f"agent {last}": read(task.output), f"checks {last}": read(task.check_output)}
    texts |= {key: read(name) for key, name in task.outputs.items()}
    if live:
        texts |= {f"agent {last}": live.output, f"checks {last}": live.check_output}
    outputs = [
        TaskOutput(by=by, iteration=each.iteration, text=texts.get(f"{by} {each.iteration}", ""))
        for each in task.info.rounds
        for by in ("agent", "checks")
    ]
    outputs.append(TaskOutput(by="apply", iteration=None, text=texts.get("apply", "")))
    return [each for each in outputs if each.text]
