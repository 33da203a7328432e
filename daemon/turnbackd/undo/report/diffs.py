"""Gives a plan's report the lines that it would change."""

import os
from dataclasses import replace

from turnback.protocol.undo import Detail
from turnbackd.audit.sensitive import secret_kind
from turnbackd.paths import WorkspacePath
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.entries import Directory
from turnbackd.text.secrets import find_secrets
from turnbackd.undo.plan.model import Plan
from turnbackd.undo.plan.narrowing import hunks_of

# A limit for all files together, so that the report fits in one message.
_SHOWN_CHARACTERS = 4 * 2**20


def add_diffs(details: list[Detail], plan: Plan, view: WorkspaceView, *, reveal: bool) -> None:
    items, room = {item.path: item for item in plan.items}, _SHOWN_CHARACTERS
    for detail in details:
        item = items.get(WorkspacePath(detail.exact_path))
        if item and item.moves_to is not None:
            item = replace(item, target=items[item.moves_to].target)
        if not item or Directory in (type(item.now), type(item.target)):
            continue
        if item.target == item.now and not item.clash:
            continue
        names = filter(None, (item.path, item.moves_to))
        if not reveal and any(secret_kind(os.path.join(view.root, name)) for name in names):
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
                detail.blocked_turn = item.blocked_turn
                room -= len(text) + 1000
