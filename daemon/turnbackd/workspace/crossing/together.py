"""Takes back a prompt in all the workspaces that it changed.

Each applies its own plan. All are made first, so a stop in one keeps all from being written.
"""

import os
from collections.abc import Collection, Sequence
from functools import partial
from secrets import token_hex
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import PlanParams, RedoParams, Report, RestoreParams, UndoParams
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.records import Crossing, UndoCommand
from turnbackd.history.turn_ids import turn_id, turn_number
from turnbackd.history.turn_queries import Call
from turnbackd.paths import AbsolutePath, WorkspacePath, is_within, workspace_path
from turnbackd.undo.chosen_call import call_named
from turnbackd.undo.plan.model import Outcome, Staying
from turnbackd.undo.plan.renames import Rename, other_halves
from turnbackd.undo.report.joining import joined, seen_from_elsewhere, with_missing_part
from turnbackd.undo.selection import Selector
from turnbackd.undo.undoing import Choose
from turnbackd.workspace.access import Access, do
from turnbackd.workspace.crossing.partners import (
    Unreachable,
    find_partners,
    git_dirs_of,
    renames_across,
)
from turnbackd.workspace.crossing.worktrees import checkout_with_the_latest
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

# With no turn named, only this many of the latest turns that reached into other workspaces are considered.
_LATEST_TURNS = 50


class _Part(NamedTuple):
    """What is asked of one workspace."""

    worker: Worker
    choose: Choose
    params: PlanParams
    agent: SessionKey | None
    # Its turns that have changes left to take back in other workspaces.
    elsewhere: Collection[TurnId] = ()
    staying: Sequence[Staying] = ()

    async def plan(self) -> Report:
        return await self.run(replace(self.params, dry_run=True, plan_id=None))

    async def run(self, params: PlanParams, crossing: Crossing | None = None) -> Report:
        return await do(
            self.worker,
            lambda workspace: workspace.undoing.run(
                self.choose, params, self.agent, self.elsewhere, crossing, self.staying
            ),
        )


async def take_back(
    access: Access, worker: Worker, choose: Choose, params: PlanParams, agent: SessionKey | None
) -> Report:
    if isinstance(params, RestoreParams):
        return await _Part(worker, choose, params, agent).run(params)
    own = await _own_part(access, worker, choose, params, agent)
    is_bare = isinstance(params, RedoParams) or (
        isinstance(params, UndoParams) and not (params.turns or params.call)
    )
    if is_bare and not params.paths:
        checkout = await checkout_with_the_latest(access, worker, choose, params, agent, own.elsewhere)
        if checkout is not worker:
            own = await _own_part(access, checkout, choose, params, agent)
            return seen_from_elsewhere(await _with_partners(access, own), checkout.root)
    return await _with_partners(access, own)


async def _own_part(
    access: Access, worker: Worker, choose: Choose, params: PlanParams, agent: SessionKey | None
) -> _Part:
    def candidates(workspace: WorkspaceWriter) -> tuple[set[int], set[int]]:
        """Of the turns that reached into other workspaces: those that the user named, and the latest."""
        workspace.ledger.flush()
        with workspace.reading() as timeline:
            history = timeline.history
            if not (crossing := history.crossing_turns()):
                return set(), set()
            names = params.turns if isinstance(params, UndoParams) else ()
            named = {turn.number for name in names for turn in history.turns_in(name)}
            if isinstance(params, UndoParams) and params.call:
                call = call_named(history, params.call, names, agent)
                return {turn_number(call.began.turn)} if call.began.crossing else set(), set()
            return named.intersection(crossing), set(crossing[:_LATEST_TURNS])

    named, latest = await do(worker, candidates)
    partners, unreachable = await find_partners(access, worker, named or latest, with_git=params.git)
    elsewhere = {
        each.of for each in partners if (named or each.is_untried) and _share(params, worker, each.worker)
    }
    elsewhere |= {each.of for each in unreachable if (named or each.is_untried) and not params.paths}
    return _Part(worker, choose, params, agent, elsewhere)


async def _with_partners(access: Access, own: _Part) -> Report:
    params, worker = own.params, own.worker
    if not await do(worker, _has_crossings):
        return await own.run(params)
    selection, _ = await do(
        worker, lambda workspace: workspace.undoing.select(own.choose, params, own.agent, own.elsewhere)
    )
    if selection.call and not selection.call.began.crossing:
        return await own.run(params)
    numbers = [turn.number for turn in selection.turns]
    partners, unreachable = await find_partners(access, worker, numbers, with_git=params.git)
    turns: dict[Worker, list[TurnId]] = {worker: list(map(turn_id, numbers))}
    for each in partners:
        turns.setdefault(each.worker, []).append(each.turn)
    own, *others = await _parts(own, turns, selection.call)
    missing = [each for each in unreachable if _concerns(params, worker, each.root)]
    if not others:
        return _with_missing(await own.run(own.params), missing)

    plans = {own.worker: await own.plan()}
    for part in others:
        if plan := await _plan_if_any(part):
            plans[part.worker] = plan
    parts = [own, *(part for part in others if part.worker in plans)]
    if any(plan.skipped for plan in plans.values()):
        renames = await renames_across(turns)
        parts = [part._replace(staying=_staying(part.worker, renames, plans)) for part in parts]
        plans |= {part.worker: await part.plan() for part in parts if part.staying}
    whole = _with_missing(_joined(plans), missing)
    if params.plan_id not in (None, whole.plan_id):
        message = "a workspace has changed since that plan was made; nothing was changed"
        raise TurnbackError(ErrorKind.STALE, message, "look at the new plan, then try again")
    if params.dry_run or whole.stops:
        return replace(whole, dry_run=params.dry_run, rewound=whole.rewound if params.dry_run else 0)
    return _with_missing(await _apply(parts, plans), missing)


