"""What the daemon does on a schedule."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.schedulers import SchedulerNotRunningError
from apscheduler.schedulers.blocking import BlockingScheduler

from turnbackd.maintenance.jobs import Maintenance
from turnbackd.supervision import SupervisedThread
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker

_CHECK_S = 30
_REGISTRY_CHECK_S = 3
_TELEMETRY_S = 2


class Upkeep:
    def __init__(
        self, registry: Registry, maintenance: Maintenance, send_telemetry: Callable[[], None]
    ) -> None:
        self._registry = registry
        self._maintenance = maintenance
        self._send_telemetry = send_telemetry
        self._scanned_at: dict[Worker, float] = {}
        self._is_stopping = False
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        self._scheduler = self._new_scheduler()
        self.thread = SupervisedThread("scheduler", lambda: self._scheduler.start(), self._renew)

    def stop(self) -> None:
        self._is_stopping = True
        with suppress(SchedulerNotRunningError):
            self._scheduler.shutdown()

    def scan_those_due(self) -> None:
        now = time.time()
        self._scanned_at = {worker: self._scanned_at.get(worker, now) for worker in self._registry.workers()}
        for worker, scanned_at in self._scanned_at.items():
            workspace = worker.workspace
            if workspace and abs(now - scanned_at) >= workspace.settings.current.full_scan_minutes * 60:
                self._scanned_at[worker] = now
                worker.scan_everything()

    def _renew(self) -> None:
        if not self._is_stopping:
            self._scheduler = self._new_scheduler()

    def _new_scheduler(self) -> BlockingScheduler:
        # A laptop that slept through a job runs it once on waking.
        scheduler = BlockingScheduler(
            timezone="UTC", job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        scheduler.add_job(self.scan_those_due, "interval", seconds=_CHECK_S)
        scheduler.add_job(self._maintenance.tidy_after_start)
        scheduler.add_job(self._maintenance.collect_if_due, "interval", seconds=_CHECK_S)
        scheduler.add_job(self._registry.check_workers, "interval", seconds=_REGISTRY_CHECK_S)
        # A job of its own, since a look at a sleeping workspace's folder may hang.
        scheduler.add_job(self._registry.check_sleepers, "interval", seconds=_REGISTRY_CHECK_S)
        scheduler.add_job(
            self._send_telemetry, "interval", seconds=_TELEMETRY_S, next_run_time=datetime.now(UTC)
        )
        return scheduler
