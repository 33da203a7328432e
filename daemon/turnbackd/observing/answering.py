"""Answers an observer: describe, hold and decide once more, now for one system call or one program."""

import asyncio
import shlex
import time
from collections.abc import Sequence

from turnback.protocol.audit import Action
from turnback.protocol.observing import (
    ObserveBeginParams,
    ObserveBeginResult,
    ObserveChangeParams,
    ObserveProgramParams,
    ObserveResult,
    Verb,
)
from turnbackd.audit.calls.verdict import ProposedCall, Verdict, decide, hits_on
from turnbackd.audit.own_rules import words_without_secrets
from turnbackd.audit.policy import Policy
from turnbackd.audit.records import FoundIn
from turnbackd.audit.rule import Hit
from turnbackd.audit.unsaved import Loss
from turnbackd.history.observation import Observation
from turnbackd.history.open_turns import OpenCall, Run
from turnbackd.observing.briefing import briefing
from turnbackd.paths import AbsolutePath
from turnbackd.recording.observations import Trail, owner_id
from turnbackd.sessions.approvals import approval_of
from turnbackd.sessions.calls import record_hits
from turnbackd.sessions.observer_start import ExpectedCall
from turnbackd.sessions.requester import Requester
from turnbackd.shell.effects import effects_of
from turnbackd.shell.model import Command, Harm, Script, Target
from turnbackd.shell.places import Zone
from turnbackd.storage.entries import Reason, Unprotected
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.tree import entry_of
from turnbackd.workspace.access import do
from turnbackd.workspace.writer import WorkspaceWriter

_HARMS: dict[Verb, Harm] = {
    "append": "adds",
    "chmod": "adds",
    "rewrite": "rewrites",
    "truncate": "rewrites",
    "remove": "removes",
    "move": "removes",
    "replace": "removes",
}


async def begin(requester: Requester, params: ObserveBeginParams) -> ObserveBeginResult:
    """Finds the run or the expected call that the observer is about to start."""
    if params.run:
        for worker in requester.registry.workers():
            has_runs = worker.workspace and worker.workspace.open_work.has_runs
            if has_runs and (told := await do(worker, lambda writer: _begin_for_run(writer, params))):
                return told
        return ObserveBeginResult()
    expectations, locations = requester.conversations.expectations, requester.registry.shared.locations
    for expected in expectations.matching(params.command):
        pids = requester.ancestor_pids
        if told := await do(expected.worker, lambda writer: _begin_for_call(writer, expected, pids, params)):  # noqa: B023
            expectations.drop(expected.key, expected.call, locations)
            return told
    return ObserveBeginResult()


def _begin_for_run(writer: WorkspaceWriter, params: ObserveBeginParams) -> ObserveBeginResult | None:
    run = writer.recorder.activity.runs.get(params.run or "")
    if run is None or run.observation or time.time() > params.deadline:
        return None
    return briefing(writer, writer.recorder.observations.begin(run, Observation(run.id)))


def _begin_for_call(
    writer: WorkspaceWriter, expected: ExpectedCall, ancestor_pids: Sequence[int], params: ObserveBeginParams
) -> ObserveBeginResult | None:
    calls = [
        call
        for turn in writer.recorder.activity.sessions.of(expected.key)
        if turn.process is None or turn.process.pid in ancestor_pids
        for call in (*turn.calls.values(), *turn.background_calls)
        if call.id == expected.call and not call.observation
    ]
    # Past the deadline the command has started without its observer.
    if not calls or time.time() > params.deadline:
        return None
    observation = Observation(
        owner_id(calls[0]),
        approved_programs=expected.approved_programs,
        has_approved_losses=expected.has_approved_losses,
    )
    return briefing(writer, writer.recorder.observations.begin(calls[0], observation), expected.other_roots)


async def before_change(requester: Requester, params: ObserveChangeParams) -> ObserveResult:
    worker = await requester.require(params.workspace)
    return await do(worker, lambda writer: _hold(writer, params))


