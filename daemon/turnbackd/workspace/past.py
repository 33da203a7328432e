"""What a path, or the whole tree, held at an earlier time."""

import os

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.net import net_changes
from turnbackd.history.points import Point, Points
from turnbackd.paths import ROOT, WorkspacePath, ancestors
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.entries import Directory, Entry, File, Kept, Symlink, Unprotected
from turnbackd.workspace.writer import WorkspaceWriter


def point_of(
    view: WorkspaceView, before: str | None, after: str | None, timezone: str | None = None
) -> Point:
    if (before is None) == (after is None):
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "exactly one of `before` and `after` is needed")
    with view.reading() as timeline:
        points = Points(timeline.history, view.shared.clock(), timezone)
        return points.after(after) if after is not None else points.before(before or "")


def tree_at(workspace: WorkspaceWriter, point: Point) -> dict[WorkspacePath, Entry]:
    workspace.ledger.flush()
    workspace.ledger.index.catch_up()
    entries: dict[WorkspacePath, Entry | None] = {
        path: known.entry for path, known in workspace.capture.tree.walk()
    }
    with workspace.reading() as timeline:
        if point.turn:
            timeline.history.require_whole_since(point.turn)
        for net in net_changes(timeline.history.changes_since(point.seq)):
            if net.stretches and not os.path.isabs(net.path):
                entries[net.path] = net.before
    # A file in an unprotected folder may have been stored for a call, but is no part of the tree.
    return {
        path: entry
        for path, entry in entries.items()
        if entry and all(isinstance(entries.get(above), Directory) for above in ancestors(path))
    }


def content_at(workspace: WorkspaceWriter, named: str, point: Point) -> tuple[WorkspacePath, File | Symlink]:
    """The path as the journal names it, and what it held at that point."""
    (path,) = workspace.locate_on_disk([named])
    workspace.ledger.flush()
    workspace.ledger.index.catch_up()
    with workspace.reading() as timeline:
        spellings = timeline.history.spellings_of(path, workspace.names.rules_for([path]), since=point.seq)
        path = spellings[0] if spellings else path
        if point.turn:
            is_before = point.seq == point.turn.seq
            timeline.history.require_past_of(point.turn, [path if is_before else ROOT])
        changes = [past.change for past in timeline.history.first_change_since(point.seq, path)]
    # With no change since, it is what the tree holds now. Where the tree says only "unprotected", a call may
    # have stored a copy.
    entries = [change.before for change in changes] or [
        None if os.path.isabs(path) else workspace.capture.tree.entry(path)
    ]
    entry = entries[-1] if isinstance(entries[0], Unprotected) else entries[0]
    if isinstance(entry, File | Symlink):
        return path, entry
    if isinstance(entry, Unprotected):
        why = f"was not protected {point.words}: {entry.reason.explanation}"
    elif isinstance(entry, Kept):
        why = f"is too large to show; `turnback restore` brings back what it held {point.words}"
    elif isinstance(entry, Directory):
        why = f"was a folder {point.words}"
    elif os.path.isabs(path) and not changes:
        why = "is outside the workspace, and no copy of it was taken"
    else:
        why = f"did not exist {point.words}"
    raise TurnbackError(ErrorKind.NOT_FOUND, f"{readable(path) or '.'} {why}")
