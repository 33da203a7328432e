"""Retention, `pin`, `forget` and `fsck`. They run one at a time, on the caller's thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.maintenance import ForgetResult, FsckResult, GcResult, PinResult
from turnbackd.history.queries import History
from turnbackd.history.records import Forgotten, Pinned
from turnbackd.maintenance import forgetting
from turnbackd.maintenance.collector import Collector
from turnbackd.maintenance.policy import DAY_S
from turnbackd.maintenance.repair import check_store, repair_store
from turnbackd.maintenance.size_limit import TIGHT, SizeLimit
from turnbackd.maintenance.stored_workspace import Opener, RemoveIfGone, StoredWriter
from turnbackd.recording.shared import Shared
from turnbackd.supervision import as_failure

_ROUTINE_S = DAY_S / 4
# The first collection waits, so that it does not compete with the scans at start-up.
_FIRST_AFTER_S = 10 * 60
# How long to wait after a collection that left the store near its cap.
_AFTER_FUTILE_S = 60 * 60


class Maintenance:
    def __init__(self, shared: Shared, opener: Opener, remove_if_gone: RemoveIfGone) -> None:
        self.size_limit = SizeLimit(shared.locations, shared.disk, shared.store, shared.settings())
        # Why retention last failed, until it works again.
        self.failure: TurnbackError | None = None
        self._clock = shared.clock
        self._lock = threading.Lock()
        self._is_stopping = False
        self._collector = Collector(shared, opener, remove_if_gone, self.size_limit, self._stop_if_asked)
        self._collected_at = self._clock() - _ROUTINE_S + _FIRST_AFTER_S
        self._was_futile = False
        shared.store.admit, shared.store.admit_file = self.size_limit.admit, self.size_limit.admit_file
        shared.store.large.admit = self.size_limit.admit_large
        shared.store.spare.room = self.size_limit.room_for_spares

    def tidy_after_start(self) -> None:
        """Removes the spare copies of an earlier daemon, and any hard link that it left to be seen."""
        store = self._collector.shared.store
        # What fails here is done by the next collection.
        with suppress(TurnbackError), self._alone():
            store.spare.delete_unless(lambda name: True)
            if store.kept.visible_links().keys() - store.kept.loans.keys():
                self._collector.remove_stray_links()

    def collect_if_due(self) -> None:
        self.size_limit.shortage()  # Takes a changed cap, and others' use of the disk, into account.
        waited_s = abs(self._clock() - self._collected_at)
        is_pressing = self._is_tight() or self._collector.is_erasing
        if waited_s >= _ROUTINE_S or (is_pressing and (not self._was_futile or waited_s >= _AFTER_FUTILE_S)):
            try:
                self.collect()
            except Exception as error:
                self.failure = as_failure(error, "apply retention")
                # What stood in the way, such as a reader of the store, may soon be gone.
                self._was_futile &= self.failure.kind != ErrorKind.NOT_READY

    def collect(self, *, is_requested: bool = False) -> GcResult:
        with self._alone():
            self._collected_at, self._was_futile = self._clock(), True
            result = self._collector.collect(is_requested=is_requested)
            self.failure, self._was_futile = None, self._is_tight()
            return result

    def pin(self, directory: Path, named: str, *, pinned: bool) -> PinResult:
        """Waits for a collection, which may be about to drop that very turn."""
        with self._alone(), self._collector.open(directory) as stored:
            if stored.index.is_stale:
                stored.rebuild_index()

            def write(writer: StoredWriter) -> PinResult:
                with stored.index.reading() as database:
                    history = History(database)
                    turn = history.turn(named)
                    changed = history.is_pinned(turn.number) != pinned
                if changed:
                    writer.ledger.commit([Pinned(turn=turn.id, pinned=pinned)])
                return PinResult(turn=turn.id, pinned=pinned, changed=changed)

            return stored.write(write)

    def forget(self, directory: Path, wanted: Forgotten, *, dry_run: bool = False) -> ForgetResult:
        with self._alone():
            return forgetting.forget(self._collector, directory, wanted, dry_run=dry_run)

    def fsck(self, directory: Path | None = None, *, repair: bool = False) -> FsckResult:
        """Of all workspaces, unless one's folder is given."""
        with self._alone():
            directories = [directory] if directory else self._collector.directories()
            if repair:
                self._was_futile = False
                return repair_store(self._collector, directories)
            return check_store(self._collector, directories)[0]

    def stop(self) -> None:
        """Returns once the job under way has ended, at its next step."""
        self._is_stopping = True
        with self._lock:
            pass

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock:
            self._stop_if_asked()
            yield

    def _is_tight(self) -> bool:
        return self.size_limit.needed() > self.size_limit.cap * TIGHT

    def _stop_if_asked(self) -> None:
        if self._is_stopping:
            raise TurnbackError(ErrorKind.NOT_READY, "the daemon is stopping", "run the command again")
