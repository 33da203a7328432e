"""The four steps of an agent's work: a turn begins, a call begins, a call ends, the agent stops.

Hooks and the plain methods both come through here, so what is added to a step holds for every agent.
"""

import asyncio
import math
import os
import time
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from secrets import token_hex
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.audit import Advice, FindingInfo
from turnback.protocol.base import LONGEST_PATH, TurnId
from turnback.protocol.errors import TurnbackError
from turnback.protocol.history import CallKind
from turnbackd.agents.events import CallBegin, CallEnd, Reply, Stop
from turnbackd.audit.unsaved import Loss
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.records import Crossing
from turnbackd.paths import AbsolutePath, disk_path
from turnbackd.recording.command_effects import CommandEffects, effects_of
from turnbackd.recording.sessions import Sender
from turnbackd.recording.targets import Saved
from turnbackd.server import call_audit
from turnbackd.server.check_calls import for_client
from turnbackd.server.request import SNAPSHOT_PATIENCE_S, Request, do, give_snapshot_time
from turnbackd.shell.model import Target
from turnbackd.shell.places import Zone
from turnbackd.shell.targets import Targets
from turnbackd.verify.running import Caller
from turnbackd.verify.stop_gate import GateResult, StopGate
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

# Of a hook's time, this much is kept for the step itself when waiting for a first snapshot.
_STEP_S = 0.7
_CALL_END_PATIENCE_S = 1.5
# How long an agent waits for the judge to classify a failed command.
_JUDGE_S = 3.0


class Answer(NamedTuple):
    turn: TurnId | None = None
    reply: Reply = Reply()
    changes: int = 0
    findings: Sequence[FindingInfo] = ()
    advice: Advice | None = None
    # For a call: its turn in each workspace, by root.
    turns: Mapping[str, TurnId] = {}


async def begin_turn(worker: Worker, sender: Sender, label: str, deadline: float | None = None) -> Answer:
    await give_snapshot_time(worker, _within(SNAPSHOT_PATIENCE_S, deadline))
    turn, notice = await do(worker, lambda workspace: workspace.sessions.begin_turn(sender, label))
    return Answer(turn, Reply(context=notice or ""))


async def begin_call(
    request: Request,
    senders: Mapping[Worker, Sender],
    call: CallBegin,
    effects: CommandEffects,
    deadline: float | None = None,
    *,
    can_ask: bool = True,
) -> Answer:
    """`call` comes from `resolved`. The first workspace's rules decide on it, and all of them record it."""
    (worker, sender), *others = senders.items()
    verdict = await call_audit.verdict_on(worker, call)
    targets = effects.targets if verdict.decision != "deny" else Targets()
    crossing = Crossing(token_hex(8), tuple(each.root for each in senders)) if others else None
    shares = _shared_out(targets, list(senders), request)

    async def record() -> Answer:
        turns, losses, saved = dict[str, TurnId](), list[Loss](), list[str]()
        for each in list(senders) if verdict.decision != "deny" else [worker]:
            share = effects._replace(targets=targets._replace(paths=shares[each]))
            turns[each.root], its = await _record_call(each, senders[each], call, share, deadline, crossing)
            losses += its.losses
            saved += [disk_path(each.root, top) for top in its.saved_paths.tops]
        final = verdict if can_ask else verdict.without_asking()
        if losses or (saved and verdict.hits):
            final = await call_audit.verdict_after_saving(worker, verdict, losses, saved, can_ask=can_ask)
        if not final.hits:
            return Answer(turns[worker.root], turns=turns)
        findings = await do(
            worker, lambda workspace: call_audit.record_verdict(workspace, sender.key, call, final)
        )
        for other, _ in others if final.decision == "deny" else ():
            await do(other, lambda workspace: workspace.calls.end(sender.key, call.call, "denied"))
        reply = Reply(decision=final.decision, reason=final.reason)
        return Answer(turns[worker.root], reply, findings=findings, turns=turns)

    places = worker.opened.result().auditing.places
    at_risk = [
        Loss("time", target.path, is_partial=True)
        for target in targets.paths[:1000]
        if target.harm != "adds"
        and places.zone(target.path) is Zone.OUTSIDE
        and not places.is_derived(target.path)
    ]
    if deadline is None or (verdict.decision == "pass" and not at_risk):
        return await record()
    # A hook lets the call through on an error or a late answer. So if recording fails or is slow, still
    # answer with the verdict.
    try:
        return await asyncio.wait_for(asyncio.shield(record()), _within(math.inf, deadline))
    except (TurnbackError, TimeoutError) as error:
        losses = at_risk[:1] if verdict.decision == "pass" else []
        if losses and isinstance(error, TurnbackError):
            losses[0].cause = "room"
        late = await call_audit.verdict_after_saving(worker, verdict, losses, (), can_ask=can_ask)
        return Answer(reply=Reply(decision=late.decision, reason=late.reason))


def _shared_out(
    targets: Targets, workers: Sequence[Worker], request: Request
) -> dict[Worker, tuple[Target, ...]]:
    """Each target is saved by the workspace that it lies in, or else by the first."""
    if len(workers) == 1:
        return {workers[0]: targets.paths}
    by_root: dict[AbsolutePath | None, Worker] = {worker.root: worker for worker in workers}
    owners = [
        by_root.get(request.registry.roots.watched_above(each.path), workers[0]) for each in targets.paths
    ]
    return {
        worker: tuple(target for target, owner in zip(targets.paths, owners, strict=True) if owner is worker)
        for worker in workers
    }


