"""`export`, its listing and reading, and `public-key`.

Signing needs a library that is slow to load, so what uses it is imported on first use, off the event loop.
"""

import asyncio
import itertools
import os
import sqlite3
from contextlib import suppress
from pathlib import Path

from turnback.protocol.base import Params, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.evidence import (
    ExportListParams,
    ExportListResult,
    ExportParams,
    ExportReadParams,
    ExportReadResult,
    ExportResult,
    ExportTraceParams,
    ExportTraceResult,
    ListedLineage,
    PublicKeyResult,
)
from turnbackd.evidence.commit_lineage import Worktrees, gather_commits, names_commits
from turnbackd.evidence.lineage import Lineage
from turnbackd.evidence.selection import PackSubject
from turnbackd.git.repository import Repository
from turnbackd.history.tasks import Task, TaskLog, names_task
from turnbackd.history.timeline import Timeline
from turnbackd.maintenance.stored_workspace import open_to_read
from turnbackd.paths import AbsolutePath
from turnbackd.recording.check_results import Survey
from turnbackd.recording.exports import Exported, latest_exports
from turnbackd.recording.view import WorkspaceView
from turnbackd.server.pages import position_of
from turnbackd.server.request import Request
from turnbackd.server.table import METHODS, method
from turnbackd.storage.disk import trying_to
from turnbackd.storage.records import Logged, format_time
from turnbackd.workspace.access import do
from turnbackd.workspace.opening import are_siblings
from turnbackd.workspace.worker import Worker


@method("export")
async def export(request: Request, params: ExportParams) -> ExportResult:
    def write(worker: Worker, chosen: PackSubject, lineage: Lineage) -> ExportResult:
        from turnbackd.evidence import checked_content, exporting

        # A task's worktree is not what the reviewer will see.
        if lineage.base is None and lineage.worktree.isolation_mode == "current_repo":
            lineage.content = checked_content.worktree_content(worker, survey, lineage)
        return exporting.export(worker, chosen, lineage, params, list(METHODS))

    worker, survey = await _surveyed(request, params.workspace)
    return await asyncio.to_thread(write, worker, *await _gather(request, worker, survey, params))


@method("export.trace")
async def export_trace(request: Request, params: ExportTraceParams) -> ExportTraceResult:
    def describe(workspace: WorkspaceView, timeline: Timeline) -> ExportTraceResult:
        from turnbackd.evidence import agent_trace

        if lineage.worktree.isolation_mode == "worktree":
            hint = "apply and commit it, then name the commits, as in `main..HEAD`"
            raise TurnbackError(ErrorKind.REFUSED, f"{lineage.task_id} worked in a worktree of its own", hint)
        if lineage.base is None:
            lineage.credits = agent_trace.credits_of_turns(lineage, lineage.turns, timeline)
        return ExportTraceResult(
            record=agent_trace.trace_record(lineage, format_time(workspace.shared.clock()))
        )

    _, lineage = await _gather(request, *await _surveyed(request, params.workspace), params)
    return await request.read(params.workspace, describe)


async def _surveyed(request: Request, path: str) -> tuple[Worker, Survey]:
    worker = await request.ready_worker(path)
    return worker, await do(worker, lambda workspace: workspace.checks.survey())


async def _gather(
    request: Request, worker: Worker, survey: Survey, params: ExportTraceParams
) -> tuple[PackSubject, Lineage]:
    def gather(workspace: WorkspaceView, timeline: Timeline) -> tuple[PackSubject, Lineage]:
        from turnbackd.evidence import gathering, selection, task_facts, task_lineage

        task_name = params.target if params.target and names_task(params.target) else None
        if not (params.target or params.session) and (latest := task_lineage.latest_work(timeline.history)):
            task_name = latest.info.id
        if task_name is None or params.session:
            chosen = selection.select(timeline.history, workspace.root, params.target, params.session)
            task_name = chosen.session if names_task(chosen.session or "") else None
        if task_name:
            task = TaskLog(timeline.history.database).named(task_name)
            return task_facts.selection_of(task.info), task_lineage.gather_task(
                request.services.tasks, worker, task
            )
        return chosen, gathering.gather(workspace, timeline, survey, chosen)

    if params.target and names_commits(params.target) and not params.session:
        return await asyncio.to_thread(gather_commits, await _worktrees_of(request, worker), params.target)
    return await request.read(params.workspace, gather, scan_patience_s=None)


