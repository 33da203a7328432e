"""Whether a test or a `case` pattern holds, where the words alone tell. None means that they do not.

Tests of files are never decided, since an earlier command may change the answer.
"""

import operator
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from turnbackd.shell.model import UNKNOWN

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
# The value of a loop's variable may be a glob that stands for its matches.
_UNSURE = re.compile(rf"[{UNKNOWN}*?\[{{]")


def holds(words: Sequence[str]) -> bool | None:
    """For the arguments of `test`."""
    for joiner, decisive in (("||", True), ("&&", False)):
        if joiner in words and "(" not in words:
            at = words.index(joiner)
            return combined([holds(words[:at]), holds(words[at + 1 :])], decisive=decisive)
    if any(map(_UNSURE.search, words)):
        return None
    match words:
        case ["!", *rest] if rest:
            return None if (truth := holds(rest)) is None else not truth
        case ["-z" | "-n" as test, value]:
            return bool(value) == (test == "-n")
        case [left, "=" | "==" | "!=" as test, right]:
            return (left == right) == (test != "!=")
        case [left, test, right] if test in _NUMERIC and re.fullmatch(
            r"[0-9]{1,9} [0-9]{1,9}", f"{left} {right}"
        ):
            return bool(_NUMERIC[test](int(left), int(right)))
    return None


def combined(truths: Sequence[bool | None], *, decisive: bool) -> bool | None:
    """`decisive` is the value that settles it: true for `||`, and false for `&&`."""
    return decisive if decisive in truths else None if None in truths else not decisive


def matches(subject: str, patterns: Sequence[str]) -> bool | None:
    if "*" in patterns:
        return True
    if _UNSURE.search(subject) or any(UNKNOWN in each or "(" in each or "[:" in each for each in patterns):
        return None
    return any(fnmatchcase(subject, each) for each in patterns)
