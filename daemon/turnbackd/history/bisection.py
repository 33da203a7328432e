"""Which state to try next, to find the first at which a command fails. No I/O."""

from collections.abc import Mapping
from typing import Literal

Verdict = Literal["good", "bad", "skip"]


def bounds(count: int, verdicts: Mapping[int, Verdict]) -> tuple[int, int]:
    """The last state known to be good and the first known to be bad, of states 0 to `count - 1`.

    Until they have been tried, the first is taken to be good and the last bad.
    """
    bad = min((state for state, verdict in verdicts.items() if verdict == "bad"), default=count - 1)
    good = max(
        (state for state, verdict in verdicts.items() if verdict == "good" and state <= bad), default=0
    )
    return good, bad


def next_state(count: int, verdicts: Mapping[int, Verdict]) -> int | None:
    """The untried state nearest to the middle. An end is tried only if the result depends on it."""
    good, bad = bounds(count, verdicts)
    between = [state for state in range(good + 1, bad) if state not in verdicts]
    if between:
        return min(between, key=lambda state: abs(2 * state - good - bad))
    return next((end for end in (bad, good) if end not in verdicts), None)
