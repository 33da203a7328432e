"""One piece of work that was destroyed."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

# `discarded`: the file was set back to a committed version, without its uncommitted changes.
Fate = Literal["deleted", "emptied", "overwrote", "discarded"]


class Gravity(IntEnum):
    """Worst first."""

    # Not even Turnback has a copy.
    NO_COPY = 0
    OUTSIDE = 1
    NEVER_COMMITTED = 2
    UNCOMMITTED = 3
    IN_GIT = 4
    # There is no repository that could have it.
    UNVERSIONED = 5
    COMMITTED = 6


class LostWork(NamedTuple):
    gravity: Gravity
    # A path. For something in git, which has no `fate`, what happened: "deleted branch feat".
    subject: str
    fate: Fate | None
    # The `seq` of the changes that did it.
    changes: Sequence[int]
    # How many of its lines git does not have, if it has the others.
    uncommitted_lines: int = 0
    # Someone else was at work too, and may have done it.
    is_unsure: bool = False
