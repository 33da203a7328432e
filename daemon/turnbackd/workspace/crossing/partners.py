"""Finds the turns that a prompt has in other workspaces, wherever those have moved."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.git_net import live_git_work
from turnbackd.history.net import live_work, net_changes, worth_listing
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.records import Crossing
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path
from turnbackd.undo.plan.renames import Rename, renames_among
from turnbackd.undo.report.account import command_line
from turnbackd.workspace.access import Access, do
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter


class Partner(NamedTuple):
    """A turn in another workspace that has changes left to take back."""

    worker: Worker
    turn: TurnId
    # The turn here that it belongs with.
    of: TurnId
    # Whether it has changes that no undo has tried to take back.
    is_untried: bool


class Unreachable(NamedTuple):
    """A workspace in which a turn of this one may have changes, and whose history cannot be opened."""

    root: AbsolutePath
    why: str
    hint: str | None
    of: TurnId = ""
    # Whether no undo has dealt with that turn here.
    is_untried: bool = True


class _Link(NamedTuple):
    origin: TurnId
    is_untried: bool
    is_by_undo: bool


# For the numbers of a workspace's turns, the turn in the user's own workspace that each belongs with.
_Origins = dict[int, TurnId]
# A git directory by its absolute path, and the name of a ref or another piece in it.
_GitPiece = tuple[AbsolutePath, str]


async def find_partners(
    access: Access, worker: Worker, turns: Collection[int], *, with_git: bool
) -> tuple[list[Partner], list[Unreachable]]:
    """`turns` are numbers of this workspace's turns. A partner's own partners count too."""
    search = _Search(access, worker, await do(worker, partial(_git_pieces_of, turns=turns)), with_git)
    waiting = [(worker, {turn: turn_id(turn) for turn in turns})]
    while waiting:
        waiting += await search.from_turns(*waiting.pop())
    return search.partners, search.unreachable


class _Search:
    def __init__(self, access: Access, own: Worker, own_pieces: set[_GitPiece], with_git: bool) -> None:
        self.partners: list[Partner] = []
        self.unreachable: list[Unreachable] = []
        self._access = access
        self._roots = access.registry.roots
        self._own = own
        self._turns_of = partial(_turns_of, shared=own_pieces, with_git=with_git)
        self._seen: set[tuple[Worker, int]] = set()

    async def from_turns(self, worker: Worker, turns: _Origins) -> list[tuple[Worker, _Origins]]:
        """Returns the turns that it found for the first time."""
        links = await do(worker, partial(_links_of, turns=turns))
        here = {name for each in (worker, self._own) for name in self._roots.names_of(each.root)}
        new: dict[Worker, _Origins] = {}
        for root in sorted({root for crossing in links for root in crossing.roots} - here):
            missing = {crossing: link for crossing, link in links.items() if root in crossing.roots}
            why, hint = "its history is gone", None
            for place in self._roots.now_at(root):
                try:
                    other = await self._watched(place)
                    found = await do(other, partial(self._turns_of, wanted=set(missing)))
                except TurnbackError as error:
                    why, hint = error.message, next(iter(error.hints), None)
                    continue
                for crossing, turn, standing in found:
                    origin = missing.pop(crossing).origin
                    if (other, turn) not in self._seen:
                        self._seen.add((other, turn))
                        new.setdefault(other, {})[turn] = origin
                        if standing != Standing.UNDONE:
                            self.partners.append(
                                Partner(other, turn_id(turn), origin, standing == Standing.LIVE)
                            )
                # An undo leaves no turn where it had nothing to write.
                if not (missing := {each: link for each, link in missing.items() if not link.is_by_undo}):
                    break
            message = f"what the prompt did in this workspace cannot be taken back: {why}"
            self.unreachable += {Unreachable(root, message, hint, *link[:2]) for link in missing.values()}
        return list(new.items())

    async def _watched(self, root: AbsolutePath) -> Worker:
        if not self._roots.is_watched(root):
            hint = f"`{command_line('watch', root)}` opens its history again; then repeat this command"
            raise TurnbackError(ErrorKind.NOT_WATCHED, "it is not watched any more", hint)
        return await self._access.ready_worker(root)


async def renames_across(turns: dict[Worker, list[TurnId]]) -> list[Rename]:
    """With absolute paths, so a file that was moved from one workspace to another is among them."""
    changes = [past for worker, ids in turns.items() for past in await do(worker, partial(_located, ids=ids))]
    return await asyncio.to_thread(renames_among, changes, next(iter(turns)).opened.result().store.read)


def git_dirs_of(workspace: WorkspaceWriter) -> set[str]:
    return {disk_path(workspace.root, each) for each in workspace.recorder.repositories.pieces}


def _git_pieces_of(workspace: WorkspaceWriter, turns: Collection[int]) -> set[_GitPiece]:
    """Worktrees share a repository, so a partner may have recorded the same changes as these turns."""
    with workspace.reading() as timeline:
        return {_piece_of(workspace, past) for past in timeline.history.git_changes_of(turns)}


def _piece_of(workspace: WorkspaceWriter, past: PastGitChange) -> _GitPiece:
    return disk_path(workspace.root, past.change.path), past.change.name


def crossings_in(history: History, turn: int) -> Iterable[Crossing]:
    return filter(
        None, [history.turn(turn).began.crossing, *(call.began.crossing for call in history.calls(turn))]
    )


def _links_of(workspace: WorkspaceWriter, turns: _Origins) -> dict[Crossing, _Link]:
    with workspace.reading() as timeline:
        history = timeline.history
        return {
            crossing: _Link(turns[turn], not history.was_taken_back(turn), history.turn(turn).kind == "undo")
            for turn in turns.keys() & history.crossing_turns()
            for crossing in crossings_in(history, turn)
        }


def _turns_of(
    workspace: WorkspaceWriter, wanted: Collection[Crossing], shared: set[_GitPiece], *, with_git: bool
) -> list[tuple[Crossing, int, Standing]]:
    """The turn of each crossing here, and how its changes stand, but for those to the pieces in `shared`."""

    def standing_of(turn: int) -> Standing:
        changes, in_git = history.changes_of([turn]), history.git_changes_of([turn])
        own = (past for past in in_git if _piece_of(workspace, past) not in shared)
        if live_work(changes) or live_git_work(own, everything=with_git):
            return Standing.LIVE
        passed = net_changes(past for past in changes if past.standing == Standing.PASSED)
        return Standing.PASSED if worth_listing(passed) else Standing.UNDONE

    workspace.catch_up()
    with workspace.reading() as timeline:
        history, missing, found = timeline.history, set(wanted), []
        for turn in history.crossing_turns():
            if here := missing.intersection(crossings_in(history, turn)):
                standing = standing_of(turn)
                found += [(crossing, turn, standing) for crossing in here]
                if not (missing := missing - here):
                    break
    return found


def _located(workspace: WorkspaceWriter, ids: Sequence[TurnId]) -> list[PastChange]:
    with workspace.reading() as timeline:
        changes = timeline.history.changes_of(map(turn_number, ids))
    return [
        past._replace(
            change=replace(past.change, path=WorkspacePath(disk_path(workspace.root, past.change.path)))
        )
        for past in changes
        if past.standing != Standing.UNDONE
    ]
