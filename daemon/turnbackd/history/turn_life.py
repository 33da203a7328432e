"""A turn's life as one table: a state and an event give the next state, and the records to write. No I/O."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Literal, NamedTuple, get_args

from turnbackd.history.records import CallEnded, EndReason, JobEnded, TurnBegan, TurnEnded, TurnResumed
from turnbackd.storage.records import Record


class State(Enum):
    NEW = auto()
    # A prompt or a wrapped command began it, and it lasts until that is over.
    WORKING = auto()
    # It groups calls or changes that came with no prompt, and lasts until they pause.
    GROUPING = auto()
    # The agent has stopped or gone on, but jobs of this turn still run: subagents, background commands.
    BACKGROUND = auto()
    ENDED = auto()
    UNDONE = auto()


# begin          a prompt, or a wrapped command
# work           a call or a change that belongs to this turn, or a notification about one of its jobs
# job-work       a call of one of its subagents, while the agent itself is not at work on this turn
# done           the agent's stop, the end of its last job, the command's exit, or for an `outside` turn
#                any other turn's boundary
# next-prompt    its session got another prompt
# interrupted    by the user, or a task's round was cut short
# session-ended  the agent said so
# gone           its process died, or the workspace is no longer watched
# quiet          nothing has happened for `turn_gap_ms`
# idle           nothing has happened for `idle_turn_minutes`
# undone         an undo takes it back
Event = Literal["begin", "work", "job-work"] | EndReason

_ENDINGS: dict[Event, State] = {**dict.fromkeys(get_args(EndReason), State.ENDED), "undone": State.UNDONE}

# An event that a state does not list leaves it as it is, and writes nothing.
TABLE: dict[State, dict[Event, State]] = {
    State.NEW: {"begin": State.WORKING, "work": State.GROUPING, "job-work": State.BACKGROUND},
    State.WORKING: {**_ENDINGS, "quiet": State.WORKING},
    State.GROUPING: _ENDINGS,
    State.BACKGROUND: {**_ENDINGS, "quiet": State.BACKGROUND, "work": State.WORKING},
    # Another hook may send the agent back to work after its stop, and a notification may wake it.
    State.ENDED: {"work": State.WORKING, "job-work": State.BACKGROUND, "undone": State.UNDONE},
    State.UNDONE: {},
}
# While a job of the turn goes on, these lead to BACKGROUND instead of ENDED.
OUTLASTED_BY_JOBS: tuple[Event, ...] = ("done", "next-prompt", "interrupted", "quiet", "idle")
OPEN_STATES = (State.WORKING, State.GROUPING, State.BACKGROUND)


class Unfinished(NamedTuple):
    """What a turn has open."""

    # The `seq` of each call, by id.
    calls: Mapping[str, int] = {}
    jobs: Sequence[str] = ()


class Transition(NamedTuple):
    state: State
    records: list[Record]


def advance(
    state: State, event: Event, began: TurnBegan, unfinished: Unfinished, lasting: Unfinished
) -> Transition:
    """`lasting` is the part of `unfinished` that is known to go on without the agent."""
    after, turn = TABLE[state].get(event, state), began.turn
    if event == "begin" or event == "work" or event == "job-work":
        opens = after in OPEN_STATES and state not in OPEN_STATES
        return Transition(after, [began if state == State.NEW else TurnResumed(turn=turn)] if opens else [])
    if state not in OPEN_STATES or after in OPEN_STATES:
        return Transition(after, [])
    if not (lasting.jobs and event in OUTLASTED_BY_JOBS):
        lasting = Unfinished()
    was_cut_off = event in ("interrupted", "undone")
    records: list[Record] = [
        CallEnded(turn=turn, call=call, begin=seq, outcome="interrupted" if was_cut_off else "lost")
        for call, seq in unfinished.calls.items()
        if call not in lasting.calls
    ]
    records += [JobEnded(turn=turn, job=job) for job in unfinished.jobs if job not in lasting.jobs]
    if lasting.jobs:
        return Transition(State.BACKGROUND, records)
    return Transition(after, [*records, TurnEnded(turn=turn, reason=event)])
