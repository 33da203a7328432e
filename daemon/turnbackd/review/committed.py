"""What git's commits say about changes: which ones a commit left out, and which came from elsewhere."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache

from turnback.protocol.content import Tree
from turnback.protocol.errors import TurnbackError
from turnbackd.git.commits import EXECUTABLE_MODE, OWN_COMMIT, SYMLINK_MODE, reading_commits
from turnbackd.git.repository import Head, Repository
from turnbackd.history.authorship import LARGEST_FILE, blob_ids
from turnbackd.history.net import ReadContent
from turnbackd.history.queries import PastChange
from turnbackd.paths import WorkspacePath, ancestors
from turnbackd.storage.entries import Directory, Entry, File, Symlink


class Committed:
    """Where git cannot be read, nothing counts as committed, so that no change is hidden."""

    def __init__(self, repository: Callable[[], Repository | None], read: ReadContent) -> None:
        self._repository, self._read = repository, read
        self._tree = lru_cache(maxsize=8)(self._read_tree)
        self._tracked_folders = lru_cache(maxsize=1)(self._folders_of)
        self._arrivals = lru_cache(maxsize=64)(self._find_arrivals)

    def head(self) -> str | None:
        return repository.head().commit if (repository := self._repository()) else None

    def is_among_sources(self, path: WorkspacePath, commit: str | None) -> bool:
        """Whether the commit has this file, or others in its folder. The top folder says nothing."""
        return path in self._tree(commit) or os.path.dirname(path) in self._tracked_folders(commit)

    def was_brought_in(self, past: PastChange, since: Head, until: Head) -> bool:
        """Whether the change gave the version of a commit that HEAD was switched, pulled or merged to."""
        return any(self._gives_version_of(commit, past) for commit in self._arrivals(since, until))

    def left_out_of(self, commit: str, earlier: Sequence[PastChange]) -> list[PastChange]:
        """Each file's changes since it last was as the commit has it, and those of the folders above."""
        by_path: dict[WorkspacePath, list[PastChange]] = defaultdict(list)
        for past in earlier:
            by_path[past.change.path].append(past)
        left, deleted = list[PastChange](), list[list[PastChange]]()
        for path, own in by_path.items():
            if own[-1].change.after is None and path not in self._tree(commit):
                deleted.append(own)
                continue
            for past in reversed(own):
                if past.change.after and self._gives_version_of(commit, past):
                    break
                left.append(past)
        left += self._never_in_git(deleted)
        folders = {above for past in left for above in ancestors(past.change.path)}
        left += [past for past in earlier if past.change.path in folders]
        return sorted({past.seq: past for past in left}.values(), key=lambda past: past.seq)

    def _never_in_git(self, deleted: Sequence[Sequence[PastChange]]) -> list[PastChange]:
        """No commit records the deletion of a file that git never had. Each item is one path's changes."""
        ids = [{each for past in own for each in self._blob_ids(past.change.before)} for own in deleted]
        missing = {each for its in ids for each in its}
        if missing and (repository := self._repository()):
            with suppress(TurnbackError), reading_commits(repository) as commits:
                missing = commits.scratch.missing(missing)
        return [past for own, its in zip(deleted, ids, strict=True) if its and its <= missing for past in own]

    def _gives_version_of(self, commit: str, past: PastChange) -> bool:
        entry, committed = past.change.after, self._tree(commit).get(past.change.path)
        if entry is None or isinstance(entry, Directory):
            return committed is None
        if committed is None or isinstance(entry, Symlink) != (committed.mode == SYMLINK_MODE):
            return False
        is_executable = isinstance(entry, File) and bool(entry.mode & 0o100)
        # Git may be set to ignore modes, so they count only where nothing else has changed.
        if _is_chmod(past) and is_executable != (committed.mode == EXECUTABLE_MODE):
            return False
        # One that is too large to hash is taken to be the same.
        return committed.id in (self._blob_ids(entry) or [committed.id])

    def _blob_ids(self, entry: Entry | None) -> list[str]:
        if isinstance(entry, Symlink):
            return blob_ids(self._read(entry.sha256) if entry.sha256 else os.fsencode(entry.target))
        if isinstance(entry, File) and entry.size <= LARGEST_FILE:
            return blob_ids(self._read(entry.sha256))
        return []

    def _read_tree(self, commit: str | None) -> Tree:
        if commit and (repository := self._repository()):
            with suppress(TurnbackError), reading_commits(repository) as commits:
                return commits.tree(commit)
        return {}

    def _folders_of(self, commit: str | None) -> set[str]:
        return {os.path.dirname(path) for path in self._tree(commit)} - {""}

    def _find_arrivals(self, since: Head, until: Head) -> list[str]:
        repository = self._repository()
        moves = repository.reflog_between(since, until) if repository else []
        arrivals = [commit.decode() for commit, message in moves if not OWN_COMMIT.match(message)]
        # The latest first, since most versions are its own. The reflog may have expired.
        return arrivals[::-1] or [each for each in [until.commit] if each]


def _is_chmod(past: PastChange) -> bool:
    before, after = past.change.before, past.change.after
    return isinstance(before, File) and isinstance(after, File) and before.sha256 == after.sha256