async def end_call(
    request: Request,
    worker: Worker,
    key: SessionKey,
    end: CallEnd,
    deadline: float | None = None,
    *,
    is_hook: bool = False,
) -> Answer:
    reading = await call_audit.read_output(worker, key, end)

    def record(workspace: WorkspaceWriter) -> Answer:
        try:
            findings = call_audit.record_reading(workspace, key, end, reading)
        finally:
            changes = workspace.calls.end(key, end.call, end.outcome, end.job)
        has_finished = end.outcome in ("ok", "failed") and not end.job
        workspace.checks.call_ended(key, end.call, end.exit_code if has_finished else None, end.output)
        return Answer(changes=changes, findings=findings)

    recording = asyncio.ensure_future(do(worker, record))
    wait_until = time.monotonic() + _CALL_END_PATIENCE_S
    advised = await call_audit.with_judges_advice(request, worker, end, reading, _within(_JUDGE_S, deadline))
    reply = Reply(context=advised.context)
    # A slow recording need not hold up the agent: its next hook queues behind this job.
    if is_hook and not (await asyncio.wait([recording], timeout=wait_until - time.monotonic()))[0]:
        recording.add_done_callback(lambda done: done.exception())  # The worker's next tick reports it.
        return Answer(reply=reply)
    return (await recording)._replace(reply=reply, advice=advised.advice)


async def stop(
    request: Request,
    workers: Sequence[Worker],
    key: SessionKey,
    event: Stop,
    label: str | None = None,
    *,
    can_send_back: bool,
) -> Answer:
    """The agent says that it is done: runs the stop gate, and ends the turn unless that sends it back.

    The first worker is the agent's own workspace. The hook keeps waiting as long as it gets notifications.
    """
    results = [
        await _run_gate(request, worker, key, event, can_send_back, is_own=worker is workers[0])
        for worker in workers
    ]
    reply = Reply(
        message="\n".join(each.footer for each in results if each.footer),
        send_back="\n\n".join(each.send_back for each in results if each.send_back),
    )
    if reply.send_back or not event.ends_turn:
        return Answer(reply=reply)
    turns = [
        await do(worker, lambda writer: writer.sessions.end_turn(key, "done", label, event.running))
        for worker in workers
    ]
    return Answer(turns[0], reply)


async def _run_gate(
    request: Request, worker: Worker, key: SessionKey, event: Stop, can_send_back: bool, *, is_own: bool
) -> GateResult:
    workspace = worker.workspace
    turn = workspace.open_work.current(key) if workspace else None
    # A task's agent is not gated: the task runs the checks itself, after reviewing the changes.
    if not (workspace and turn and worker.ready.done()) or request.is_from_own_child:
        return GateResult()
    settings = await do(worker, lambda workspace: workspace.recorder.settings())
    if settings.verification.mode == "off" and not settings.judge.is_on:
        return GateResult()

    def run(caller: Caller) -> GateResult:
        gate = StopGate(worker, turn.began, caller, can_send_back=can_send_back, is_own=is_own)
        return gate.run(event.last_message)

    try:
        return await for_client(request, run, heartbeat=True)
    except TurnbackError as error:
        return GateResult(f"Turnback: {turn.began.turn} could not be verified: {error.message}")


async def resolved(request: Request, worker: Worker | None, call: CallBegin, cwd: str) -> CallBegin:
    """The call with its kind filled in, and with its paths and `workdir` absolute."""
    home = request.services.shared.home

    def absolute(path: str) -> str:
        return f"{home}{path[1:]}" if path == "~" or path.startswith("~/") else os.path.join(cwd, path)

    kind = call.kind
    if kind in (None, "other") and worker:
        kind = await do(worker, lambda workspace: _configured_kind(workspace, call.tool))
    workdir = absolute(call.workdir or ".").replace("\0", "")
    workdir = await request.on_disk(workdir[:LONGEST_PATH], os.path.realpath)
    return replace(call, kind=kind or "other", paths=tuple(map(absolute, call.paths)), workdir=workdir)


async def effects_in(request: Request, worker: Worker, call: CallBegin) -> CommandEffects:
    if not (call.kind == "shell" and call.command):
        return CommandEffects()
    places = (await asyncio.wrap_future(worker.opened)).auditing.places
    return await asyncio.to_thread(
        effects_of, call.command, call.workdir or worker.root, places, request.connection.peer.pid
    )


async def _record_call(
    worker: Worker,
    sender: Sender,
    call: CallBegin,
    effects: CommandEffects,
    deadline: float | None,
    crossing: Crossing | None,
) -> tuple[TurnId, Saved]:
    """Opens the call, and saves its targets."""
    patience_left_s = worker.started_at + SNAPSHOT_PATIENCE_S - time.monotonic()
    await give_snapshot_time(worker, _within(patience_left_s, deadline))
    subject = call.command or (call.url if call.kind == "http" else None)

    def begin(workspace: WorkspaceWriter) -> tuple[TurnId, Saved]:
        turn, opened = workspace.calls.begin(
            sender,
            call.call,
            call.tool,
            call.kind or "other",
            call.paths,
            subject,
            deadline,
            effects,
            crossing,
        )
        # Past the deadline the command is under way, and may have read other files than these.
        if call.kind == "shell" and call.command and (deadline is None or time.time() < deadline):
            workspace.checks.call_began(sender.key, call.call, call.command, call.workdir or worker.root)
        return turn.began.turn, workspace.recorder.targets.of(opened.seq)

    return await do(worker, begin)


def _configured_kind(workspace: WorkspaceWriter, tool: str) -> CallKind | None:
    """The tool's exact name counts first, then the first pattern that fits it."""
    tools = workspace.recorder.settings().tools
    return tools.get(tool) or next((kind for name, kind in tools.items() if fnmatchcase(tool, name)), None)


def _within(seconds: float, deadline: float | None) -> float:
    return seconds if deadline is None else min(seconds, deadline - time.time() - _STEP_S)
