"""The one way to change a workspace: a plan is checked, reported, written, and journalled as one turn."""

import hashlib
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import ManualEffect, Report, Stop
from turnbackd.history.records import TurnBegan, TurnEnded
from turnbackd.paths import WorkspacePath, ancestors
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.view import PlanProgress
from turnbackd.storage.disk import trying_to
from turnbackd.storage.entries import Directory, Entry, File, Symlink
from turnbackd.storage.objects import ObjectWriter
from turnbackd.storage.records import Record
from turnbackd.undo.apply.transaction import Found, GitWrites, apply_steps
from turnbackd.undo.git.part import GitPart
from turnbackd.undo.plan.model import LARGE_PLAN, Item, Outcome, Plan, Remedy
from turnbackd.undo.plan.spelling import Move, moves_of
from turnbackd.undo.present import WorkspacePresent
from turnbackd.undo.report.account import with_totals
from turnbackd.undo.report.details import details_of, not_back
from turnbackd.undo.report.git import git_details, left_in_git
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.records import Change
from turnbackd.watching.scan import Unstored
from turnbackd.watching.tree import Known, Tree

_NO_ROOM = "it has changed, and the store has no room to record how"


class Proposal(NamedTuple):
    """A plan, with all that is needed to report it and to journal it."""

    plan: Plan
    present: WorkspacePresent
    # The changes that the checkpoint before the plan could not store, for lack of space.
    unstored: Unstored
    # The record that will begin its turn. The id is filled in when it is written.
    began: TurnBegan
    # Gives further records to journal with that turn, from its id. The id is None if nothing was written.
    records: Callable[[TurnId | None], Sequence[Record]]
    stops: list[Stop]
    notes: list[str]
    takes_back: Sequence[TurnId] = ()
    manual: Sequence[ManualEffect] = ()
    git: GitPart | None = None
    # Gives the commands to go on with, for the items that are not back.
    ways_on: Callable[[list[Item]], list[str]] = lambda not_back: []
    # False where only one call is taken back, and the prompt goes on.
    ends_turns: bool = True

    def compute_id(self) -> str:
        of_files, in_git = self.plan.id, self.git and self.git.id
        return hashlib.sha256(f"{of_files} {in_git}".encode()).hexdigest()[:16] if in_git else of_files


def carry_out(recorder: Recorder, proposal: Proposal, agreed_id: str | None, *, dry_run: bool) -> Report:
    """Writes the plan, unless it is a dry run or has `stops`, and returns its report."""
    plan, unstored = proposal.plan, proposal.unstored
    _require_stored(plan, unstored)
    plan_id = proposal.compute_id()
    if agreed_id not in (None, plan_id):
        message = "the workspace has changed since that plan was made; nothing was changed"
        raise TurnbackError(ErrorKind.STALE, message, "look at the new plan, then try again")
    turn = None if dry_run or proposal.stops else _write(recorder, proposal, plan_id)
    if turn:
        _check_what_was_hidden(plan, proposal.present)
    unrecorded = [not_back(path, _NO_ROOM) for path in sorted(unstored.paths)]
    report = Report(
        plan_id=plan_id,
        dry_run=dry_run,
        turn=turn,
        turns=list(proposal.takes_back),
        details=[*details_of(plan), *unrecorded],
        manual=list(proposal.manual),
        stops=proposal.stops,
        notes=proposal.notes,
        hints=proposal.ways_on(plan.with_outcome(Outcome.NOT_BACK)),
        git=git_details(proposal.git.plan) if proposal.git else [],
        git_left=left_in_git(proposal.git.plan) if proposal.git else [],
    )
    return with_totals(report)


def _check_what_was_hidden(plan: Plan, present: WorkspacePresent) -> None:
    for item in plan.with_outcome(Outcome.ALREADY):
        if isinstance(was := item.unreadable_was, File | Symlink) and not present.holds(item.path, was):
            item.leave(Outcome.NOT_BACK, "was changed, too, while it could not be read", Remedy.SET_BACK)


