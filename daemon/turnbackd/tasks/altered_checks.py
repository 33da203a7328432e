"""Which of a piece of work's changes alter what a check runs. It blocks."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from turnback.protocol.errors import TurnbackError
from turnbackd.audit.edits import text_of
from turnbackd.checks.manifest import Check
from turnbackd.checks.scripts import scripts_of
from turnbackd.history.net import NetChange
from turnbackd.recording.view import WorkspaceView
from turnbackd.shell.runners.project import read_text
from turnbackd.storage.entries import Entry, File


def altered_checks(site: WorkspaceView, checks: Sequence[Check], nets: Sequence[NetChange]) -> dict[str, str]:
    """Each changed path that holds a changed script, with the id of a check that runs it."""
    places = site.auditing.policy().places

    def read(entries: dict[str, Entry | None], absolute: str) -> str | None:
        for path in _names_of(absolute, site.root):
            if path in entries and isinstance(entries[path], File | None):
                with suppress(TurnbackError):
                    return text_of(entries[path], site.store.read) if entries[path] else None
        return read_text(absolute)

    before, after = (
        set(scripts_of(checks, places, partial(read, {net.path: getattr(net, side) for net in nets})))
        for side in ("before", "after")
    )
    changed = {net.path for net in nets}
    return {
        path: script.check
        for script in sorted(before ^ after)
        for path in _names_of(f"{site.root}/{script.path}", site.root)
        if path in changed
    }


def _names_of(absolute: str, root: str) -> Iterator[str]:
    """Its own name, and that of the file to which it leads through links."""
    return (os.path.relpath(each, root) for each in (absolute, os.path.realpath(absolute)))
