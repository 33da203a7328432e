"""The workers of all workspaces: found by path, started, put to sleep and woken."""

import logging
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.repository import Repository, is_linked_worktree, project_root
from turnbackd.storage.records import Logged, Record, format_time
from turnbackd.watching.folder_identity import identity_of
from turnbackd.watching.names import is_same_path, real_path, with_known_root
from turnbackd.watching.saved_tree import CACHE_NAME
from turnbackd.watching.tree import ancestors, is_within, workspace_path
from turnbackd.watching.volumes import mount_point
from turnbackd.workspace.shared import Shared
from turnbackd.workspace.threads import registrations
from turnbackd.workspace.threads.registrations import Registration
from turnbackd.workspace.threads.sleep import due_to_sleep, may_sleep
from turnbackd.workspace.threads.worker import Job, Worker
from turnbackd.workspace.view import WorkspaceView
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)

MAX_WORKSPACES = 256
_WAKING_S = 3.0

# Called on a workspace's worker with its root, and records that have become durable.
OnRecords = Callable[[str, Sequence[Logged[Record]]], None]


class Registry:
    """For any thread. Whatever takes a path touches the disk, so keep that off the event loop.

    The lock is never held while a user's folder is looked at, since that may hang.
    """

    def __init__(self, shared: Shared, on_records: OnRecords) -> None:
        self.shared = shared
        self.registrations: dict[str, Registration] = {}
        self._on_records = on_records
        self._home = os.path.realpath(shared.home)
        self._workers: dict[str, Worker] = {}
        self._lock = threading.RLock()
        self._is_stopped = False
        # Held while maintenance has that folder's journal open in place of a worker.
        self._lent: dict[Path, threading.Lock] = defaultdict(threading.Lock)

    def resume(self) -> None:
        self.registrations = registrations.load_all(self.shared)
        for registration in self.registrations.values():
            if registration.watched and registration.asleep_with is None:
                self._start(registration)

    def sleeping(self) -> list[Registration]:
        known = list(self.registrations.values())
        return [each for each in known if each.watched and each.root not in self._workers]

    def workers(self) -> list[Worker]:
        return list(self._workers.values())

    def directory_of(self, root: str) -> Path:
        return registrations.directory_of(root, self.shared)

    def find(self, path: str) -> Worker | None:
        """The worker of the innermost workspace that holds `path`, which need not exist."""
        for directory in self._possible_roots(self._as_registered(path)):
            if self._is_watched(directory) and (worker := self._awake(directory)):
                return self._with_journal(worker)
            if old_root := self._moved_from(directory):
                return self.follow(old_root, directory)
            if is_linked_worktree(directory):
                break
        return None

    def awake_at(self, root: str) -> Worker | None:
        """For the event loop: `find` for an exact root, where that needs no waiting and no user's disk."""
        if root not in self._workers or not self._lock.acquire(blocking=False):
            return None
        try:
            worker = self._workers.get(root)
            return (
                self._awake(root)
                if worker and worker.workspace and not worker.workspace.journal.is_missing()
                else None
            )
        finally:
            self._lock.release()

    def root_of(self, real: str) -> str | None:
        """Of the innermost watched tree that holds a path without symlinks. It does not touch the disk."""
        return next(
            (each for each in (real, *ancestors(real)) if each != self._home and self._is_watched(each)), None
        )

    def check_workers(self) -> None:
        for worker in self.workers():
            self._with_journal(worker)
        self.put_to_sleep()
        for worker in self.workers():
            known = self.registrations.get(worker.root)
            top = worker.workspace.captured.tree.root if worker.workspace else None
            if known and top and (not known.identity or known.identity[0] != top.inode):
                self._note_identity(worker.root)
        for registration in self.sleeping():
            if registration.requested and os.path.isdir(registration.root):
                self._awake(registration.root)

    def put_to_sleep(self) -> None:
        """A sleeping workspace stays watched. The scan at its waking finds what has changed meanwhile."""
        chosen_at = time.monotonic()
        for worker in due_to_sleep(self.workers(), lambda root: self.registrations[root].requested):
            self._close(worker, lambda writer: writer.finish(for_good=False), unless_used_since=chosen_at)

    def require(self, path: str) -> Worker:
        if worker := self.find(path):
            return worker
        if root := self.unwatched_root(path):
            hint = f"`turnback watch {root}` protects it again, and opens its history"
            raise TurnbackError(ErrorKind.NOT_WATCHED, f"{root} is not watched any more", hint)
        raise TurnbackError(ErrorKind.NOT_WATCHED, f"{path} is not watched", "start with `turnback watch`")

    def unwatched_root(self, path: str) -> str | None:
        known = map(self.registrations.get, self._possible_roots(self._as_registered(path)))
        return next((found.root for found in known if found and not found.watched), None)

    def known_root(self, path: str) -> str | None:
        """Of the innermost workspace that holds `path`, watched or not."""
        worker = self.find(path)
        return max(
            filter(None, [worker.root if worker else None, self.unwatched_root(path)]), key=len, default=None
        )

    @contextmanager
    def lend(self, directory: Path) -> Iterator[tuple[str | None, Worker | None]]:
        """The root and worker of a folder of `workspaces/`. If it has no worker, none opens it meanwhile."""
        while True:
            with self._lock:
                root = next(
                    (root for root in self.registrations if self.directory_of(root) == directory), None
                )
                worker = self._workers.get(root) if root else None
                if worker:
                    worker.users.add(directory)
                if worker is None or (worker.opened.done() and worker.opened.exception()):
                    lent = self._lent[directory]
                    lent.acquire()
                    break
            if not worker.opened.exception():
                try:
                    yield root, worker
                finally:
                    worker.users.discard(directory)
                return
        try:
            yield root, None
        finally:
            lent.release()

    def watch(self, path: str, *, requested: bool = True) -> Worker:
        """The worker that protects `path`, started if need be. Wait for its `ready`."""
        known = self.find(path)
        root = known.root if known else self._as_registered(real_path(path))
        if self.is_too_wide(root):
            if requested:
                what = "the whole file system" if os.path.realpath(path) == "/" else "your home directory"
                message = f"{os.path.realpath(path)} is {what}, too wide to watch"
                raise TurnbackError(ErrorKind.REFUSED, message, "watch a project's folder")
            root = self._home
        if known:
            registration = self.registrations[root]
        else:
            self._check_watchable(root)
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
                self._save(registration := replace(registration, requested=requested, asleep_with=None))
            if worker and not (worker.opened.done() and worker.opened.exception()):
                worker.retry_first_snapshot()
                return worker
            worker = self._start(registration)
        self._tell_outer(root)
        return worker

    def watch_project(self, path: str) -> Worker:
        """For an agent or a command. A folder that is not watched yet brings in its whole repository."""
        if not self.find(path):
            root = self.unwatched_root(path) or project_root(os.path.realpath(path))
            path = path if self.is_too_wide(root) else root
        return self.watch(path, requested=False)

    def follow(self, old_root: str, root: str) -> Worker:
        """Gives `root` the history of `old_root`, in place of any that it has itself."""
        self._check_watchable(root)
        mounted_at, identity = mount_point(root), identity_of(root)
        with self._lock:
            if old_root in self.registrations:  # Or another request has just done this.
                for each in (old_root, root):
                    if worker := self._workers.get(each):
                        self._close(worker, lambda writer: writer.save_stamps())
                with self._lent[self.directory_of(old_root)], self._lent[self.directory_of(root)]:
                    if self.registrations.pop(root, None):
                        registrations.remove_with_history(root, self.shared)
                    moved = Registration(
                        root,
                        mounted_at,
                        True,
                        self.registrations[old_root].requested,
                        identity=identity,
                        has_moved=True,
                    )
                    registrations.move(old_root, moved, self.shared)
                    del self.registrations[old_root]
                    self.registrations[root] = moved
                log.info("the history of %s has followed it to %s", old_root, root)
            worker = self._workers.get(root) or self._start(self.registrations[root])
        self._tell_outer(root)
        return worker

    def unwatch(self, worker: Worker) -> None:
        with self._lock:
            self._save(replace(self.registrations[worker.root], watched=False))
        self._close(worker, lambda writer: writer.finish(for_good=True))
        self._tell_outer(worker.root)

    def let_go(self, root: str) -> None:
        """Removes all record of a root that is gone, unless it has come back."""
        if os.path.lexists(root):
            return
        with self._lock:
            if worker := self._workers.get(root):
                self._close(worker, lambda writer: writer.finish(for_good=True))
            del self.registrations[root]
            registrations.remove_with_history(root, self.shared)

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            for worker in self.workers():
                worker.stop(lambda writer: writer.finish(for_good=False))

    def _moved_from(self, directory: str) -> str | None:
        """The watched root that this very folder was, if nothing has taken its place there."""
        if directory in self.registrations or (identity := identity_of(directory)) is None:
            return None
        known = (
            each for each in list(self.registrations.values()) if each.watched and each.identity == identity
        )
        return next((each.root for each in known if not os.path.lexists(each.root)), None)

    def _note_identity(self, root: str) -> None:
        """Its folder may have been replaced, as by an undo."""
        identity = identity_of(root)
        with self._lock, suppress(TurnbackError):
            if (known := self.registrations.get(root)) and identity not in (None, known.identity):
                self._save(replace(known, identity=identity))

    def _awake(self, root: str) -> Worker | None:
        with self._lock:
            worker = self._workers.get(root)
            if worker is None and self._is_watched(root) and not self._is_stopped:
                with suppress(TurnbackError):  # A full disk must not keep anyone from their history.
                    self._save(replace(self.registrations[root], asleep_with=None))
                worker = self._start(self.registrations[root])
            if worker:
                worker.used_at = time.monotonic()
            return worker

    def _close(self, worker: Worker, last_job: Job[object], unless_used_since: float | None = None) -> None:
        """A new worker for the same root waits with opening the journal until this one has closed it."""
        worker.opened.exception()
        with self._lock:
            if self._workers.get(worker.root) is not worker or self._is_stopped:
                return
            if unless_used_since is not None:
                if worker.used_at >= unless_used_since or not may_sleep(worker):
                    return
                tree = worker.opened.result().captured.tree
                with suppress(TurnbackError):
                    self._save(
                        replace(
                            self.registrations[worker.root], asleep_with=tree.files, is_gone=not tree.root
                        )
                    )
            del self._workers[worker.root]
            lent = self._lent[self.directory_of(worker.root)]
            lent.acquire()
        try:
            worker.stop(last_job)
        finally:
            lent.release()

    def _with_journal(self, worker: Worker) -> Worker:
        """`worker`, or a new one that starts over if its journal has been deleted."""
        if not ((workspace := worker.workspace) and workspace.journal.is_missing()):
            return worker
        with self._lock:
            if self._workers.get(worker.root) is worker:
                self._close(worker, lambda writer: None)
                self._save(registration := self.registrations[worker.root])
                return self._start(registration, had_history=True)
            return self._workers.get(worker.root, worker)

    def _start(self, registration: Registration, *, had_history: bool = False) -> Worker:
        root = registration.root
        directory = self.directory_of(root)
        lent = self._lent[directory]

        def open_workspace(wake: Callable[[], None]) -> WorkspaceWriter:
            with lent:
                had_tree = (directory / CACHE_NAME).exists()
                workspace = WorkspaceWriter(
                    root, registration.mount_point, directory, self.shared, self._is_watched, wake
                )
            if had_history or (had_tree and not workspace.journal.head.seq):
                workspace.lost_history = _history_deleted(root, directory, self.shared.clock())
            if not workspace.journal.head.seq:
                self._inherit_trust(workspace)
            workspace.has_moved = registration.has_moved
            workspace.ledger.listeners.append(lambda records: self._on_records(root, records))
            return workspace

        worker = self._workers[root] = Worker(root, open_workspace)
        return worker

    def _possible_roots(self, real: str) -> list[str]:
        """Sessions in the home folder and in `/` are recorded under the first. It holds no other folder."""
        if real in ("/", self._home):
            return [self._home]
        return [each for each in (real, *ancestors(real)) if each != self._home]

    def _inherit_trust(self, workspace: WorkspaceWriter) -> None:
        """Trust is in fingerprints, so in a new worktree it holds only for the same checks and settings."""
        own = workspace.repository
        if own is None or own.git_dir == own.common_dir:
            return

        def is_same(theirs: Repository | None) -> bool:
            return theirs is not None and (theirs.common_dir, theirs.prefix) == (own.common_dir, own.prefix)

        def others() -> Iterator[WorkspaceView | None]:
            yield from (worker.workspace for worker in self.workers())
            for each in self.sleeping():
                is_sibling = each.root != workspace.root and is_same(Repository.discover(each.root))
                if is_sibling and (worker := self._awake(each.root)):
                    wait([worker.opened], _WAKING_S)
                    yield worker.workspace

        for other in others():
            if other and is_same(other.repository) and (other.trusted.manifest or other.trusted.settings):
                workspace.checks.trust(other.trusted)
                if workspace.approval().state == "trusted":
                    return

    def _as_registered(self, path: str) -> str:
        """One folder is one workspace, in whatever case it is spelt."""
        return with_known_root(os.path.realpath(path), list(self.registrations))

    def _is_watched(self, directory: str) -> bool:
        registration = self.registrations.get(directory)
        return registration is not None and registration.watched

    def _save(self, registration: Registration) -> None:
        registrations.save(registration, self.shared)
        self.registrations[registration.root] = registration

    def _tell_outer(self, root: str) -> None:
        """A workspace inside another is no part of that one."""
        if (outer := self.find(os.path.dirname(root))) and outer.root != self._home:
            outer.submit(lambda workspace: workspace.capture.mark([workspace_path(outer.root, root)]))

    def is_too_wide(self, root: str) -> bool:
        return root == "/" or is_same_path(root, self._home)

    def _check_watchable(self, root: str) -> None:
        if is_within(root, str(self.shared.locations.state_dir)) and not self.shared.is_worktree(root):
            raise TurnbackError(ErrorKind.REFUSED, f"{root} is part of Turnback's own store")
        try:
            os.scandir(root).close()
        except OSError as error:
            # A workspace whose root was deleted still has its history.
            if not (isinstance(error, FileNotFoundError) and root in self.registrations):
                raise TurnbackError(ErrorKind.NOT_FOUND, f"cannot watch {root}: {error.strerror}") from error


def _history_deleted(root: str, directory: Path, now: float) -> TurnbackError:
    message = (
        f"the history of {root} was deleted from {directory}, so the turns that it held cannot be undone;"
        f" recording started again at {format_time(now)[:19]}Z"
    )
    log.warning("%s", message)
    return TurnbackError(ErrorKind.DAMAGED, message)
