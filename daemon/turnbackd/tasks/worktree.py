"""Makes, fills and removes a task's git worktree."""

import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.sensitive import secret_kind
from turnbackd.git.repository import Repository
from turnbackd.paths import WorkspacePath, disk_path
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.disk import trying_to
from turnbackd.storage.entries import Directory, Entry, File, Reason, Symlink, Unprotected
from turnbackd.verify.scratch_copy import remove_tree
from turnbackd.watching.dirty import Boundary
from turnbackd.workspace.writer import WorkspaceWriter

# We hold no copy of these, yet they are part of the project.
_COPIED_FROM_DISK = (Reason.TOO_LARGE, Reason.EXCLUDED)
_NO_PROGRAMS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


def has_commit(repository: Repository) -> bool:
    head = repository.head()
    return bool(head.commit or not head.branch)


def repository_of(workspace: WorkspaceView) -> Repository:
    repository = workspace.repository
    if repository is None or not has_commit(repository):
        message = f"`--worktree` needs a git repository with a commit, and {workspace.root} is in none"
        raise TurnbackError(ErrorKind.REFUSED, message, "leave `--worktree` out: each round can be undone")
    return repository


def contents_of(workspace: WorkspaceWriter) -> list[tuple[str, Entry]]:
    """On the worker. What a worktree starts with, parents first. Git-ignored credentials stay behind."""
    workspace.recorder.checkpoint(Boundary.TURN)
    workspace.ledger.flush()
    is_ignored = workspace.capture.coverage.is_ignored

    def is_wanted(path: WorkspacePath, entry: Entry) -> bool:
        if isinstance(entry, Unprotected):
            is_folder = os.path.isdir(disk_path(workspace.root, path))
            return entry.reason in _COPIED_FROM_DISK and not is_ignored(path, is_folder)
        return isinstance(entry, Directory) or not (secret_kind(path) and is_ignored(path))

    return [
        (path, known.entry) for path, known in workspace.capture.tree.walk() if is_wanted(path, known.entry)
    ]


def create(
    origin: WorkspaceView,
    contents: list[tuple[str, Entry]],
    top: str,
    environment: Mapping[str, str],
    pause: Callable[[], None],
) -> None:
    """`pause` is called between files, and may raise."""
    repository = repository_of(origin)
    root = Path(top, repository.prefix)
    # What lies outside the workspace can only come from git.
    checkout = [] if repository.prefix else ["--no-checkout"]
    _git(repository.work_tree, environment, "worktree", "add", "--detach", *checkout, top, "HEAD")
    with trying_to(f"fill the worktree {top}"):
        if repository.prefix:
            shutil.rmtree(root, ignore_errors=True)
        else:
            _git(top, environment, "read-tree", "HEAD")
        for path, entry in contents:
            pause()
            _write(origin, path, entry, root / path)


def repair(repository: Repository, top: str, environment: Mapping[str, str]) -> None:
    """Links the two again after both have moved."""
    _git(repository.work_tree, environment, "worktree", "repair", top, check=False)


def remove(repository: Repository | None, top: str, environment: Mapping[str, str]) -> None:
    with trying_to(f"remove the worktree {top}"):
        if os.path.lexists(top):
            remove_tree(Path(top))
    if repository:
        # Not `prune`, which would also drop the user's worktrees on volumes that are not mounted.
        _git(repository.work_tree, environment, "worktree", "remove", "--force", top, check=False)


def _write(origin: WorkspaceView, path: str, entry: Entry, target: Path) -> None:
    disk, source = origin.shared.disk, Path(origin.root, path)
    if isinstance(entry, Directory):
        target.mkdir(entry.mode | 0o700, parents=True, exist_ok=True)
    elif isinstance(entry, File):
        disk.create(target, origin.store.chunks(entry.sha256), entry.mode)
    elif isinstance(entry, Symlink):
        # An absolute link into the workspace would let the agent write there.
        leads_to = origin.store.target_of(entry)
        inside = os.path.isabs(leads_to) and Path(leads_to).is_relative_to(origin.root)
        disk.symlink(target, os.path.relpath(leads_to, source.parent) if inside else leads_to)
    elif source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
    else:
        shutil.copy(source, target, follow_symlinks=False)


def _git(cwd: str | Path, environment: Mapping[str, str], *arguments: str, check: bool = True) -> None:
    with trying_to("run git"):
        finished = subprocess.run(
            ["git", *_NO_PROGRAMS, *arguments],
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    if check and finished.returncode:
        said = finished.stderr.strip().rpartition("\n")[2]
        raise TurnbackError(ErrorKind.FAILED, f"git cannot make the worktree: {said}")
