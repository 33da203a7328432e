"""Changes that were recorded as nobody's because an agent's hooks did not get through."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turnback.protocol.base import Problem
from turnback.protocol.history import AGENT_KINDS
from turnback.protocol.undo import Stop
from turnbackd.history.net import describe_paths, live_work
from turnbackd.history.queries import History
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import WorkspacePath
from turnbackd.recording.hook_trail import Drop
from turnbackd.storage.records import format_time, parse_time


class Missed(NamedTuple):
    """An `outside` turn that may be an agent's work."""

    turn: Turn
    drop: Drop
    paths: list[WorkspacePath]

    @property
    def message(self) -> str:
        return (
            f"events of {self.drop.agent} were missed at {format_time(self.drop.at)[:19]}Z, so what changed"
            f" meanwhile is {self.turn.id}, credited to nobody: {describe_paths(self.paths)}"
        )

    @property
    def hint(self) -> str:
        return f"`turnback show {self.turn.id}` lists it, and `turnback undo {self.turn.id}` takes it back"


def missed_work(history: History, drops: Sequence[Drop]) -> Iterator[Missed]:
    """The `outside` turns, not yet undone, that follow a dropped hook event. Newest first."""
    if not drops:
        return
    earliest = min(drop.at for drop in drops)
    for turn in history.turns(kinds=["outside"]):
        until = parse_time(turn.ended_at) if turn.ended_at else time.time()
        if until < earliest:
            return
        before = next(history.turns(before=turn.number, kinds=AGENT_KINDS), None)
        since = parse_time(before.began_at) if before else 0
        drop = next((drop for drop in drops if since <= drop.at <= until), None)
        if drop and (nets := live_work(history.changes_of([turn.number]))):
            yield Missed(turn, drop, [net.path for net in nets])


def as_problem(missed: Missed) -> Problem:
    return Problem(kind="missed_work", message=missed.message, hint=missed.hint)


def as_stop(missed: Missed, chosen: Turn) -> Stop:
    """Stops an undo that named no turn, since the user may mean the prompt that went unrecorded."""
    hints = [missed.hint, f"if you mean the older {chosen.id}, name it: `turnback undo {chosen.id}`"]
    return Stop(kind="missed", message=missed.message, hints=hints)
