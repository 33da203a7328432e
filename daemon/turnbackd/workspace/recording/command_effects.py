"""What calls do that files cannot reverse. It is reported with every undo, whatever the audit's settings."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turnback.protocol.undo import ManualEffect
from turnbackd.audit.calls import destroying_resources, dropping_data, non_compensable, publishing
from turnbackd.audit.calls.commands import judge_command
from turnbackd.audit.rule import Hit
from turnbackd.history.queries import Call, History, Turn
from turnbackd.history.records import LABEL_LENGTH
from turnbackd.shell.model import Command
from turnbackd.shell.places import Places
from turnbackd.text.secrets import redact

_CHECKS = [
    (rules.RULE, rules.check) for rules in (publishing, destroying_resources, dropping_data, non_compensable)
]
_EFFECTS_PER_CALL = 10
_LISTED_EFFECTS = 1000


class CommandEffects(NamedTuple):
    """What the text of a shell command tells of its effects."""

    manual: tuple[str, ...] = ()
    # Absolute paths.
    writes: frozenset[str] = frozenset()


def effects_of(command: str, cwd: str, places: Places) -> CommandEffects:
    """Needs the whole command: the journal's copy is cut short, and `git push` tends to come last."""
    writes: set[str] = set()

    def note_writes(simple: Command, _: Places) -> Iterable[Hit]:
        writes.update(effect.path for effect in simple.effects if effect.verb != "read")
        return ()

    hits = judge_command(command, cwd, places, [*_CHECKS, (non_compensable.RULE, note_writes)])
    rules = [rule for rule, _ in _CHECKS]
    messages = list(dict.fromkeys(hit.message for hit in hits if hit.rule in rules))
    manual = [redact(message, LABEL_LENGTH).text for message in messages[:_EFFECTS_PER_CALL]]
    if unlisted := len(messages) - len(manual):
        manual.append(f"has {unlisted} more such effects")
    return CommandEffects(tuple(manual), frozenset(writes))


def manual_effects(history: History, turns: Iterable[Turn], places: Places) -> list[ManualEffect]:
    """Newest first, the order in which to reverse them."""
    effects = [effect for turn in turns for effect in _of_turn(history, turn, places)]
    if len(effects) > _LISTED_EFFECTS:
        message = f"and {len(effects) - _LISTED_EFFECTS:,} more, in this turn and earlier ones"
        effects[_LISTED_EFFECTS:] = [
            ManualEffect(turn=effects[_LISTED_EFFECTS].turn, tool="", message=message)
        ]
    return effects


def _of_turn(history: History, turn: Turn, places: Places) -> Iterator[ManualEffect]:
    if turn.kind == "run" and (command := turn.began.command):
        for message in effects_of(command, places.workspace, places).manual:
            yield ManualEffect(turn=turn.id, tool="run", message=message, command=command)
    for call in reversed(history.calls(turn.number)):
        doubt = "" if call.outcome in ("ok", None) else f", if it got that far ({call.outcome})"
        for message in _of_call(call) if call.outcome != "denied" else ():
            began = call.began
            yield ManualEffect(turn=turn.id, tool=began.tool, message=message + doubt, command=began.command)


def _of_call(call: Call) -> list[str]:
    began = call.began
    if began.kind == "http":
        return [f"`{began.tool}` sends an HTTP request"]
    if began.kind == "other":
        return [f"`{began.tool}` is not a known tool, and may act outside the workspace"]
    return began.manual