def _staying(worker: Worker, renames: Sequence[Rename], plans: dict[Worker, Report]) -> list[Staying]:
    """The files that were moved to this workspace, and whose old name in another does not return."""
    outcomes = {"left": Outcome.LEFT, "not_back": Outcome.NOT_BACK}
    skipped = {
        os.path.join(other.root, detail.exact_path): outcomes[detail.outcome]
        for other, plan in plans.items()
        for detail in plan.details
        if other is not worker and detail.status == "skipped" and detail.outcome in outcomes
    }
    return [
        Staying(workspace_path(worker.root, AbsolutePath(rename.new)), rename.old, skipped[rename.old])
        for rename in renames
        if rename.old in skipped
    ]


async def _apply(parts: Sequence[_Part], plans: dict[Worker, Report]) -> Report:
    crossing = None
    if any(_writes(plans[part.worker]) for part in parts[1:]):
        crossing = Crossing(token_hex(8), tuple(part.worker.root for part in parts))
    git_dirs = {part.worker: await do(part.worker, git_dirs_of) for part in parts}
    done: dict[Worker, Report] = {}
    failed = []
    for part in parts:
        # Two worktrees both plan to restore their shared git data. Once one has, the other's plan differs.
        is_outdated = any(git_dirs[part.worker] & git_dirs[other] for other in done)
        plan_id = None if is_outdated else plans[part.worker].plan_id
        try:
            report = await part.run(replace(part.params, plan_id=plan_id), crossing)
            if report.stops:
                raise TurnbackError(ErrorKind.CONFLICT, report.stops[0].message)
            done[part.worker] = report
        except TurnbackError as error:
            if not any(map(_writes, done.values())):
                raise
            again = (
                f"`turnback undo {' '.join(reversed(plans[parts[0].worker].turns))}` tries that part again"
            )
            failed.append(Unreachable(part.worker.root, error.message, again))
    return _with_missing(_joined(done), failed)


def _writes(report: Report) -> bool:
    return bool(report.rewound) or any(each.status == "rewound" for each in report.git)


async def _parts(own: _Part, turns: dict[Worker, list[TurnId]], call: Call | None) -> list[_Part]:
    """This workspace's part, and then those of the others."""
    params, worker = own.params, own.worker
    if params.paths and len(turns) > 1:
        by_hunks = {os.path.join(worker.root, hunk.rpartition(":")[0]) for hunk in _hunks(params)}
        whole = {os.path.normpath(os.path.join(worker.root, path)) for path in params.paths} - by_hunks
        halves = other_halves(set(map(WorkspacePath, whole)), await renames_across(turns))
        params = replace(params, paths=sorted({*by_hunks, *whole, *halves}))
    command: UndoCommand = "redo" if isinstance(params, RedoParams) else "undo"

    def choosing(named: list[TurnId]) -> Choose:
        if call:
            return partial(Selector.undo_part_of_call, named=named, crossing=call.began.crossing)
        return partial(Selector.undo, named=named, command=command)

    others = [
        _Part(other, choosing(its_turns), share, own.agent)
        for other, its_turns in turns.items()
        if other is not worker and (share := _share(params, worker, other))
    ]
    if isinstance(params, UndoParams):
        theirs = {hunk for part in others for hunk in _hunks(part.params)}
        params = replace(
            params, hunks=[hunk for hunk in params.hunks if os.path.join(worker.root, hunk) not in theirs]
        )
    return [own._replace(params=params), *others]


def _share(params: PlanParams, own: Worker, other: Worker) -> PlanParams | None:
    """The params for the other workspace. None if all the chosen paths lie elsewhere."""
    params = replace(params, keep=[os.path.join(own.root, path) for path in params.keep])
    if not params.paths:
        return params
    chosen = [os.path.normpath(os.path.join(own.root, path)) for path in params.paths]
    paths = [other.root if is_within(other.root, path) else path for path in chosen]
    if not (paths := [path for path in paths if is_within(path, other.root)]):
        return None
    if not isinstance(params, UndoParams):
        return replace(params, paths=paths)
    hunks = (os.path.join(own.root, hunk) for hunk in params.hunks)
    return replace(params, paths=paths, hunks=[hunk for hunk in hunks if is_within(hunk, other.root)])


def _concerns(params: PlanParams, own: Worker, root: str) -> bool:
    chosen = (os.path.normpath(os.path.join(own.root, path)) for path in params.paths)
    return not params.paths or any(is_within(path, root) or is_within(root, path) for path in chosen)


def _hunks(params: PlanParams) -> list[str]:
    return params.hunks if isinstance(params, UndoParams) else []


async def _plan_if_any(part: _Part) -> Report | None:
    try:
        return await part.plan()
    except TurnbackError as error:
        if error.kind != ErrorKind.NOTHING_TO_DO:
            error.message = f"in {readable(part.worker.root)}: {error.message}"
            raise
        return None


def _has_crossings(workspace: WorkspaceWriter) -> bool:
    with workspace.reading() as timeline:
        return bool(timeline.history.crossing_turns())


def _joined(reports: dict[Worker, Report]) -> Report:
    own, *others = reports
    return joined(reports[own], {other.root: reports[other] for other in others})


def _with_missing(report: Report, missing: Sequence[Unreachable]) -> Report:
    for each in {each.root: each for each in missing}.values():
        report = with_missing_part(report, each.root, each.why, each.hint)
    return report
