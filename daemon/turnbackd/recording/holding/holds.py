"""All of a workspace's holds, by owner: a call, a wrapped command, or a linked worktree."""

import os
import shlex
import time
from collections.abc import Collection, Mapping, Sequence

from msgspec import UNSET
from msgspec.structs import replace

from turnback.protocol.base import readable
from turnback.protocol.errors import TurnbackError
from turnbackd.audit.unsaved import Loss
from turnbackd.history.queries import History
from turnbackd.history.records import CallBegan, CallHeld, NamedPath
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path, is_within, parent_of
from turnbackd.paths.long_paths import lstat
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.holding.large_files import LargeFiles
from turnbackd.recording.holding.saver import Saver
from turnbackd.recording.holding.targets import add_targets
from turnbackd.recording.holding.worktrees import Worktrees
from turnbackd.shell.model import Target
from turnbackd.shell.places import Places
from turnbackd.shell.targets import Targets
from turnbackd.storage.entries import LARGE, Digest, Directory, Entry, Kept, Reason, Unprotected, same_content
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Logged, Record
from turnbackd.text.amounts import listed, readable_size
from turnbackd.watching.capture import Capture
from turnbackd.watching.names import Spellings
from turnbackd.watching.records import Change
from turnbackd.watching.scan import Observation
from turnbackd.watching.tree import Known, entry_of

# Saving may take the first time if the hook has no deadline. If it has, the second is kept for journalling.
_PATIENCE_S, _RECORDING_S = 5.0, 2.5
# A call's end waits this long for copies of the borrowed files that it deleted or moved.
_COPYING_S = 1.0
# A deletion that frees this much less than it seems to is worth telling the user about.
_NOTABLE_BYTES = 100 * 1024 * 1024


