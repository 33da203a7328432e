"""How turns are named: `T12`, and `T3..T7`."""

import re

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError

_TURN = re.compile(r"[Tt]?([0-9]{1,15})")


def turn_id(number: int) -> TurnId:
    return f"T{number}"


def is_turn_id(text: str) -> bool:
    return bool(_TURN.fullmatch(text.strip()))


def turn_number(text: str) -> int:
    if match := _TURN.fullmatch(text.strip()):
        return int(match[1])
    raise TurnbackError(
        ErrorKind.INVALID_PARAMS,
        f"{text[:40]!r} is not a turn",
        "turns are named T1, T2, …; see `turnback log`",
    )


def turn_range(text: str) -> tuple[int, int]:
    """Both ends are included, and may come in either order."""
    first, dots, last = text.partition("..")
    ends = turn_number(first), turn_number(last if dots else first)
    return min(ends), max(ends)


def describe_turns(numbers: list[int]) -> str:
    ordered = sorted(numbers)
    if len(ordered) <= 3:
        return ", ".join(map(turn_id, ordered))
    return f"{len(ordered)} turns from {turn_id(ordered[0])} to {turn_id(ordered[-1])}"
