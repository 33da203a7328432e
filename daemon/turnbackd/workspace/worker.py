"""The thread that is the only writer of a workspace. Everyone else has its view, and submits jobs."""

import ctypes
import logging
import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import ROOT, AbsolutePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.supervision import SupervisedThread, as_failure
from turnbackd.workspace.background import Background, Progress, pending_future, stopped
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)

T = TypeVar("T")
Job = Callable[[WorkspaceWriter], T]
OpenWorkspace = Callable[[Callable[[], None]], WorkspaceWriter]

_RETRY_S = 5.0
_TOO_LARGE_S = 10 * 60


class Worker:
    def __init__(self, root: AbsolutePath, open_workspace: OpenWorkspace) -> None:
        """`open_workspace` is given the function that wakes this worker."""
        self.root = root
        self.started_at = self.used_at = time.monotonic()
        # Requests, subscribers, tasks and maintenance. While there is one, the workspace does not sleep.
        self.users: set[object] = set()
        self.opened: Future[WorkspaceView] = pending_future()
        # Done once the workspace is protected: its first snapshot is durable, or it has resumed.
        self.ready: Future[None] = pending_future()
        self.progress = Progress()
        # Why capturing in the background last failed, until it works again.
        self.failure: TurnbackError | None = None
        self._jobs: queue.SimpleQueue[tuple[Job[Any], Future[Any]] | None] = queue.SimpleQueue()
        self._stopping = threading.Event()
        self._accepting = threading.Lock()
        self._is_closed = False
        self._failed_at = -math.inf
        self._tick_at: float | None = None
        self._snapshots: list[threading.Thread] = []
        self._thread = threading.Thread(target=self._main, args=(open_workspace,), name="worker", daemon=True)
        self._thread.start()

    @property
    def workspace(self) -> WorkspaceView | None:
        """None while it is being opened, and if that failed."""
        return self.opened.result() if self.opened.done() and not self.opened.exception() else None

    @property
    def failed_to_open(self) -> bool:
        return self.opened.done() and self.opened.exception() is not None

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

    @property
    def thread_failures(self) -> list[TurnbackError]:
        """The failures of its background threads, where those keep failing."""
        if (workspace := self.workspace) is None:
            return []
        threads: list[SupervisedThread] = [*self._background.threads, *workspace.captured.source.threads]
        return [failure for thread in threads if (failure := thread.failure)]

    def submit(self, job: Job[T]) -> Future[T]:
        """Queues a job. Jobs run in order, and one that is cancelled before it starts is skipped."""
        future: Future[T] = Future()
        with self._accepting:
            if self._is_closed:
                future.set_exception(self.opened.exception() or stopped(self.root))
            else:
                self._jobs.put((job, future))
        return future

    def run(self, job: Job[T]) -> T:
        return self.submit(job).result()

    def catch_up(self, writer: WorkspaceWriter) -> None:
        """A job that records pending changes. If it fails, `failure` says why."""
        self._noting_failure(writer, WorkspaceWriter.catch_up)

    def retry_first_snapshot(self) -> None:
        if self.workspace and self.ready.done() and self.ready.exception():
            self.ready = pending_future()
            self._start_first_snapshot()

    def scan_everything(self) -> None:
        try:
            self._opened_background().scan_everything()
        except Exception as error:
            self.failure = as_failure(error, f"scan {self.root}")
            self._wake()

    def finish_scans(self) -> None:
        self._opened_background().finish_scans()

    def scan_soon(self) -> Future[None]:
        return self._opened_background().scan_soon()

    def stop(self, last_job: Job[object]) -> None:
        """Returns once `last_job` has run, and everything is closed."""

        def finish(writer: WorkspaceWriter) -> None:
            self._refuse_jobs()
            last_job(writer)

        self._stopping.set()
        finished = self.submit(finish)
        self._thread.join()
        if self.workspace and (error := finished.exception()):
            log.warning("the last checkpoint of %s failed: %s", self.root, error)

    def _opened_background(self) -> Background:
        self.opened.result()
        return self._background

    def _main(self, open_workspace: OpenWorkspace) -> None:
        try:
            writer = self._open(open_workspace)
        except BaseException as error:
            self.opened.set_exception(failure := as_failure(error, f"open {self.root}"))
            self.ready.set_exception(failure)
            self._refuse_jobs()
            return
        self.opened.set_result(writer)
        if writer.capture.has_tree:
            self.catch_up(writer)
            self.ready.set_result(None)
        else:
            self._start_first_snapshot()
        while not self._is_closed:
            try:
                self._step(writer)
            except BaseException as error:
                self.failure = as_failure(error, f"keep the worker of {self.root} running")
                time.sleep(0.1)
        self._background.join()
        for snapshot in self._snapshots:
            snapshot.join()
        writer.close()

    def _open(self, open_workspace: OpenWorkspace) -> WorkspaceWriter:
        writer = open_workspace(self._wake)
        try:
            _run(WorkspaceWriter.resume, writer)
            self._background = Background(writer, self.submit, self._stopping)
        except BaseException:
            writer.close()
            raise
        return writer

    def _step(self, writer: WorkspaceWriter) -> None:
        now = time.monotonic()
        if self._tick_at is not None and now >= self._tick_at:
            self._tick_at = None
            self._noting_failure(writer, _try_again if self.failure else WorkspaceWriter.tick)
            return
        if (delay := _RETRY_S if self.failure else writer.next_tick_s()) is not None:
            self._tick_at = min(self._tick_at or now + delay, now + delay)
        try:
            queued = self._jobs.get(timeout=None if self._tick_at is None else self._tick_at - now)
        except queue.Empty:
            return
        if queued and queued[1].set_running_or_notify_cancel():
            job, future = queued
            try:
                with writer.shared.priority.running_job():
                    future.set_result(_run(job, writer))
            except BaseException as error:
                future.set_exception(
                    error if isinstance(error, Exception) else as_failure(error, "run a job")
                )

    def _noting_failure(self, writer: WorkspaceWriter, job: Job[None]) -> None:
        try:
            _run(job, writer)
            self.failure = None
        except BaseException as error:
            if self.failure is None:
                self.failure = as_failure(error, f"capture {self.root}")
            elif isinstance(error, TurnbackError):
                self.failure = error  # The latest cause is shown, and only the first is logged.
            if not isinstance(error, TurnbackError):
                # It is not known how far the capture got, so scan everything again.
                writer.capture.mark([ROOT])

    def _wake(self) -> None:
        self._jobs.put(None)

    def _refuse_jobs(self) -> None:
        with self._accepting:
            self._is_closed = True
        while not self._jobs.empty():
            if (queued := self._jobs.get()) and queued[1].set_running_or_notify_cancel():
                queued[1].set_exception(self.opened.exception() or stopped(self.root))

    def _start_first_snapshot(self) -> None:
        ready, self.progress = self.ready, Progress()

        def take() -> None:
            try:
                self._background.take_first_snapshot(self.progress)
            except BaseException as error:
                self._failed_at = time.monotonic()
                ready.set_exception(as_failure(error, f"take the first snapshot of {self.root}"))
            else:
                ready.set_result(None)
                self.submit(WorkspaceWriter.save_stamps).add_done_callback(lambda _: _return_free_memory())

        snapshot = threading.Thread(target=take, name="first snapshot", daemon=True)
        snapshot.start()
        self._snapshots.append(snapshot)


def _run(job: Job[T], writer: WorkspaceWriter) -> T:
    """Runs a job, and then updates the view, so that whoever waits for the job sees its effects."""
    try:
        return job(writer)
    finally:
        writer.open_work = writer.recorder.activity.copy()


def _return_free_memory() -> None:
    """glibc would keep a first snapshot's buffers for good."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _try_again(writer: WorkspaceWriter) -> None:
    """Retries a failed capture. A tick alone skips files that are changing, and could seem to succeed."""
    writer.catch_up()
    writer.tick()
