"""What a path held at an earlier time."""

import os

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage.entries import Directory, File, Kept, Symlink, Unprotected
from turnbackd.workspace.writer import WorkspaceWriter


def content_before(workspace: WorkspaceWriter, named: str, turn_name: str) -> tuple[str, File | Symlink]:
    """The path as the journal names it, and what it held when the turn began. Runs on the worker."""
    (path,) = workspace.locate_on_disk([named])
    workspace.ledger.index.catch_up()
    with workspace.reading() as timeline:
        turn = timeline.history.turn(turn_name)
        spellings = timeline.history.spellings_of(path, workspace.names.rules_for([path]), since=turn.seq)
        path = spellings[0] if spellings else path
        timeline.history.require_past_of(turn, [path])
        changes = [past.change for past in timeline.history.first_change_since(turn.seq, path)]
    # With no change since, it is what the tree holds now. A guest's copy says more than "unprotected".
    entries = [change.before for change in changes] or [
        None if os.path.isabs(path) else workspace.capture.tree.entry(path)
    ]
    entry = entries[-1] if isinstance(entries[0], Unprotected) else entries[0]
    if isinstance(entry, File | Symlink):
        return path, entry
    if isinstance(entry, Unprotected):
        why = f"was not protected before {turn.id}: {entry.reason.explanation}"
    elif isinstance(entry, Kept):
        why = f"is too large to show; `turnback restore` brings back what it held before {turn.id}"
    elif isinstance(entry, Directory):
        why = f"was a folder before {turn.id}"
    elif os.path.isabs(path) and not changes:
        why = "is outside the workspace, and no copy of it was taken"
    else:
        why = f"did not exist before {turn.id}"
    raise TurnbackError(ErrorKind.NOT_FOUND, f"{readable(path) or '.'} {why}")
