"""What the user has unticked in a plan. It is named by content, so that it holds in a new plan too."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable

from turnback import api
from turnback.display.turns import shown_path


def file_key(detail: api.Detail) -> str:
    return _digest(os.fsencode(shown_path(detail)))


def hunk_keys(detail: api.Detail) -> list[str]:
    """Each is its file's key, a dot, and a digest of the lines that it changes."""
    keys, seen = [], Counter[str]()
    for hunk in detail.hunks or ():
        changed = "\n".join(line for line in hunk.lines if line[0] != " ")
        seen[changed] += 1
        keys.append(f"{file_key(detail)}.{_digest(f'{seen[changed]} {changed}'.encode(errors='replace'))}")
    return keys


class Unticked:
    def __init__(self, carried: str, offered: Iterable[str] = (), ticked: Iterable[str] = ()) -> None:
        """`carried` is from the page's address. A posted form decides for the files that it offered."""
        offered = set(offered)
        earlier = {key for key in carried.split(",") if key and key.partition(".")[0] not in offered}
        self.keys = earlier | offered.difference(ticked)

    def __bool__(self) -> bool:
        return bool(self.keys)

    def __str__(self) -> str:
        return ",".join(sorted(self.keys))

    def has_whole(self, detail: api.Detail, *, by_hunk: bool) -> bool:
        """Also if an unticked hunk can no longer be told from the others."""
        own = {key for key in self.keys if key.partition(".")[0] == file_key(detail)} if self else set()
        return bool(own.difference(hunk_keys(detail) if by_hunk else ()))


def has_hunks_to_tick(detail: api.Detail, plan: api.Report, verb: str) -> bool:
    return verb == "undo" and len(plan.turns) == 1 and not detail.to and len(detail.hunks or ()) > 1


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:10]
