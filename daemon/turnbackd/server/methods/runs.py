"""Methods that mark boundaries with no agent's help: `checkpoint`, and the two ends of a wrapped command."""

import asyncio
import shlex

from turnback.protocol.turns import (
    CheckpointParams,
    CheckpointResult,
    RunBeginParams,
    RunBeginResult,
    RunEndParams,
    RunEndResult,
)
from turnbackd.history.records import Labelled
from turnbackd.recording.processes import process_of
from turnbackd.recording.turns import redact_label
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions import calls
from turnbackd.workspace.access import do
from turnbackd.workspace.health import as_problem, failures_of, problems_of
from turnbackd.workspace.writer import WorkspaceWriter


@method("checkpoint")
async def checkpoint(request: Request, params: CheckpointParams) -> CheckpointResult:
    def record(workspace: WorkspaceWriter) -> CheckpointResult:
        changes, turn = workspace.recorder.mark_boundary(params.label)
        if params.label and turn is None:
            workspace.ledger.add(Labelled(label=redact_label(params.label).text))
        workspace.ledger.flush()
        workspace.capture.require_online()
        worker.failure = None
        return CheckpointResult(changes=changes, turn=turn, problems=problems_of(worker))

    worker = await request.ready_worker(params.workspace)
    return await do(worker, record)


@method("run.begin")
async def begin_run(request: Request, params: RunBeginParams) -> RunBeginResult:
    worker = await request.on_disk(params.workspace, request.registry.watch_project)
    await request.until_ready(worker, progress=params.progress)
    process, ancestor_pids = process_of(request.pid), request.ancestor_pids
    run = await do(
        worker,
        lambda workspace: workspace.runs.begin(
            params.command, params.label, split=params.split, process=process, ancestor_pids=ancestor_pids[1:]
        ),
    )

    def end_unless_restarting() -> None:
        if not request.services.stopping.is_set():
            worker.submit(lambda workspace: workspace.runs.end(run.id, "gone"))

    request.connection.on_close.append(end_unless_restarting)
    observe = await calls.hold_for_run(request, worker, run, shlex.join(params.command), params.workspace)
    return RunBeginResult(
        workspace=worker.root,
        run=run.id,
        observe=observe,
        problems=await asyncio.to_thread(problems_of, worker),
    )


@method("run.end")
async def end_run(request: Request, params: RunEndParams) -> RunEndResult:
    worker = await request.ready_worker(params.workspace)
    turns = await do(worker, lambda workspace: workspace.runs.end(params.run, "done", params.exit_code))

    def describe() -> RunEndResult:
        with worker.opened.result().reading() as timeline:
            infos = [timeline.turn_info(timeline.history.turn(turn)) for turn in turns]
        return RunEndResult(turns=infos, problems=[*map(as_problem, failures_of(worker))])

    return await asyncio.to_thread(describe)
