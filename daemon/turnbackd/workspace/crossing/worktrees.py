"""With no turn named, a prompt in a linked worktree counts for the choice, as with `claude --worktree`."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import PlanParams
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import AbsolutePath, is_within
from turnbackd.storage.records import parse_time
from turnbackd.undo.report.account import command_line
from turnbackd.undo.report.remarks import describe
from turnbackd.undo.selection import Selection
from turnbackd.undo.undoing import Choose
from turnbackd.workspace.access import Access, do
from turnbackd.workspace.crossing.partners import crossings_in
from turnbackd.workspace.registry import Registry
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

_DAY_S = 24 * 60 * 60


class _Candidate(NamedTuple):
    turn: Turn
    worker: Worker


async def checkout_with_the_latest(
    access: Access,
    worker: Worker,
    choose: Choose,
    params: PlanParams,
    agent: SessionKey | None,
    elsewhere: Collection[str],
) -> Worker:
    """The workspace that holds the turn which a bare `undo` or `redo` in `worker`'s workspace means."""
    registry, repository = access.registry, worker.opened.result().repository
    if repository is None or repository.git_dir != repository.common_dir:
        return worker
    if not (worktrees := await access.on_disk(worker.root, partial(_worktrees_of, registry))):
        return worker
    own = await do(worker, lambda workspace: _choice(workspace, choose, params, agent, elsewhere))
    is_prompt = own is not None and own.turns[0].kind != "outside"
    since = parse_time(own.turns[0].began_at) if own and is_prompt else time.time() - _DAY_S
    session = own.among if own else agent
    later = []
    for root in worktrees:
        if _last_recorded_at(registry, root) >= since:
            other = await access.ready_worker(root)
            turn = await do(
                other, partial(_own_work, choose=choose, params=params, agent=agent, main=worker.root)
            )
            if turn and parse_time(turn.began_at) > since and session in (None, turn.session_key):
                later.append(_Candidate(turn, other))
    if not later:
        return worker
    turn, other = max(later, key=lambda each: each.turn.began_at)
    if other.opened.result().captured.tree.root is None:
        hints = [f"`{command_line('-C', other.root, 'undo')}` brings that worktree back"]
        if own:
            hints.append(
                f"if you mean the older {describe(own.turns[0])}, name it: `turnback undo {own.turns[0].id}`"
            )
        message = (
            f"the latest prompt, {describe(turn)}, ran in {readable(other.root)}, which has been removed"
        )
        raise TurnbackError(ErrorKind.REFUSED, message, *hints)
    return other


def _worktrees_of(registry: Registry, root: str) -> list[AbsolutePath]:
    """A task's worktree is left out. Of those that were removed, only the ones inside `root` are known."""
    removed = [
        each.root
        for each in registry.roots.watched()
        if is_within(each.root, root) and not os.path.lexists(each.root)
    ]
    found = [*registry.roots.sibling_checkouts(root), *removed]
    return [each for each in found if each != root and not registry.shared.is_worktree(each)]


def _last_recorded_at(registry: Registry, root: AbsolutePath) -> float:
    """Spares waking each of hundreds of worktrees."""
    segments = (registry.directory_of(root) / "journal").glob("*.jsonl")
    with suppress(OSError):
        return max((segment.stat().st_mtime for segment in segments), default=0) + 1
    return time.time()


def _choice(
    workspace: WorkspaceWriter,
    choose: Choose,
    params: PlanParams,
    agent: SessionKey | None,
    elsewhere: Collection[str] = (),
) -> Selection | None:
    try:
        return workspace.undoing.select(choose, params, agent, elsewhere)[0]
    except TurnbackError as error:
        if error.kind not in (ErrorKind.NOTHING_TO_DO, ErrorKind.REFUSED):
            raise
        return None


def _own_work(
    workspace: WorkspaceWriter,
    choose: Choose,
    params: PlanParams,
    agent: SessionKey | None,
    main: AbsolutePath,
) -> Turn | None:
    """The turn that would be chosen here, unless it is the user's or part of a prompt in `main`."""
    selection = _choice(workspace, choose, params, agent)
    turn = selection.turns[0] if selection else None
    with workspace.reading() as timeline:
        history = timeline.history
        if selection and selection.command == "undo" and workspace.captured.tree.root is None:
            turn = next(history.turns(kinds=["agent"], with_live_changes=True), None)
        if turn is None or turn.kind == "outside":
            return None
        return None if any(main in each.roots for each in crossings_in(history, turn.number)) else turn
