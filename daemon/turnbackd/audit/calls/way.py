"""Says how a command line gets to one of the commands in its scripts."""

import re

from turnbackd.shell.model import Command

_QUOTED_WORDS = 6
# Anything else may be a password, as may what follows one of these options.
_PLAIN = re.compile(r"--[a-z][a-z-]*|-[a-oq-zA-Z]{1,3}|-p|[\w~./*][\w./:*-]{0,60}")
_BEFORE_SECRET = re.compile(r"-[apuP]|--.*(?:pass|token|secret|key|auth|user).*")


def with_way(message: str, command: Command) -> str:
    """As in "`npm test` runs `pretest`, which runs `dropdb app`, which drops or empties a database"."""
    if not (scripts := command.scripts):
        return message
    start = _quoted(scripts[0].caller)
    steps = [f"`{script.name}`" for script in scripts]
    steps = steps[1:] if scripts[0].name in start else steps
    steps = [steps[0], steps[-1]] if steps[2:] else steps
    subject, ending = (
        re.split(r"(?<=`) ", message, maxsplit=1) if re.match("`[^`]*` ", message) else ("", message)
    )
    steps.append(subject if "…" in subject or not command.program else _quoted(command))
    return f"{start} runs {', which runs '.join(filter(None, steps))}{', which' if subject else ':'} {ending}"


def _quoted(command: Command) -> str:
    words = [command.name if _PLAIN.fullmatch(command.name) else command.program]
    for word in command.args:
        if (
            len(words) == _QUOTED_WORDS
            or not _PLAIN.fullmatch(word)
            or "://" in word
            or _BEFORE_SECRET.fullmatch(words[-1])
        ):
            return f"`{' '.join(words)}{'' if word == '--' else ' …'}`"
        words.append(word)
    return f"`{' '.join(words)}`"
