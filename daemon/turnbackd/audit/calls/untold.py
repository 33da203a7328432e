"""Destroying what reading cannot tell. Nothing can be saved of it, so unknown must not count as safe."""

import re
from collections.abc import Iterator

from turnbackd.audit import unsaved
from turnbackd.audit.rule import Hit
from turnbackd.shell.model import MAYBE_EMPTY, SECRET_VARIABLE, UNKNOWN, Command, Script
from turnbackd.shell.places import Places, whole_directory

_DESTROYS = re.compile(r"(?:^|[\s;&|({`=])(rm|mv|shred|truncate|unlink|rimraf|dropdb)\s|\s(-delete)\b")


def check(command: Command, places: Places) -> Iterator[Hit]:
    variables = [name for word in command.args for name in word.variables if name.isidentifier()]
    for effect in command.untold:
        # Wherever it lies, a folder such as `node_modules` is made again.
        is_derived = places.is_derived(f"{places.home}/{whole_directory(effect.path).rpartition('/')[2]}")
        is_empty = effect.path == UNKNOWN + MAYBE_EMPTY and _are_scripts_own(variables, command)
        if not (is_derived or is_empty):
            what = f"whatever ${variables[0]} holds" if variables else "a folder that only running would tell"
            yield unsaved.RULE.hit(f"`{command.program}` deletes {what}, so no copy could be saved")


def _are_scripts_own(variables: list[str], command: Command) -> bool:
    """Whether its scripts set these variables on some other path, so that on this one they are empty."""
    text = "\n".join(script.text for script in command.scripts)
    return bool(variables) and all(
        re.search(rf"\b{name}=", text) and not SECRET_VARIABLE.search(name) for name in variables
    )


def in_garbled_lines(script: Script) -> Iterator[Hit]:
    for found in filter(None, map(_DESTROYS.search, script.garbled)):
        yield unsaved.RULE.hit(
            f"a line with `{found[1] or found[2]}` could not be parsed, so nothing could be saved"
        )
