"""A workspace as last recorded, in memory, with what is needed to tell cheaply that a path is unchanged."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from msgspec import Struct

from turnbackd.paths import ROOT, WorkspacePath, ancestors, child_path, split_path
from turnbackd.storage.entries import Directory, Entry, Unprotected
from turnbackd.watching.stamps import UNTRUSTED


class Known(Struct, gc=False, array_like=True):
    entry: Entry
    stamp: int = UNTRUSTED
    # For an unprotected file, a digest of its inode, size and mtime. A new link leaves that as it is.
    inode: int = 0
    has_hard_links: bool = False
    is_mount_point: bool = False


def shared_inode(old: Known | None, now: Known | None) -> int | None:
    """The inode of a file that has several hard links, if it is still the same file."""
    return now.inode if old and now and now.has_hard_links and now.inode == old.inode else None


class TreeReader(Protocol):
    """What other threads may read of a `Tree`."""

    @property
    def root(self) -> Known | None: ...
    @property
    def children(self) -> Mapping[WorkspacePath, Mapping[str, Known]]: ...
    @property
    def unprotected(self) -> Mapping[WorkspacePath, Unprotected]: ...
    @property
    def files(self) -> int: ...
    def entry(self, path: WorkspacePath) -> Entry | None: ...


class Tree:
    """Paths are relative to the root, which is "". An unprotected directory has no children here."""

    def __init__(self) -> None:
        self.root: Known | None = None
        self.children: dict[WorkspacePath, dict[str, Known]] = {}
        self.unprotected: dict[WorkspacePath, Unprotected] = {}
        self.hard_linked: set[WorkspacePath] = set()
        # Protected files and symlinks.
        self.files = 0

    def get(self, path: WorkspacePath) -> Known | None:
        if not path:
            return self.root
        directory, name = split_path(path)
        siblings = self.children.get(directory)
        return siblings.get(name) if siblings else None

    def entry(self, path: WorkspacePath) -> Entry | None:
        """What `path` holds. Inside an unprotected directory that is unknown, and so unprotected too."""
        if known := self.get(path):
            return known.entry
        return next((self.unprotected[above] for above in ancestors(path) if above in self.unprotected), None)

    def put(self, path: WorkspacePath, known: Known | None) -> None:
        """Parents come before children; a path whose parent is not a directory here is dropped."""
        directory, name = split_path(path)
        siblings = self.children.get(directory)
        if path and siblings is None:
            return
        is_directory = known is not None and isinstance(known.entry, Directory)
        if old := self.get(path):
            self._count(path, old, -1)
            if not is_directory and path in self.children:
                for child in list(self.children[path]):
                    self.put(child_path(path, child), None)
                del self.children[path]
        if not path or siblings is None:
            self.root = known
        elif known:
            siblings[name] = known
        else:
            siblings.pop(name, None)
        if known:
            self._count(path, known, 1)
        if is_directory:
            self.children.setdefault(path, {})

    def walk(self, top: WorkspacePath = ROOT) -> Iterator[tuple[WorkspacePath, Known]]:
        """`top` and all below it, parents first."""
        if known := self.get(top):
            yield top, known
        pending = [top]
        while pending:
            directory = pending.pop()
            for name, known in self.children.get(directory, {}).items():
                path = child_path(directory, name)
                yield path, known
                if isinstance(known.entry, Directory):
                    pending.append(path)

    def paths_with_inodes(self, inodes: set[int]) -> list[WorkspacePath]:
        return [
            child_path(directory, name)
            for directory, children in self.children.items()
            for name, known in children.items()
            if known.inode in inodes
        ]

    def adopt(self, directory: WorkspacePath, children: dict[str, Known]) -> None:
        """Fills an empty directory in one go."""
        self.children[directory] = children
        self.files += len(children)
        for name, known in children.items():
            if known.has_hard_links or isinstance(known.entry, Directory | Unprotected):
                self.files -= 1
                self._count(child_path(directory, name), known, 1)

    def _count(self, path: WorkspacePath, known: Known, step: int) -> None:
        if isinstance(known.entry, Unprotected):
            if step > 0:
                self.unprotected[path] = known.entry
            else:
                del self.unprotected[path]
        elif not isinstance(known.entry, Directory):
            self.files += step
            if known.has_hard_links:
                (self.hard_linked.add if step > 0 else self.hard_linked.discard)(path)


def entry_of(known: Known | None) -> Entry | None:
    return known.entry if known else None
