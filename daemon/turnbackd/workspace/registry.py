"""The workers of all workspaces: found by path, started, put to sleep and woken."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.repository import Repository, is_linked_worktree, project_root
from turnbackd.paths import AbsolutePath, workspace_path
from turnbackd.recording.shared import Shared
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.journal import Journal
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.folder_identity import identity_of
from turnbackd.watching.names import real_path
from turnbackd.watching.saved_tree import CACHE_NAME
from turnbackd.watching.volumes import mount_point
from turnbackd.workspace import registrations
from turnbackd.workspace.moving import append_history, is_appended
from turnbackd.workspace.opening import are_siblings, inherit_trust, note_lost_history
from turnbackd.workspace.registrations import Fingerprints, Registration
from turnbackd.workspace.roots import Roots
from turnbackd.workspace.sleep import MOST_AWAKE_FOR_AGENTS, due_to_sleep, is_deleted, may_sleep
from turnbackd.workspace.worker import Job, Worker
from turnbackd.workspace.writer import TABLES, WorkspaceWriter

log = logging.getLogger(__name__)

MAX_WORKSPACES = 256
_WAKING_S = 3.0

# Called on a workspace's worker with its root, and records that have become durable.
OnRecords = Callable[[AbsolutePath, Sequence[Logged[Record]]], None]


class Registry:
    """For any thread. Whatever takes a path touches the disk, so keep that off the event loop.

    The lock is never held while a user's folder is looked at, since that may hang.
    """

    def __init__(self, shared: Shared, on_records: OnRecords) -> None:
        self.shared = shared
        self.roots = Roots(shared)
        self._on_records = on_records
        self._workers: dict[AbsolutePath, Worker] = {}
        self._lock = threading.RLock()
        self._is_stopped = False
        # Held while maintenance has that folder's journal open in place of a worker.
        self._journal_locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)

    def resume(self) -> None:
        self.roots.load()
        for each in list(self.roots.registrations.values()):
            if each.joining:
                with suppress(TurnbackError):
                    self._finish_joining(each, each.joining)
        were_awake = [each for each in self.roots.watched() if each.asleep_with is None]
        for each in were_awake:
            if not each.requested or len(self._workers) < MOST_AWAKE_FOR_AGENTS:
                self._start(each)
        if len(self._workers) < len(were_awake):
            # Hundreds may be gone, and waking them all at once would use up the user's inotify instances.
            threading.Thread(target=self.check_sleepers, name="resume", daemon=True).start()

    def sleeping(self) -> list[Registration]:
        return [each for each in self.roots.watched() if each.root not in self._workers]

    def workers(self) -> list[Worker]:
        return list(self._workers.values())

    def directory_of(self, root: AbsolutePath) -> Path:
        return registrations.directory_of(root, self.shared)

    def find(self, path: str) -> Worker | None:
        """The worker of the innermost workspace that holds `path`, which need not exist."""
        for directory in self.roots.possible_for(path):
            if self.roots.is_watched(directory) and (worker := self._awake(directory)):
                return self._with_journal(worker)
            if old_root := self.roots.moved_from(directory):
                return self.move_history(old_root, directory)
            if is_linked_worktree(directory):
                break
        if moved := self.roots.moved_to_another_volume(path):
            return self.move_history(*moved)
        return None

    def awake_at(self, path: str) -> Worker | None:
        """For the event loop: `find` for an exact root, where that needs no waiting and no user's disk."""
        root = AbsolutePath(path)
        if root not in self._workers or not self._lock.acquire(blocking=False):
            return None
        try:
            workspace = worker.workspace if (worker := self._workers.get(root)) else None
            # Between turns the path is resolved anew: it may be a symlink now, to where the project went.
            is_busy = workspace and workspace.open_work.turns and workspace.captured.tree.root
            return self._awake(root) if is_busy and workspace and not workspace.journal.is_missing() else None
        finally:
            self._lock.release()

    def check_workers(self) -> None:
        for worker in self.workers():
            self._with_journal(worker)
        self.put_to_sleep()
        for worker in self.workers():
            known = self.roots.registrations.get(worker.root)
            top = worker.workspace.captured.tree.root if worker.workspace else None
            if known and top and (not known.identity or known.identity[0] != top.inode):
                self._note_identity(worker.root)

    def check_sleepers(self) -> None:
        """Wakes those that were asked for and are there, and those that have a deletion to record."""
        for each in self.sleeping():
            if each.requested and os.path.isdir(each.root):
                self._awake(each.root)
        for each in self.sleeping():
            if not each.is_gone and is_deleted(each) and (worker := self._awake(each.root)):
                wait([worker.ready])
                self.put_to_sleep()

    def put_to_sleep(self) -> None:
        """A sleeping workspace stays watched. The scan at its waking finds what has changed meanwhile."""
        chosen_at = time.monotonic()
        for worker, asleep in due_to_sleep(self.workers(), self.roots.registrations):
            with self._lock:
                if worker.used_at >= chosen_at or not may_sleep(worker) or not self._is_current(worker):
                    continue
                with suppress(TurnbackError):
                    self.roots.save(asleep)
                journal_lock = self._detach(worker)
            _stop(worker, lambda writer: writer.finish(for_good=False), journal_lock)

    def require(self, path: str) -> Worker:
        if worker := self.find(path):
            return worker
        if root := self.roots.unwatched_above(path):
            hint = f"`turnback watch {root}` protects it again, and opens its history"
            raise TurnbackError(ErrorKind.NOT_WATCHED, f"{root} is not watched any more", hint)
        raise TurnbackError(ErrorKind.NOT_WATCHED, f"{path} is not watched", "start with `turnback watch`")

    def known_root(self, path: str) -> AbsolutePath | None:
        """Of the innermost workspace that holds `path`, watched or not."""
        worker = self.find(path)
        return max(
            filter(None, [worker.root if worker else None, self.roots.unwatched_above(path)]),
            key=len,
            default=None,
        )

    @contextmanager
    def reserved(self, directory: Path) -> Iterator[tuple[AbsolutePath | None, Worker | None]]:
        """The root and worker of a folder of `workspaces/`. If it has no worker, none opens it meanwhile."""
        user = object()
        while True:
            with self._lock:
                root, journal_lock = self.roots.by_folder.get(directory.name), self._journal_locks[directory]
                worker = self._workers.get(root) if root else None
                if worker and not worker.failed_to_open:
                    worker.users.add(user)
                elif journal_lock.acquire(blocking=False):
                    break
            if worker and not worker.opened.exception():
                try:
                    yield root, worker
                finally:
                    worker.users.discard(user)
                return
            with journal_lock:  # Waits for its holder here, so as not to hold up the other workspaces.
                pass
        try:
            yield root, None
        finally:
            journal_lock.release()

    def watch(self, path: str, *, requested: bool = True) -> Worker:
        """The worker that protects `path`, started if need be. Wait for its `ready`."""
        known = self.find(path)
        root = known.root if known else self.roots.as_registered(real_path(path))
        if self.roots.is_too_wide(root):
            if requested:
                what = "the whole file system" if os.path.realpath(path) == "/" else "your home directory"
                message = f"{os.path.realpath(path)} is {what}, too wide to watch"
                raise TurnbackError(ErrorKind.REFUSED, message, "watch a project's folder")
            root = self.roots.home
        if known:
            registration = self.roots.registrations[root]
        else:
            self.roots.require_watchable(root)
            self.put_to_sleep()
            registration = Registration(root, mount_point(root), True, requested, identity=identity_of(root))
        with self._lock:
            worker = self._workers.get(root)
            if not worker and len(self._workers) >= MAX_WORKSPACES:
                raise TurnbackError(
                    ErrorKind.LIMIT,
                    f"cannot watch {root}: the limit of {MAX_WORKSPACES} watched workspaces is reached",
                    "`turnback status --all` lists them, and `turnback unwatch DIR` lets one go",
                )
            if not worker or (requested and not registration.requested):
                requested |= registration.requested
                self.roots.save(registration := replace(registration, requested=requested, asleep_with=None))
            if worker and not worker.failed_to_open:
                worker.retry_first_snapshot()
                return worker
            worker = self._start(registration)
        self._mark_in_outer_workspace(root)
        return worker

    def watch_project(self, path: str) -> Worker:
        """For an agent or a command. A folder that is not watched yet brings in its whole repository."""
        if not self.find(path):
            root = self.roots.unwatched_above(path) or AbsolutePath(project_root(os.path.realpath(path)))
            path = path if self.roots.is_too_wide(root) else root
        return self.watch(path, requested=False)

    def move_history(self, old_root: AbsolutePath, root: AbsolutePath) -> Worker:
        """Gives `root` the history of `old_root`. Any turns that it has itself then come after those."""
        self.roots.require_watchable(root)
        moved = registrations.after_move_to(root)
        with self._lock:
            if old_root in self.roots.registrations:  # Or another request has just done this.
                try:
                    self._move(old_root, moved)
                except TurnbackError:
                    with suppress(TurnbackError):
                        self.roots.save(replace(self.roots.registrations[old_root], joining=None))
                    for each in (old_root, root):
                        self._awake(each)
                    raise
            worker = self._workers.get(root) or self._start(self.roots.registrations[root])
        self._mark_in_outer_workspace(root)
        return worker

    def unwatch(self, worker: Worker) -> None:
        with self._lock:
            self.roots.save(replace(self.roots.registrations[worker.root], watched=False))
        self._close(worker, _end_all_turns)
        self._mark_in_outer_workspace(worker.root)

    def remove_if_gone(self, root: AbsolutePath) -> None:
        """Removes all record of a root that is gone, unless it has come back."""
        if os.path.lexists(root):
            return
        with self._lock:
            if worker := self._workers.get(root):
                self._close(worker, _end_all_turns)
            self.roots.remove(root)

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for worker in self.workers():
                worker.stop(lambda writer: writer.finish(for_good=False))

    def _move(self, old_root: AbsolutePath, moved: Registration) -> None:
        old, own = self.roots.registrations[old_root], self.roots.registrations.get(moved.root)
        for each in (old_root, moved.root):
            if worker := self._workers.get(each):
                self._close(worker, _end_all_turns if own else WorkspaceWriter.save_stamps)
        source, target = self.directory_of(old_root), self.directory_of(moved.root)
        with self._journal_locks[source], self._journal_locks[target]:
            if own:
                self.roots.save(replace(old, joining=moved.root))
                with closing(Ledger(source, self.shared.disk, self.shared.store, TABLES)) as ledger:
                    append_history(ledger, target)
            self.roots.move(old_root, moved)
            self.shared.moved_histories.append(moved.root)
        log.info("the history of %s has followed it to %s", old_root, moved.root)

    def _finish_joining(self, old: Registration, root: AbsolutePath) -> None:
        """After a crash in `_move`. If nothing was appended yet, both histories go on as they were."""
        journals = (
            Journal(self.directory_of(each) / "journal", self.shared.disk) for each in (root, old.root)
        )
        if root not in self.roots.registrations or is_appended(*journals):
            self.roots.move(old.root, registrations.after_move_to(root))
        else:
            self.roots.save(replace(old, joining=None))

    def _note_identity(self, root: AbsolutePath) -> None:
        """Its folder may have been replaced, as by an undo."""
        identity = identity_of(root)
        with self._lock, suppress(TurnbackError):
            if (known := self.roots.registrations.get(root)) and identity not in (None, known.identity):
                self.roots.save(replace(known, identity=identity))

    def _awake(self, root: AbsolutePath) -> Worker | None:
        with self._lock:
            worker = self._workers.get(root)
            if worker is None and self.roots.is_watched(root) and not self._is_stopped:
                with suppress(TurnbackError):  # A full disk must not keep anyone from their history.
                    self.roots.save(replace(self.roots.registrations[root], asleep_with=None))
                worker = self._start(self.roots.registrations[root])
            if worker:
                worker.used_at = time.monotonic()
            return worker

    def _close(self, worker: Worker, last_job: Job[object]) -> None:
        worker.opened.exception()
        with self._lock:
            if not self._is_current(worker):
                return
            journal_lock = self._detach(worker)
        _stop(worker, last_job, journal_lock)

    def _is_current(self, worker: Worker) -> bool:
        return self._workers.get(worker.root) is worker and not self._is_stopped

    def _detach(self, worker: Worker) -> threading.Lock:
        """Takes its journal's lock, so that a new worker for the root waits until this one has stopped."""
        del self._workers[worker.root]
        journal_lock = self._journal_locks[self.directory_of(worker.root)]
        journal_lock.acquire()
        return journal_lock

    def _with_journal(self, worker: Worker) -> Worker:
        """`worker`, or a new one that starts over if its journal has been deleted."""
        if not ((workspace := worker.workspace) and workspace.journal.is_missing()):
            return worker
        with self._lock:
            if self._workers.get(worker.root) is worker:
                self._close(worker, lambda writer: None)
                self.roots.save(registration := self.roots.registrations[worker.root])
                return self._start(registration, had_history=True)
            return self._workers.get(worker.root, worker)

    def _start(self, registration: Registration, *, had_history: bool = False) -> Worker:
        root = registration.root
        directory = self.directory_of(root)
        journal_lock = self._journal_locks[directory]

        def open_workspace(wake: Callable[[], None]) -> WorkspaceWriter:
            with journal_lock:
                had_tree = (directory / CACHE_NAME).exists()
                workspace = WorkspaceWriter(
                    root, registration.mount_point, directory, self.shared, self.roots.is_watched, wake
                )
            if had_history or (had_tree and not workspace.journal.head.seq):
                note_lost_history(workspace)
            if not workspace.journal.head.seq:
                inherit_trust(workspace, self._others_with_trust(workspace))
            workspace.checks.carry_trust_over()
            workspace.has_moved = registration.has_moved
            workspace.ledger.listeners.append(lambda records: self._on_records(root, records))
            return workspace

        worker = self._workers[root] = Worker(root, open_workspace)
        return worker

    def _others_with_trust(self, workspace: WorkspaceView) -> Iterator[WorkspaceView]:
        """Those that are awake, and then its sleeping siblings. Only one is woken for each kind of trust."""
        yield from filter(None, (worker.workspace for worker in self.workers()))
        tried: set[Fingerprints] = {(None, None)}
        for each in self.sleeping():
            if each.trusts in tried or not are_siblings(workspace.repository, Repository.discover(each.root)):
                continue
            tried.add(each.trusts)
            if worker := self._awake(each.root):
                wait([worker.opened], _WAKING_S)
                yield from filter(None, [worker.workspace])

    def _mark_in_outer_workspace(self, root: AbsolutePath) -> None:
        """Tells the workspace around `root`, if any, to look again: an inner workspace is no part of it."""
        if (outer := self.find(os.path.dirname(root))) and outer.root != self.roots.home:
            outer.submit(lambda workspace: workspace.capture.mark([workspace_path(outer.root, root)]))


def _end_all_turns(writer: WorkspaceWriter) -> None:
    writer.finish(for_good=True)


def _stop(worker: Worker, last_job: Job[object], journal_lock: threading.Lock) -> None:
    try:
        worker.stop(last_job)
    finally:
        journal_lock.release()
