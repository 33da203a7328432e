"""A call begins. This is the home of the promise "saved, or asked about": describe, hold, decide.

Hooks, the plain methods and `turnback run` all come through here, so a step holds for every agent.
"""

import asyncio
import dataclasses
import math
import os
import shlex
import time
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from secrets import token_hex
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.audit import Action, FindingInfo
from turnback.protocol.base import LONGEST_PATH, TurnId
from turnback.protocol.errors import TurnbackError
from turnback.protocol.history import CallKind
from turnbackd.agents.events import CallBegin, Reply
from turnbackd.audit.calls import tools
from turnbackd.audit.calls.verdict import ProposedCall, Verdict, decide, hits_on
from turnbackd.audit.changes.special_paths import GUARD
from turnbackd.audit.findings import FindingTurn, clean, digest, make_finding, path_key
from turnbackd.audit.policy import Policy
from turnbackd.audit.records import FoundIn
from turnbackd.audit.rule import Hit
from turnbackd.audit.unsaved import Cause, Loss
from turnbackd.checks.manifest import MANIFEST_FILES
from turnbackd.history.attribution import NAMING_KINDS
from turnbackd.history.open_turns import OpenTurn, Run, SessionKey
from turnbackd.history.records import COMMAND_LENGTH, Crossing
from turnbackd.paths import AbsolutePath, disk_path, is_within
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.sessions import Sender
from turnbackd.sessions.observer_start import should_observe
from turnbackd.sessions.requester import SNAPSHOT_PATIENCE_S, Requester
from turnbackd.shell.effects import CommandEffects, effects_of
from turnbackd.shell.model import Target
from turnbackd.shell.places import Zone
from turnbackd.shell.targets import Targets
from turnbackd.workspace.access import do
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

_CHECKS_GUARD = dataclasses.replace(
    GUARD, advice="Only the user changes the checks. Tell them what you would change.", action="deny"
)


class DescribedCall(NamedTuple):
    """A call, what it would do, and what the rules of its workspace see in that."""

    call: CallBegin
    effects: CommandEffects
    hits: Sequence[Hit]
    policy: Policy


class CallAnswer(NamedTuple):
    verdict: Verdict
    # Its turn in each workspace, by root.
    turns: Mapping[str, TurnId] = {}
    findings: Sequence[FindingInfo] = ()

    @property
    def reply(self) -> Reply:
        return Reply(decision=self.verdict.decision, reason=self.verdict.reason)


async def describe(requester: Requester, worker: Worker, call: CallBegin) -> DescribedCall:
    """The first step. `call` comes from `resolved`. It runs off the event loop, and off the worker."""
    auditing = (await asyncio.wrap_future(worker.opened)).auditing
    kind, cwd = call.kind or "other", call.workdir or worker.root

    def read() -> DescribedCall:
        policy, effects = auditing.policy(), CommandEffects()
        if call.command and kind in ("shell", "other"):
            is_remote = kind == "other" and tools.is_remote(call.tool)
            command = shlex.join(["ssh", "host", call.command]) if is_remote else call.command
            effects = effects_of(
                command, cwd, policy.places, requester.environment, call.shell, keeps_shell=call.keeps_shell
            )
        proposed = ProposedCall(
            call.tool, kind, call.paths, effects.script, call.command or call.url or "", call.statement
        )
        hits = list(_manifest_writes(worker.root, call.paths)) if kind in NAMING_KINDS else []
        # An unknown tool's command may be no shell's, so it does not tell who changed what.
        effects = effects if kind == "shell" else CommandEffects(targets=effects.targets)
        hits = hits or hits_on(proposed, policy)
        return DescribedCall(call, effects, hits, policy)

    return await asyncio.to_thread(read)


