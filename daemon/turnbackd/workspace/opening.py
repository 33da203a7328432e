"""What a workspace needs as its worker opens it: news of a deleted history, and its siblings' trust."""

import logging
from collections.abc import Iterable

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.repository import Repository
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.records import format_time
from turnbackd.workspace.writer import WorkspaceWriter

log = logging.getLogger(__name__)


def note_lost_history(workspace: WorkspaceWriter) -> None:
    message = (
        f"the history of {workspace.root} was deleted from {workspace.directory}, so the turns that it held"
        f" cannot be undone; recording started again at {format_time(workspace.shared.clock())[:19]}Z"
    )
    log.warning("%s", message)
    workspace.lost_history = TurnbackError(ErrorKind.DAMAGED, message)


def are_siblings(one: Repository | None, other: Repository | None) -> bool:
    """Whether they are the same folder in worktrees of one repository."""
    return bool(one and other and (one.common_dir, one.prefix) == (other.common_dir, other.prefix))


def inherit_trust(workspace: WorkspaceWriter, others: Iterable[WorkspaceView]) -> None:
    """Copies a sibling worktree's trust, which covers only identical checks and settings."""
    own = workspace.repository
    if own is None or own.git_dir == own.common_dir:
        return
    for other in others:
        if are_siblings(own, other.repository) and (other.trusted.manifest or other.trusted.settings):
            workspace.checks.trust(other.trusted)
            if workspace.manifest().state == "trusted":
                return
