"""Finds the first turn after which a command fails, by running it on copies of past trees. It blocks."""

import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.questions import BisectParams, BisectResult, BisectRun
from turnbackd.checks.output import Output
from turnbackd.checks.runner import run_command
from turnbackd.history.bisection import Verdict, bounds, next_state
from turnbackd.history.points import Point, Points
from turnbackd.history.queries import History
from turnbackd.storage.disk import trying_to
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
                scratch.become(worker.run(lambda writer, point=point: tree_at(writer, point)))  # type: ignore[misc]
                runs[state] = run = _run(
                    scratch, params, point, lambda: follower.is_gone() or worker.is_stopping
                )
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


def _run(
    scratch: ScratchCopy, params: BisectParams, point: Point, is_cancelled: Callable[[], bool]
) -> BisectRun:
    folder = Path(scratch.relocated(os.path.realpath(params.workspace)))
    command, output = list(map(scratch.relocated, params.command)), Output(_KEPT_OUTPUT, lambda text: None)
    # Through a shell, so that a script which did not exist yet fails the run rather than the bisection.
    exit_code, cancelled, _ = run_command(
        ["/bin/sh", "-c", command[0]]
        if len(command) == 1 and " " in command[0]
        else ["/bin/sh", "-c", 'exec "$@"', "sh", *command],
        cwd=str(folder if folder.is_dir() and folder.is_relative_to(scratch.root) else scratch.root),
        environment=scratch.environment(params.environment or os.environ),
        timeout_s=params.timeout_s,
        on_output=output.feed,
        is_cancelled=is_cancelled,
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
