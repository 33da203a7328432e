"""The versions that git has of some files."""

import os
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.errors import TurnbackError
from turnbackd.git.commits import Commits, blob_id
from turnbackd.git.files import read_or_empty
from turnbackd.git.repository import Repository, repository_at
from turnbackd.git.scratch import Formats, scratch_beside
from turnbackd.paths import WorkspacePath, parent_of

_LARGEST_INDEX = 256 * 2**20
_LFS_POINTER = b"version https://git-lfs"


class Version(NamedTuple):
    commit: str
    # None if git has the file, but not in a form that can be compared.
    content: bytes | None


class CommittedFiles:
    """`commits` are those of the workspace's repository to look in. In a nested one, that is its HEAD."""

    def __init__(self, root: str, repository: Repository | None, commits: Sequence[str]) -> None:
        self._root = root
        self._own = repository
        self._commits = commits
        self._holder = cache(self._find_holder)
        self._index = cache(_index_of)

    def is_in_repository(self, path: WorkspacePath) -> bool:
        return not os.path.isabs(path) and self._holder(parent_of(path)) is not None

    def is_staged(self, path: WorkspacePath, content: bytes) -> bool:
        """Whether git's index names this content. That is far quicker to tell than `versions` is."""
        if os.path.isabs(path) or not (repository := self._holder(parent_of(path))):
            return False
        index, algorithm = self._index(repository)
        forms = {content, content.replace(b"\r\n", b"\n")}
        return any(bytes.fromhex(blob_id(form, algorithm)) in index for form in forms)

    def versions(self, contents: Mapping[WorkspacePath, bytes | None]) -> dict[WorkspacePath, list[Version]]:
        """`contents` are what git probably has, which is then not read. With None, nothing is read."""
        by_repository: dict[Repository, list[WorkspacePath]] = {}
        for path in filter(self.is_in_repository, contents):
            if "\n" not in path and (repository := self._holder(parent_of(path))):
                by_repository.setdefault(repository, []).append(path)
        found: dict[WorkspacePath, list[Version]] = {}
        for repository, paths in by_repository.items():
            try:
                found |= self._versions_in(repository, paths, contents)
            except (TurnbackError, OSError, ValueError):
                continue  # What a broken repository held cannot be had from it.
        return found

    def _versions_in(
        self,
        repository: Repository,
        paths: Collection[WorkspacePath],
        contents: Mapping[WorkspacePath, bytes | None],
    ) -> dict[WorkspacePath, list[Version]]:
        commits = self._commits if repository is self._own else [*filter(None, [repository.head().commit])]
        asked = [(commit, path) for path in paths for commit in commits]
        if not asked:
            return {}
        top, algorithm = repository.work_tree, Formats.of(repository.common_dir / "config").objects
        names = [f"{commit}:{os.path.relpath(f'{self._root}/{path}', top)}" for commit, path in asked]
        with scratch_beside(repository.common_dir) as scratch:
            answers = scratch.lines("cat-file", "--batch-check=%(objectname) %(objecttype)", feed=names)
            ids = {
                key: answer.split()[0]
                for key, answer in zip(asked, answers, strict=True)
                if answer.endswith(" blob")
            }
            blobs = {blob_id(each, algorithm): each for each in contents.values() if each is not None}
            unread = {name for (_, path), name in ids.items() if contents[path] is not None} - blobs.keys()
            blobs |= Commits(repository, scratch).blobs(unread)
        found: dict[WorkspacePath, list[Version]] = {}
        for (commit, path), name in ids.items():
            content = blobs.get(name)
            is_pointer = content is not None and content.startswith(_LFS_POINTER)
            found.setdefault(path, []).append(Version(commit, None if is_pointer else content))
        return found

    def _find_holder(self, folder: WorkspacePath) -> Repository | None:
        if not folder:
            return self._own
        return repository_at(Path(self._root, folder)) or self._holder(parent_of(folder))


def _index_of(repository: Repository) -> tuple[bytes, str]:
    index = read_or_empty(repository.git_dir / "index", limit=_LARGEST_INDEX)
    return index, Formats.of(repository.common_dir / "config").objects
