"""Corrects the history of a workspace whose folder was moved."""

import os

from turnbackd.history.records import Takeback, TurnEnded, as_ranges
from turnbackd.history.turn_ids import turn_id
from turnbackd.paths import ROOT
from turnbackd.recording.recorder import Recorder
from turnbackd.watching.records import Change
from turnbackd.watching.tree import Known


def take_back_disappearance(recorder: Recorder) -> None:
    """The move was first recorded as the deletion of everything. This marks that deletion as undone.

    The files return as changes that belong to no turn, so only edits made since the move open one.
    """
    tree, ledger = recorder.capture.tree, recorder.ledger
    if not recorder.capture.has_tree or tree.root or not os.path.isdir(recorder.view.root):
        return
    with recorder.view.reading() as timeline:
        gone = timeline.history.deletions_along_with(ROOT)
        # A turn that also holds edits from just before the move keeps its label and findings.
        only_moved = {
            owner.turn
            for owner in {owner for past in gone for owner in past.owners if owner.turn_kind == "outside"}
            if timeline.history.changes_of([owner.turn])[0].seq >= gone[0].seq
        }
    turns = sorted({owner.turn for past in gone for owner in past.owners})
    takeback = Takeback(turn=None, turns=[*map(turn_id, turns)], undone=as_ranges(past.seq for past in gone))
    back = [
        Change(path=change.path, open=[], before=None, after=change.before, ignored=change.ignored)
        for change in sorted((past.change for past in gone), key=lambda change: change.path)
    ]
    ends = [
        TurnEnded(turn=turn_id(turn), reason="moved", label="the project's folder was moved")
        for turn in only_moved
    ]
    ledger.commit([*back, takeback, *ends])
    for change in back:
        tree.put(change.path, Known(change.after) if change.after else None)
