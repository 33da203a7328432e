"""One workspace's record as maintenance sees it, whether or not the workspace is watched."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

from turnback.protocol.errors import TurnbackError
from turnbackd.paths import AbsolutePath
from turnbackd.recording.shared import Shared
from turnbackd.recording.view import WorkspaceView
from turnbackd.settings.source import SettingsSource
from turnbackd.storage.disk import trying_to
from turnbackd.storage.index import IndexReader
from turnbackd.storage.journal import JournalReader
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.objects import ObjectWriter
from turnbackd.storage.records import Record
from turnbackd.watching.saved_tree import CACHE_NAME, load_tree, snapshot_of
from turnbackd.watching.tree import Tree
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import TABLES, WorkspaceWriter

T = TypeVar("T")


class StoredWriter(NamedTuple):
    """What only a job that is run by `StoredWorkspace.write` may do."""

    name: AbsolutePath
    ledger: Ledger
    shared: Shared
    workspace: WorkspaceWriter | None

    def checkpoint(self, *, end_turns: bool = False) -> None:
        """Records pending changes if it can. Maintenance must work even when the store is full."""
        if self.workspace is None:
            return
        recorder = self.workspace.recorder
        with suppress(TurnbackError):
            self.workspace.catch_up()
        if end_turns:
            recorder.end_turns("done")
            recorder.holds.keep_only(())
        self.ledger.flush()
        self.ledger.index.catch_up()

    def tree(self) -> Tree | None:
        """None before the first snapshot."""
        if self.workspace:
            return self.workspace.capture.tree if self.workspace.capture.has_tree else None
        with trying_to("read the record of the tree"):
            return load_tree(self.ledger, self.ledger.journal.directory.parent / CACHE_NAME, self.shared.disk)

    def commit(self, records: list[Record], tree: Tree | None) -> None:
        """With a `tree`, a snapshot of it follows the records."""
        if tree:
            objects = ObjectWriter(self.ledger.store, past_the_cap=True)
            records = [*records, snapshot_of(self.name, tree, objects)]
            objects.flush()
        self.ledger.commit(records)
        self.ledger.index.catch_up()


class StoredWorkspace:
    """`root` is None if the folder's registration is lost. `workspace` is None unless it is awake."""

    def __init__(self, root: AbsolutePath | None, writer: StoredWriter, worker: Worker | None = None) -> None:
        self.root = root
        self.name, self.shared, self._writer = writer.name, writer.shared, writer
        self.journal: JournalReader = writer.ledger.journal
        self.index: IndexReader = writer.ledger.index
        self.workspace: WorkspaceView | None = writer.workspace
        self.directory = self.journal.directory.parent
        # Whether it sleeps, and its root was gone when it fell asleep.
        self.fell_asleep_gone = False
        self._worker = worker

    def write(self, job: Callable[[StoredWriter], T]) -> T:
        """Runs `job` as the only writer, once the journal and the index show all that has happened."""

        def in_order(writer: StoredWriter) -> T:
            writer.ledger.settle()
            writer.ledger.index.catch_up()
            return job(writer)

        return self.write_without_index(in_order)

    def write_without_index(self, job: Callable[[StoredWriter], T]) -> T:
        """For when the index may be broken."""
        return self._worker.run(lambda _: job(self._writer)) if self._worker else job(self._writer)

    def settings(self) -> SettingsSource:
        if self.workspace:
            self.workspace.settings.refresh()
            return self.workspace.settings
        return self.shared.settings(self.name)

    def remove_cache(self) -> None:
        with trying_to("remove the record of the tree"):
            if (cache := self.directory / CACHE_NAME).exists():
                self.shared.disk.remove(cache)
                self.shared.disk.sync(self.directory)

    def rebuild_index(self, *, in_new_file: bool = False) -> None:
        """The worker is held only for the copy, and not for the reading of the journal."""
        index = self._writer.ledger.index
        with index.built_anew() as fresh:
            self.write_without_index(lambda _: index.become(fresh, in_new_file=in_new_file))
        with trying_to("write the index"):
            index.database.empty_log()


# Opens the record in one of the folders of `workspaces/`.
Opener = Callable[[Path], AbstractContextManager[StoredWorkspace]]
# Ends the watching of a root that was deleted long ago, and removes its record.
RemoveIfGone = Callable[[AbsolutePath], None]


@contextmanager
def open_unwatched(root: AbsolutePath | None, directory: Path, shared: Shared) -> Iterator[StoredWorkspace]:
    with closing(Ledger(directory, shared.disk, shared.store, TABLES, shared.clock)) as ledger:
        stored = StoredWorkspace(
            root, StoredWriter(root or AbsolutePath(str(directory)), ledger, shared, None)
        )
        if ledger.index.was_rebuilt:
            stored.remove_cache()  # It may be of another journal, and the next opening could not tell.
        yield stored


@contextmanager
def open_through(registry: Registry, directory: Path) -> Iterator[StoredWorkspace]:
    with registry.reserved(directory) as (root, worker):
        if worker is None:
            with open_unwatched(root, directory, registry.shared) as stored:
                known = registry.roots.registrations.get(root) if root else None
                stored.fell_asleep_gone = bool(known and known.watched and known.is_gone)
                yield stored
        else:
            writer = worker.run(lambda each: StoredWriter(each.root, each.ledger, each.shared, each))
            yield StoredWorkspace(root, writer, worker)


@contextmanager
def open_to_read(registry: Registry, directory: Path) -> Iterator[tuple[JournalReader, IndexReader] | None]:
    """It wakes no workspace, and gives no worker a job. None if the workspace has been removed."""
    with registry.reserved(directory) as (root, worker):
        if worker and (view := worker.workspace):
            yield view.journal, view.index
        elif root and (directory / "journal").is_dir():
            with open_unwatched(root, directory, registry.shared) as stored:
                yield stored.journal, stored.index
        else:
            yield None
