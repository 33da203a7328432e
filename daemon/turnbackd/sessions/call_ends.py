"""A call ends: its changes are recorded, and its output is read for secrets and for why it failed."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from turnback.protocol.audit import Advice, FindingInfo
from turnbackd.agents.events import CallBegin, CallEnd
from turnbackd.audit.calls import output
from turnbackd.audit.records import FoundIn
from turnbackd.audit.rule import Hit, guarded
from turnbackd.history.open_turns import SessionKey
from turnbackd.sessions.calls import record_hits
from turnbackd.sessions.requester import Requester
from turnbackd.sessions.telling import late_notices, notice_after
from turnbackd.supervision import ends_within
from turnbackd.workspace.access import do
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)

# Long enough for the agent to hear of a large deletion in the same call.
_RECORDING_PATIENCE_S = 4.0
# How long an agent waits for the judge to classify a failed command.
_JUDGE_S = 3.0


class Reading(NamedTuple):
    """What a call's output showed."""

    hits: Sequence[Hit] = ()
    advice: Advice | None = None
    # The command, if it failed and no rule can say why.
    unexplained: str | None = None

    @property
    def context(self) -> str:
        warnings = [
            f"Turnback: {hit.message}. {hit.rule.advice}" for hit in self.hits if hit.rule is output.RULE
        ]
        if advice := self.advice:
            source = f", in the opinion of the model {advice.model}" if advice.model else ""
            warnings.append(f"Turnback ({advice.kind}{source}): {advice.message}")
        return "\n".join(warnings)


class EndedCall(NamedTuple):
    reading: Reading
    changes: int = 0
    findings: Sequence[FindingInfo] = ()
    refusals: Sequence[str] = ()
    # For the agent: what the call destroyed without naming it.
    notice: str = ""

    @property
    def context(self) -> str:
        return "\n".join(filter(None, [self.notice, *self.refusals, self.reading.context]))


def began_running(end: CallEnd, now: float) -> float | None:
    return None if end.duration_ms is None or end.duration_ms < 0 else now - end.duration_ms / 1000


def record_end(
    workspace: WorkspaceWriter, key: SessionKey, end: CallEnd, heard_at: float, cwd: str
) -> tuple[int, str]:
    """Returns the number of changes, and the agent's notice. `cwd` is where it would run a command."""
    turn = workspace.recorder.activity.sessions.with_call(key, end.call)
    call = turn.calls.get(end.call) if turn else None
    changes = workspace.calls.end(key, end.call, end.outcome, end.job, began_running(end, heard_at))
    if not (turn and call) or end.outcome == "denied":
        return changes, ""
    notices = [notice_after(workspace, turn, call, cwd), *late_notices(workspace, key, cwd)]
    return changes, "\n".join(filter(None, notices))


async def end_call(
    requester: Requester,
    worker: Worker,
    key: SessionKey,
    end: CallEnd,
    *,
    cwd: str = "",
    tell_later: Callable[[str], None] | None = None,
) -> EndedCall:
    """With `tell_later`, a slow recording is not waited for, and that gets the notice when there is one."""
    heard_at = requester.registry.shared.clock()
    reading = await _read_output(worker, key, end)

    def record(workspace: WorkspaceWriter) -> EndedCall:
        try:
            findings = _record_reading(workspace, key, end, reading)
        finally:
            changes, notice = record_end(workspace, key, end, heard_at, cwd)
        has_finished = end.outcome in ("ok", "failed") and not end.job
        workspace.checks.call_ended(key, end.call, end.exit_code if has_finished else None, end.output)
        refusals = [f"Turnback: {each}" for each in workspace.recorder.observations.take_refusals(key)]
        return EndedCall(reading, changes, findings, refusals, notice)

    recording = asyncio.ensure_future(do(worker, record))
    wait_until = time.monotonic() + requester.patience(_RECORDING_PATIENCE_S)
    advised = await _with_judges_advice(requester, worker, end, reading, requester.patience(_JUDGE_S))
    # A slow recording need not hold up the agent: its next hook queues behind this job.
    if tell_later and not await ends_within(recording, wait_until - time.monotonic()):
        # If it fails, the worker's next tick reports that.
        recording.add_done_callback(lambda done: done.exception() or tell_later(done.result().notice))
        return EndedCall(advised)
    return (await recording)._replace(reading=advised)


async def _read_output(worker: Worker, key: SessionKey, end: CallEnd) -> Reading:
    workspace = worker.workspace
    if workspace is None or not (end.output or end.exit_code):
        return Reading()
    turn = workspace.open_work.with_call(key, end.call)
    call = turn.calls.get(end.call) if turn else None
    has_failed = (
        call is not None and call.kind == "shell" and (end.outcome == "failed" or bool(end.exit_code))
    )

    def read() -> Reading:
        policy = workspace.auditing.policy()
        if not policy.settings.enabled:
            return Reading()
        hits = [hit for hit in guarded(output.RULE, output.check, end.output) if policy.wants(hit)]
        if not (call and has_failed and policy.settings.advice):
            return Reading(hits)
        advice = output.advise(end.output, end.exit_code)
        return Reading(hits, advice, call.command if end.output.strip() and not advice else None)

    return await asyncio.to_thread(read)


async def _with_judges_advice(
    requester: Requester, worker: Worker, end: CallEnd, reading: Reading, within_s: float
) -> Reading:
    """Whatever goes wrong, or takes longer than `within_s`, the reading stays as it is."""
    if not (command := reading.unexplained) or within_s <= 0:
        return reading
    settings = worker.opened.result().settings.current.judge
    if not (settings.reviews_work and settings.classify_failures):
        return reading

    def classify() -> Advice | None:
        from turnbackd.judge import asking, failures

        if requester.registry.shared.settings().error:
            return None  # As for a review: the last good settings may be out of date.
        judge = asking.Judge(settings, requester.environment())
        return failures.classify(judge, command, end.output, end.exit_code, within_s)

    try:
        return reading._replace(advice=await asyncio.wait_for(asyncio.to_thread(classify), within_s))
    except TimeoutError:
        return reading
    except Exception:
        log.exception("a failed command was not classified")
        return reading


def _record_reading(
    workspace: WorkspaceWriter, key: SessionKey, end: CallEnd, reading: Reading
) -> list[FindingInfo]:
    """Journals the findings in a call's output. Runs on the worker, while the call is still open."""
    turn = workspace.recorder.activity.sessions.with_call(key, end.call)
    if turn is None or not reading.hits:
        return []
    # The call's beginning may have been missed.
    found_in = FoundIn(workspace.ledger.next_seq, end.call, "unknown", "other")
    if call := turn.calls.get(end.call):
        found_in = FoundIn(call.seq, call.id, call.tool, call.kind, call.command)
    return record_hits(workspace, turn, found_in, [(hit, "record") for hit in reading.hits])


def id_stems(event: CallBegin | CallEnd) -> tuple[str, str]:
    """Two prefixes of the id that we make for a call without one: from tool and arguments, and from tool.

    The second finds a call whose arguments another hook has rewritten.
    """
    parts = event.signature.partition("\0")[::2]
    tool, arguments = (hashlib.sha256(part.encode()).hexdigest()[:6] for part in parts)
    return f"{tool}{arguments}-", tool
