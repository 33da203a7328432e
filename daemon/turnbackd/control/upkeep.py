"""What the daemon does on a schedule."""

import logging
import time

from apscheduler.schedulers.background import BackgroundScheduler

from turnbackd.maintenance.jobs import Maintenance
from turnbackd.workspace.threads.registry import Registry
from turnbackd.workspace.threads.worker import Worker

_CHECK_S = 30


class Upkeep:
    def __init__(self, registry: Registry, maintenance: Maintenance) -> None:
        self._registry = registry
        self._scanned_at: dict[Worker, float] = {}
        logging.getLogger("apscheduler").setLevel(logging.ERROR)
        # A laptop that slept through a job runs it once on waking.
        self.scheduler = BackgroundScheduler(
            timezone="UTC", job_defaults={"coalesce": True, "misfire_grace_time": None}
        )
        self.scheduler.add_job(self.scan_those_due, "interval", seconds=_CHECK_S)
        self.scheduler.add_job(maintenance.collect_if_due, "interval", seconds=_CHECK_S)

    def start(self) -> None:
        self.scheduler.start()

    def stop(self) -> None:
        self.scheduler.shutdown()

    def scan_those_due(self) -> None:
        now = time.time()
        self._scanned_at = {worker: self._scanned_at.get(worker, now) for worker in self._registry.workers()}
        for worker, scanned_at in self._scanned_at.items():
            workspace = worker.workspace
            if workspace and abs(now - scanned_at) >= workspace.settings.current.full_scan_minutes * 60:
                self._scanned_at[worker] = now
                worker.scan_everything()
