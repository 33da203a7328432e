"""Takes back the hunks that the user chose in a review, as one plan and one turn."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.review import ReviewUndoParams
from turnback.protocol.undo import Report, Stop
from turnbackd.history.attribution import Owner, credit
from turnbackd.history.queries import PastChange
from turnbackd.history.records import Takeback, TurnBegan, as_ranges
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_id
from turnbackd.paths import WorkspacePath, ancestors
from turnbackd.recording.recorder import Recorder
from turnbackd.review.file import Mark, Version
from turnbackd.review.lines import text_of
from turnbackd.review.replay import OpenHunk, Unreviewed
from turnbackd.storage.entries import Digest, Directory, Entry, File
from turnbackd.storage.records import Record
from turnbackd.text.amounts import counted
from turnbackd.undo.plan.model import Choices, Outcome, Plan
from turnbackd.undo.plan.planner import make_plan
from turnbackd.undo.plan.renames import Rename
from turnbackd.undo.present import WorkspacePresent
from turnbackd.undo.proposal import Proposal, carry_out
from turnbackd.undo.report.details import open_file_stops
from turnbackd.undo.report.diffs import add_diffs
from turnbackd.watching.records import Change
from turnbackd.watching.scan import Unstored


def take_back_hunks(
    recorder: Recorder,
    unstored: Unstored,
    unreviewed: Unreviewed,
    chosen: Sequence[OpenHunk],
    params: ReviewUndoParams,
    record: Callable[[Sequence[OpenHunk], TurnId], Record],
) -> Report:
    """`record` gives the journal's record of the hunks that are really taken back."""
    marks: dict[WorkspacePath, set[Mark]] = {}
    for each in chosen:
        marks.setdefault(each.file.path, set()).update(each.hunk.marks)
    targets = {path: unreviewed.files[path].taking_back(its) for path, its in marks.items()}
    changes = list(_as_changes(targets, unreviewed))
    present = WorkspacePresent(recorder, [past.change for past in changes])
    present.drafts = dict(_contents(targets))
    plan = make_plan(changes, present, Choices(), list(_renames(targets)))
    plan.merged.update(present.drafts)
    _give_credit(plan, chosen, targets)
    turns = sorted({turn for each in chosen for turn in each.turns}, reverse=True)

    def records(undo: TurnId | None) -> list[Record]:
        if undo is None:
            return []
        back = {item.path for item in plan.with_outcome(Outcome.TAKEN_BACK, Outcome.ALREADY)}
        undone = as_ranges(_wholly_undone(back, targets, unreviewed))
        return [
            Takeback(turn=undo, turns=[*map(turn_id, turns)], undone=undone),
            record([each for each in chosen if each.file.path in back], undo),
        ]

    began = TurnBegan(
        turn="",
        kind="undo",
        via="undo",
        label=f"review: take back {counted(len(chosen), 'hunk')}",
        part_of=turn_id(turns[0]) if len(turns) == 1 else None,
    )
    ids = [*map(turn_id, turns)]
    proposal = Proposal(plan, present, unstored, began, records, _stops(plan), [], ids, ends_turns=False)
    report = carry_out(recorder, proposal, params.plan_id, dry_run=params.dry_run)
    if params.diffs:
        add_diffs(report.details[: params.diffed_files], plan, recorder.view, reveal=params.reveal)
    return report


def _give_credit(plan: Plan, chosen: Sequence[OpenHunk], targets: Mapping[WorkspacePath, Version]) -> None:
    """The planner saw changes with no owners, since the user's choice has settled any doubt about them."""
    owners: dict[WorkspacePath, list[Sequence[Owner]]] = {}
    for each in chosen:
        for path in {each.file.path, targets[each.file.path].path}:
            owners.setdefault(path, []).extend(past.owners for past in each.changes)
    turns = {turn for each in chosen for turn in each.turns}
    for item in plan.items:
        item.attribution, item.credit = (
            credit(owners[item.path], turns) if item.path in owners else ("window", "")
        )


def _as_changes(targets: Mapping[WorkspacePath, Version], unreviewed: Unreviewed) -> Iterator[PastChange]:
    """The changes whose reversal gives the targets, with the folders that came or went along with them."""
    before: dict[WorkspacePath, Entry | None] = dict.fromkeys(targets)
    for target in targets.values():
        if target.entry and before.get(target.path):
            raise _name_is_taken(target.path)
        before[target.path] = target.entry or before.get(target.path)
    for path in {above for each in before for above in ancestors(each)} - before.keys():
        former = unreviewed.files[path].former_entry if path in unreviewed.files else None
        if former and {type(former.entry), type(unreviewed.files[path].entry)} == {Directory, type(None)}:
            before[path] = former.entry
    last = {past.change.path: past.change for past in unreviewed.changes.values()}
    for seq, (path, entry) in enumerate(sorted(before.items())):
        # A renamed file's old name is taken to be free. If it is not, the planner finds a conflict.
        now = unreviewed.files[path].entry if path in targets or _is_folder(path, unreviewed) else None
        is_held = path in last and last[path].held
        change = Change(path=path, open=[], before=entry, after=now, held=is_held or path.startswith("/"))
        yield PastChange(seq, change, Standing.LIVE, ())


def _is_folder(path: WorkspacePath, unreviewed: Unreviewed) -> bool:
    return path in unreviewed.files and isinstance(unreviewed.files[path].entry, Directory)


def _name_is_taken(path: WorkspacePath) -> TurnbackError:
    message = f"two of these hunks would each put a file at {readable(path)}; nothing was changed"
    return TurnbackError(ErrorKind.CONFLICT, message, "take back one of them")


def _contents(targets: Mapping[WorkspacePath, Version]) -> Iterator[tuple[Digest, bytes]]:
    for target in targets.values():
        if target.is_text and isinstance(target.entry, File):
            yield target.entry.sha256, text_of(target.lines)


def _renames(targets: Mapping[WorkspacePath, Version]) -> Iterator[Rename]:
    for path, target in targets.items():
        if target.path != path and isinstance(target.entry, File):
            yield Rename(target.path, path, target.entry, target.path in targets)


def _wholly_undone(
    back: Set[WorkspacePath], targets: Mapping[WorkspacePath, Version], unreviewed: Unreviewed
) -> Iterator[int]:
    """The agents' changes to each file that is now just as it was before the first of them."""
    by_path: dict[WorkspacePath, list[PastChange]] = {}
    for past in unreviewed.changes.values():
        by_path.setdefault(past.change.path, []).append(past)
    for path in back & by_path.keys():
        target = targets.get(path)
        if target is None or (target.path == path and target.entry == by_path[path][0].change.before):
            yield from (past.seq for past in by_path[path] if target or _is_of_folder(past))


def _is_of_folder(past: PastChange) -> bool:
    return isinstance(past.change.before or past.change.after, Directory)


def _stops(plan: Plan) -> list[Stop]:
    hints = ["clear the way, or leave that hunk out"]
    return open_file_stops(plan) + [
        Stop(kind="conflict", message=f"{readable(item.path)} {item.message}", hints=hints)
        for item in plan.with_outcome(Outcome.CONFLICT)[:3]
    ]
