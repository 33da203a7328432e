"""Whom a change is credited to. Derived when read, because a call's fate is known only after the change."""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from turnback.protocol.history import Attribution, CallKind, CallOutcome, TurnKind

NAMING_KINDS = ("write", "delete")
WINDOW_KINDS = ("shell", "other")
# A call with one of these outcomes may have changed nothing, so a change during it may be someone else's.
DOUBTFUL_OUTCOMES = ("lost", "denied")
_SHOWN_COMMAND = 32
_WITHOUT_A_CALL: dict[TurnKind, str] = {
    "undo": "written by an undo",
    "apply": "applied from a task",
    "check": "changed while a check ran",
}


class Owner(NamedTuple):
    """A call, or a whole turn, that was open when a change was seen."""

    turn: int
    turn_kind: TurnKind
    call_kind: CallKind | None = None
    outcome: CallOutcome | None = None
    agent: str | None = None
    # Its command, or else its tool.
    doing: str | None = None
    # The call could have made the change but probably did not: it ran tests, or ran in the background.
    is_guess: bool = False


class Credit(NamedTuple):
    attribution: Attribution
    # Such as "edited by Claude".
    words: str


def attribute(owners: Sequence[Owner], undoing: Collection[int] | None = None) -> Attribution:
    """How sure it is who made a change, given all who could have.

    `undoing` is the turns that an undo is about to take back together, so it does not matter which of them
    made it. An undo is also stricter with a call that is still open: it may have been denied long ago, and
    the change may be the user's.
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


def may_not_have_written(outcomes: Iterable[CallOutcome | None]) -> bool:
    """Whether all the calls that named a path may have failed to write it, so others may own its change."""
    return all(outcome in (*DOUBTFUL_OUTCOMES, "failed") for outcome in outcomes)


def credit(changes: Iterable[Sequence[Owner]], undoing: Collection[int] | None = None) -> Credit:
    """The credit for several changes together, given the owners of each. The least certain one decides."""
    order: tuple[Attribution, ...] = ("unsure", "outside", "window", "named")
    attribution, owners = min(
        ((attribute(owners, undoing), owners) for owners in changes), key=lambda each: order.index(each[0])
    )
    if attribution == "unsure":
        return Credit(attribution, "unsure who changed it")
    if attribution == "outside":
        return Credit(attribution, "not by an agent")
    is_named = attribution == "named"
    owner = min(owners, key=lambda each: (each.is_guess, (each.call_kind in NAMING_KINDS) != is_named))
    return Credit(attribution, _what_happened(owner))


def why_unsure(changes: Iterable[Sequence[Owner]], undoing: Collection[int] | None = None) -> str:
    """For the first of these changes that is unsure."""
    owners = next(owners for owners in changes if attribute(owners, undoing) == "unsure")
    if others := sorted({owner.turn for owner in owners}.difference(undoing or [owners[0].turn])):
        return f"T{others[0]} was at work too"
    owner = min(owners, key=lambda each: each.is_guess)
    doing = _quoted(owner.doing) if owner.doing else "the call"
    match owner.outcome:
        case "denied":
            return f"{doing} was not allowed to run"
        case "lost":
            return f"{doing} never reported its end"
        case None if not owner.is_guess:
            return f"{doing} has not reported its end"
    return f"it changed while {doing} ran, which is not likely to write it"


def _quoted(command: str) -> str:
    command = " ".join(command.split())
    return f"`{command[:_SHOWN_COMMAND]}{'…' if command[_SHOWN_COMMAND:] else ''}`"


@lru_cache(maxsize=256)
def _what_happened(owner: Owner) -> str:
    agent = owner.agent.capitalize() if owner.agent else "an agent"
    if owner.call_kind in NAMING_KINDS:
        return f"{'edited' if owner.call_kind == 'write' else 'deleted'} by {agent}"
    if owner.turn_kind in _WITHOUT_A_CALL:
        return _WITHOUT_A_CALL[owner.turn_kind]
    if not owner.doing:
        return f"changed while {agent} worked"
    return f"changed while {_quoted(owner.doing)} ran"
