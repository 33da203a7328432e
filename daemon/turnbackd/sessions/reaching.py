"""The workspaces that a call reaches, besides its session's own."""

import os
from collections.abc import Sequence
from contextlib import suppress

from turnback.protocol.errors import TurnbackError
from turnbackd.agents.events import (
    CallBegin,
)
from turnbackd.git.repository import is_linked_worktree, project_root
from turnbackd.history.attribution import NAMING_KINDS, WINDOW_KINDS
from turnbackd.sessions.requester import Requester
from turnbackd.shell.targets import Targets
from turnbackd.workspace.worker import Worker


async def reached_by(requester: Requester, call: CallBegin) -> list[Worker]:
    """The watched workspaces that a call touches. A linked worktree starts to be watched here."""
    reached = []
    if call.kind in NAMING_KINDS:
        directories = {os.path.dirname(path) for path in call.paths}
    else:
        directories = {call.workdir} if call.kind in WINDOW_KINDS and call.workdir else set()
    for directory in sorted(directories):
        with suppress(TurnbackError):
            if worker := await requester.find(directory):
                reached += [] if requester.registry.roots.is_too_wide(worker.root) else [worker]
            elif root := await requester.on_disk(directory, _linked_worktree_of):
                reached.append(await requester.worker_for_agent(root))
    return reached


async def written_in(requester: Requester, targets: Targets, known: Sequence[Worker]) -> list[Worker]:
    """The other watched workspaces that a command's text leads into."""
    paths = {*targets.folders, *(target.path for target in targets.paths)}
    roots = set(filter(None, map(requester.registry.roots.watched_above, paths))) - {
        each.root for each in known
    }
    found = []
    for root in sorted(roots):
        with suppress(TurnbackError):
            found.append(await requester.require(root))
    return found


def _linked_worktree_of(directory: str) -> str | None:
    root = project_root(os.path.realpath(directory))
    return root if is_linked_worktree(root) else None
