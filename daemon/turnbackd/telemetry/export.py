"""Sends what each workspace has journalled since its cursor. A cursor moves only once that has arrived."""

import logging
import os
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from turnback.protocol.base import Problem
from turnback.protocol.daemon import TelemetryStatus
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.queries import History
from turnbackd.history.timeline import Timeline
from turnbackd.maintenance.stored_workspace import open_to_read
from turnbackd.paths import AbsolutePath
from turnbackd.settings.model import Telemetry
from turnbackd.storage import codec
from turnbackd.storage.disk import trying_to
from turnbackd.storage.journal import JournalReader
from turnbackd.storage.records import Logged, Record, format_time, parse_time
from turnbackd.supervision import as_failure
from turnbackd.telemetry import cursor
from turnbackd.telemetry.destination import Destination, destination_of
from turnbackd.telemetry.sender import Sender
from turnbackd.workspace.registry import Registry

log = logging.getLogger(__name__)

_LONGEST_REST_S = 24
_SINCE_FILE = "telemetry-since"


@dataclass
class _Backlog:
    """The range of a workspace's records, by `seq`, that may not have been sent."""

    after: int = 0
    through: int = 0


class Export:
    def __init__(self, registry: Registry, environment: Mapping[str, str]) -> None:
        self._registry = registry
        self._shared = registry.shared
        self._environment = environment
        self._source = self._shared.settings()
        # Held for moments only, since workers take it too.
        self._lock = threading.Lock()
        self._backlogs: dict[AbsolutePath, _Backlog] = {}
        self._settings_lock = threading.Lock()
        # When the export was turned on; None while it is off.
        self._since: str | None = None
        self._seen_off_at = 0.0
        self._sender: Sender | None = None
        self._is_stopped = False
        self._failure: TurnbackError | None = None
        self._unreadable: dict[AbsolutePath, str] = {}
        self._rest_s, self._rests_until = 0.0, 0.0
        self._sent_at: str | None = None
        self._rejected = 0
        self._has_gap = False

    def note(self, root: AbsolutePath, records: Sequence[Logged[Record]]) -> None:
        """For a worker, which has just journalled these."""
        with self._lock:
            self._backlogs.setdefault(root, _Backlog(records[0].seq - 1)).through = records[-1].seq

    def follow_settings(self) -> Telemetry:
        """Notes when the export is turned on or off. For any thread but a worker."""
        with self._settings_lock:
            looked_at, before = time.time(), (self._source.current.telemetry, self._source.error)
            self._source.refresh()
            settings, file = self._source.current.telemetry, self._shared.locations.state_dir / _SINCE_FILE
            if (settings, self._source.error) != before:
                self._failure, self._rest_s, self._rests_until = None, 0, 0
                self._close_sender()
            if not settings.enabled:
                self._since, self._seen_off_at = None, looked_at
                with suppress(OSError):
                    if not self._source.error and file.exists():
                        self._shared.disk.remove(file)
            elif self._since is None:
                self._since = self._turned_on_at(file)
                with self._lock:
                    for root in list(self._registry.roots.registrations):
                        self._backlogs.setdefault(root, _Backlog())
            return settings

    def send_due(self) -> None:
        """For the scheduler."""
        settings, since = self.follow_settings(), self._since
        if not (since and self._backlogs) or time.monotonic() < self._rests_until:
            return
        destination, failure = self._destination(settings)
        for root in list(self._backlogs):
            try:
                # After a failure the others are still read, so that `status` knows the whole backlog.
                while self._send_batch(root, settings, since, None if failure else destination):
                    pass
            except Exception as error:
                failure = error if isinstance(error, TurnbackError) else as_failure(error, "export spans")
        if self._is_stopped or settings != self._source.current.telemetry:
            return
        if str(failure) != str(self._failure):
            log.info("telemetry: %s", failure or "sending again")
        self._failure = failure
        self._rest_s = min(self._rest_s * 2 or 1, _LONGEST_REST_S) if failure else 0
        self._rests_until = time.monotonic() + self._rest_s

    def status(self) -> tuple[TelemetryStatus | None, list[Problem]]:
        settings = self.follow_settings()
        if (since := self._since) is None:
            return None, []
        destination, unusable = self._destination(settings)
        with self._lock:
            # One that has not been read since start-up counts as 1, so that 0 always means "all sent".
            backlog = sum(max(each.through - each.after, 1) for each in self._backlogs.values())
        faults = [
            (f"telemetry is not being sent: {error.message}", "; ".join(error.hints))
            for error in filter(None, [unusable or self._failure])
        ]
        for root, error in list(self._unreadable.items()):
            faults.append((f"telemetry of {root} is not being sent: {error}", "run `turnback fsck`"))
        if self._rejected:
            message = f"telemetry lacks spans that the collector rejected: {self._rejected:,}"
            faults.append((message, "the collector's log may say why"))
        if self._has_gap:
            faults.append(("telemetry lacks history that expired before it could be sent", ""))
        status = TelemetryStatus(
            endpoint=destination.shown if destination else None,
            since=since,
            backlog=backlog,
            last_sent_at=self._sent_at,
        )
        return status, [Problem(kind="telemetry", message=message, hint=hint) for message, hint in faults]

    def stop(self) -> None:
        self._is_stopped = True
        self.follow_settings()
        with self._settings_lock:
            self._close_sender()

    def _turned_on_at(self, file: Path) -> str:
        """When the user saved their settings, which may be long before the daemon looks at them."""
        with suppress(OSError, ValueError):
            return format_time(parse_time(file.read_text().strip()))
        saved_at, config = time.time(), self._shared.locations.config_file
        with suppress(OSError):
            saved_at = min(saved_at, max(os.lstat(config).st_ctime, os.stat(config).st_ctime))
        since = format_time(max(saved_at, self._seen_off_at))
        try:
            self._shared.disk.replace_durably(file, f"{since}\n".encode())
        except OSError as error:
            log.warning("the start of telemetry was not noted: %s", error)
        return since

    def _destination(self, settings: Telemetry) -> tuple[Destination | None, TurnbackError | None]:
        if self._source.error:  # The last good settings may allow what the user has just tried to stop.
            return None, TurnbackError(ErrorKind.BAD_CONFIG, "your settings have an error", "correct it")
        try:
            return destination_of(settings, self._environment), None
        except TurnbackError as error:
            return None, error

    def _send_batch(
        self, root: AbsolutePath, settings: Telemetry, since: str, destination: Destination | None
    ) -> bool:
        """Returns whether to go on with this workspace."""
        directory, backlog = self._registry.directory_of(root), self._backlogs[root]
        noted_through = backlog.through
        try:
            with self._reading(directory) as opened:
                if opened is None:
                    self._drop_backlog(root, noted_through)
                    return False
                start, head = cursor.load(directory, since), opened[0].head.seq
                batch = cursor.next_batch(start, *opened, root, str(self._shared.home), settings)
        except Exception as error:  # One workspace's fault must not hold up the others.
            if root not in self._unreadable:
                is_known = isinstance(error, TurnbackError)
                self._unreadable[root] = str(error if is_known else as_failure(error, "read the journal"))
            return False
        self._unreadable.pop(root, None)
        with self._lock:
            backlog.after = batch.start.seq
            backlog.through = head if backlog.through == noted_through else backlog.through
        if batch.spans:
            if not (sender := self._sender_for(settings, destination)):
                return False
            self._rejected += sender.deliver(batch.spans)
            self._sent_at = format_time(time.time())
        self._has_gap |= batch.has_gap
        if batch.end != start:
            with trying_to("note how far telemetry is sent"), suppress(FileNotFoundError):  # It has moved.
                self._shared.disk.replace_durably(directory / cursor.FILE_NAME, codec.encode(batch.end))
        backlog.after = batch.end.seq
        if batch.is_last:
            self._drop_backlog(root, head)
        return not batch.is_last and bool(batch.spans)

    def _drop_backlog(self, root: AbsolutePath, through: int) -> None:
        """Unless more has been journalled since `through`."""
        self._unreadable.pop(root, None)
        with self._lock:
            if self._backlogs[root].through <= through:
                del self._backlogs[root]

    @contextmanager
    def _reading(self, directory: Path) -> Iterator[tuple[JournalReader, Timeline] | None]:
        with open_to_read(self._registry, directory) as opened:
            if opened is None:
                yield None
            else:
                journal, index = opened
                with index.reading() as database:
                    yield journal, Timeline(History(database), self._shared.store)

    def _sender_for(self, settings: Telemetry, destination: Destination | None) -> Sender | None:
        """None once the settings have changed, so that turning it off takes effect within a long backlog."""
        self.follow_settings()
        with self._settings_lock:
            has_changed = self._source.error or settings != self._source.current.telemetry
            if destination is None or self._is_stopped or has_changed:
                return None
            if not (self._sender and self._sender.is_usable):
                self._sender = Sender(destination)
            return self._sender

    def _close_sender(self) -> None:
        if self._sender:
            self._sender.close()
        self._sender = None