def _write(recorder: Recorder, proposal: Proposal, plan_id: str) -> TurnId | None:
    plan, ledger, capture = proposal.plan, recorder.ledger, recorder.capture
    # What is carried along with a folder has no record of its own, and may go outside the tree too.
    held = {*proposal.present.held, *(step.path for step in plan.steps if os.path.isabs(step.path))}
    recorder.end_outside("done")
    if proposal.ends_turns:
        recorder.end_turns("undone", proposal.takes_back)
    git = proposal.git if proposal.git and proposal.git.plan.writes else None
    # Where the undo was asked for it has a turn even if only other workspaces change, for `redo` to find.
    is_leading = proposal.began.crossing and proposal.began.crossing.roots[0] == capture.root
    if not (plan.steps or git or is_leading):
        if records := proposal.records(None):
            ledger.commit(records)
        return None
    began = replace(proposal.began, turn=recorder.turns.next_id, head=recorder.turns.head())
    # An undo must work even when the store is at its size limit.
    merges = ObjectWriter(ledger.store, past_the_cap=True)
    for content in plan.merged.values():
        merges.put(content)
    merges.flush()
    with trying_to("read git's files"):
        git_writes = git.writes(plan.steps, merges) if git else GitWrites()
    moves, ignored = moves_of(plan, proposal.present), {item.path for item in plan.items if item.ignored}

    inodes = {item.path: item.shared_inode for item in plan.items if item.shared_inode}

    def show(progress: PlanProgress) -> None:
        recorder.view.plan_progress = progress

    def describe(found: Found) -> list[Record]:
        owner = [ledger.next_seq]
        changes = [
            Change(
                path=path,
                open=owner,
                before=before,
                after=known.entry if known else None,
                ignored=planned in ignored,
                held=planned in held,
                shared_inode=inodes.get(planned) if known and known.has_hard_links else None,
            )
            for planned, path, before, known in _written(moves, found, capture.tree)
        ]
        ended = TurnEnded(turn=began.turn, reason="done", head=recorder.turns.head())
        in_git = git.records(owner) if git else []
        return [began, *changes, *in_git, *proposal.records(began.turn), ended]

    try:
        found = apply_steps(
            plan_id,
            plan.steps,
            describe,
            capture.root,
            ledger,
            recorder.view.shared.disk,
            git_writes,
            on_progress=show,
        )
    finally:
        # New directories need watches, and a restored ignore file has to be read.
        capture.mark(path for step, final in moves if step.path not in held for path in {step.path, final})
    merges.release()
    if git:
        git.note_written()
    recorder.turns.last_number += 1
    written = _written(moves, found, capture.tree)
    for each in written:
        if each.planned not in held:
            capture.tree.put(each.path, each.known)
    if len(written) >= LARGE_PLAN:
        # Spares the next prompt's hook from reading all these files once more.
        files = (each for each in written if each.known is None or isinstance(each.known.entry, File))
        capture.unmark_unchanged(
            [each.path for each in files if each.planned not in held and each.planned not in ignored]
        )
    recorder.holds.note_own_writes({each.path: each.known for each in written})
    if len(written) >= LARGE_PLAN:
        with suppress(TurnbackError):
            recorder.checkpoint(Boundary.CALL, sweep=False)
    return began.turn


class _Written(NamedTuple):
    # The path as the plan spells it.
    planned: WorkspacePath
    path: WorkspacePath
    before: Entry | None
    known: Known | None


def _written(moves: list[Move], found: Found, tree: Tree) -> list[_Written]:
    """The writes as a scan would record them: a path with a new spelling is removed, and then created."""
    gone, rest = [], []
    for (path, before, *_), final in moves:
        known = found[path] if path in found else tree.get(path)
        if final == path:
            rest.append(_Written(path, path, before, known))
        else:
            gone += [_Written(path, path, before, None)] if before else []
            rest += [_Written(path, final, None, known)] if known else []
    return [*reversed(gone), *rest]


def _require_stored(plan: Plan, unstored: Unstored) -> None:
    """Refuses a plan that touches a file whose latest content is not stored: that is its only copy."""
    if refusal := unstored.refusal:
        planned = {item.path for item in plan.items}
        cleared = {item.path for item in plan.items if not isinstance(item.target, Directory)}
        if at_risk := [
            path for path in unstored.paths if path in planned or not cleared.isdisjoint(ancestors(path))
        ]:
            message = (
                f"nothing was changed, since {_some_of(at_risk)} cannot be stored first. {refusal.message}"
            )
            raise TurnbackError(
                refusal.kind, message, *refusal.hints, "or take back other files with `--path`"
            )


def _some_of(paths: Collection[WorkspacePath]) -> str:
    return readable(min(paths)) + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