async def hold_and_decide(
    requester: Requester, senders: Mapping[Worker, Sender], described: DescribedCall, *, can_ask: bool
) -> CallAnswer:
    """The other two steps. Every workspace in `senders` records the call, and the first has its findings."""
    call, effects, hits, policy = described
    own, sender = next(iter(senders.items()))
    if (unheld := decide(hits, policy)).decision == "deny":
        # No copy can lift a denial, so none is made.
        senders, effects = {own: sender}, effects._replace(targets=Targets())

    async def in_full() -> CallAnswer:
        turns, losses, saved = await _hold(requester, senders, call, effects)
        if not (hits or losses):
            return CallAnswer(Verdict(), turns)
        verdict = await asyncio.to_thread(decide, hits, policy, losses, saved, can_ask=can_ask)
        try:
            findings = await do(own, lambda writer: _record_verdict(writer, sender.key, call, verdict))
        finally:
            if verdict.decision == "deny":
                for worker in senders:
                    await do(worker, lambda writer: writer.calls.end(sender.key, call.call, "denied"))
        return CallAnswer(verdict, turns, findings)

    at_risk = _first_at_risk(effects.targets, policy)
    if requester.deadline is None or (unheld.decision == "pass" and not at_risk):
        return await in_full()
    # A hook lets the call through on an error or a late answer, so it must get a verdict even then.
    try:
        return await asyncio.wait_for(asyncio.shield(in_full()), requester.patience(math.inf))
    except (TurnbackError, TimeoutError) as error:
        cause: Cause = "time" if isinstance(error, TimeoutError) else "room"
        losses = [Loss(cause, at_risk, is_partial=True)] if at_risk else []
        return CallAnswer(decide(hits, policy, losses, can_ask=can_ask))


async def hold_for_run(requester: Requester, worker: Worker, run: Run, command: str, cwd: str) -> bool:
    """For a wrapped command, and returns whether to observe it. The user started it, so nothing is asked."""
    call = CallBegin(call=run.id, tool="run", kind="shell", command=command, workdir=cwd, shell="sh")
    _, effects, hits, policy = await describe(requester, worker, call)
    await do(worker, lambda writer: writer.runs.save_targets(run, effects.targets))

    def record(writer: WorkspaceWriter) -> None:
        if run.id in writer.recorder.activity.runs and run.turn:
            found_in = FoundIn(run.turn.seq, run.id, "run", "shell", run.command)
            record_hits(writer, run.turn, found_in, [(hit, "record") for hit, _ in decide(hits, policy).hits])

    if hits:
        worker.submit(record)
    return await asyncio.to_thread(should_observe, worker.opened.result(), run.command or "", effects)


async def resolved(requester: Requester, worker: Worker | None, call: CallBegin, cwd: str) -> CallBegin:
    """The call with its kind filled in, and with its paths and `workdir` absolute."""
    home = requester.registry.shared.home

    def absolute(path: str) -> str:
        return f"{home}{path[1:]}" if path == "~" or path.startswith("~/") else os.path.join(cwd, path)

    kind = call.kind
    if kind in (None, "other") and worker:
        kind = await do(worker, lambda workspace: _configured_kind(workspace, call.tool))
    if kind is None and call.kind is None and not call.command and tools.only_reads(call.tool, call.paths):
        kind = None if any(tools.check(call.tool, call.paths, call.statement)) else "read"
    workdir = absolute(call.workdir or ".").replace("\0", "")
    workdir = await requester.on_disk(workdir[:LONGEST_PATH], os.path.realpath)
    return replace(call, kind=kind or "other", paths=tuple(map(absolute, call.paths)), workdir=workdir)


async def _hold(
    requester: Requester, senders: Mapping[Worker, Sender], call: CallBegin, effects: CommandEffects
) -> tuple[dict[str, TurnId], list[Loss], set[str]]:
    """Opens the call in each workspace. Gives its turns, what could not be saved, and the paths that were."""
    crossing = Crossing(token_hex(8), tuple(each.root for each in senders)) if len(senders) > 1 else None
    turns, losses, saved = dict[str, TurnId](), list[Loss](), set[str]()
    for worker, targets in _shared_out(requester, effects.targets, list(senders)).items():
        await requester.wait_for_snapshot(worker, worker.started_at + SNAPSHOT_PATIENCE_S - time.monotonic())
        share = effects._replace(targets=targets)
        turns[worker.root], its = await _open(
            worker, senders[worker], call, share, requester.deadline, crossing
        )
        losses += its.losses
        saved |= {disk_path(worker.root, top) for top in its.tops}
    return turns, losses, saved


