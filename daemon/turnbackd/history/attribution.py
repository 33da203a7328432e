"""Whom a change is credited to. Derived when read, because a call's fate is known only after the change."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from turnback.protocol.history import Attribution, CallKind, CallOutcome, TurnKind

NAMING_KINDS = ("write", "delete")
WINDOW_KINDS = ("shell", "other")
# A call that ended so may well have changed nothing, and what changed meanwhile may be another's doing.
DOUBTFUL_OUTCOMES = ("lost", "denied")


class Owner(NamedTuple):
    """A call, or a whole turn, that was open when a change was seen."""

    turn: int
    turn_kind: TurnKind
    call_kind: CallKind | None = None
    outcome: CallOutcome | None = None
    # Its call could have made the change, but is not likely to have: it ran tests, or ran in the background.
    is_guess: bool = False


def attribute(owners: Sequence[Owner], undoing: Collection[int] | None = None) -> Attribution:
    """`undoing` is the turns about to be taken back together, if that is why we ask.

    Then it does not matter which of them made the change. But a call that is still open is no longer given
    the benefit of the doubt: it may have been denied long ago, and the change may be the user's.
    """
    if not owners or owners[0].turn_kind == "outside":
        return "outside"
    turns = {owner.turn for owner in owners}
    if len(turns) > 1 and not (undoing and all(turn in undoing for turn in turns)):
        return "unsure"
    unreported = DOUBTFUL_OUTCOMES if undoing is None else (*DOUBTFUL_OUTCOMES, None)
    sure = [
        owner
        for owner in owners
        if owner.call_kind is None or not (owner.is_guess or owner.outcome in unreported)
    ]
    if not sure:
        return "unsure"
    if any(owner.call_kind in NAMING_KINDS or owner.turn_kind in ("undo", "apply") for owner in sure):
        return "named"
    return "window"


def gives_way(outcomes: Iterable[CallOutcome | None]) -> bool:
    """Whether calls that named a path, and ended so, share its change with whoever else was at work."""
    return all(outcome in (*DOUBTFUL_OUTCOMES, "failed") for outcome in outcomes)


def weakest(attributions: Collection[Attribution]) -> Attribution:
    """What can be said of several changes together."""
    order: tuple[Attribution, ...] = ("unsure", "outside", "window", "named")
    return min(attributions, key=order.index)
