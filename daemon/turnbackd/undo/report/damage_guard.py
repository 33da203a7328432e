"""Stops an undo that would be only half of one, because the journal has lost some of its changes."""

from turnbackd.history.queries import History
from turnbackd.history.turn_ids import describe_turns
from turnbackd.undo.selection import Selection

DAMAGE_HINTS = [
    "`turnback fsck` names the damaged line",
    "`--conflicts skip` takes back the changes that can still be read",
]


def describe_damage(selection: Selection, history: History) -> str | None:
    if not selection.merges:
        # `rewind` and `restore` depend on every change since, whoever made it.
        oldest = selection.turns[-1]
        where = f"after {oldest.id} began" if history.has_damage_since(oldest.seq) else None
    else:
        numbers = history.damaged_among(turn.number for turn in selection.turns)
        where = f"within {describe_turns(numbers)}" if numbers else None
    return where and f"the journal is damaged {where}, so a change may be missing from this plan"
