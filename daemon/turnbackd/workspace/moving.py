"""What is written into a history when it follows its project to a new place."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.queries import Findings
from turnbackd.git_state.records import GitObjects, GitSnapshot
from turnbackd.history.git_tables import recorded_objects, recorded_pieces
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.records import Takeback, TurnBegan, TurnEnded, as_ranges
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_id
from turnbackd.paths import ROOT, AbsolutePath, WorkspacePath, disk_path, is_within, split_path
from turnbackd.review.start import default_start
from turnbackd.storage.disk import trying_to
from turnbackd.storage.journal import Journal, JournalReader
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.records import Change, Snapshot
from turnbackd.watching.saved_tree import CACHE_NAME, load_tree, replay
from turnbackd.watching.tree import Known, Tree
from turnbackd.workspace.renumbering import Shift


def could_be_at(root: AbsolutePath, tree: Tree, history: History) -> bool:
    """Whether the folder `root` is empty, or shares most of its names with the project that `tree` is of.

    The smaller of the two counts, since a fresh clone lacks much, and later work adds much.
    """
    gone = [] if tree.root else [past.change.path for past in history.deletions_along_with(ROOT)]
    listings: dict[WorkspacePath, set[str]] = defaultdict(set)
    for path in filter(None, [*gone, *(path for path, _ in tree.walk())]):
        directory, name = split_path(path)
        listings[directory].add(name)
    shared = recorded = present = 0
    for directory, names in listings.items():
        with suppress(OSError):
            found = set(os.listdir(disk_path(root, directory))) - {".git"}
            shared += len(found & names)
            recorded += len(names - {".git"})
            present += len(found)
    return not (smaller := min(recorded, present)) or 2 * shared > smaller


def take_back_arrival(ledger: Ledger, root: AbsolutePath) -> None:
    """A command that brought the project here was recorded as creating files outside it.

    This marks those as undone, or an undo of that command would delete the whole project.
    """
    with ledger.index.reading() as database:
        arrived = [
            past
            for past in History(database).changes_since(0, [WorkspacePath(root)])
            if past.change.before is None
            and past.standing is not Standing.UNDONE
            and is_within(past.change.path, root)
        ]
    if arrived:
        ledger.commit([_takeback_of(arrived)])


def _takeback_of(changes: Sequence[PastChange | PastGitChange]) -> Takeback:
    turns = sorted({owner.turn for past in changes for owner in past.owners})
    return Takeback(turn=None, turns=[*map(turn_id, turns)], undone=as_ranges(past.seq for past in changes))


def take_back_disappearance(ledger: Ledger, tree: Tree) -> None:
    """The move was first recorded as the deletion of everything. This marks that deletion as undone.

    The files return as changes that belong to no turn, so only edits made since the move open one.
    """
    if tree.root:
        return
    with ledger.index.reading() as database:
        history = History(database)
        gone = history.deletions_along_with(ROOT)
        # A turn that also holds edits from just before the move keeps its label and findings.
        only_moved = {
            owner.turn
            for owner in {owner for past in gone for owner in past.owners if owner.turn_kind == "outside"}
            if history.changes_of([owner.turn])[0].seq >= gone[0].seq
        }
        # The repository went along, and so did all that git has.
        gone_in_git = [
            past
            for past in history.git_changes_of({owner.turn for past in gone for owner in past.owners})
            if past.change.after is None and past.seq > gone[0].seq
        ]
    back = [
        Change(path=change.path, open=[], before=None, after=change.before, ignored=change.ignored)
        for change in sorted((past.change for past in gone), key=lambda change: change.path)
    ]
    ends = [
        TurnEnded(turn=turn_id(turn), reason="moved", label="the project's folder was moved")
        for turn in only_moved
    ]
    ledger.commit([*back, _takeback_of([*gone, *gone_in_git]), *ends])
    for change in back:
        tree.put(change.path, Known(change.after) if change.after else None)


def append_history(ledger: Ledger, directory: Path) -> None:
    """Appends the history in `directory`, in one atomic write. What differs between the two becomes a turn.

    That history is only read, so a crash before it is removed loses nothing.
    """
    if not (later := _records_to_append(Journal(directory / "journal", ledger.disk))):
        return
    with trying_to("read the record of the tree"):
        tree = load_tree(ledger, ledger.journal.directory.parent / CACHE_NAME, ledger.disk)
        first = replay(None, [each for each in later if isinstance(each.record, Snapshot)][:1], ledger.store)
    ledger.index.catch_up()
    if tree:
        take_back_disappearance(ledger, tree)
    bridge: list[Record] = []
    with ledger.index.reading() as database:
        history = History(database)
        turns, findings = history.last_number(), Findings(database).highest_number()
        unreviewed_from = default_start(history).seq
        changes = list(_differences(tree, first, owner=ledger.next_seq)) if tree and first else []
        # If the two overlap in time, this turn tells a search by time where the later one begins.
        if changes or history.first_number_from(later[0].at) <= turns:
            turns += 1
            label = f"{'changed on the way to' if changes else 'arrived in'} the project's new place"
            began = TurnBegan(turn=turn_id(turns), kind="outside", label=label, by_gap=True)
            bridge += [began, *changes, TurnEnded(turn=began.turn, reason="moved")]
        # Undoing an earlier turn may need objects that the repository in the new place never had.
        bridge += [
            GitObjects(path=git_dir, removed=objects)
            for git_dir in recorded_pieces(database)
            if (objects := recorded_objects(database, git_dir))
        ]
    bridge.append(GitSnapshot(path=None))
    shift = Shift(ledger.journal.head.seq + len(bridge), turns, findings, unreviewed_from)
    ledger.commit_logged(
        [Logged(seq, later[0].at, record) for seq, record in enumerate(bridge, start=ledger.next_seq)]
        + [Logged(seq + shift.seqs, at, shift.applied_to(record)) for seq, at, record in later]
    )


def is_appended(later: JournalReader, to: JournalReader) -> bool:
    """Whether `append_history` has run, and neither journal has grown since."""
    ends = [next(each.lines(after=each.head.seq - 1), None) for each in (later, to)]
    return len({end and (end.header.at, end.header.type) for end in ends}) == 1


def _records_to_append(journal: Journal) -> list[Logged[Record]]:
    """Empty if the journal has no turn, and so holds nothing that the next scan would not find."""
    records = list(journal.records())
    if not any(isinstance(each.record, TurnBegan) for each in records):
        return []
    if journal.start.seq or len(records) != journal.head.seq:
        raise TurnbackError(
            ErrorKind.REFUSED,
            "part of this folder's own history has expired or is damaged, so another cannot be put before it;"
            " both are as they were",
            "to open the other one, make an empty folder, and run the same command there",
        )
    return records


def _differences(old: Tree, new: Tree, owner: int) -> Iterator[Change]:
    """In an order that can be replayed: what went, children first, and then the rest, parents first."""
    gone = [path for path, _ in old.walk() if not new.get(path)]
    for path in [*reversed(gone), *(path for path, _ in new.walk())]:
        if (before := old.entry(path)) != (after := new.entry(path)):
            yield Change(path=path, open=[owner], before=before, after=after)