async def _worktrees_of(request: Request, worker: Worker) -> Worktrees:
    """Workspaces whose folders are gone count too, since a worktree is often removed once it is merged."""
    registry, workers, removed = request.registry, [worker], list[AbsolutePath]()

    def siblings(root: str) -> list[AbsolutePath]:
        own = Repository.discover(root)
        others = [each.root for each in registry.roots.watched() if own and each.root != root]
        removed.extend(each for each in others if not os.path.lexists(each))
        return [
            each for each in others if each not in removed and are_siblings(own, Repository.discover(each))
        ]

    def open_index(root: AbsolutePath) -> sqlite3.Connection | None:
        with suppress(TurnbackError), open_to_read(registry, registry.directory_of(root)) as opened:
            return opened[1].database.own_reader() if opened else None
        return None

    for root in await request.on_disk(worker.root, siblings):
        with suppress(TurnbackError):
            if (other := await request.find(root)) and other.root == root:
                await asyncio.wrap_future(other.opened)
                workers.append(other)
    return Worktrees(workers, removed, open_index)


@method("export.list")
async def list_lineages(request: Request, params: ExportListParams) -> ExportListResult:
    def look(workspace: WorkspaceView, timeline: Timeline) -> ExportListResult:
        from turnbackd.evidence import exporting, gathering, task_facts, task_lineage

        def listed(each: PackSubject | Task | Logged[Exported]) -> ListedLineage | None:
            if isinstance(each, Logged):
                try:
                    each, lineage = gather_commits(worktrees, each.record.target or "")
                except TurnbackError:
                    return None  # The range has been merged, or its branch is gone.
            elif isinstance(each, Task):
                lineage = task_lineage.gather_task(request.services.tasks, worker, each, with_files=False)
                each = task_facts.selection_of(each.info)
            else:
                lineage = gathering.gather(workspace, timeline, survey, each, with_files=False)
            return exporting.as_listed(each, lineage, exports.get(each.id))

        start, database = position_of(params.cursor), timeline.history.database
        exports = latest_exports(database)
        ranges = {name: each for name, each in exports.items() if names_commits(each.record.target)}
        if params.lineage:
            ended = (task for task in TaskLog(database).all() if task.info.final_status)
            named: PackSubject | Task | Logged[Exported] | None = (
                ranges.get(params.lineage)
                or next((task for task in ended if task.info.lineage_id == params.lineage), None)
                or exporting.find(timeline.history, workspace.root, params.lineage)
            )
            return ExportListResult(lineages=list(filter(None, [listed(named) if named else None])))
        end = start + params.limit
        tasks = itertools.islice(
            (task for task in TaskLog(database).all() if task.info.final_status), end + 1
        )
        direct = exporting.listable(timeline.history, workspace.root, end + 1)
        found: list[PackSubject | Task | Logged[Exported]] = [*direct, *tasks, *ranges.values()]
        found.sort(key=_began_at, reverse=True)
        next_cursor = str(end) if len(found) > end else None
        return ExportListResult(
            lineages=list(filter(None, map(listed, found[start:end]))), next_cursor=next_cursor
        )

    def has_ranges(_: WorkspaceView, timeline: Timeline) -> bool:
        return any(
            names_commits(each.record.target) for each in latest_exports(timeline.history.database).values()
        )

    worker, survey = await _surveyed(request, params.workspace)
    if await request.read(params.workspace, has_ranges):
        worktrees = await _worktrees_of(request, worker)
    else:
        worktrees = Worktrees([worker], (), lambda root: None)
    return await request.read(params.workspace, look, scan_patience_s=None)


@method("export.read")
async def read_export(request: Request, params: ExportReadParams) -> ExportReadResult:
    def read(workspace: WorkspaceView, timeline: Timeline) -> ExportReadResult:
        from turnback.protocol.pack import inspect, read_pack
        from turnbackd.evidence.keys import signing_key

        exported = latest_exports(timeline.history.database).get(params.lineage)
        if not (exported and exported.record.ok and Path(exported.record.path).is_dir()):
            message = f"there is no pack of {params.lineage[:64]!r}"
            raise TurnbackError(ErrorKind.NOT_FOUND, message, "see `turnback export --list`")
        with trying_to(f"read the pack {exported.record.path}"):
            files = read_pack(Path(exported.record.path))
        faults, _, predicate = inspect(files, signing_key(workspace.shared).public_key())
        if predicate and predicate.get("lineage_id") != params.lineage:
            faults.append("the pack of another lineage has replaced it")
        return ExportReadResult(
            path=readable(exported.record.path),
            ok=not faults,
            faults=list(map(readable, faults)),
            files={name: content.decode(errors="replace") for name, content in files.items() if content},
        )

    return await request.read(params.workspace, read)


@method("public-key")
async def public_key(request: Request, params: Params) -> PublicKeyResult:
    def describe() -> PublicKeyResult:
        from turnback.protocol.pack import key_id
        from turnbackd.evidence.keys import public_pem, signing_key

        key = signing_key(request.services.shared)
        return PublicKeyResult(public_key=public_pem(key), key_id=key_id(key.public_key()))

    return await asyncio.to_thread(describe)


def _began_at(each: PackSubject | Task | Logged[Exported]) -> str:
    if isinstance(each, Logged):
        return each.at
    return each.info.created_at if isinstance(each, Task) else each.turns[-1].began_at
