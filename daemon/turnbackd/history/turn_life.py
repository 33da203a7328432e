"""A turn's life as one table: a state and an event give the next state, and the records to write. No I/O."""

from enum import Enum, auto
from typing import Literal, NamedTuple, get_args

from turnbackd.history.records import CallEnded, EndReason, TurnBegan, TurnEnded, TurnResumed
from turnbackd.storage.records import Record


class State(Enum):
    NEW = auto()
    # A prompt or a wrapped command began it, and it lasts until that is over.
    WORKING = auto()
    # It groups calls or changes that came with no prompt, and lasts until they pause.
    GROUPING = auto()
    ENDED = auto()
    UNDONE = auto()


# begin          a prompt, or a wrapped command
# work           a call or a change that belongs to this turn
# done           the agent's stop, the command's exit, or for an `outside` turn any other turn's boundary
# next-prompt    its session got another prompt
# interrupted    by the user, or a task's round was cut short
# session-ended  the agent said so
# gone           its process died, or the workspace is no longer watched
# quiet          nothing has happened for `turn_gap_ms`
# idle           nothing has happened for `idle_turn_minutes`
# undone         an undo takes it back
Event = Literal["begin", "work"] | EndReason

_ENDINGS: dict[Event, State] = {**dict.fromkeys(get_args(EndReason), State.ENDED), "undone": State.UNDONE}

# An event that a state does not list leaves it as it is, and writes nothing.
TABLE: dict[State, dict[Event, State]] = {
    State.NEW: {"begin": State.WORKING, "work": State.GROUPING},
    State.WORKING: {**_ENDINGS, "quiet": State.WORKING},
    State.GROUPING: _ENDINGS,
    # Another hook may send the agent back to work after its stop.
    State.ENDED: {"work": State.WORKING, "undone": State.UNDONE},
    State.UNDONE: {},
}
OPEN_STATES = (State.WORKING, State.GROUPING)


class Transition(NamedTuple):
    state: State
    records: list[Record]


def advance(state: State, event: Event, began: TurnBegan, open_calls: dict[str, int]) -> Transition:
    """`open_calls` has the `seq` of each call that has not reported its end, by id."""
    after, turn = TABLE[state].get(event, state), began.turn
    if (state in OPEN_STATES) == (after in OPEN_STATES):
        return Transition(after, [])
    if event == "begin" or event == "work":
        return Transition(after, [began if state == State.NEW else TurnResumed(turn=turn)])
    was_cut_off = event in ("interrupted", "undone")
    calls = [
        CallEnded(turn=turn, call=call, begin=seq, outcome="interrupted" if was_cut_off else "lost")
        for call, seq in open_calls.items()
    ]
    return Transition(after, [*calls, TurnEnded(turn=turn, reason=event)])
