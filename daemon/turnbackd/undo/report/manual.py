"""What an undo leaves to be reversed by hand."""

from collections.abc import Iterable, Iterator

from turnback.protocol.undo import ManualEffect
from turnbackd.audit.calls.manual import beyond_undo
from turnbackd.history.queries import History
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.shell.analysis import analyse
from turnbackd.shell.places import Places

_LISTED_EFFECTS = 1000


def manual_effects(
    history: History, turns: Iterable[Turn], places: Places, only: Call | None = None
) -> list[ManualEffect]:
    """Newest first, the order in which to reverse them."""
    effects = [effect for turn in turns for effect in _of_turn(history, turn, places, only)]
    if len(effects) > _LISTED_EFFECTS:
        message = f"and {len(effects) - _LISTED_EFFECTS:,} more, in this turn and earlier ones"
        effects[_LISTED_EFFECTS:] = [
            ManualEffect(turn=effects[_LISTED_EFFECTS].turn, tool="", message=message)
        ]
    return effects


def _of_turn(history: History, turn: Turn, places: Places, only: Call | None) -> Iterator[ManualEffect]:
    if turn.kind == "run" and (command := turn.began.command):
        # The project's scripts may have changed since, so only the command's own text is read.
        script = analyse(command, places.workspace, places, read=lambda path: None)
        # With `--split` nothing is saved first.
        for message in beyond_undo(script, places, saves_targets=not turn.began.by_gap):
            yield ManualEffect(turn=turn.id, tool="run", message=message, command=command)
    calls = [only] if only else history.calls(turn.number)
    for call in reversed(calls):
        doubt = "" if call.outcome in ("ok", None) else f", if it got that far ({call.outcome})"
        for message in _of_call(call):
            began = call.began
            yield ManualEffect(turn=turn.id, tool=began.tool, message=message + doubt, command=began.command)


def _of_call(call: Call) -> list[str]:
    began = call.began
    if call.outcome == "denied":
        return []
    if began.kind == "http":
        return [f"`{began.tool}` sends an HTTP request"]
    if began.kind == "other":
        return [f"`{began.tool}` is not a known tool, and may act outside the workspace"]
    return began.manual
