"""All of the daemon's tasks: starting, stopping, taking up after a restart, and discarding. It blocks."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.tasks import TaskInfo, TaskRunParams
from turnbackd.checks.runner import end_marked
from turnbackd.checks.trust import toolchain_variables
from turnbackd.history.tasks import Task, TaskLog
from turnbackd.paths import AbsolutePath, without_symlinks
from turnbackd.recording.processes import is_alive
from turnbackd.tasks import worktree
from turnbackd.tasks.drafting import FINDINGS_GOAL, draft
from turnbackd.tasks.driver import Driver, Order
from turnbackd.tasks.reporting import cut_short, with_files
from turnbackd.tasks.review import Workers, review
from turnbackd.tasks.rounds import prompt_file
from turnbackd.tasks.saving import load, save
from turnbackd.text.secrets import redact
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker

log = logging.getLogger(__name__)

MAX_RUNNING = 8
_STOP_PATIENCE_S = 10


class Tasks:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._lock = threading.RLock()
        # By lineage.
        self._drivers: dict[str, Driver] = {}
        self._in_use: set[str] = set()

    @property
    def are_running(self) -> bool:
        return any(driver.thread.is_alive() for driver in list(self._drivers.values()))

    def driver_of(self, task: TaskInfo) -> Driver | None:
        """None unless it is running. Does not block."""
        driver = self._drivers.get(task.lineage_id)
        return driver if driver and driver.thread.is_alive() else None

    def start(self, origin: Worker, params: TaskRunParams) -> Task:
        workspace = origin.opened.result()
        if workspace.shared.is_worktree(origin.root):
            raise TurnbackError(
                ErrorKind.REFUSED, "this is a task's worktree", "start tasks in the project itself"
            )
        callers = params.environment or dict(os.environ)
        origin.run(lambda writer: writer.catch_up())
        if params.findings:
            origin.finish_scans()
        task, agent = draft(workspace, params, callers)

        def prepare(pause: Callable[[], None]) -> Worker:
            if task.info.worktree:
                contents = origin.run(worktree.contents_of)
                worktree.create(
                    workspace, contents, task.info.worktree.path, toolchain_variables(callers)[0], pause
                )
                self._registry.watch(task.info.root)
            return self.workers_of(origin, task.info).site

        timeout_s = params.timeout_s or workspace.settings.current.tasks.timeout_s
        goal = params.goal.strip() or FINDINGS_GOAL
        whole = redact(readable(goal)).text
        order = Order(goal, agent, agent.environment(callers), timeout_s, callers, prepare)
        with self._lock:
            self._drivers = {key: driver for key, driver in self._drivers.items() if driver.thread.is_alive()}
            self._require_a_free_slot(task.info)
            driver = self._drivers[task.info.lineage_id] = Driver(
                origin, save(origin, task, goal=whole if whole != task.info.goal else ""), order
            )
            driver.thread.start()
        return driver.task

    def workers_of(self, origin: Worker, task: TaskInfo) -> Workers:
        """The task's two workers. A worktree uses the checks and trust of the workspace that it came from."""
        if not task.worktree:
            return Workers(origin, origin)
        if task.worktree.status == "discarded":
            raise TurnbackError(ErrorKind.NOT_FOUND, f"the worktree of {task.id} has been discarded")
        site = self._registry.find(task.root)
        if site is None or site.root != task.root or not os.path.isdir(task.root):
            message = f"the worktree of {task.id} is gone, or is no longer watched"
            raise TurnbackError(ErrorKind.NOT_FOUND, message, f"`turnback task discard {task.id}` tidies up")
        site.ready.result()
        worktree_view = site.opened.result()
        worktree_view.origin = origin.opened.result()
        worktree_view.settings.trust(worktree_view.origin.trusted.settings)
        return Workers(origin, site)

    def cancel(self, origin: Worker, name: str | None) -> None:
        info = load(origin, name).info
        if (driver := self.driver_of(info)) is None:
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"{info.id} is not running")
        driver.stop("cancelled")
        driver.thread.join()

    @contextmanager
    def with_worktree(self, origin: Worker, name: str | None, *, only_looks: bool = False) -> Iterator[Task]:
        """Yields an ended task that has a worktree, and keeps other callers off it unless `only_looks`."""
        info = load(origin, name).info
        if not info.worktree:
            message = f"{info.id} has no worktree: its changes are in the workspace already"
            raise TurnbackError(
                ErrorKind.NOTHING_TO_DO, message, "`turnback task show` names the turns to undo"
            )
        with self._lock:
            if self.driver_of(info):
                hint = f"wait for it, or `turnback task cancel {info.id}`"
                raise TurnbackError(ErrorKind.NOT_READY, f"{info.id} is still running", hint)
            if info.lineage_id in self._in_use:
                raise TurnbackError(ErrorKind.NOT_READY, f"{info.id} is being applied or discarded")
            held = set() if only_looks else {info.lineage_id}
            self._in_use |= held
        try:
            yield load(origin, info.id)
        finally:
            self._in_use.difference_update(held)

    def discard(self, origin: Worker, name: str | None) -> None:
        """Removes a task's worktree. Its history stays until it expires, so nothing is lost."""
        with self.with_worktree(origin, name) as task:
            own = task.info.worktree
            assert own
            if own.status == "discarded":
                raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"{task.info.id} has been discarded already")
            task = self._with_final_files(origin, task)
            if (site := self._registry.find(task.info.root)) and site.root == task.info.root:
                self._registry.unwatch(site)
            repository = origin.opened.result().repository
            worktree.remove(repository, own.path, dict(os.environ))
            discarded = replace(own, status="discarded")
            save(origin, replace(task, info=replace(task.info, worktree=discarded)))

    def _with_final_files(self, origin: Worker, task: Task) -> Task:
        """The task with the files that its worktree holds, which nothing else will list once that is gone."""
        with suppress(TurnbackError):
            workers = self.workers_of(origin, task.info)
            return replace(task, info=with_files(task.info, review(workers, task.info).work.files))
        return task

    def take_up(self, origin: Worker) -> None:
        """Ends what an earlier daemon left running, and joins worktrees to their workspace again."""
        workspace = origin.opened.result()
        with self._lock:
            # Noted before the journal is read: a driver may save its verdict and end in between.
            running = {key for key, driver in self._drivers.items() if driver.thread.is_alive()}
            with workspace.reading_index() as database:
                idle = [task for task in TaskLog(database).open() if task.info.lineage_id not in running]
            for task in idle:
                if task.info.final_status is None:
                    leader = task.process.pid if task.process and is_alive(task.process) else None
                    end_marked(task.info.lineage_id, leader)
                    prompt_file(workspace, task.info).unlink(missing_ok=True)
                    save(origin, cut_short(task, "interrupted", []))
        for task in idle:
            with suppress(TurnbackError):
                self.workers_of(origin, self._follow_worktree(origin, task))

    def _follow_worktree(self, origin: Worker, task: Task) -> TaskInfo:
        """A worktree lies in the state folder, whose path may be another on a new machine."""
        info, workspace = task.info, origin.opened.result()
        if not (own := info.worktree) or not info.final_status or not workspace.repository:
            return info
        top = str(workspace.shared.locations.worktrees_dir / os.path.basename(own.path))
        if os.path.realpath(top) == os.path.realpath(own.path) or not os.path.isdir(top):
            return info
        root = without_symlinks(top + info.root.removeprefix(own.path))
        worktree.repair(workspace.repository, top, os.environ)
        if info.root in self._registry.roots.registrations:
            self._registry.move_history(AbsolutePath(info.root), root)
        return save(
            origin, replace(task, info=replace(info, root=root, worktree=replace(own, path=top)))
        ).info

    def take_up_all(self) -> None:
        for worker in self._registry.workers():
            try:
                self.take_up(worker)
            except TurnbackError as error:
                log.warning("the tasks of %s were not looked at: %s", worker.root, error)

    def stop(self) -> None:
        with self._lock:
            drivers = list(self._drivers.values())
        for driver in drivers:
            driver.stop("interrupted")
        for driver in drivers:
            driver.thread.join(_STOP_PATIENCE_S)

    def _require_a_free_slot(self, task: TaskInfo) -> None:
        if len(self._drivers) >= MAX_RUNNING:
            raise TurnbackError(ErrorKind.LIMIT, f"the limit of {MAX_RUNNING} running tasks is reached")
        for other in (driver.task.info for driver in self._drivers.values()):
            if other.root == task.root:
                hint = "`--worktree` gives a task files of its own"
                raise TurnbackError(ErrorKind.NOT_READY, f"{other.id} is at work in this workspace", hint)
