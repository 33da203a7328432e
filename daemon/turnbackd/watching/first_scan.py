"""The scan of a first snapshot. Every file has to be read, so the kernel is told ahead which come next."""

import os
from collections import deque
from collections.abc import Callable
from stat import S_ISREG
from typing import NamedTuple

from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath
from turnbackd.storage.entries import Entry
from turnbackd.watching.coverage import Context
from turnbackd.watching.reading import ContentSink, HashOnly, read_ahead, read_leaf
from turnbackd.watching.scan import Observation, Scan, ScanState
from turnbackd.watching.tree import Tree

_BATCH_FILES = 64
# A limit, since each batch holds a descriptor.
_BATCHES_AHEAD = 16


class _Leaf(NamedTuple):
    name: str
    path: WorkspacePath
    stat: os.stat_result


class FileCount(Scan):
    """Counts the files that a first snapshot would store, and reads none."""

    def __init__(self, state: ScanState, limit: int) -> None:
        super().__init__(state, Tree(), HashOnly(), lambda observation: None)
        self._left = limit

    def is_over(self) -> bool:
        if _has_more_names_than(self._left, self._state.root):
            self.run({ROOT})
        return self._left < 0

    def _visit(
        self,
        parent: int | None,
        name: str,
        path: WorkspacePath,
        context: Context,
        assumed_before: Entry | None,
    ) -> None:
        if self._left >= 0:
            super()._visit(parent, name, path, context, assumed_before)

    def _visit_leaf(
        self,
        parent: int | None,
        name: str,
        path: WorkspacePath,
        stat: os.stat_result,
        assumed_before: Entry | None,
    ) -> None:
        self._left -= S_ISREG(stat.st_mode)


class FirstScan(Scan):
    def __init__(self, state: ScanState, sink: ContentSink, observe: Callable[[Observation], None]) -> None:
        super().__init__(state, Tree(), sink, observe)
        self._batch: list[_Leaf] = []
        self._ahead: deque[tuple[int, list[_Leaf]]] = deque()

    def run_whole(self) -> None:
        try:
            self.run({ROOT})
            while self._ahead:
                self._read_oldest()
        finally:
            for directory, _ in self._ahead:
                os.close(directory)

    def _visit_children(
        self,
        descriptor: int,
        path: WorkspacePath,
        names: list[str],
        context: Context,
        assumed_before: Entry | None,
    ) -> None:
        of_parent, self._batch = self._batch, []
        super()._visit_children(descriptor, path, names, context, assumed_before)
        self._queue_batch(descriptor)
        self._batch = of_parent

    def _visit_leaf(
        self,
        parent: int | None,
        name: str,
        path: WorkspacePath,
        stat: os.stat_result,
        assumed_before: Entry | None,
    ) -> None:
        if parent is None:
            super()._visit_leaf(parent, name, path, stat, assumed_before)
            return
        self._batch.append(_Leaf(name, path, stat))
        if len(self._batch) == _BATCH_FILES:
            self._queue_batch(parent)

    def _queue_batch(self, parent: int) -> None:
        if self._batch:
            directory, batch, self._batch = os.dup(parent), self._batch, []
            self._ahead.append((directory, batch))
            for leaf in batch:
                read_ahead(leaf.name, directory, leaf.stat)
        if len(self._ahead) > _BATCHES_AHEAD:
            self._read_oldest()

    def _read_oldest(self) -> None:
        directory, batch = self._ahead[0]
        for name, path, stat in batch:
            if known := read_leaf(name, directory, stat, self._sink):
                self._observe(Observation(path, None, known, True))
        os.close(self._ahead.popleft()[0])


def _has_more_names_than(limit: int, root: AbsolutePath) -> bool:
    """A quick upper bound: listing needs no stat and no rule, and most trees are well under the limit."""
    pending: list[str] = [root]
    while pending and limit >= 0:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    limit -= 1
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
        except OSError:
            return True
    return limit < 0
