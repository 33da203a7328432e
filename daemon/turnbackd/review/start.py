"""Where a review begins if the user does not say."""

from typing import NamedTuple

from turnbackd.history.queries import History
from turnbackd.review.records import latest_review, next_review


class Start(NamedTuple):
    seq: int
    # Completes "since".
    words: str


def default_start(history: History) -> Start:
    """Where the user left off, or else the last commit."""
    if latest := latest_review(history.database):
        seq, review = latest
        start = Start(
            _before_what_returned(history, seq if review.is_finished else review.since), "you left off"
        )
    else:
        start = Start(history.last_commit_seq(), "the last commit")
    return start if start.seq > history.whole_after() else Start(history.whole_after(), "the history began")


def _before_what_returned(history: History, start: int) -> int:
    """Work that was stashed or undone while a review was finished may be back, and still unreviewed."""
    left_at = history.earliest_reversed_since(start)
    passed_over = next_review(history.database, left_at) if left_at else None
    return min(start, passed_over.since) if passed_over else start
