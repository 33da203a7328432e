"""Taking back a prompt that reached into other workspaces, along with its turns there.

Each workspace applies its own plan. All are made first, so a stop in one keeps all from being written.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from secrets import token_hex
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import PlanParams, Report
from turnbackd.history.git_net import live_git_work
from turnbackd.history.net import live_work
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.queries import History
from turnbackd.history.records import Crossing
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import disk_path
from turnbackd.undo.selection import Selector
from turnbackd.undo.undoing import Choose
from turnbackd.workspace.access import Access, do
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

# Only this many of a workspace's latest turns that reached into others are looked at.
_LATEST_TURNS = 200


class _OtherTurn(NamedTuple):
    """A turn in another workspace that has changes left to take back."""

    worker: Worker
    turn: TurnId
    # The turn here that it belongs with.
    of: TurnId


async def take_back(
    access: Access, worker: Worker, choose: Choose, params: PlanParams, agent: SessionKey | None
) -> Report:
    other_turns = [] if params.paths else await _other_turns(access, worker, with_git=params.git)
    unfinished = {each.of for each in other_turns}

    def run(
        where: Worker, choice: Choose, how: PlanParams, crossing: Crossing | None = None
    ) -> Callable[[WorkspaceWriter], Report]:
        elsewhere = unfinished if where is worker else set()
        return lambda workspace: workspace.undoing.run(choice, how, agent, elsewhere, crossing)

    dry_run_params = replace(params, dry_run=True, plan_id=None)
    own = await do(worker, run(worker, choose, dry_run_params)) if other_turns else None
    choices: dict[Worker, Choose] = {worker: choose}
    for other in dict.fromkeys(each.worker for each in other_turns if own and each.of in own.turns):
        turns = [each.turn for each in other_turns if own and each.worker is other and each.of in own.turns]
        choices[other] = partial(Selector.undo, named=turns)
    if own is None or len(choices) == 1:
        return await do(worker, run(worker, choose, params))

    plans = {each: await do(each, run(each, choices[each], dry_run_params)) for each in list(choices)[1:]}
    whole = _together(own, plans)
    if params.plan_id not in (None, whole.plan_id):
        message = "a workspace has changed since that plan was made; nothing was changed"
        raise TurnbackError(ErrorKind.STALE, message, "look at the new plan, then try again")
    if params.dry_run or whole.stops:
        return replace(whole, dry_run=params.dry_run, rewound=whole.rewound if params.dry_run else 0)
    crossing = Crossing(token_hex(8), tuple(each.root for each in choices))
    done: dict[Worker, Report] = {}
    git_dirs = {each: await do(each, _git_dirs) for each in choices}
    for each, plan in {worker: own, **plans}.items():
        # Two worktrees both plan to restore their shared git data. Once one has, the other's plan differs.
        is_outdated = any(git_dirs[each] & git_dirs[other] for other in done)
        plan_id = None if is_outdated else plan.plan_id
        try:
            done[each] = await do(each, run(each, choices[each], replace(params, plan_id=plan_id), crossing))
        except TurnbackError as error:
            if written := [readable(other.root) for other, report in done.items() if report.turn]:
                hint = f"that holds for {readable(each.root)} only: the part in {', '.join(written)} is done"
                error.hints = (hint, *error.hints)
                error.data["partly_done"] = True
            raise
    return _together(done.pop(worker), done)


def _together(own: Report, others: dict[Worker, Report]) -> Report:
    for worker, other in others.items():
        root = readable(worker.root)
        recorded = f", recorded there as {other.turn}" if other.turn else ""
        notes = [f"this includes {', '.join(other.turns)} of {root}{recorded}"]
        if other.turn and not own.turn:
            notes.append(f"nothing changed here, so it is `turnback -C {root} redo` that takes this back")
        details = [
            each if each.path.startswith("/") else replace(each, path=f"{root}/{each.path}", path_b64=None)
            for each in other.details
        ]
        own = replace(
            own,
            plan_id=f"{own.plan_id}-{other.plan_id}",
            turn=own.turn or other.turn,
            rewound=own.rewound + other.rewound,
            skipped=own.skipped + other.skipped,
            failed=own.failed + other.failed,
            conflicts=own.conflicts + other.conflicts,
            details=sorted(
                [*own.details, *details],
                key=lambda each: (each.status != "conflict", each.status != "skipped"),
            ),
            git=[*own.git, *(replace(each, subject=f"{each.subject} in {root}") for each in other.git)],
            git_left=[*own.git_left, *(f"{each} in {root}" for each in other.git_left)],
            stops=[
                *own.stops,
                *(replace(stop, message=f"in {root}: {stop.message}") for stop in other.stops),
            ],
            notes=[*own.notes, *notes, *(f"in {root}: {note}" for note in other.notes)],
        )
    return own


async def _other_turns(access: Access, worker: Worker, *, with_git: bool) -> list[_OtherTurn]:
    def own_crossings(workspace: WorkspaceWriter) -> dict[Crossing, TurnId]:
        with workspace.reading() as timeline:
            return {crossing: turn.id for crossing, turn in _crossings(timeline.history)}

    crossings, other_turns = await do(worker, own_crossings), list[_OtherTurn]()
    git_dirs = await do(worker, _git_dirs) if crossings else set()
    with_work = partial(_with_work, crossings=list(crossings), shared=git_dirs, with_git=with_git)
    for root in sorted({root for crossing in crossings for root in crossing.roots} - {worker.root}):
        with suppress(TurnbackError):  # It may not be watched any more.
            other = await access.ready_worker(root)
            found = await do(other, with_work) if other.root == root else []
            other_turns += [_OtherTurn(other, turn, crossings[crossing]) for crossing, turn in found]
    return other_turns


def _git_dirs(workspace: WorkspaceWriter) -> set[str]:
    return {disk_path(workspace.root, each) for each in workspace.recorder.repositories.pieces}


def _with_work(
    workspace: WorkspaceWriter, crossings: Sequence[Crossing], shared: set[str], *, with_git: bool
) -> list[tuple[Crossing, TurnId]]:
    """The crossings whose turns here have changes left to undo, apart from git directories in `shared`."""

    def has_work(number: int) -> bool:
        changes = history.git_changes_of([number])
        own = (past for past in changes if disk_path(workspace.root, past.change.path) not in shared)
        return bool(live_work(history.changes_of([number])) or live_git_work(own, everything=with_git))

    workspace.catch_up()
    with workspace.reading() as timeline:
        history = timeline.history
        found = [(crossing, turn) for crossing, turn in _crossings(history) if crossing in crossings]
        live = set(filter(has_work, {turn.number for _, turn in found}))
    return [(crossing, turn.id) for crossing, turn in found if turn.number in live]


def _crossings(history: History) -> Iterator[tuple[Crossing, Turn]]:
    for number in islice(history.crossing_turns(), _LATEST_TURNS):
        turn = history.turn(number)
        marks = [turn.began.crossing, *(call.began.crossing for call in history.calls(number))]
        yield from ((crossing, turn) for crossing in marks if crossing)
