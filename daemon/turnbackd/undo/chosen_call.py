"""Which call `undo --call` means."""

import re
from collections.abc import Sequence

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.queries import History
from turnbackd.history.turn_ids import turn_number
from turnbackd.history.turn_queries import Call

_BY_POSITION = re.compile(r"([Tt]\d{1,9})\.([1-9]\d{0,8})", re.ASCII)


def call_named(history: History, name: str, within: Sequence[str], asking: SessionKey | None) -> Call:
    """`name` is the agent's id for it, or its turn and position. `within` are turns, if any were named."""
    calls = history.calls_with_id(name)
    if not calls and (place := _BY_POSITION.fullmatch(name)):
        calls = history.calls(history.turn(place[1]).number)[int(place[2]) - 1 :][:1]
    if within:
        turns = {turn.id for each in within for turn in history.turns_in(each)}
        calls = [call for call in calls if call.began.turn in turns]
    if len(calls) > 1:
        own = [call for call in calls if asking and history.turn(call.began.turn).session_key == asking]
        calls = [call for call in own or calls if _has_changes(history, call)] or calls[:1]
    if not calls:
        message = f"there is no call {name[:80]!r} in {' '.join(within) or 'this workspace'}"
        raise TurnbackError(ErrorKind.NOT_FOUND, message, "`turnback show` lists a turn's calls")
    if len(calls) > 1:
        places = ", ".join(position_of(history, call) for call in calls[:5])
        message = f"{len(calls):,} calls have the id {name[:80]!r}"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, f"name one by its position: {places}")
    return calls[0]


def position_of(history: History, call: Call) -> str:
    """Such as "T3.2", for the second call of T3."""
    seqs = [each.seq for each in history.calls(turn_number(call.began.turn))]
    return f"{call.began.turn}.{seqs.index(call.seq) + 1}"


def _has_changes(history: History, call: Call) -> bool:
    return any(history.changes_of_call(turn_number(call.began.turn), call.seq))
