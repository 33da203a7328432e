"""Finds the first turn after which a command fails, by running it on copies of past trees. It blocks."""

import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.questions import BisectParams, BisectResult, BisectRun
from turnback.protocol.undo import PlanParams
from turnbackd.checks.output import Output
from turnbackd.checks.runner import run_command
from turnbackd.history.bisection import Verdict, bounds, next_state
from turnbackd.history.net import describe_paths
from turnbackd.history.points import Point, Points
from turnbackd.history.queries import History
from turnbackd.storage.disk import trying_to
from turnbackd.undo.selection import Selector
from turnbackd.verify import confinement
from turnbackd.verify.scratch_copy import ScratchCopy, remove_tree
from turnbackd.workspace.past import tree_at
from turnbackd.workspace.worker import Worker

_SKIP = 125
_KEPT_OUTPUT = 4000


class Follower(NamedTuple):
    """The client that waits: how to tell it of progress, and whether it has gone."""

    say: Callable[[str], None]
    is_gone: Callable[[], bool]


def bisect(worker: Worker, params: BisectParams, timezone: str | None, follower: Follower) -> BisectResult:
    view = worker.opened.result()
    with view.reading() as timeline:
        states = _states(timeline.history, Points(timeline.history, view.shared.clock(), timezone), params)
    verdicts: dict[int, Verdict] = {}
    runs: dict[int, BisectRun] = {}

    def is_cancelled() -> bool:
        return follower.is_gone() or worker.is_stopping

    with trying_to("make the scratch copy"):
        top = Path(os.path.realpath(tempfile.mkdtemp(prefix="turnback-bisect-")))
        try:
            scratch = ScratchCopy(view, top / os.path.basename(view.root))
            scratch.root.mkdir()
            follower.say("Copying the installed dependencies")
            scratch.copy_dependencies(dict(view.captured.tree.unprotected))
            while (state := next_state(len(states), verdicts)) is not None:
                good, bad = bounds(len(states), verdicts)
                point, left = states[state], math.ceil(math.log2(max(bad - good, 2)))
                follower.say(f"Trying the files as they were {point.words} (about {left} to go)")
                entries = worker.run(partial(tree_at, point=point))
                scratch.become(entries)
                with _kept_out(worker, scratch, scratch.linked_outside(entries), params) as confined:
                    runs[state] = run = _run(scratch, params, point, confined, is_cancelled)
                verdicts[state] = run.verdict
        finally:
            remove_tree(top)
    good, bad = bounds(len(states), verdicts)
    _require_an_answer(states, runs, good, bad)
    suspects = [point.turn for point in states[good + 1 : bad + 1] if point.turn]
    with view.reading() as timeline:
        found = (
            suspects[0]
            if len(suspects) == 1 and verdicts[good] == "good" and verdicts[bad] == "bad"
            else None
        )
        return BisectResult(
            first_bad=found.id if found else None,
            turn=timeline.turn_info(found) if found else None,
            changes=timeline.change_infos(timeline.net_of([found.number]), slice(1000)) if found else [],
            suspects=[turn.id for turn in suspects],
            runs=list(runs.values()),
        )


def _states(history: History, points: Points, params: BisectParams) -> list[Point]:
    """The good point, and then the point after each later turn, in the order of their last changes."""
    if params.good:
        start = points.after(params.good)
    else:
        first = history.first_turn_after(history.whole_after())
        start = (
            Point(first.seq, first, f"before {first.id}") if first else Point(history.last_seq(), None, "now")
        )
    end = points.after(params.bad).seq if params.bad else history.last_seq()
    if start.turn and start.seq < history.whole_after():
        history.require_whole_since(start.turn)
    later = [Point(seq, turn, f"after {turn.id}") for seq, turn in history.last_changes(start.seq, end)]
    if not later:
        message = "nothing to bisect: no turn changed a file between the good point and the bad one"
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, "see `turnback log`")
    return [start, *later]


class _Confined(NamedTuple):
    # The words to put before the command.
    launcher: Sequence[str] = ()
    has_escaped: Callable[[], bool] = lambda: False


@contextmanager
def _kept_out(
    worker: Worker, scratch: ScratchCopy, read_only: Sequence[str], params: BisectParams
) -> Iterator[_Confined]:
    """Keeps a command out of the workspace. Where that is impossible, a change is taken back, and raises."""
    if launcher := confinement.launcher(worker.root, scratch.root, read_only):
        yield _Confined(launcher)
        return
    run = worker.run(lambda writer: writer.runs.begin(params.command, "bisect", split=True))
    try:
        yield _Confined(has_escaped=lambda: bool(run.turns))
    finally:
        if turns := worker.run(lambda writer: writer.runs.end(run.id)):
            raise _taken_back(worker, turns)


def _taken_back(worker: Worker, turns: Sequence[TurnId]) -> TurnbackError:
    choose, how = partial(Selector.undo, named=turns), PlanParams(workspace=worker.root, git=True)
    report = worker.run(lambda writer: writer.undoing.run(choose, how))
    changed = describe_paths([detail.path for detail in report.details] or ["git's state"])
    message = f"the bisection stopped, since {changed} changed in the workspace itself while the command ran"
    hint = "look for an absolute path that leads the command there, as in `.env`"
    if report.stops or not report.complete:
        undo = f"`turnback undo {' '.join(turns)} --git` says why"
        return TurnbackError(ErrorKind.FAILED, f"{message}; not all of that could be put back", undo, hint)
    redo = "if the change was your own, `turnback redo` brings it back"
    return TurnbackError(ErrorKind.FAILED, f"{message}; that has been put back", hint, redo)


def _run(
    scratch: ScratchCopy,
    params: BisectParams,
    point: Point,
    confined: _Confined,
    is_cancelled: Callable[[], bool],
) -> BisectRun:
    folder = Path(scratch.relocated(os.path.realpath(params.workspace)))
    command, output = list(map(scratch.relocated, params.command)), Output(_KEPT_OUTPUT, lambda text: None)
    # Through a shell, so that a script which did not exist yet fails the run rather than the bisection.
    is_script = len(command) == 1 and " " in command[0]
    words = command if is_script else ['exec "$@"', "sh", *command]
    exit_code, cancelled, _ = run_command(
        [*confined.launcher, "/bin/sh", "-c", *words],
        cwd=str(folder if folder.is_dir() and folder.is_relative_to(scratch.root) else scratch.root),
        environment=scratch.environment(params.environment or os.environ),
        timeout_s=params.timeout_s,
        on_output=output.feed,
        is_cancelled=lambda: is_cancelled() or confined.has_escaped(),
    )
    if cancelled:
        raise TurnbackError(ErrorKind.REFUSED, "the bisection was cancelled")
    verdict: Verdict = "good" if exit_code == 0 else "skip" if exit_code == _SKIP else "bad"
    return BisectRun(at=point.words, verdict=verdict, exit_code=exit_code, output=output.finish())


def _require_an_answer(states: list[Point], runs: dict[int, BisectRun], good: int, bad: int) -> None:
    if runs[bad].verdict == "good":
        message = f"nothing to find: the command passes {states[bad].words}"
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, "name a turn after which it fails with `--bad`")
    if runs[good].verdict == "bad":
        said = runs[good].output.strip().rpartition("\n")[2][:200]
        message = f"the command fails already {states[good].words}" + (f": {said}" if said else "")
        raise TurnbackError(ErrorKind.FAILED, message, "name a turn after which it passes with `--good`")
