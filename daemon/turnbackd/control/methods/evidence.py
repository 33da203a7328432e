"""`export`, its listing and reading, and `public-key`.

Signing needs a library that is slow to load, so what uses it is imported on first use, off the event loop.
"""

import asyncio
import itertools
from pathlib import Path
from typing import TYPE_CHECKING

from turnback.protocol.base import Params, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.evidence import (
    ExportListParams,
    ExportListResult,
    ExportParams,
    ExportReadParams,
    ExportReadResult,
    ExportResult,
    ListedLineage,
    PublicKeyResult,
)
from turnbackd.control.pages import position_of
from turnbackd.control.request import Request, do
from turnbackd.control.table import METHODS, method
from turnbackd.history.tasks import Task, TaskLog, names_task
from turnbackd.history.timeline import Timeline
from turnbackd.storage.disk import trying_to
from turnbackd.workspace.recording.exports import latest_exports
from turnbackd.workspace.view import WorkspaceView

if TYPE_CHECKING:
    from turnbackd.evidence.selection import Selection


@method("export")
async def export(request: Request, params: ExportParams) -> ExportResult:
    def write(workspace: WorkspaceView, timeline: Timeline) -> ExportResult:
        from turnbackd.evidence import exporting, gathering, selection, task_lineage

        task_name = params.target if params.target and names_task(params.target) else None
        if not (params.target or params.session) and (latest := task_lineage.latest_work(timeline.history)):
            task_name = latest.info.id
        if task_name is None or params.session:
            chosen = selection.select(timeline.history, workspace.root, params.target, params.session)
            task_name = chosen.session if names_task(chosen.session or "") else None
        if task_name:
            task = TaskLog(timeline.history.database).named(task_name)
            chosen = task_lineage.selection_of(task.info)
            lineage = task_lineage.gather_task(request.services.tasks, worker, task)
        else:
            lineage = gathering.gather(workspace, timeline, survey, chosen)
        return exporting.export(worker, chosen, lineage, params, list(METHODS))

    worker = await request.ready_worker(params.workspace)
    survey = await do(worker, lambda workspace: workspace.checks.survey())
    return await request.read(params.workspace, write, scan_patience_s=None)


@method("export.list")
async def list_lineages(request: Request, params: ExportListParams) -> ExportListResult:
    def look(workspace: WorkspaceView, timeline: Timeline) -> ExportListResult:
        from turnbackd.evidence import exporting, gathering, task_lineage

        def listed(each: "Selection | Task") -> ListedLineage:
            if isinstance(each, Task):
                lineage = task_lineage.gather_task(request.services.tasks, worker, each, with_files=False)
                each = task_lineage.selection_of(each.info)
            else:
                lineage = gathering.gather(workspace, timeline, survey, each, with_files=False)
            return exporting.as_listed(each, lineage, exports.get(each.id))

        start, database = position_of(params.cursor), timeline.history.database
        exports = latest_exports(database)
        if params.lineage:
            ended = (task for task in TaskLog(database).all() if task.info.final_status)
            named: Selection | Task | None = next(
                (task for task in ended if task.info.lineage_id == params.lineage), None
            ) or exporting.find(timeline.history, workspace.root, params.lineage)
            return ExportListResult(lineages=[listed(named)] if named else [])
        end = start + params.limit
        tasks = itertools.islice(
            (task for task in TaskLog(database).all() if task.info.final_status), end + 1
        )
        direct = exporting.listable(timeline.history, workspace.root, end + 1)
        found: list[Selection | Task] = [*direct, *tasks]
        found.sort(key=_began_at, reverse=True)
        next_cursor = str(end) if len(found) > end else None
        return ExportListResult(lineages=list(map(listed, found[start:end])), next_cursor=next_cursor)

    worker = await request.ready_worker(params.workspace)
    survey = await do(worker, lambda workspace: workspace.checks.survey())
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


def _began_at(each: "Selection | Task") -> str:
    return each.info.created_at if isinstance(each, Task) else each.turns[-1].began_at
