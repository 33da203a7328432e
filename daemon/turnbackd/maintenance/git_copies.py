"""Which copies of git's files hold a path's content, because it was once staged, stashed or committed."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from turnback.protocol.base import readable
from turnback.protocol.maintenance import GitCopies
from turnbackd.git.index import staged_in
from turnbackd.git.object_files import LOOSE, ids_in_index
from turnbackd.git.scratch import Formats, Scratch, scratch_beside
from turnbackd.git_state import pieces
from turnbackd.git_state.losses import content_of, has_sound_copy, lend
from turnbackd.git_state.records import GitChange, GitObjects, GitSnapshot, ObjectFile
from turnbackd.maintenance.references import Reference
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path, is_within
from turnbackd.storage.entries import Digest, File
from turnbackd.storage.objects import ObjectStore


@dataclass
class _Repository:
    # By the name of the stored copy.
    files: dict[Digest, ObjectFile] = field(default_factory=dict)
    indexes: set[Digest] = field(default_factory=set)


class GitCopySearch:
    """Feed it all of a workspace's references, and then ask for the `copies`."""

    def __init__(self, root: AbsolutePath, store: ObjectStore, paths: Collection[WorkspacePath]) -> None:
        self._root = root
        self._store = store
        self._paths = paths
        self._repositories: dict[WorkspacePath, _Repository] = defaultdict(_Repository)
        # The content of removed worktrees' files, each with the paths that had it.
        self._worktree_files: dict[Digest, set[str]] = defaultdict(set)
        self._live: set[Digest] = set()
        self._last_seq = 0

    def add(self, reference: Reference) -> None:
        seq, _, record = reference.by
        if not isinstance(record, GitChange | GitObjects | GitSnapshot) or record.path is None:
            return
        self._live.add(reference.name)
        if seq == self._last_seq:
            return
        self._last_seq = seq
        if isinstance(record, GitObjects):
            files = {copy: file for file in (*record.added, *record.removed) if (copy := file.copy_name)}
            self._repositories[record.path].files |= files
            return
        named = (
            [(record.name, record.before), (record.name, record.after)]
            if isinstance(record, GitChange)
            else [(each.name, each.piece) for each in record.pieces]
        )
        for name, piece in named:
            if piece and isinstance(piece.content, File):
                if pieces.kind_of(name) == pieces.Kind.INDEX:
                    self._repositories[_common_dir(record.path)].indexes.add(piece.content.sha256)
                elif pieces.kind_of(name) == pieces.Kind.WORKTREE_FILE:
                    self._worktree_files[piece.content.sha256].add(pieces.path_of(record.path, name))

    def copies(self, versions: set[Digest], present: set[Digest]) -> tuple[set[Digest], list[GitCopies]]:
        """The names of the copies to erase, and what that means for each repository.

        `versions` are the paths' stored contents. Those that are `present` in a file stay in any case.
        """
        names = {
            name
            for name, paths in self._worktree_files.items()
            if name in versions - present or any(map(self._is_meant, paths))
        }
        reports = []
        for git_dir, repository in self._repositories.items():
            if any(is_within(git_dir, path) for path in self._paths):
                continue
            files = {name: file for name, file in repository.files.items() if name in self._live}
            holding, is_in_repository = self._holding(git_dir, files, repository.indexes, versions, present)
            packs = [files[name] for name in holding if files[name].name.endswith(".pack")]
            if holding or is_in_repository:
                report = GitCopies(git_dir=readable(git_dir), is_in_repository=is_in_repository)
                report.objects, report.packs = len(holding) - len(packs), len(packs)
                report.pack_bytes = sum(file.size for file in packs)
                reports.append(report)
            names |= holding
        return names, reports

    def _is_meant(self, path: str) -> bool:
        """A worktree's file is meant by its own path, and by the same path in the workspace."""
        return any(is_within(path, each) or f"/{each}/" in f"/{path}/" for each in self._paths)

    def _holding(
        self,
        git_dir: WorkspacePath,
        files: dict[Digest, ObjectFile],
        indexes: set[Digest],
        versions: set[Digest],
        present: set[Digest],
    ) -> tuple[set[Digest], bool]:
        directory, store = disk_path(self._root, git_dir), self._store
        is_sha256 = any(len(file.name) == len("objects/00/") + 62 for file in files.values())
        formats = Formats("sha256") if is_sha256 else Formats.of(Path(directory, "config"))
        inner = self._within_checkout(directory)
        blobs = {_blob_id(store, name, formats) for name in versions}
        for index in indexes & self._live:
            staged = staged_in(store.read(index), formats.id_bytes)
            blobs |= {
                file.blob for path, file in staged.items() if any(is_within(path, top) for top in inner)
            }
        with scratch_beside(Path(directory), formats) as scratch:
            for file in files.values():
                is_gone = file.name.startswith("objects/") and not os.path.lexists(f"{directory}/{file.name}")
                if is_gone and has_sound_copy(file, store):
                    lend(file, directory, store, scratch)
            blobs |= _committed_as(inner, scratch)
        blobs -= {_blob_id(store, name, formats) for name in present} | {_id_of([], 0, formats)}
        with scratch_beside(Path(directory), formats) as scratch:
            is_in_repository = bool(blobs - scratch.missing(blobs))
        lists = {
            file.name.removesuffix(".idx"): file for file in files.values() if file.name.endswith(".idx")
        }

        def holds(file: ObjectFile) -> bool:
            if loose := LOOSE.fullmatch(file.name):
                return loose[1] + loose[2] in blobs
            if file.name.endswith(".pack"):
                # Without its index, a pack is not known to be free of it.
                index = lists.get(file.name.removesuffix(".pack"))
                ids = ids_in_index(content_of(index, store), formats.id_bytes) if index else blobs
                return not blobs.isdisjoint(ids)
            # LFS and git-annex name an object by the SHA-256 of its content, as the store does.
            return any(name in file.name for name in versions - present)

        return {name for name, file in files.items() if holds(file)}, is_in_repository

    def _within_checkout(self, directory: AbsolutePath) -> list[str]:
        """The paths as this repository spells them. Of a submodule's checkout, any ending may be meant."""
        checkout, found = os.path.dirname(directory), []
        for path in (disk_path(self._root, each) for each in self._paths):
            if os.path.basename(directory) == ".git" and is_within(path, checkout):
                found.append(path[len(checkout) + 1 :])
            elif os.path.basename(directory) != ".git" or is_within(self._root, path):
                parts = os.path.relpath(path, self._root).split("/")
                found += ["/".join(parts[start:]) for start in range(len(parts))]
        return [path for path in found if path and "\n" not in path]


