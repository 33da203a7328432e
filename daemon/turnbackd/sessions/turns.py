"""A turn begins, and the agent stops. Hooks and the plain methods both come through here."""

import os
from collections.abc import Sequence

from turnback.protocol.base import TurnId
from turnback.protocol.errors import TurnbackError
from turnbackd.agents.events import Reply, Stop
from turnbackd.history.open_turns import SessionKey
from turnbackd.losses.wording import shown_name
from turnbackd.recording.sessions import Sender
from turnbackd.sessions import desktop
from turnbackd.sessions.check_calls import for_client
from turnbackd.sessions.requester import Requester
from turnbackd.sessions.telling import TurnHarm, harm_of, stop_message
from turnbackd.verify.running import Caller
from turnbackd.verify.stop_gate import GateResult, StopGate
from turnbackd.workspace.access import do
from turnbackd.workspace.worker import Worker


async def begin_turn(
    requester: Requester, worker: Worker, sender: Sender, label: str
) -> tuple[TurnId, Reply]:
    await requester.wait_for_snapshot(worker)
    turn, notice = await do(worker, lambda workspace: workspace.sessions.begin_turn(sender, label))
    return turn, Reply(context=notice or "", message=await _notices([worker]))


async def stop(
    requester: Requester,
    workers: Sequence[Worker],
    key: SessionKey,
    event: Stop,
    label: str | None = None,
    *,
    can_send_back: bool,
    shows_message: bool = True,
) -> tuple[TurnId | None, Reply]:
    """The agent says that it is done: runs the stop gate, and ends the turn unless that sends it back.

    The first worker is the agent's own workspace. The hook keeps waiting as long as it gets notifications.
    """
    turns = [_current_turn(worker, key) for worker in workers]
    results = [
        await _run_gate(requester, worker, key, event, can_send_back, is_own=worker is workers[0])
        for worker in workers
    ]
    send_back = "\n\n".join(each.send_back for each in results if each.send_back)
    ended: list[TurnId | None] = [None]
    if event.ends_turn and not send_back:
        ended = [
            await do(worker, lambda writer: writer.sessions.end_turn(key, "done", label, event.running))
            for worker in workers
        ]
    messages = []
    for worker, turn, result in zip(workers, turns, results, strict=True):
        harm = await harm_of(worker, turn) if turn and worker.ready.done() else TurnHarm("")
        root = None if worker is workers[0] else worker.root
        messages.append(stop_message(harm, result.changed, result.details, root))
        if not (shows_message or send_back):
            raise_notification(requester, worker, harm)
    if event.ends_turn and not send_back:
        messages.append(await _notices(workers))
    return ended[0], Reply(message="\n".join(filter(None, messages)), send_back=send_back)


def raise_notification(requester: Requester, worker: Worker, harm: TurnHarm) -> None:
    if harm.lost and worker.opened.result().settings.current.notify:
        title = f"Turnback: work was lost in {shown_name(os.path.basename(worker.root))}"
        text = f"{harm.turn} {harm.lost}. `turnback undo {harm.turn}` takes it back."
        desktop.notify(title, text, requester.environment())


def _current_turn(worker: Worker, key: SessionKey) -> TurnId | None:
    turn = worker.workspace.open_work.current(key) if worker.workspace else None
    return turn.began.turn if turn else None


async def _notices(workers: Sequence[Worker]) -> str:
    found = [await do(worker, lambda writer: writer.recorder.holds.notices()) for worker in workers]
    return "\n".join(notice for each in found for notice in each)


async def _run_gate(
    requester: Requester, worker: Worker, key: SessionKey, event: Stop, can_send_back: bool, *, is_own: bool
) -> GateResult:
    workspace = worker.workspace
    turn = workspace.open_work.current(key) if workspace else None
    # A task's agent is not gated: the task runs the checks itself, after reviewing the changes.
    if not (workspace and turn and worker.ready.done()) or requester.is_from_own_child:
        return GateResult()
    settings = await do(worker, lambda workspace: workspace.recorder.settings())
    if settings.verification.mode == "off" and not settings.judge.is_on:
        return GateResult()

    def run(caller: Caller) -> GateResult:
        gate = StopGate(worker, turn.began, caller, can_send_back=can_send_back, is_own=is_own)
        return gate.run(event.last_message)

    try:
        return await for_client(requester, run, heartbeat=True)
    except TurnbackError as error:
        return GateResult(details=[f"Turnback: {turn.began.turn} could not be verified: {error.message}"])
