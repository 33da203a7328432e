"""The slow work beside a worker: the first snapshot, polling, the audit's scans, and spare copies."""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import ROOT, AbsolutePath
from turnbackd.storage.bulk import BulkWriter
from turnbackd.storage.entries import File
from turnbackd.supervision import SupervisedThread, as_failure
from turnbackd.watching.scan import Observation
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)

Submit = Callable[[Callable[[WorkspaceWriter], Any]], Future[Any]]

# Where no events come, sweeping for changes may take this share of a core.
_POLL_SHARE = 0.01
_SHORTEST_POLL_S = 1.0
# The audit's scans of an open turn rest in between, so as to take this share at most.
_AUDIT_SHARE = 0.2
_SHORTEST_AUDIT_REST_S = 0.5
_LONGEST_AUDIT_REST_S = 5.0
_COPIER_REST_S = 1.0
# Large files are listed on the worker, in slices so short that no hook notices.
_LISTING_SLICE_S = 0.03
# Between commands, spare copies follow the user's own changes and deletions this often.
_REFRESH_S = 60.0


@dataclass
class Progress:
    files: int = 0
    bytes: int = 0


class Background:
    """Touches only the thread-safe parts of the writer, and submits its writes as jobs to the worker."""

    def __init__(self, writer: WorkspaceWriter, submit: Submit, stopping: threading.Event) -> None:
        self._writer = writer
        self._submit = submit
        self._stopping = stopping
        self._scan_wanted = threading.Event()
        self._next_scan: Future[None] = pending_future()
        self.threads = [
            SupervisedThread("poller", self._poll, lambda: writer.capture.mark([ROOT])),
            SupervisedThread("audit", self._audit, writer.auditing.is_due.set),
            SupervisedThread("copier", self._copy_large_files, lambda: None),
        ]

    def take_first_snapshot(self, progress: Progress) -> None:
        writer, started = self._writer, time.monotonic()

        def count(observation: Observation) -> None:
            self._raise_if_stopping()
            if isinstance(entry := observation.after, File):
                progress.files += 1
                progress.bytes += entry.size

        objects = BulkWriter(writer.store, writer.directory)
        try:
            # This may be a second attempt, after the user has corrected the settings.
            writer.settings.refresh()
            writer.capture.configure(writer.settings.current)
            with closing(objects):
                tree = writer.capture.take_first_snapshot(objects, count)
                objects.flush()
            self._submit(lambda writer: writer.adopt_first_snapshot(tree)).result()
        except BaseException:
            objects.release()  # The exception would keep `objects` alive, and with it its reservations.
            raise
        seconds = time.monotonic() - started
        log.info("first snapshot of %s: %d files in %.1f s", writer.root, tree.files, seconds)

    def scan_everything(self) -> None:
        """Finds what events have missed. Runs on the caller's thread."""
        capture = self._writer.capture
        if capture.has_tree:
            capture.mark(capture.sweep(everything=True))
            self._submit(WorkspaceWriter.save_stamps)

    def finish_scans(self, *, whole: bool = True) -> None:
        """Applies the audit's rules to all recorded changes. Runs on the caller's thread."""

        def pause() -> None:
            self._raise_if_stopping()
            self._writer.shared.priority.wait_for_jobs()

        if self._writer.capture.has_tree:
            self._writer.auditing.scan(
                lambda job: self._submit(lambda writer: job(writer.findings)).result(), pause, whole=whole
            )

    def scan_soon(self) -> Future[None]:
        """Starts the audit's next scan without its usual pause. The future is done when that scan is."""
        scan = self._next_scan
        self._scan_wanted.set()
        self._writer.auditing.is_due.set()
        return scan

    def join(self) -> None:
        self.scan_soon()
        for thread in self.threads:
            thread.join()

    def _raise_if_stopping(self) -> None:
        if self._stopping.is_set():
            raise stopped(self._writer.root)

    def _audit(self) -> None:
        is_due, rest_s = self._writer.auditing.is_due, _SHORTEST_AUDIT_REST_S
        while not self._stopping.is_set() and is_due.wait():
            self._scan_wanted.wait(rest_s)
            if self._stopping.is_set():
                return
            self._scan_wanted.clear()
            is_due.clear()
            scan, self._next_scan = self._next_scan, pending_future()
            started = time.thread_time()
            try:
                self.finish_scans(whole=False)
            except TurnbackError as error:
                # The turns stay unscanned, so the next scan tries again, and `audit` reports why it cannot.
                if not self._stopping.is_set():
                    as_failure(error, f"audit {self._writer.root}")
            finally:
                scan.set_result(None)
            rest_s = (time.thread_time() - started) / _AUDIT_SHARE
            rest_s = min(max(_SHORTEST_AUDIT_REST_S, rest_s), _LONGEST_AUDIT_REST_S)

    def _copy_large_files(self) -> None:
        writer, large = self._writer, self._writer.recorder.holds.large
        refreshed_at = time.monotonic()

        def pause() -> None:
            self._raise_if_stopping()
            writer.shared.priority.wait_for_jobs()

        while not self._stopping.wait(_COPIER_REST_S):
            with suppress(TurnbackError):  # The workspace has stopped.
                writer.store.large.copy_loans(owner=writer.root)
                is_stale = large.uncopied and time.monotonic() - refreshed_at > _REFRESH_S
                while writer.capture.has_tree and (is_stale or large.needs_listing):
                    pause()
                    self._submit(
                        lambda _: large.refresh_if_idle(time.monotonic() + _LISTING_SLICE_S)
                    ).result()
                    is_stale, refreshed_at = False, time.monotonic()
                large.copy(pause=pause)

    def _poll(self) -> None:
        capture = self._writer.capture
        while not self._stopping.wait(max(_SHORTEST_POLL_S, capture.sweep_cost_s / _POLL_SHARE)):
            if capture.has_tree and capture.needs_polling:
                capture.mark(capture.sweep())
                if capture.is_offline:
                    self._submit(WorkspaceWriter.tick)


def pending_future() -> Future[Any]:
    """A future that many may wait for: one of them giving up does not cancel it."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def stopped(root: AbsolutePath) -> TurnbackError:
    return TurnbackError(ErrorKind.NOT_READY, f"{root} is no longer being watched", "try again")
