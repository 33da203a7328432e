"""The thread that is the only writer of a workspace's state, and the threads that do its slow work."""

import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage.bulk import BulkWriter
from turnbackd.storage.entries import File
from turnbackd.watching.scan import Observation
from turnbackd.workspace.view import WorkspaceView
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)

T = TypeVar("T")
OpenWorkspace = Callable[[Callable[[], None]], WorkspaceWriter]

_RETRY_S = 5.0
_TOO_LARGE_S = 10 * 60
# Where no events come, sweeping for changes may take this share of a core.
_POLL_SHARE = 0.01
_SHORTEST_POLL_S = 1.0
# Scans of an open turn start over as it grows, so they rest in between.
_AUDIT_SHARE = 0.2
_SHORTEST_AUDIT_REST_S = 0.5


@dataclass
class Progress:
    files: int = 0
    bytes: int = 0


class Worker:
    def __init__(self, root: str, open_workspace: OpenWorkspace) -> None:
        """`open_workspace` is given the function that wakes this worker."""
        self.root = root
        self.started_at = time.monotonic()
        self.opened: Future[WorkspaceView] = pending_future()
        # Done once the workspace is protected: its first snapshot is durable, or it has resumed.
        self.ready: Future[None] = pending_future()
        self.progress = Progress()
        # Why capturing in the background last failed, until it works again.
        self.failure: TurnbackError | None = None
        self._jobs: queue.SimpleQueue[tuple[Callable[[WorkspaceWriter], Any], Future[Any]] | None] = (
            queue.SimpleQueue()
        )
        self._stopping = threading.Event()
        self._scan_wanted = threading.Event()
        self._next_scan: Future[None] = pending_future()
        self._accepting = threading.Lock()
        self._is_closed = False
        self._failed_at = -math.inf
        self._tick_at: float | None = None
        self._writer: WorkspaceWriter | None = None
        self._helpers: list[threading.Thread] = []
        self._thread = threading.Thread(target=self._live, args=(open_workspace,), name="worker", daemon=True)
        self._thread.start()

    @property
    def workspace(self) -> WorkspaceView | None:
        """None while it is being opened, and if that failed."""
        return self.opened.result() if self.opened.done() and not self.opened.exception() else None

    @property
    def is_stopping(self) -> bool:
        return self._stopping.is_set()

    @property
    def is_worth_retrying(self) -> bool:
        """Whether it failed to start. A workspace that was too large is not read again at every call."""
        failure = self.ready.exception() if self.ready.done() else None
        is_too_large = isinstance(failure, TurnbackError) and failure.kind in (
            ErrorKind.LIMIT,
            ErrorKind.DISK_FULL,
        )
        return failure is not None and not (
            is_too_large and time.monotonic() - self._failed_at < _TOO_LARGE_S
        )

    def submit(self, job: Callable[[WorkspaceWriter], T]) -> Future[T]:
        """Jobs run in order. One that is cancelled before its turn does not run."""
        future: Future[T] = Future()
        with self._accepting:
            if self._is_closed:
                future.set_exception(self.opened.exception() or _stopped(self.root))
            else:
                self._jobs.put((job, future))
        return future

    def run(self, job: Callable[[WorkspaceWriter], T]) -> T:
        return self.submit(job).result()

    def catch_up(self, workspace: WorkspaceWriter) -> None:
        """A job. If it fails, `failure` says why."""
        self._in_background(workspace, WorkspaceWriter.catch_up)

    def retry_first_snapshot(self) -> None:
        if (workspace := self._writer) and self.ready.done() and self.ready.exception():
            self.ready = pending_future()
            self._start_helper(self._take_first_snapshot, workspace)

    def scan_everything(self) -> None:
        """Finds what events have missed. Runs on the caller's thread."""
        if (workspace := self._writer) and workspace.capture.has_tree:
            workspace.capture.mark(workspace.capture.sweep(everything=True))
            self.submit(WorkspaceWriter.save_stamps)

    def finish_scans(self) -> None:
        """Puts all recorded changes to the audit's rules. Runs on the caller's thread."""

        workspace = self.opened.result()

        def pause() -> None:
            if self._stopping.is_set():
                raise _stopped(self.root)
            workspace.shared.priority.wait_for_jobs()

        if workspace.captured.has_tree:
            workspace.auditing.scan(lambda job: self.run(lambda writer: job(writer.findings)), pause)

    def scan_soon(self) -> Future[None]:
        """Cuts the audit's rest short. The future is done when its next scan is."""
        scan = self._next_scan
        self._scan_wanted.set()
        self.opened.result().auditing.is_due.set()
        return scan

    def stop(self, *, for_good: bool = False) -> None:
        """Returns once everything is durable and closed."""
        self._stopping.set()
        self._scan_wanted.set()
        finished = self.submit(lambda workspace: self._finish(workspace, for_good=for_good))
        self._thread.join()
        if self.workspace and (error := finished.exception()):
            log.warning("the last checkpoint of %s failed: %s", self.root, error)

    def _finish(self, workspace: WorkspaceWriter, *, for_good: bool) -> None:
        self._refuse_jobs()
        workspace.finish(for_good=for_good)

    def _live(self, open_workspace: OpenWorkspace) -> None:
        try:
            workspace = self._open(open_workspace)
        except Exception as error:
            failure = as_failure(error, f"open {self.root}")
            self.opened.set_exception(failure)
            self.ready.set_exception(failure)
            self._refuse_jobs()
            return
        self._writer, workspace.open_work = workspace, workspace.recorder.activity.copy()
        self.opened.set_result(workspace)
        if workspace.capture.has_tree:
            self.catch_up(workspace)
            self.ready.set_result(None)
        else:
            self._start_helper(self._take_first_snapshot, workspace)
        self._start_helper(self._poll, workspace)
        self._start_helper(self._audit, workspace)
        while not self._is_closed:
            self._step(workspace)
        workspace.auditing.is_due.set()
        for helper in self._helpers:
            helper.join()
        workspace.close()

    def _open(self, open_workspace: OpenWorkspace) -> WorkspaceWriter:
        workspace = open_workspace(self._wake)
        try:
            workspace.resume()
        except BaseException:
            workspace.close()
            raise
        return workspace

    def _step(self, workspace: WorkspaceWriter) -> None:
        now = time.monotonic()
        if self._tick_at is not None and now >= self._tick_at:
            self._tick_at = None
            self._in_background(workspace, _try_again if self.failure else WorkspaceWriter.tick)
            return
        if (delay := _RETRY_S if self.failure else workspace.next_tick_s()) is not None:
            self._tick_at = min(self._tick_at or now + delay, now + delay)
        try:
            queued = self._jobs.get(timeout=None if self._tick_at is None else self._tick_at - now)
        except queue.Empty:
            return
        if queued and queued[1].set_running_or_notify_cancel():
            job, future = queued
            try:
                with workspace.shared.priority.running_job():
                    future.set_result(_published(job, workspace))
            except Exception as error:
                future.set_exception(error)

    def _in_background(self, workspace: WorkspaceWriter, job: Callable[[WorkspaceWriter], None]) -> None:
        try:
            _published(job, workspace)
            self.failure = None
        except Exception as error:
            if self.failure is None:
                self.failure = as_failure(error, f"capture {self.root}")
            elif isinstance(error, TurnbackError):
                self.failure = error  # The latest cause is shown, and only the first is logged.

    def _wake(self) -> None:
        self._jobs.put(None)

    def _refuse_jobs(self) -> None:
        with self._accepting:
            self._is_closed = True
        while not self._jobs.empty():
            if (queued := self._jobs.get()) and queued[1].set_running_or_notify_cancel():
                queued[1].set_exception(self.opened.exception() or _stopped(self.root))

    def _start_helper(self, work: Callable[[WorkspaceWriter], None], workspace: WorkspaceWriter) -> None:
        helper = threading.Thread(target=work, args=(workspace,), name=work.__name__, daemon=True)
        helper.start()
        self._helpers.append(helper)

    def _take_first_snapshot(self, workspace: WorkspaceWriter) -> None:
        ready, progress, started = self.ready, Progress(), time.monotonic()
        self.progress = progress

        def count(observation: Observation) -> None:
            if self._stopping.is_set():
                raise _stopped(self.root)
            if isinstance(entry := observation.after, File):
                progress.files += 1
                progress.bytes += entry.size

        objects = BulkWriter(workspace.ledger.store)
        try:
            # Before a second attempt, the user may have mended what made the first one fail.
            workspace.settings.refresh()
            workspace.capture.configure(workspace.settings.current)
            with closing(objects):
                tree = workspace.capture.take_first_snapshot(objects, count)
                objects.flush()
            self.submit(lambda workspace: workspace.adopt_first_snapshot(tree)).result()
        except Exception as error:
            self._failed_at = time.monotonic()
            objects.release()  # The error keeps this frame alive.
            ready.set_exception(as_failure(error, f"take the first snapshot of {self.root}"))
        else:
            log.info(
                "first snapshot of %s: %d files in %.1f s", self.root, tree.files, time.monotonic() - started
            )
            ready.set_result(None)
            self.submit(WorkspaceWriter.save_stamps)

    def _audit(self, workspace: WorkspaceWriter) -> None:
        is_due, rest_s = workspace.auditing.is_due, _SHORTEST_AUDIT_REST_S
        while not self._stopping.is_set() and is_due.wait():
            self._scan_wanted.wait(rest_s)
            if self._stopping.is_set():
                return
            self._scan_wanted.clear()
            is_due.clear()
            scan, self._next_scan = self._next_scan, pending_future()
            started = time.thread_time()
            try:
                self.finish_scans()
            except Exception as error:
                # The turns stay unscanned, so the next scan tries again, and `audit` reports why it cannot.
                if not self._stopping.is_set():
                    as_failure(error, f"audit {self.root}")
            scan.set_result(None)
            rest_s = min(max(_SHORTEST_AUDIT_REST_S, (time.thread_time() - started) / _AUDIT_SHARE), _RETRY_S)

    def _poll(self, workspace: WorkspaceWriter) -> None:
        capture = workspace.capture
        while not self._stopping.wait(max(_SHORTEST_POLL_S, capture.sweep_cost_s / _POLL_SHARE)):
            if capture.has_tree and capture.needs_polling:
                capture.mark(capture.sweep())
                if capture.is_offline:
                    self.submit(WorkspaceWriter.tick)


def _published(job: Callable[[WorkspaceWriter], T], workspace: WorkspaceWriter) -> T:
    """Whoever waits for the job finds its effects in the view."""
    try:
        return job(workspace)
    finally:
        workspace.open_work = workspace.recorder.activity.copy()


def _try_again(workspace: WorkspaceWriter) -> None:
    """A tick alone would pass over what has not settled, and so seem to have worked."""
    workspace.catch_up()
    workspace.tick()


def pending_future() -> Future[Any]:
    """A future that many may wait for: one of them giving up does not cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def as_failure(error: Exception, doing: str) -> TurnbackError:
    """Logs `error`, and gives it the form in which a user can be told."""
    if isinstance(error, TurnbackError):
        log.warning("cannot %s: %s", doing, error)
        return error
    log.error("cannot %s", doing, exc_info=error)
    message = f"cannot {doing}: an internal error ({type(error).__name__})"
    return TurnbackError(
        ErrorKind.INTERNAL, message, "the daemon's log has the details; `turnback status` names it"
    )


def _stopped(root: str) -> TurnbackError:
    return TurnbackError(ErrorKind.NOT_READY, f"{root} is no longer being watched", "try again")
