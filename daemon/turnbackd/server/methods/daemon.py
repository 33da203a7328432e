"""Methods about the daemon itself."""

import asyncio
import os

from turnback.protocol import PROTOCOL, VERSION
from turnback.protocol.daemon import (
    DaemonStatus,
    HelloParams,
    HelloResult,
    StatusParams,
    StatusResult,
    StopParams,
    StopResult,
    SubscribeParams,
    SubscribeResult,
)
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.recording.hook_trail import drop_problems
from turnbackd.recording.processes import ancestor_pids
from turnbackd.server.request import Request, Services
from turnbackd.server.table import METHODS, method
from turnbackd.settings.model import Settings
from turnbackd.workspace.access import catch_up
from turnbackd.workspace.health import (
    as_problem,
    problems_of,
    status_of,
    summary_of,
    summary_of_sleeping,
)
from turnbackd.workspace.worker import Worker


@method("hello")
async def hello(request: Request, params: HelloParams) -> HelloResult:
    request.connection.agent = request.connection.agent or params.as_agent
    request.connection.timezone = params.timezone or request.connection.timezone
    request.ancestor_pids.extend(ancestor_pids(params.relays_for))
    caller = request.calling_agent()
    settings = await _settings_at(request, params.workspace) if params.as_agent else None
    return HelloResult(
        version=VERSION,
        protocol=PROTOCOL,
        capabilities=sorted(METHODS),
        pid=os.getpid(),
        agent=caller.agent if caller else None,
        mcp_max_bytes=settings.mcp.max_bytes if settings else None,
    )


async def _settings_at(request: Request, path: str | None) -> Settings:
    worker = await request.find(path)
    workspace = worker.workspace if worker else None
    source = workspace.settings if workspace else request.services.shared.settings()
    await request.on_disk(path or "/", lambda _: source.refresh())
    return source.current


@method("stop", user_only="stop the daemon")
async def stop(request: Request, params: StopParams) -> StopResult:
    workspaces = filter(None, (worker.workspace for worker in request.registry.workers()))
    is_busy = request.services.tasks.are_running or any(each.open_work.has_runs for each in workspaces)
    if params.if_idle and is_busy:
        raise TurnbackError(
            ErrorKind.NOT_READY, "the daemon goes on, since a command, check or task is running"
        )
    request.services.stopping.set()
    return StopResult(pid=os.getpid())


@method("status")
async def status(request: Request, params: StatusParams) -> StatusResult:
    worker = await request.find(params.workspace)
    if worker:
        await catch_up(worker)
    return await asyncio.to_thread(_status, request.services, worker)


@method("subscribe")
async def subscribe(request: Request, params: SubscribeParams) -> SubscribeResult:
    events = request.services.events
    if params.workspace is None:
        if params.since is not None:
            raise TurnbackError(
                ErrorKind.INVALID_PARAMS, "`since` needs a `workspace`, as each has its own `seq`"
            )
        events.subscribe(request.connection, None)
        return SubscribeResult(seq=None)
    worker = await request.require(params.workspace)
    journal = (await asyncio.wrap_future(worker.opened)).journal
    events.subscribe(connection := request.connection, worker.root)
    worker.users.add(connection)
    connection.on_close.append(lambda: worker.users.discard(connection))
    if params.since is not None:
        await events.replay(request.connection, worker.root, journal, params.since)
    return SubscribeResult(seq=journal.head.seq)


def _status(services: Services, worker: Worker | None) -> StatusResult:
    locations = services.shared.locations
    if worker:
        problems = problems_of(worker)
    else:
        error = services.shared.settings().error
        problems = [as_problem(error)] if error else []
    limit = services.maintenance.size_limit
    if (shortage := limit.shortage()) and not any(problem.kind == shortage.kind for problem in problems):
        problems.insert(0, as_problem(shortage))
    if failure := services.maintenance.failure:
        problems.append(
            as_problem(TurnbackError(failure.kind, f"retention failed: {failure}", *failure.hints))
        )
    problems += [as_problem(failure) for thread in services.threads if (failure := thread.failure)]
    workspace = worker.workspace if worker else None
    telemetry, unsent = services.telemetry.status()
    return StatusResult(
        daemon=DaemonStatus(
            pid=os.getpid(),
            socket=os.path.realpath(locations.socket),
            version=VERSION,
            started_at=services.started_at,
            log_file=str(locations.log_file),
            disk_bytes=limit.used(),
            max_size=limit.cap,
            large_file_bytes=services.shared.store.kept.large_bytes(),
            spare_copy_bytes=services.shared.store.spare.total_bytes,
        ),
        workspace=status_of(worker, workspace) if worker and workspace else None,
        workspaces=[
            *map(summary_of, services.registry.workers()),
            *map(summary_of_sleeping, services.registry.sleeping()),
        ],
        problems=[*problems, *drop_problems(locations), *unsent],
        telemetry=telemetry,
    )
