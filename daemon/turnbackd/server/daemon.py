"""The daemon's life, from its first connection to its last checkpoint."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from turnback.paths import Locations
from turnback.protocol import VERSION
from turnbackd.maintenance.jobs import Maintenance
from turnbackd.maintenance.stored_workspace import open_through
from turnbackd.paths import AbsolutePath
from turnbackd.recording.shared import Shared
from turnbackd.server.events import Events
from turnbackd.server.request import Services
from turnbackd.server.server import Server
from turnbackd.server.state_guard import GuardedDisk, StateGuard
from turnbackd.server.supervisor import Supervisor
from turnbackd.storage.objects import ObjectStore
from turnbackd.storage.records import Logged, Record, format_time
from turnbackd.supervision import SupervisedThread
from turnbackd.tasks.manager import Tasks
from turnbackd.telemetry.destination import take_variables
from turnbackd.telemetry.export import Export
from turnbackd.workspace.registry import Registry

if TYPE_CHECKING:
    from turnbackd.server.upkeep import Upkeep

log = logging.getLogger(__name__)

# Reading and exporting run on these. There are enough that a few slow requests leave room for others.
_THREADS = 32
# The scheduler is loaded late, so that it does not slow down start-up and the first request.
_UPKEEP_DELAY_S = 5.0
_EXPORT_DELAY_S = 0.5
_STATE_CHECK_S = 1.0
_LAST_JOB_PATIENCE_S = 3.0


async def serve(locations: Locations, on_listening: Callable[[], None]) -> None:
    """The caller holds the daemon's lock."""
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    supervisor = Supervisor(os.environ)
    guard = StateGuard(locations)
    guard.own(locations.lock_file)
    disk, home = GuardedDisk(guard), Path.home()
    with closing(ObjectStore(locations.objects_file, disk)) as store:
        guard.own(locations.objects_file)
        shared = Shared(
            locations, home, Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config"), disk, store
        )
        events = Events(loop)

        def on_records(root: AbsolutePath, records: Sequence[Logged[Record]]) -> None:
            events.publish(root, records)
            telemetry.note(root, records)

        registry = Registry(shared, on_records)
        maintenance = Maintenance(shared, partial(open_through, registry), registry.remove_if_gone)
        tasks, telemetry = Tasks(registry), Export(registry, take_variables(os.environ))
        services = Services(shared, registry, events, maintenance, tasks, telemetry, format_time(time.time()))
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(signal_number, services.stopping.set)
        server = Server(services)
        await server.start()
        guard.last_steps.append(server.remove_short_folder)
        services.registry.resume()
        # A daemon that lives for moments, as in CI, must get to export too.
        upkeep_delay_s = _EXPORT_DELAY_S if telemetry.follow_settings().enabled else _UPKEEP_DELAY_S
        log.info("Turnback %s is listening, pid %d", VERSION, os.getpid())
        on_listening()
        supervisor.ready(loop)
        taking_up = loop.run_in_executor(None, services.tasks.take_up_all)
        services.threads.append(SupervisedThread("state guard", partial(_guard_state, guard, shared)))
        try:
            await _until_stopped(services, upkeep_delay_s)
        finally:
            guard.exit_if_lost()
            supervisor.stopping()
            server.stop_listening()
            await asyncio.to_thread(telemetry.stop)
            await asyncio.to_thread(maintenance.stop)
            await asyncio.to_thread(services.tasks.stop)
            await asyncio.to_thread(services.registry.stop)
            await taking_up
            await server.close_connections()
    log.info("stopped")


async def _until_stopped(services: Services, upkeep_delay_s: float) -> None:
    try:
        await asyncio.wait_for(services.stopping.wait(), upkeep_delay_s)
    except TimeoutError:
        upkeep = await asyncio.to_thread(_start_upkeep, services)
        await services.stopping.wait()
        await asyncio.to_thread(services.maintenance.stop)
        await asyncio.to_thread(services.telemetry.stop)
        await asyncio.to_thread(upkeep.stop)


def _start_upkeep(services: Services) -> "Upkeep":
    from turnbackd.server.upkeep import Upkeep

    upkeep = Upkeep(services.registry, services.maintenance, services.telemetry.send_due)
    services.threads.append(upkeep.thread)
    return upkeep


def _guard_state(guard: StateGuard, shared: Shared) -> None:
    while True:
        time.sleep(_STATE_CHECK_S)
        if guard.lost_file():
            # Let an undo that is under way finish its files: without the store it cannot be rolled back.
            shared.priority.wait_for_jobs(_LAST_JOB_PATIENCE_S)
            guard.exit_if_lost()
