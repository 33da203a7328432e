"""What a shell command can change, and which of its effects no undo can reverse.

This uses some of the audit's rules, but applies even when the audit is turned off.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from turnback.protocol.undo import ManualEffect
from turnbackd.audit.calls import destroying_resources, dropping_data, non_compensable, publishing
from turnbackd.audit.calls.commands import hits_in_script
from turnbackd.audit.calls.exfiltration import SECRET_VARIABLE
from turnbackd.audit.rule import Hit
from turnbackd.history.queries import History
from turnbackd.history.records import LABEL_LENGTH
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.paths import is_within
from turnbackd.recording.processes import environment_of
from turnbackd.shell.analysis import analyse
from turnbackd.shell.model import UNKNOWN, Command, Script, shown
from turnbackd.shell.places import Places, Zone
from turnbackd.shell.reach import Reach, reach_of
from turnbackd.shell.targets import Targets, targets_of
from turnbackd.text.secrets import redact

log = logging.getLogger(__name__)

_CHECKS = [
    (rules.RULE, rules.check) for rules in (publishing, destroying_resources, dropping_data, non_compensable)
]
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")
_EFFECTS_PER_CALL = 10
_LISTED_EFFECTS = 1000


class CommandEffects(NamedTuple):
    """What the text of a shell command tells of its effects."""

    manual: tuple[str, ...] = ()
    reach: Reach = Reach()
    targets: Targets = Targets()
    # What those were derived from. The audit judges it.
    script: Script | None = None


def effects_of(command: str, cwd: str, places: Places, sender: int | None = None) -> CommandEffects:
    """Needs the whole command: the journal's copy is cut short, and `git push` tends to come last.

    `sender` is the pid of a process that has the agent's environment.
    """
    script, reach, targets = Script(gap="Turnback failed on it"), Reach(), Targets()
    try:
        script = analyse(command, os.path.realpath(cwd), places, _variables(command, sender))
        targets, reach = targets_of(script, places), reach_of(script)
        if not is_within(cwd, places.workspace) and reach.writes:
            # Not every agent reports the folder that a command really runs in.
            reach = reach._replace(
                writes=reach.writes | reach_of(analyse(command, places.workspace, places)).writes
            )
    except Exception:
        log.exception("a command was not understood, so it may change anything")
    return CommandEffects(_manual(script, places, saves_targets=True), reach, targets, script)


def _variables(command: str, sender: int | None) -> dict[str, str]:
    """The sender's values of the variables that the command uses, since they may hold paths.

    Credentials and addresses stay unknown: no finding may quote them, and the audit follows them by name.
    """
    used = set(_VARIABLE.findall(command)) - {"HOME", "PWD", "OLDPWD", "PATH"}
    environment = environment_of(sender) if used and sender else {}
    return {
        name: value
        for name, value in environment.items()
        if name in used and (os.path.lexists(value) or not (SECRET_VARIABLE.search(name) or "://" in value))
    }


def _manual(script: Script, places: Places, *, saves_targets: bool = False) -> tuple[str, ...]:
    def is_manual(hit: Hit, by: Command) -> bool:
        if not (saves_targets and by.location.machine != "remote"):
            return True
        if hit.rule is dropping_data.RULE:
            return not dropping_data.is_in_a_file(by)
        return hit.path is None or places.zone(hit.path) is Zone.SYSTEM or shown(UNKNOWN) in hit.path

    hits = hits_in_script(script, places, _CHECKS, is_manual)
    rules = [rule for rule, _ in _CHECKS]
    messages = list(dict.fromkeys(hit.message for hit in hits if hit.rule in rules))
    manual = [redact(message, LABEL_LENGTH).text for message in messages[:_EFFECTS_PER_CALL]]
    if unlisted := len(messages) - len(manual):
        manual.append(f"has {unlisted} more such effects")
    return tuple(manual)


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
        for message in _manual(analyse(command, places.workspace, places), places):
            yield ManualEffect(turn=turn.id, tool="run", message=message, command=command)
    for call in reversed(history.calls(turn.number)):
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
