"""Every pair of state and event, with and without jobs that go on."""

from typing import get_args

import pytest

from turnbackd.history.records import CallEnded, EndReason, JobEnded, TurnBegan, TurnEnded, TurnResumed
from turnbackd.history.turn_life import Event, State, Unfinished, advance

BEGAN = TurnBegan(turn="T1", kind="agent")
OPEN = Unfinished({"own": 5, "subagent's": 6}, ["subagent", "unreported"])
LASTING = Unfinished({"subagent's": 6}, ["subagent"])
STATES = {state.name[0]: state for state in State}
# The next state from New, Working, Grouping, Background, Ended and Undone, without and with a lasting job.
EXPECTED = {
    "begin": ("WWGBEU", "WWGBEU"),
    "work": ("GWGWWU", "GWGWWU"),
    "job-work": ("BWGBBU", "BWGBBU"),
    "done": ("NEEEEU", "NBBBEU"),
    "next-prompt": ("NEEEEU", "NBBBEU"),
    "interrupted": ("NEEEEU", "NBBBEU"),
    "idle": ("NEEEEU", "NBBBEU"),
    "quiet": ("NWEBEU", "NWBBEU"),
    "session-ended": ("NEEEEU", "NEEEEU"),
    "gone": ("NEEEEU", "NEEEEU"),
    "moved": ("NEEEEU", "NEEEEU"),
    "undone": ("NUUUUU", "NUUUUU"),
}


def test_no_event_is_left_out():
    assert set(EXPECTED) == {event for part in get_args(Event) for event in get_args(part)}


@pytest.mark.parametrize("event", EXPECTED)
def test_the_next_state(event):
    for lasting, letters in zip((Unfinished(), LASTING), EXPECTED[event], strict=True):
        found = [advance(state, event, BEGAN, OPEN, lasting).state for state in State]
        assert found == [STATES[letter] for letter in letters]


@pytest.mark.parametrize("event", EXPECTED)
def test_the_journal_shows_a_turn_as_open_exactly_while_it_is(event):
    for state in State:
        for lasting in (Unfinished(), LASTING):
            after, records = advance(state, event, BEGAN, OPEN, lasting)
            was_open, is_open = (each.name[0] in "WGB" for each in (state, after))
            marks = [each for each in records if isinstance(each, TurnBegan | TurnResumed | TurnEnded)]
            if was_open == is_open:
                assert marks == []
            elif is_open:
                assert records == [BEGAN if state == State.NEW else TurnResumed(turn="T1")]
            else:
                assert marks == records[-1:] == [TurnEnded(turn="T1", reason=event)]


@pytest.mark.parametrize("reason", get_args(EndReason))
def test_an_ending_leaves_no_call_or_job_open(reason):
    outcome = "interrupted" if reason in ("interrupted", "undone") else "lost"
    assert advance(State.GROUPING, reason, BEGAN, OPEN, Unfinished()).records[:-1] == [
        CallEnded(turn="T1", call="own", begin=5, outcome=outcome),
        CallEnded(turn="T1", call="subagent's", begin=6, outcome=outcome),
        JobEnded(turn="T1", job="subagent"),
        JobEnded(turn="T1", job="unreported"),
    ]


def test_a_stop_ends_only_what_does_not_last():
    assert advance(State.WORKING, "done", BEGAN, OPEN, LASTING).records == [
        CallEnded(turn="T1", call="own", begin=5, outcome="lost"),
        JobEnded(turn="T1", job="unreported"),
    ]
