"""The files of git directories that a call would destroy, and that the store has no copy of."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from turnbackd.audit.unsaved import Cause, Loss
from turnbackd.git_state import pieces as names
from turnbackd.paths import AbsolutePath, ancestors, child_path, disk_path, is_within, workspace_path
from turnbackd.recording.repositories import Repositories
from turnbackd.shell.model import Target
from turnbackd.storage.entries import Reason, Unprotected


def unsaved_among(root: AbsolutePath, repositories: Repositories, targets: Iterable[Target]) -> list[Loss]:
    # Git's own commands spare the repository that they run in.
    harmful = [each for each in targets if each.harm != "adds" and each.spares != "untracked"]
    losses: dict[Cause, Loss] = {}
    for git_dir, saved in repositories.saved_objects.items():
        directory = disk_path(root, git_dir)
        reaching = [
            each
            for each in harmful
            if (is_within(directory, each.path) or is_within(each.path, directory))
            and not (each.spares and git_dir == workspace_path(root, child_path(each.path, ".git")))
        ]
        if not reaching:
            continue
        unsaved: list[tuple[Cause, str, int]] = [
            ("forgotten" if file.is_forgotten else "room", file.name, file.size) for file in saved.unsaved
        ]
        for name, piece in repositories.pieces.get(git_dir, {}).items():
            if piece.is_unsaved:
                is_unread = piece.content == Unprotected(Reason.UNREADABLE)
                unsaved.append(("unreadable" if is_unread else "room", name, 0))
        for cause, name, size in unsaved:
            path = child_path(directory, "refs" if name == names.UNRECORDED else name)
            if any(_destroys(each, path) for each in reaching):
                loss = losses.setdefault(cause, Loss(cause, path))
                loss.files, loss.size = loss.files + 1, loss.size + size
    return list(losses.values())


def _destroys(target: Target, path: AbsolutePath) -> bool:
    if not (path == target.path or (target.deep and is_within(path, target.path))):
        return False
    return not target.only or any(fnmatchcase(each, f"*/{target.only}") for each in (path, *ancestors(path)))
