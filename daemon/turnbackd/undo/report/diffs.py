"""Gives a plan's report the lines that it would change, and says which files are one renamed file."""

import os

from turnback.protocol.base import readable
from turnback.protocol.undo import Detail
from turnbackd.audit.sensitive import secret_kind
from turnbackd.history.renames import find_renames
from turnbackd.paths import WorkspacePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.entries import Directory, File
from turnbackd.text.secrets import find_secrets
from turnbackd.undo.plan.model import Plan
from turnbackd.undo.plan.narrowing import hunks_of

# A limit for all files together, so that the report fits in one message.
_SHOWN_CHARACTERS = 4 * 2**20


def add_diffs(details: list[Detail], plan: Plan, view: WorkspaceView, *, reveal: bool) -> None:
    items, room = (
        {item.path: item for item in plan.items if item.target != item.now or item.clash},
        _SHOWN_CHARACTERS,
    )
    other_halves = _other_halves(plan, view)
    for detail in details:
        item = items.get(WorkspacePath(detail.exact_path))
        if item is None or Directory in (type(item.now), type(item.target)):
            continue
        if item.path in other_halves:
            detail.other_half = readable(other_halves[item.path])
        if not reveal and secret_kind(os.path.join(view.root, item.path)):
            detail.withheld = "sensitive"
        elif (hunks := hunks_of(item, plan, view.store.read) if room > 0 else None) is None:
            detail.withheld = "binary" if room > 0 else "large"
        else:
            text = "\n".join(line[1:] for hunk in (*hunks, *item.clash) for line in hunk.lines)
            if len(text) > room:
                detail.withheld = "large"
            elif not reveal and find_secrets(text):
                detail.withheld = "secret"
            else:
                detail.hunks, detail.clash = hunks, list(item.clash) or None
                room -= len(text) + 1000


def _other_halves(plan: Plan, view: WorkspaceView) -> dict[WorkspacePath, WorkspacePath]:
    """Pairs the old and new path of each rename. Undoing only one would leave two files, or none."""
    going = {item.path: item.now for item in plan.items if isinstance(item.now, File) and not item.target}
    coming = {item.path: item.target for item in plan.items if isinstance(item.target, File) and not item.now}
    renames = find_renames(coming, going, lambda name: plan.merged.get(name) or view.store.read(name))
    return renames | {old: new for new, old in renames.items()}
