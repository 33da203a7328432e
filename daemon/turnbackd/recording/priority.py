"""Lets work that someone waits for go ahead of work that nobody does.

Each system call gives up the interpreter lock, and beside a thread that only computes, getting it back takes
a whole switch interval. A job of a thousand calls would then take seconds.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Background work waits at most this long before its next step.
_LONGEST_WAIT_S = 1.0
# Background work does not wait for a job older than this, which may be hanging on a mount.
_LONGEST_JOB_S = 10.0


class JobPriority:
    def __init__(self) -> None:
        # When the job of each thread began.
        self._jobs: dict[int, float] = {}
        self._changed = threading.Condition()

    @contextmanager
    def running_job(self) -> Iterator[None]:
        with self._changed:
            self._jobs[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                del self._jobs[threading.get_ident()]
                self._changed.notify_all()

    def wait_for_jobs(self, patience_s: float = _LONGEST_WAIT_S) -> None:
        """Call it between the steps of background work, holding no lock that a job needs."""
        if self._jobs:
            with self._changed:
                recent = time.monotonic() - _LONGEST_JOB_S
                self._changed.wait_for(lambda: max(self._jobs.values(), default=recent) <= recent, patience_s)
