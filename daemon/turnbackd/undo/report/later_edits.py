"""Adds to a plan's messages which later edit each conflict is with, and what each overwrite would drop."""

from collections.abc import Sequence

from turnback.protocol.excerpts import DiffHunk
from turnbackd.git_state.pieces import Kind
from turnbackd.history.git_net import position
from turnbackd.history.net import ReadContent
from turnbackd.history.queries import History, PastChange
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_id
from turnbackd.text.amounts import listed
from turnbackd.text.diff import Hunk
from turnbackd.text.lines import split_lines
from turnbackd.undo.git.plan import GitPlan
from turnbackd.undo.plan.clashes import blocked_part, clashing_change, clashing_lines
from turnbackd.undo.plan.model import Item, Outcome, Plan
from turnbackd.undo.plan.reversal import Contents

# Finding the edit that clashes takes merges, so it is done for this many files.
_EXPLAINED_FILES = 50
_NAMED = 10
_SHOWN_LINES = 40
_LONGEST_LINE = 300


def name_later_edits(plan: Plan, changes: Sequence[PastChange], history: History, read: ReadContent) -> None:
    """`changes` are those that the plan takes back."""
    by_seq = {past.seq: past for past in changes}

    def later_than(item: Item) -> list[PastChange]:
        since = history.changes_since(min(item.changes, default=0), [item.path])
        return [past for past in since if past.seq not in by_seq and past.owners]

    for item in plan.with_outcome(Outcome.CONFLICT)[:_EXPLAINED_FILES]:
        contents = Contents(read)
        own = blocked_part([by_seq[seq] for seq in item.changes], item.now, contents)
        later = [past for past in later_than(item) if not own or past.seq > own[0].seq]
        item.blocked_turn = turn_id(own[0].owners[-1].turn) if own and own[0].owners else None
        same_path = [past for past in later if past.change.path == item.path]
        # If the path itself has no later change, the conflict is with something inside that folder.
        if past := clashing_change(own, same_path, contents) if same_path else next(reversed(later), None):
            turn = history.turn(past.owners[-1].turn)
            item.clashes_with = turn.id
            author = "not by an agent" if turn.kind == "outside" else turn.began.agent or turn.kind
            item.message += f" ({turn.id}, {author})"
        left, current, found = clashing_lines(own, item.now, contents)
        item.clash = [_shown(hunk, left, current) for hunk in found[:_NAMED]]
        item.message += f": {listed([*map(_place, found)], _NAMED)}" if found else ""
    for item in plan.items:
        if item.overwrites and item.changes and (turns := _still_standing(later_than(item))):
            item.message += f", which drops all that {listed(turns, _NAMED)} did to it, clashing or not"


def name_later_moves(plan: GitPlan, history: History) -> None:
    """To overwrite a branch takes later commits off it, so each is named."""
    for item in (item for item in plan.items if item.overwrites and item.net.kind == Kind.REF):
        own, ref = {past.seq for past in item.net.changes}, (item.net.git_dir, item.net.name)
        later = [
            position(change.after) + "".join(f" ({turn_id(owner.turn)})" for owner in owners[-1:])
            for seq, change, standing, owners in history.git_changes_since(min(own))
            if (change.path, change.name) == ref and seq not in own
            if change.after and standing == Standing.LIVE
        ]
        if later:
            item.message += f", and these later commits leave it: {listed(later, _NAMED)}"


def _still_standing(changes: list[PastChange]) -> list[str]:
    """The turns of those changes that are still in effect. An edit and its undo cancel out."""
    live = [past for past in changes if past.standing != Standing.UNDONE]
    owners = [owner for past in live for owner in past.owners]
    numbers = {each.turn for each in owners if each.turn_kind != "undo" or len(live) == len(changes)}
    return list(map(turn_id, sorted(numbers)))


def _place(hunk: Hunk) -> str:
    first = hunk.new_start + 1
    return f"lines {first} to {hunk.new_end}" if hunk.new_end > first else f"line {first}"


def _shown(hunk: Hunk, old: bytes, new: bytes) -> DiffHunk:
    sides = {
        "-": split_lines(old)[hunk.old_start : hunk.old_end],
        "+": split_lines(new)[hunk.new_start : hunk.new_end],
    }
    lines = [
        mark + line.decode(errors="replace").rstrip("\n")[:_LONGEST_LINE]
        for mark, side in sides.items()
        for line in side[:_SHOWN_LINES]
    ]
    return DiffHunk(old_start=hunk.old_start + 1, new_start=hunk.new_start + 1, lines=lines)
