"""Watching over work: threads that start again when they fail, heartbeats, and failures as users are told."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import psutil

from turnback.protocol.errors import ErrorKind, TurnbackError

log = logging.getLogger(__name__)

# What a question about a process may raise. On macOS psutil lets a SystemError through for some.
PROCESS_ERRORS = (psutil.Error, SystemError)
_FIRST_REST_S = 0.1
_LONGEST_REST_S = 5.0
# A thread that has run this long since it last failed has recovered.
_RECOVERED_S = 20.0


class SupervisedThread:
    def __init__(
        self, name: str, work: Callable[[], object], recover: Callable[[], object] = lambda: None
    ) -> None:
        """Runs `work` until it returns. `recover` makes up for whatever a failure may have missed."""
        self._name = name
        self._failures = 0
        self._latest: tuple[float, TurnbackError] | None = None
        self._ending = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(work, recover), name=name, daemon=True)
        self._thread.start()

    @property
    def failure(self) -> TurnbackError | None:
        """Set while starting it again does not help."""
        return self._recent_failure() if self._failures > 1 else None

    def join(self) -> None:
        """The caller has told `work` to return."""
        self._ending.set()
        self._thread.join()

    def _recent_failure(self) -> TurnbackError | None:
        latest = self._latest
        return latest[1] if latest and time.monotonic() - latest[0] < _RECOVERED_S else None

    def _run(self, work: Callable[[], object], recover: Callable[[], object]) -> None:
        while True:
            try:
                if self._failures:
                    recover()
                work()
                return
            except BaseException as error:
                self._failures = self._failures + 1 if self._recent_failure() else 1
                self._latest = time.monotonic(), as_failure(error, f"keep the {self._name} running")
            if self._ending.wait(min(_FIRST_REST_S * self._failures**2, _LONGEST_REST_S)):
                return


async def ends_within(work: asyncio.Future[Any], seconds: float) -> bool:
    """Unlike `asyncio.wait_for`, it leaves the work running."""
    done, _ = await asyncio.wait([work], timeout=seconds)
    return bool(done)


async def heartbeats(work: asyncio.Future[Any], interval_s: float) -> AsyncIterator[float]:
    """Yields the seconds waited so far, at each interval, until the work has ended."""
    began = time.monotonic()
    while not await ends_within(work, interval_s):
        yield time.monotonic() - began


def as_failure(error: BaseException, doing: str) -> TurnbackError:
    """Logs `error`, and gives it the form in which a user can be told."""
    if isinstance(error, TurnbackError):
        log.warning("cannot %s: %s", doing, error)
        return error
    log.error("cannot %s", doing, exc_info=error)
    message = f"cannot {doing}: an internal error ({type(error).__name__})"
    return TurnbackError(
        ErrorKind.INTERNAL, message, "the daemon's log has the details; `turnback status` names it"
    )
