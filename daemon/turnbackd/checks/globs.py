"""Which files a check depends on: gitignore syntax, and `{a,b}` as other tools' globs have it."""

import os
import re
from collections.abc import Sequence

from turnback.protocol.content import Inputs
from turnbackd.git.ignore import Patterns
from turnbackd.git.typed_patterns import ignore_lines
from turnbackd.paths import ancestors

# No check depends on these, or adding a check would make the others stale. Trust guards them instead.
_OWN_FILES = re.compile(r"\.turnback(?:/|$)|\.pi/jev-verification\.json$")


def can_be_input(path: str) -> bool:
    return not (os.path.isabs(path) or _OWN_FILES.match(path))


class Globs:
    """With no pattern, or only `!` ones, all other files match. Raises ValueError on a useless pattern."""

    def __init__(self, globs: Sequence[str]) -> None:
        lines = [line for glob in globs for line in ignore_lines(_trimmed(glob), " in `files`")]
        self._patterns = Patterns(lines)
        self._by_default = all(line.startswith("!") for line in lines)

    def as_inputs(self) -> Inputs:
        """The patterns as a pack holds them, since its reader has no manifest."""
        return Inputs(self._patterns.as_rules(), self._by_default)

    def match(self, path: str) -> bool:
        if not can_be_input(path):
            return False
        if self._patterns:
            for name in (path, *ancestors(path)):
                if name and (verdict := self._patterns.match(name, name != path)) is not None:
                    return verdict
        return self._by_default


def _trimmed(glob: str) -> str:
    """Spaces at the end are left to gitignore's rule, by which a backslash keeps one."""
    return re.sub(r"^(!?)\s*", r"\1", glob).rstrip("\t\r\n")
