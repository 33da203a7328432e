"""Sources of file events. A source only marks paths dirty; stat and hash decide what changed."""

import os
import threading
from collections.abc import Callable, Collection, Iterable
from typing import TYPE_CHECKING

from turnback.protocol.daemon import Problem
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath, is_within, parent_of, workspace_path
from turnbackd.supervision import SupervisedThread

if TYPE_CHECKING:
    from watchdog.events import FileSystemEvent
    from watchdog.observers.api import BaseObserver

MarkDirty = Callable[[Iterable[WorkspacePath]], None]
_ALIVE_CHECK_S = 1.0


class EventSource:
    """No events at all: every directory is swept."""

    name = "scan"

    def __init__(self, problem: Problem | None = None) -> None:
        self.problem = problem
        self.threads: list[SupervisedThread] = []

    def watch(self, directory: WorkspacePath, device: int) -> None:
        pass

    def unwatch(self, directory: WorkspacePath) -> None:
        pass

    def drain(self) -> None:
        """On return, every change so far is marked dirty, except in directories `without_events`."""

    def without_events(self, directories: Collection[WorkspacePath]) -> list[WorkspacePath]:
        """Those of the tree's `directories` that have to be swept."""
        return list(directories)

    def close(self) -> None:
        pass


class HintSource(EventSource):
    """The platform's own events (FSEvents on macOS). They can come late, so boundaries still sweep."""

    def __init__(self, root: AbsolutePath, mark_dirty: MarkDirty) -> None:
        super().__init__()
        self._root = root
        self._mark_dirty = mark_dirty
        self._watched: set[WorkspacePath] = set()
        self._closing = threading.Event()
        self._observer = self._start_observer()
        self.threads.append(SupervisedThread("file event observer", self._wait_for_its_end, self._recover))

    def watch(self, directory: WorkspacePath, device: int) -> None:
        self._watched.add(directory)

    def unwatch(self, directory: WorkspacePath) -> None:
        self._watched.discard(directory)

    def close(self) -> None:
        self._closing.set()
        self.threads[0].join()
        self._observer.stop()
        self._observer.join()

    def _start_observer(self) -> "BaseObserver":
        from watchdog import events
        from watchdog.observers import Observer

        handler = events.FileSystemEventHandler()
        handler.on_any_event = self._on_event  # type: ignore[method-assign]
        # No DirModifiedEvent: every change to a child gives one, and a dirty directory is scanned whole.
        wanted: list[type[FileSystemEvent]] = [
            *(events.FileCreatedEvent, events.FileModifiedEvent, events.FileMovedEvent),
            *(events.FileDeletedEvent, events.DirCreatedEvent, events.DirMovedEvent, events.DirDeletedEvent),
        ]
        observer = Observer()
        observer.schedule(handler, self._root, recursive=True, event_filter=wanted)
        observer.start()
        return observer

    def _wait_for_its_end(self) -> None:
        """Raises once watchdog's threads have died, which they do silently, unless the root is gone."""
        while not self._closing.wait(_ALIVE_CHECK_S):
            threads = (self._observer, *self._observer.emitters)
            if not all(thread.is_alive() for thread in threads) and os.path.isdir(self._root):
                raise TurnbackError(ErrorKind.FAILED, f"file events of {self._root} have stopped")

    def _recover(self) -> None:
        self._observer.stop()
        self._observer = self._start_observer()
        self._mark_dirty([ROOT])

    def _on_event(self, event: "FileSystemEvent") -> None:
        named = (AbsolutePath(os.fsdecode(path)) for path in (event.src_path, event.dest_path) if path)
        paths = [workspace_path(self._root, path) for path in named if is_within(path, self._root)]
        self._mark_dirty([path for path in paths if parent_of(path) in self._watched])