def _shared_out(requester: Requester, targets: Targets, workers: Sequence[Worker]) -> dict[Worker, Targets]:
    """Each target is saved by the workspace that it lies in, or else by the first."""
    if len(workers) == 1:
        return {workers[0]: targets}
    shares: dict[str | None, list[Target]] = {worker.root: [] for worker in workers}
    for target in targets.paths:
        root = requester.registry.roots.watched_above(target.path)
        shares.get(root, shares[workers[0].root]).append(target)
    return {worker: targets._replace(paths=tuple(shares[worker.root])) for worker in workers}


async def _open(
    worker: Worker,
    sender: Sender,
    call: CallBegin,
    effects: CommandEffects,
    deadline: float | None,
    crossing: Crossing | None,
) -> tuple[TurnId, Hold]:
    kind, subject = call.kind or "other", call.command or (call.url if call.kind == "http" else None)

    def begin(workspace: WorkspaceWriter) -> tuple[TurnId, Hold]:
        turn, opened = workspace.calls.begin(
            sender,
            call.call,
            call.tool,
            kind,
            call.paths,
            subject,
            deadline,
            effects,
            crossing,
            call.replacements,
        )
        # Past the deadline the command is under way, and may have read other files than these.
        if call.kind == "shell" and call.command and (deadline is None or time.time() < deadline):
            workspace.checks.call_began(sender.key, call.call, call.command, call.workdir or worker.root)
        return turn.began.turn, workspace.recorder.holds.of(opened.seq)

    return await do(worker, begin)


def _first_at_risk(targets: Targets, policy: Policy) -> AbsolutePath | None:
    """A path that would be lost if saving did not finish."""
    for path, harm, *_ in targets.paths[:1000]:
        if harm != "adds" and policy.places.zone(path) is Zone.OUTSIDE and not policy.places.is_derived(path):
            return path
    return None


def _record_verdict(
    writer: WorkspaceWriter, key: SessionKey, call: CallBegin, verdict: Verdict
) -> list[FindingInfo]:
    turn = writer.recorder.activity.sessions.with_call(key, call.call)
    if turn is None or not (opened := turn.calls.get(call.call)):
        return []
    found_in = FoundIn(opened.seq, call.call, call.tool, opened.kind, opened.command)
    findings = record_hits(writer, turn, found_in, verdict.hits)
    writer.ledger.flush()
    return findings


def record_hits(
    workspace: WorkspaceWriter, turn: OpenTurn, call: FoundIn, hits: Sequence[tuple[Hit, Action]]
) -> list[FindingInfo]:
    """Journals hits as findings in a call, each with the action that was taken."""
    began = turn.began
    subject = FindingTurn(began.turn, began.agent, began.session)
    call = replace(call, command=call.command and clean(call.command, COMMAND_LENGTH))
    findings = []
    for hit, action in hits:
        # A write that goes ahead and the change that it makes are one finding.
        is_change = call.kind in NAMING_KINDS and action == "record" and hit.path
        key = (
            path_key(hit, began.turn) if is_change else digest(call.begin, hit.rule.id, hit.message, hit.path)
        )
        findings.append(
            make_finding(hit._replace(content=call.command or ""), key, subject, action, found_in=call)
        )
    return [each.info for each in workspace.findings.add(findings)] if findings else []


def _manifest_writes(root: str, paths: Sequence[str]) -> Iterator[Hit]:
    """These are denied even with the audit off, since trust in the checks depends on that."""
    targets = {os.path.realpath(path).casefold() for path in paths if "\0" not in path}
    for name in MANIFEST_FILES:
        file = os.path.realpath(os.path.join(root, name))
        goes_with_folder = os.path.exists(file) and any(is_within(file.casefold(), each) for each in targets)
        if file.casefold() in targets or goes_with_folder:
            yield _CHECKS_GUARD.hit("changes the checks that verify its own work", path=name)


def _configured_kind(workspace: WorkspaceWriter, tool: str) -> CallKind | None:
    """The tool's exact name counts first, then the first pattern that fits it."""
    kinds = workspace.recorder.settings().tools
    return kinds.get(tool) or next((kind for name, kind in kinds.items() if fnmatchcase(tool, name)), None)
