"""Lets work that someone waits for go ahead of work that nobody does.

Each system call gives up the interpreter lock, and beside a thread that only computes, getting it back takes
a whole switch interval. A job of a thousand calls would then take seconds.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Background work goes on by a step at least this often.
_LONGEST_WAIT_S = 1.0


class JobPriority:
    def __init__(self) -> None:
        self._jobs = 0
        self._changed = threading.Condition()

    @contextmanager
    def running_job(self) -> Iterator[None]:
        with self._changed:
            self._jobs += 1
        try:
            yield
        finally:
            with self._changed:
                self._jobs -= 1
                self._changed.notify_all()

    def wait_for_jobs(self) -> None:
        """Call it between the steps of background work, holding no lock that a job needs."""
        if self._jobs:
            with self._changed:
                self._changed.wait_for(lambda: not self._jobs, _LONGEST_WAIT_S)