def _common_dir(git_dir: WorkspacePath) -> WorkspacePath:
    above, separator, name = git_dir.rpartition("/worktrees/")
    return WorkspacePath(above) if separator and "/" not in name else git_dir


def _committed_as(paths: list[str], scratch: Scratch) -> set[str]:
    """The blobs at or below these paths in any commit, whether or not a ref leads to it."""
    if not paths:
        return set()
    kinds = "--batch-check=%(objecttype) %(objectname)"
    everything = scratch.lines("cat-file", kinds, "--batch-all-objects", "--unordered")
    commits = [line.split()[1] for line in everything if line.startswith("commit ")]
    found = scratch.lines(
        "cat-file", kinds, feed=[f"{commit}:{path}" for commit in commits for path in paths]
    )
    trees = {line.split()[1] for line in found if line.startswith("tree ")}
    below = (
        scratch.lines("rev-list", "--objects", "--missing=allow-any", "--stdin", feed=trees) if trees else []
    )
    inner = scratch.lines("cat-file", kinds, feed=[line.partition(" ")[0] for line in below]) if below else []
    return {line.split()[1] for line in (*found, *inner) if line.startswith("blob ")}


def _blob_id(store: ObjectStore, name: Digest, formats: Formats) -> str:
    return _id_of(store.chunks(name), sum(map(len, store.chunks(name))), formats)


def _id_of(chunks: Iterable[bytes], size: int, formats: Formats) -> str:
    digest = hashlib.new(formats.objects, f"blob {size}\0".encode())
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
