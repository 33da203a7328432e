"""Finding a repository, and where its HEAD stands."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from turnback.protocol.errors import TurnbackError
from turnbackd.git import refs
from turnbackd.git.files import read_line, read_or_empty
from turnbackd.git.ignore import IgnoreRules
from turnbackd.git.layout import Layout
from turnbackd.paths.small_files import StrPath

_COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")
_MAX_SYMBOLIC_DEPTH = 5
_REFLOG_ENTRY = re.compile(rb"^[0-9a-f]{40,64} ([0-9a-f]{40,64}) [^\t\n]*\t(.*)", re.MULTILINE)
# How a reflog message begins, and what we call that.
_BRINGING_IN = {
    b"checkout": "switch",
    b"pull": "pull",
    b"initial pull": "pull",
    b"merge": "merge",
    b"commit (merge)": "merge",
    b"rebase": "rebase",
}
_IN_PROGRESS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}


class Head(msgspec.Struct, frozen=True):
    # None while HEAD is detached.
    branch: str | None
    # None before the first commit.
    commit: str | None
    # The length of `logs/HEAD`, in bytes. In a reftable, the number of its entries.
    reflog: int = 0


@dataclass(frozen=True)
class Repository(Layout):
    @staticmethod
    def discover(root: StrPath) -> "Repository | None":
        """The repository that holds `root`, unless it ignores `root`, as one for a home's dotfiles does."""
        for directory in (Path(root), *Path(root).parents):
            if found := repository_at(directory):
                if directory == Path(root):
                    return found
                inner = Path(root).relative_to(directory).as_posix()
                ignored = IgnoreRules(directory, found, None, None).is_ignored(inner, True)
                return None if ignored else replace(found, prefix=f"{inner}/")
        return None

    def head(self) -> Head:
        try:
            reflog = os.stat(self.git_dir / "logs/HEAD").st_size
        except OSError:
            reflog = 0
        branch, table = refs.current_branch(self), refs.visible_refs(self)
        if table:
            commit, reflog = table.get(f"refs/heads/{branch}" if branch else "HEAD"), len(self._table_log())
        else:
            commit = self.resolve(read_line(self.git_dir / "HEAD"))
        # A Head goes into the journal, which is UTF-8.
        printable = branch and os.fsencode(branch).decode(errors="backslashreplace")
        return Head(printable, commit, reflog)

    def brought_in_commits(self, since: Head, until: Head) -> str | None:
        """How HEAD came by commits that were not made in between: `switch`, `pull`, `merge` or `rebase`."""
        if since.commit == until.commit:
            return None
        entries = self.reflog_between(since, until)
        if not entries:
            return "switch" if since.branch != until.branch else None
        # If HEAD returns to a commit, what happened in between does not count, as after an aborted rebase.
        reached: dict[str | None, str | None] = {since.commit: None}
        how = None
        for commit, message in entries:
            step = next((name for start, name in _BRINGING_IN.items() if message.startswith(start)), None)
            how = reached.setdefault(commit.decode(), step or how)
        return how

    def was_reset(self, since: Head, until: Head) -> bool:
        """Whether HEAD came to another commit by `git reset`."""
        entries = self.reflog_between(since, until) if since.commit != until.commit else []
        return any(
            message.startswith(b"reset") and commit.decode() != since.commit for commit, message in entries
        )

    def operation_in_progress(self) -> str | None:
        """The git command that waits for `--continue` or `--abort`."""
        table = refs.visible_refs(self)
        return next(
            (
                name
                for file, name in _IN_PROGRESS.items()
                if file in table or os.path.exists(self.git_dir / file)
            ),
            None,
        )

    def _table_log(self) -> list[refs.LogEntry]:
        try:
            return refs.reflog(self.git_dir, self.common_dir, "HEAD")
        except TurnbackError:
            return []

    def reflog_between(self, since: Head, until: Head) -> list[tuple[bytes, bytes]]:
        if refs.has_reftable(self.git_dir):
            return [
                (each.commit.encode(), each.message)
                for each in self._table_log()[since.reflog : until.reflog]
            ]
        log = read_or_empty(self.git_dir / "logs/HEAD")
        start, end = since.reflog, until.reflog
        left_from = b"\n%s " % (since.commit or "0").encode()
        if since.commit and start and not log.startswith(left_from, start - 1):
            # `git gc` has expired old entries since, which moves the rest.
            start, end = log.rfind(left_from) + 1, len(log)
        return _REFLOG_ENTRY.findall(log, start, end)

    def resolve(self, value: str) -> str | None:
        """The commit that a ref with this content stands for."""
        if (table := refs.visible_refs(self)) and value.startswith("ref:"):
            return table.get(value.removeprefix("ref:").strip())
        for _ in range(_MAX_SYMBOLIC_DEPTH):
            if not value.startswith("ref:"):
                break
            ref = value.removeprefix("ref:").strip()
            value = read_line(self.common_dir / ref) or self._packed(ref)
        return value if _COMMIT.fullmatch(value) else None

    def _packed(self, ref: str) -> str:
        before, found, _ = read_or_empty(self.common_dir / "packed-refs").partition(
            b" %s\n" % os.fsencode(ref)
        )
        return os.fsdecode(before.rpartition(b"\n")[2]) if found else ""


def is_linked_worktree(directory: StrPath) -> bool:
    """Whether `git worktree add` made it. A submodule has a `.git` file too, but shares nothing."""
    found = repository_at(Path(directory))
    return found is not None and found.git_dir != found.common_dir


def project_root(directory: StrPath) -> str:
    """The top of the work tree that `directory` is part of, or else `directory` itself."""
    found = Repository.discover(directory)
    return os.fspath(found.work_tree if found else directory)


def repository_at(directory: Path) -> Repository | None:
    git_dir = directory / ".git"
    if (pointer := read_line(git_dir)).startswith("gitdir: "):
        git_dir = directory / pointer.removeprefix("gitdir: ")
    if not os.path.isfile(git_dir / "HEAD"):
        return None
    common_dir = git_dir / read_line(git_dir / "commondir").partition("\0")[0]
    return Repository(directory, Path(os.path.realpath(git_dir)), Path(os.path.realpath(common_dir)))
