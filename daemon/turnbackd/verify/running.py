"""Runs checks beside a workspace's worker. It blocks, so it is for a thread of its own."""

import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.checks.counting import CheckOutput
from turnbackd.checks.manifest import Check
from turnbackd.checks.runner import run_command
from turnbackd.checks.trust import toolchain_variables
from turnbackd.recording.check_results import Survey
from turnbackd.workspace.worker import Worker

_WAIT_S = 0.05
# Checks of one workspace share its build folders, so they run one at a time.
_CHECK_LOCKS: WeakKeyDictionary[Worker, threading.Lock] = WeakKeyDictionary()


@dataclass(kw_only=True)
class Caller:
    """Whoever checks are run for."""

    # The caller's ancestor pids. An agent's call among them is not credited with what a check writes.
    ancestor_pids: Collection[int] = ()
    # Put in the environment of the checks' processes, so that they can be found after a crash.
    mark: str | None = None
    # Its variables, of which only the judge's key is used.
    environment: Callable[[], Mapping[str, str]] = dict
    cancelled: threading.Event = field(default_factory=threading.Event)
    on_begin: Callable[[Check], None] = lambda check: None
    on_output: Callable[[Check, str], None] = lambda check, text: None


def survey(worker: Worker) -> Survey:
    worker.ready.result()
    return worker.run(lambda workspace: workspace.checks.survey())


def run_checks(worker: Worker, ids: Sequence[str], caller: Caller) -> Survey:
    """Runs them in order. Raises if the manifest is no longer trusted, or if the caller cancels."""
    lock, workspace = _CHECK_LOCKS.setdefault(worker, threading.Lock()), worker.opened.result()
    for check_id in ids:
        while not lock.acquire(timeout=_WAIT_S):
            if caller.cancelled.is_set():
                raise _cancelled(check_id)
        try:
            workspace.running_check = check_id
            _run(worker, check_id, caller)
        finally:
            workspace.running_check = None
            lock.release()
    return survey(worker)


def run_until_fresh(worker: Worker, due: Sequence[str], relevant: Collection[str], caller: Caller) -> Survey:
    """A check that writes, such as a formatter, makes itself and others stale. Those run once more."""
    after = run_checks(worker, due, caller)
    stale = [each.check.id for each in after.checks if each.check.id in relevant and not each.is_fresh]
    return run_checks(worker, stale, caller) if stale else after


def _run(worker: Worker, check_id: str, caller: Caller) -> None:
    workspace = worker.opened.result()
    manifest, limits = workspace.manifest(), workspace.settings.current.verification
    if manifest.refusal:
        raise manifest.refusal
    check = next((check for check in manifest.checks if check.id == check_id), None)
    if check is None:
        raise TurnbackError(ErrorKind.NOT_FOUND, f"there is no check {check_id!r} any more")
    # With `split`, a check that writes nothing leaves no turn.
    run = worker.run(
        lambda writer: writer.runs.begin(
            ["check", check.id], kind="check", split=True, ancestor_pids=caller.ancestor_pids
        )
    )
    try:
        start = worker.run(lambda writer: writer.checks.start(check))
        output = CheckOutput(limits.max_output_chars, lambda text: caller.on_output(check, text))
        caller.on_begin(check)
        ending = run_command(
            check.command,
            cwd=worker.root,
            environment=manifest.environment or toolchain_variables(os.environ)[0],
            timeout_s=check.timeout_s or limits.timeout_s,
            on_output=output.feed,
            is_cancelled=lambda: caller.cancelled.is_set() or worker.is_stopping,
            mark=caller.mark,
        )
        if ending.cancelled:
            raise _cancelled(check_id)
        worker.run(lambda writer: writer.checks.record(check, start, ending, output))
    finally:
        worker.submit(lambda writer: writer.runs.end(run.id)).exception()


def _cancelled(check_id: str) -> TurnbackError:
    return TurnbackError(ErrorKind.REFUSED, f"the check {check_id} was cancelled, and has no result")
