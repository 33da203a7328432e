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
from turnbackd.agents.events import CallBegin
from turnbackd.history.records import Labelled
from turnbackd.recording.command_effects import effects_of
from turnbackd.recording.processes import process_of
from turnbackd.recording.turns import redact_label
from turnbackd.server import call_audit
from turnbackd.server.request import Request, do
from turnbackd.server.table import method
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
    process, lineage = process_of(request.connection.peer.pid), request.lineage
    run = await do(
        worker,
        lambda workspace: workspace.runs.begin(
            params.command, params.label, split=params.split, process=process, lineage=lineage[1:]
        ),
    )

    command = shlex.join(params.command)
    call = CallBegin(call=run.id, tool="run", kind="shell", command=command, workdir=params.workspace)

    def end_unless_restarting() -> None:
        if not request.services.stopping.is_set():
            worker.submit(lambda workspace: workspace.runs.end(run.id, "gone"))

    request.connection.on_close.append(end_unless_restarting)
    places = worker.opened.result().auditing.places
    effects = await asyncio.to_thread(
        effects_of, command, params.workspace, places, request.connection.peer.pid
    )
    await do(worker, lambda workspace: workspace.runs.save_targets(run, effects.targets))
    if (verdict := await call_audit.verdict_on(worker, call)).hits:
        worker.submit(lambda workspace: call_audit.record_run(workspace, run.id, verdict))
    return RunBeginResult(
        workspace=worker.root, run=run.id, problems=await asyncio.to_thread(problems_of, worker)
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
