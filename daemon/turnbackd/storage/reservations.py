"""Keeps the collector off content that a writer has stored, or found stored, and no record names yet."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reservation:
    """Lasts while anyone refers to it. Add a digest before asking the store whether it has it."""

    def __init__(self) -> None:
        self.digests: set[bytes] = set()


class Reservations:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._alive: weakref.WeakSet[Reservation] = weakref.WeakSet()
        self._during_collection: list[Reservation] | None = None

    def new(self) -> Reservation:
        reservation = Reservation()
        with self._lock:
            self._alive.add(reservation)
            if self._during_collection is not None:
                self._during_collection.append(reservation)
        return reservation

    @contextmanager
    def collecting(self) -> Iterator[Callable[[bytes], bool]]:
        """Gives `is_reserved`. Enter it before reading any journal, and one collection at a time.

        Reservations that end meanwhile still count: their record may have come after its journal was read.
        """
        with self._lock:
            reservations = self._during_collection = list(self._alive)
        try:
            yield lambda digest: any(digest in reservation.digests for reservation in reservations)
        finally:
            with self._lock:
                self._during_collection = None
