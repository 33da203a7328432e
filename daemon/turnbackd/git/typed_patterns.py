"""Path patterns as people type them in settings: gitignore syntax, and `./` and `{a,b}` as in a shell."""

import re
from collections.abc import Iterable
from contextlib import suppress

from turnbackd.git.ignore import Patterns

_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_MAX_EXPANSIONS = 256


def ignore_lines(glob: str, where: str = "") -> list[str]:
    """Raises ValueError on a pattern that is of no use. `where` follows the pattern in its message."""

    def useless(why: str) -> ValueError:
        return ValueError(f"the pattern {glob!r}{where} {why}")

    sign, body = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    waiting, lines = [body], []
    while waiting:
        line = waiting.pop()
        if braces := _BRACES.search(line):
            waiting += [line[: braces.start()] + part + line[braces.end() :] for part in braces[1].split(",")]
        elif ".." in line.split("/"):
            raise useless("leaves the workspace")
        elif Patterns([sign + (line := _plain(line))]):
            lines.append(sign + line)
        else:
            raise useless(f"can match nothing{_cause(line)}")
        if len(waiting) + len(lines) > _MAX_EXPANSIONS:
            raise useless(f"has over {_MAX_EXPANSIONS} alternatives")
    return lines


def usable_lines(globs: Iterable[str]) -> list[str]:
    """For patterns whose faults have been reported: the others still apply."""
    lines = []
    for glob in globs:
        with suppress(ValueError):
            lines += ignore_lines(glob)
    return lines


def _plain(line: str) -> str:
    if line.startswith("!"):
        # Only the pattern's first character negates: `{!a,b}` must not get past the rules on trust.
        line = f"\\{line}"
    return "**" if line in (".", "./") else re.sub(r"(?:^\.)?/(?:\.?/)*", "/", line)


def _cause(line: str) -> str:
    if line.startswith("#"):
        return ": write `\\#` for a name that starts with `#`"
    return ": a `[` is not closed" if "[" in line.rpartition("]")[2] else ""
