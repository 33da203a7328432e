"""The event model as plain methods, for any agent or editor that has no adapter."""

import os

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.turns import (
    CallBeginParams,
    CallBeginResult,
    CallEndParams,
    CallEndResult,
    EditorSavingParams,
    EditorSavingResult,
    SessionParams,
    TurnBeginParams,
    TurnBeginResult,
    TurnEndParams,
    TurnEndResult,
)
from turnbackd.agents.events import CallBegin, CallEnd, Stop
from turnbackd.history.open_turns import SessionKey
from turnbackd.recording.processes import process_of
from turnbackd.recording.sessions import Sender
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions import call_ends, calls, turns
from turnbackd.workspace.access import do


@method("turn.begin")
async def begin_turn(request: Request, params: TurnBeginParams) -> TurnBeginResult:
    worker = await request.worker_for_agent(params.workspace)
    turn, reply = await turns.begin_turn(request, worker, _sender(request, params), params.label or "")
    return TurnBeginResult(turn=turn, context=reply.context or None)


@method("turn.end")
async def end_turn(request: Request, params: TurnEndParams) -> TurnEndResult:
    worker, key = await request.worker_for_agent(params.workspace), _key(params)
    if params.interrupted:
        turn = await do(
            worker, lambda workspace: workspace.sessions.end_turn(key, "interrupted", params.label)
        )
        return TurnEndResult(turn=turn)
    stop = Stop(last_message=params.last_message)
    turn, reply = await turns.stop(
        request, [worker], key, stop, params.label, can_send_back=params.can_send_back
    )
    return TurnEndResult(turn=turn, footer=reply.message or None, send_back=reply.send_back or None)


@method("call.begin")
async def begin_call(request: Request, params: CallBeginParams) -> CallBeginResult:
    worker = await request.worker_for_agent(params.workspace)
    call = CallBegin(
        call=params.call,
        tool=params.tool,
        kind=params.kind,
        paths=tuple(params.paths),
        command=params.command,
    )
    call = await calls.resolved(request, worker, call, params.workspace)
    described = await calls.describe(request, worker, call)
    answer = await calls.hold_and_decide(
        request, {worker: _sender(request, params)}, described, can_ask=params.can_ask
    )
    return CallBeginResult(
        turn=answer.turns[worker.root],
        decision=answer.verdict.decision,
        reason=answer.verdict.reason or None,
        findings=list(answer.findings),
    )


@method("call.end")
async def end_call(request: Request, params: CallEndParams) -> CallEndResult:
    worker = await request.worker_for_agent(params.workspace)
    end = CallEnd(
        call=params.call,
        outcome="ok" if params.ok else "failed",
        output=params.output,
        exit_code=params.exit_code,
    )
    ended = await call_ends.end_call(request, worker, _key(params), end)
    return CallEndResult(
        changes=ended.changes,
        findings=list(ended.findings),
        advice=ended.reading.advice,
        context=ended.context or None,
    )


@method("editor.saving")
async def editor_saving(request: Request, params: EditorSavingParams) -> EditorSavingResult:
    path = os.path.join(params.workspace or "", params.path)
    if not os.path.isabs(path):
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "a relative `path` needs a `workspace`")
    worker = await request.find(path)
    if worker:
        await do(worker, lambda workspace: workspace.calls.announce_save(path))
    return EditorSavingResult(watched=worker is not None)


def _key(params: SessionParams) -> SessionKey:
    return SessionKey(params.agent, params.session)


def _sender(request: Request, params: SessionParams) -> Sender:
    return Sender(_key(params), process_of(params.pid), request.ancestor_pids)