def _hold(writer: WorkspaceWriter, params: ObserveChangeParams) -> ObserveResult:
    recorder, relative = writer.recorder, writer.capture.names.relative
    if not (found := recorder.observations.find(params.owner)):
        return ObserveResult(is_over=True)
    (owner, trail), path = found, AbsolutePath(params.path)
    if params.is_edited:
        # Their edit is recorded as theirs, and is what this change then starts from.
        recorder.record_what_fits(Boundary.CALL, [relative(path)], sweep=False)
    if isinstance(owner, Run) and not owner.sessions:
        recorder.turn_of(owner).last_active = writer.ledger.clock()
    recorder.observations.read_trails()
    if not (holder := recorder.observations.holder_for(owner)):
        return ObserveResult()  # It is the agent's own housekeeping, between two calls.
    if params.is_own_state:
        trail.observation.own_state.add(relative(path))
    target = Target(path, _HARMS[params.verb], deep=params.verb == "move")
    neighbours = [
        Target(AbsolutePath(each), "removes", is_guess=not params.is_output) for each in params.neighbours
    ]
    if params.is_unsaved:
        losses = [Loss("room", path)]
    elif params.is_on_loan:
        losses = recorder.holds.copy_before_write(path, params.deadline)
    else:
        losses = writer.calls.hold_before_change(*holder, target, params.deadline, likely_next=neighbours)
    trail.held_at, known = time.monotonic(), recorder.holds.of(holder[1]).known
    if not losses and entry_of(known.get(relative(path))) == Unprotected(Reason.UNSAVED):
        losses = [Loss("room", path)]  # The program is trying again.
    # A move destroys nothing, and the user chose what is excluded.
    losses = [each for each in losses if each.cause in ("room", "time") and not params.is_output]
    if (
        losses
        and params.verb not in ("move", "append", "chmod")
        and not trail.observation.has_approved_losses
    ):
        verdict = decide([], writer.auditing.policy(), losses, can_ask=False)
        way = ["--lose", losses[0].path]
        if refusal := _refusal(writer, owner, trail, verdict, "a program was kept from going on", way):
            return ObserveResult(refusal=refusal)
    entries = (entry_of(known.get(relative(each.path))) for each in neighbours)
    return ObserveResult(
        held=[at for at, entry in enumerate(entries) if not isinstance(entry, Unprotected | None)],
        is_unsaved=bool(losses),
    )


async def before_program(requester: Requester, params: ObserveProgramParams) -> ObserveResult:
    worker = await requester.require(params.workspace)
    auditing = (await asyncio.wrap_future(worker.opened)).auditing
    command, verdict = await asyncio.to_thread(lambda: _judge(params, auditing.policy()))
    if command is None or verdict.decision == "pass":
        return ObserveResult()

    def stop(writer: WorkspaceWriter) -> ObserveResult:
        if not (found := writer.recorder.observations.find(params.owner)):
            return ObserveResult(is_over=True)
        if found[1].observation.approved_programs & {command.program, approval_of(command)}:
            return ObserveResult()
        way = [shlex.join(words_without_secrets(params.arguments))]
        return ObserveResult(
            refusal=_refusal(writer, *found, verdict, f"`{command.program}` was not started", way, params)
        )

    return await do(worker, stop)


def _judge(params: ObserveProgramParams, policy: Policy) -> tuple[Command | None, Verdict]:
    """The program's command, and the verdict that it would get if it were typed."""
    script, _, targets = effects_of(shlex.join(params.arguments), params.cwd, policy.places, shell="sh")
    if not (script and script.commands):
        return None, Verdict()
    first = script.commands[0]
    # Test suites do their worst to repositories of their own.
    if first.program == "git" and policy.places.zone(f"{params.cwd}/.git") is Zone.SCRATCH:
        return first, Verdict()
    # What it starts on this machine is judged in turn, when it is known for certain.
    is_module = first.program == "python" and "-m" in first.args[:3]
    in_process = 2 if is_module else 1
    own = [
        each for at, each in enumerate(script.commands) if at < in_process or each.location.machine != "local"
    ]
    hits = hits_on(ProposedCall("observed", "shell", (), Script(own)), policy)
    return first, decide(hits, policy, saved={target.path for target in targets.paths}, can_ask=False)


def _refusal(
    writer: WorkspaceWriter,
    owner: OpenCall | Run,
    trail: Trail,
    verdict: Verdict,
    what: str,
    way_to_allow: list[str],
    program: ObserveProgramParams | None = None,
) -> str:
    """Records the verdict. Empty if the change goes ahead, as all do under `turnback run`."""
    is_stopped = verdict.decision != "pass" and not (isinstance(owner, Run) and owner.kind == "run")
    stopping: list[tuple[Hit, Action]] = [
        (hit, action if is_stopped else "record") for hit, action in verdict.hits if action != "record"
    ]
    if holder := writer.recorder.observations.holder_for(owner):
        command = shlex.join(program.arguments) if program else owner.command
        tool = owner.tool if isinstance(owner, OpenCall) else "run"
        record_hits(writer, holder[0], FoundIn(holder[1], owner.id, tool, "shell", command), stopping)
        writer.ledger.flush()
    if not is_stopped:
        return ""
    refusal = (
        f"{what}: {verdict.causes}. Do not try another way to the same end."
        f" Ask the user, who can allow it with: turnback allow {shlex.join(way_to_allow)}"
    )
    trail.refusals.append(refusal)
    return refusal