class Holds:
    """A `deadline` is the hook's, by the ledger's clock."""

    def __init__(self, capture: Capture, ledger: Ledger, places: Places) -> None:
        self.large = LargeFiles(capture, ledger.store)
        self.worktrees = Worktrees(capture, ledger.store)
        self._capture = capture
        self._ledger = ledger
        self._places = places
        # By the `seq` of a call, or of a wrapped command's turn.
        self._by_owner: dict[int, Hold] = {}
        # New git-ignored folders past the limits. They are stored only if something was moved there.
        self._new_folders: set[WorkspacePath] = set()
        # The last recorded entry of each path that was held while the first snapshot was running.
        self._early: dict[WorkspacePath, Entry | None] = {}
        self._has_loans_to_end = False
        # The deleted large files that the user has not been told of.
        self._deleted: dict[WorkspacePath, Kept] = {}
        ledger.listeners.append(self._on_records)

    def of(self, owner: int) -> Hold:
        return self._by_owner.get(owner) or Hold()

    def keep(self, owner: int, hold: Hold) -> None:
        """From now on the hold's changes are recorded, until `keep_only` leaves its owner out."""
        self._by_owner[owner] = hold

    def keep_only(self, at_work: Collection[int], just_ended: Collection[int] = ()) -> None:
        self._has_loans_to_end |= any(
            owner not in at_work and not hold.has_ended for owner, hold in self._by_owner.items()
        )
        self._by_owner = {
            owner: hold for owner, hold in self._by_owner.items() if owner in at_work or owner in just_ended
        }
        for owner in self._by_owner.keys() - at_work:
            self._by_owner[owner].end()
        self.large.is_active &= bool(self._at_work)
        if self._has_loans_to_end:
            self.end_loans()

    def end_loans(self) -> None:
        """Gives back what no running command needs, so that no link of ours is left to be seen."""
        large, root = self._ledger.store.large, self._capture.root
        # A change that is not journalled yet has not said which of them it needs.
        self._has_loans_to_end = bool(self._ledger.pending_count)
        if not self._has_loans_to_end and large.has_loans(root):
            large.give_back(root, self._names_in_use() | self.large.carried)
            large.copy_loans(time.monotonic() + _COPYING_S, root)

    def release(self) -> None:
        """Call it when no turn is open any more."""
        self._has_loans_to_end |= bool(self.large.carried)
        self.large.release()
        if self._has_loans_to_end:
            self.end_loans()

    def unrecorded_below(self, top: WorkspacePath | None) -> list[tuple[WorkspacePath, Digest]]:
        """The content that is stored although no record names it, by path. With no `top`, all of it."""
        files = [*self.large.stored_files(), *self.worktrees.stored_files()]
        return [(path, name) for path, name in files if top is None or is_within(path, top)]

    def erase(self, top: WorkspacePath) -> None:
        """Lets go of all content at or below `top` that no record names. No turn may be open."""
        self.keep_only(())
        self.large.erase(top)
        self.end_loans()

    def notices(self) -> list[str]:
        """What the user should know of the large files, each thing once."""
        deleted, self._deleted = self._deleted, {}
        notices = [self.large.notice()]
        if sum(entry.size for entry in deleted.values()) >= _NOTABLE_BYTES:
            store = self._ledger.store
            held = {path: each for path, each in deleted.items() if store.kept.has(each.name)}
            if (size := sum(entry.size for entry in held.values())) >= _NOTABLE_BYTES:
                notices.append(_still_held(held, size))
        return list(filter(None, notices))

    def finish(self) -> None:
        """Before a stop, makes the copies that are still due. A running command's links stay."""
        self._ledger.store.large.give_back(self._capture.root, self._names_in_use())
        self._ledger.store.large.copy_loans(owner=self._capture.root)

    def add_named(
        self, hold: Hold, paths: Sequence[WorkspacePath], deadline: float | None, *, deletes: bool
    ) -> list[NamedPath]:
        """Holds what a tool is about to write or delete. Call it straight after a checkpoint."""
        saver, named, beyond = self._saver(), list[NamedPath](), list[Target]()
        for path in paths:
            hold.add_named(saver, path)
            hold.add_folders_above(saver, path)
            entry, absolute = entry_of(hold.known[path]), disk_path(self._capture.root, path)
            named.append(NamedPath(path, UNSET if hold.named[path] else entry))
            self._note_early(path, entry)
            if entry in (Unprotected(Reason.TOO_LARGE), Unprotected(Reason.FOLDER)):
                beyond.append(Target(absolute, "removes" if deletes else "rewrites", deep=deletes))
            elif entry is None and not hold.named[path] and not os.path.lexists(parent_of(absolute)):
                beyond.append(Target(parent_of(absolute), "adds"))
        if deadline is not None and self._ledger.clock() > deadline:
            # The agent has stopped waiting, so what was just stored may already be the new content.
            hold.known.clear()
            hold.named.clear()
            return list(map(NamedPath, paths))
        self.add_targets(hold, Targets(tuple(beyond)), deadline, may_link=True)
        return named

    def add_targets(
        self, hold: Hold, targets: Targets, deadline: float | None, *, may_link: bool
    ) -> list[NamedPath]:
        """Holds what a command is about to change, and returns what was not held yet.

        It can be called again while the command runs, for one path at the moment before that changes.
        `may_link` means that no program that could mind a second hard link runs before the path changes.
        """
        if not (targets.paths or targets.is_partial):
            return []
        until = time.monotonic() + self.saving_time(deadline)
        added = add_targets(
            hold, targets, self._capture, self._ledger.objects, self._places, until, may_link=may_link
        )
        return [NamedPath(path, entry_of(hold.known[path])) for path in added]

    def copy_before_write(self, path: AbsolutePath, deadline: float) -> list[Loss]:
        """For a held file that is about to be written in place, which a loan would not outlast."""
        try:
            stat = lstat(path)
        except OSError:
            return []
        until = time.monotonic() + self.saving_time(deadline)
        try:
            is_copied = self._ledger.store.large.copy_before_write(stat, until)
        except TurnbackError:
            return [Loss("room", path, files=1, size=stat.st_size)]
        return [] if is_copied else [Loss("time", path, files=1, size=stat.st_size)]

    def known(self, path: WorkspacePath) -> Known | None:
        """What a held path was when its changes were last recorded."""
        return next((hold.known[path] for hold in reversed(self._at_work) if path in hold.known), None)

    def is_held(self, path: WorkspacePath) -> bool:
        return any(path in hold.known for hold in self._at_work)

    def saving_time(self, deadline: float | None) -> float:
        """The seconds that may be spent on saving before a call."""
        return _PATIENCE_S if deadline is None else deadline - self._ledger.clock() - _RECORDING_S

    def resume(self, owner: int, began: CallBegan | None, history: History) -> Hold:
        """Rebuilds a hold after a restart, from the journal. A run has no `began`."""
        named = {each.path: each.entry for each in began.paths if each.entry is not UNSET} if began else {}
        saved = {each.path: each.entry or None for each in began.saved} if began else {}
        entries, since = named | saved, dict[int, CallHeld | Change](history.held_during(owner))
        if entries or since:
            since |= {past.seq: past.change for past in history.changes_since(owner)}
        for _, record in sorted(since.items()):
            if isinstance(record, CallHeld):
                saved |= (more := {each.path: each.entry or None for each in record.saved})
                entries |= more
            elif record.held and record.path in entries:
                entries[record.path] = record.after
        hold = self._by_owner[owner] = Hold()
        hold.known = {path: Known(entry) if entry else None for path, entry in entries.items()}
        hold.named, hold.tops = dict.fromkeys(named.keys() - saved.keys(), False), set(saved)
        return hold

    def changes(self, in_tree: Sequence[Observation], *, at_boundary: bool) -> list[Observation]:
        """What has changed in the held paths, given what has just changed in the tree.

        Thousands of files may be held, so between the boundaries of calls only the named ones are looked at.
        """
        if not self._by_owner:
            return []
        self._follow_new_large_files(in_tree)
        saver, spellings = self._saver(), Spellings(self._capture.names)
        changes = self._changes_at_boundary(saver) if at_boundary else {}
        for hold in self._by_owner.values():
            for change in hold.named_changes(saver, spellings):
                if change.path not in changes or not isinstance(change.before, Unprotected):
                    changes[change.path] = change
        for change in changes.values():
            self._note_early(change.path, change.after)
        return list(changes.values())

    def note_own_writes(self, found: Mapping[WorkspacePath, Known | None]) -> None:
        spellings = Spellings(self._capture.names)
        self.large.note_own_writes(found)
        for hold in (self.large.hold, *self._by_owner.values()):
            hold.note_own_writes(found, spellings)
        if at_work := self._at_work:
            # A restored large file would otherwise be taken for a new one.
            kept = {path: known for path, known in found.items() if isinstance(entry_of(known), Kept)}
            at_work[-1].known |= kept

    def correct_first_snapshot(self) -> None:
        """Gives the new tree the latest entries of the paths that were held while it was read.

        The snapshot may have read one before a change that is journalled already. That change would
        otherwise be recorded a second time.
        """
        capture, tree = self._capture, self._capture.tree
        for path, entry in self._early.items():
            if capture.is_in_tree(path) and not isinstance(entry, Unprotected) and path not in tree.children:
                tree.put(path, Known(entry) if entry else None)
                for hold in self._by_owner.values():
                    if path in hold.named:
                        hold.add_named(self._saver(), path)
        capture.mark(self._early)
        self._early.clear()

    @property
    def _at_work(self) -> list[Hold]:
        """The holds of the owners that have not ended, oldest first."""
        return [
            self._by_owner[owner] for owner in sorted(self._by_owner) if not self._by_owner[owner].has_ended
        ]

    def _saver(self) -> Saver:
        return Saver(self._capture, self._ledger.objects)

    def _note_early(self, path: WorkspacePath, entry: Entry | None) -> None:
        if not (self._capture.has_tree or isinstance(entry, Kept)):
            self._early[path] = entry

    def _follow_new_large_files(self, in_tree: Sequence[Observation]) -> None:
        """The tree records only that they exist."""
        if not (at_work := self._at_work):
            return
        holds = [*self._by_owner.values(), *([self.large.hold] if self.large.is_active else [])]
        for path, before, now, *_ in in_tree:
            after = entry_of(now)
            is_large = isinstance(after, Unprotected) and after.reason in LARGE
            if not is_large or isinstance(before, Unprotected | Directory):
                continue
            if any(path in hold.known for hold in holds):
                continue
            if after == Unprotected(Reason.IGNORED_FOLDER_TOO_LARGE):
                self._new_folders.add(path)
            else:
                at_work[-1].known[path] = Known(before) if before else None

    def _changes_at_boundary(self, saver: Saver) -> dict[WorkspacePath, Observation]:
        changes = {each.path: each for each in self.large.changes()}
        for hold in self._at_work:
            changes |= {each.path: each for each in hold.changes(saver)}
        if any(isinstance(each.before, Kept) and not each.now for each in changes.values()):
            moved = Hold()
            moved.known = dict.fromkeys(self._new_folders)
            changes |= {each.path: each for each in moved.changes(saver)}
        self._new_folders.clear()
        self._settle_kept(changes)
        return changes

    def _settle_kept(self, changes: dict[WorkspacePath, Observation]) -> None:
        """Makes sure that the store can say, of each large file in these changes, what it has of it."""
        large, objects = self._ledger.store.large, self._ledger.objects
        befores = {path: each.before for path, each in changes.items() if isinstance(each.before, Kept)}
        by_inode = {(entry.inode, entry.version): entry for entry in befores.values() if entry.inode}
        for entry in befores.values():
            objects.will_keep(entry.name)
        large.take_spares(befores.values())
        for path, change in changes.items():
            before, after = befores.get(path), change.after
            if change.now and isinstance(after, Kept):
                if moved := by_inode.get((after.inode, after.version)):
                    # With one name for both, the file in its new place can stand in for a missing copy.
                    after = after.under(moved.name)
                    changes[path] = change._replace(now=replace(change.now, entry=after))
                elif before and any(path in hold.appended for hold in self._at_work):
                    large.note_append(before, after)
                objects.will_keep(after.name)
                large.account_for(after)
            if before:
                large.account_for(before)
        arrived = {each.after.name for each in changes.values() if isinstance(each.after, Kept)}
        self._deleted |= {
            path: entry
            for path, entry in befores.items()
            if not changes[path].now and entry.name not in arrived
        }

    def _on_records(self, records: Sequence[Logged[Record]]) -> None:
        for _, _, record in records:
            if not (isinstance(record, Change) and isinstance(record.before, Kept)):
                continue
            if not same_content(record.before, record.after):
                self._ledger.store.large.need(record.before)
                self.large.carried.discard(record.before.name)

    def _names_in_use(self) -> set[Digest]:
        return {name for hold in self._at_work for name in hold.kept_names()}


def _still_held(deleted: Collection[WorkspacePath], size: int) -> str:
    is_together = len({os.path.isabs(path) for path in deleted}) == 1
    top = os.path.commonpath(list(deleted)) if is_together else ""
    names, path = readable(listed(sorted(deleted))), readable(shlex.quote(top or min(deleted)))
    return (
        f"Turnback still holds {readable_size(size)} of the deleted {names}, so that it can be undone."
        f" `turnback forget --path {path}` frees the space."
    )
