"""Writes a workspace's record in the order that a crash cannot break: objects, journal, index."""

import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from turnback.protocol.errors import TurnbackError
from turnbackd.storage.disk import Disk
from turnbackd.storage.index import Index, Tables
from turnbackd.storage.journal import Journal, encode_record
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.storage.records import Logged, Record, format_time

log = logging.getLogger(__name__)

Listener = Callable[[Sequence[Logged[Record]]], None]
R = TypeVar("R", bound=Record)


class Ledger:
    """Only the workspace's worker writes. Any thread may read `journal`, `index` and `store`."""

    def __init__(
        self,
        directory: Path,
        disk: Disk,
        store: ObjectStore,
        tables: Sequence[Tables],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.disk = disk
        self.store = store
        self.clock = clock
        self.objects = ObjectWriter(store, directory)
        self.journal = Journal(directory / "journal", disk)
        self.index = Index(directory / "index.db", disk, self.journal, tables)
        # Called on the worker with records that have become durable. They must be quick.
        self.listeners: list[Listener] = []
        self._pending: list[Logged[Record]] = []

    @property
    def next_seq(self) -> int:
        return self.journal.head.seq + len(self._pending) + 1

    @property
    def pending_count(self) -> int:
        return len(self._pending)

    def add(self, record: R) -> Logged[R]:
        """Notes something that has happened. It stays pending through failures until a `flush` succeeds."""
        # Once pending, a record that cannot be encoded would make every later flush fail.
        encode_record(record)
        logged = Logged(self.next_seq, format_time(self.clock()), record)
        self._pending.append(logged)
        return logged

    def flush(self) -> None:
        self.objects.flush()
        if self._pending:
            self.journal.append(self._pending)
            records, self._pending = self._pending, []
            self._publish(records)

    def commit(self, records: Sequence[Record]) -> None:
        """Makes all of `records` durable, from `next_seq` on. If it raises, none of them ever happened."""
        self.flush()
        at = format_time(self.clock())
        self.commit_logged([Logged(seq, at, each) for seq, each in enumerate(records, start=self.next_seq)])

    def commit_logged(self, records: Sequence[Logged[Record]]) -> None:
        """Like `commit`, for records that have their numbers and times already. Nothing may be pending."""
        self.journal.append(records, atomic=True)
        self._publish(records)

    def settle(self) -> None:
        """Flushes, and ends the reservations on content. Call it only between two jobs of the worker."""
        self.flush()
        self.objects.release()

    def close(self) -> None:
        self.objects.release()
        self.index.close()

    def _publish(self, records: Sequence[Logged[Record]]) -> None:
        # The records are durable now, so a failure here must not reach the caller.
        try:
            self.index.extend(records)
        except TurnbackError as error:
            log.warning("the index is behind the journal: %s", error)
        for listener in self.listeners:
            try:
                listener(records)
            except Exception:
                log.exception("a listener failed")
