"""Finding the files that history knows, deleted ones too, by a part of their name."""

import os
from collections.abc import Iterator

from turnback.protocol.base import readable
from turnbackd.history.queries import History, PastChange
from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import Directory


def latest_changes(history: History, part: str) -> Iterator[PastChange]:
    """The last change to each file whose path holds `part`, in any case. The latest first."""
    query = "SELECT path, max(seq) FROM changes WHERE NOT in_git GROUP BY path ORDER BY 2 DESC"
    wanted = readable(part).casefold()
    for name, seq in history.database.execute(query).fetchall():
        if wanted in readable(path := WorkspacePath(os.fsdecode(name))).casefold():
            for past in history.first_change_since(seq - 1, path):
                if past.owners and not isinstance(past.change.after or past.change.before, Directory):
                    yield past
