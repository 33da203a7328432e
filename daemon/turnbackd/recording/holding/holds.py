"""All of a workspace's holds, by owner: a call, a wrapped command, or a linked worktree."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from stat import S_ISDIR

from msgspec import UNSET

from turnbackd.history.queries import History
from turnbackd.history.records import CallBegan, CallHeld, NamedPath
from turnbackd.paths import WorkspacePath, child_path, disk_path, parent_of
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.holding.large_files import LargeFiles
from turnbackd.recording.holding.saver import Saver
from turnbackd.recording.holding.targets import add_targets
from turnbackd.shell.model import Target
from turnbackd.shell.places import Places
from turnbackd.shell.targets import Targets
from turnbackd.storage.entries import LARGE, Directory, Entry, Kept, Reason, Unprotected
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.names import Spellings
from turnbackd.watching.records import Change
from turnbackd.watching.scan import Observation
from turnbackd.watching.stamps import file_stamp
from turnbackd.watching.tree import Known, entry_of

# Saving may take the first time if the hook has no deadline. If it has, the second is kept for journalling.
_PATIENCE_S, _RECORDING_S = 5.0, 2.5


class Holds:
    """A `deadline` is the hook's, by the ledger's clock."""

    def __init__(self, capture: Capture, ledger: Ledger, places: Places) -> None:
        self.large = LargeFiles(capture, ledger.store)
        self._capture = capture
        self._ledger = ledger
        self._places = places
        # By the `seq` of a call, or of a wrapped command's turn.
        self._by_owner: dict[int, Hold] = {}
        # No record names a worktree's files until it goes, so a writer of its own keeps them from `gc`.
        self._worktrees: dict[WorkspacePath, tuple[Hold, ObjectWriter]] = {}
        # For a worktree that had too many files, the limit that it exceeded.
        self._exceeded: dict[WorkspacePath, int] = {}
        # New git-ignored folders past the limits. They are stored only if something was moved there.
        self._new_folders: set[WorkspacePath] = set()
        # The last recorded entry of each path that was held while the first snapshot was running.
        self._early: dict[WorkspacePath, Entry | None] = {}

    def of(self, owner: int) -> Hold:
        return self._by_owner.get(owner) or Hold()

    def keep(self, owner: int, hold: Hold) -> None:
        """From now on the hold's changes are recorded, until `keep_only` leaves its owner out."""
        self._by_owner[owner] = hold

    def keep_only(self, at_work: Collection[int], just_ended: Collection[int] = ()) -> None:
        self._by_owner = {
            owner: hold for owner, hold in self._by_owner.items() if owner in at_work or owner in just_ended
        }
        for owner in self._by_owner.keys() - at_work:
            self._by_owner[owner].end()
        self.large.is_active &= bool(self._at_work)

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
        self.add_targets(hold, Targets(tuple(beyond)), deadline)
        return named

    def add_targets(self, hold: Hold, targets: Targets, deadline: float | None) -> list[NamedPath]:
        """Holds what a command is about to change, and returns what was not held yet.

        It can be called again while the command runs, for one path at the moment before that changes.
        """
        if not (targets.paths or targets.is_partial):
            return []
        left_s = _PATIENCE_S if deadline is None else deadline - self._ledger.clock() - _RECORDING_S
        until = time.monotonic() + left_s
        added = add_targets(hold, targets, self._capture, self._ledger.objects, self._places, until)
        return [NamedPath(path, entry_of(hold.known[path])) for path in added]

    def add_worktree(self, folder: WorkspacePath, limit: int) -> None:
        """Holds the files of a linked worktree as they are now, or none if it has more than `limit`."""
        last, objects = self._worktrees.get(folder) or (Hold(), ObjectWriter(self._ledger.store))
        saver, hold = Saver(self._capture, objects), Hold()
        listing = saver.listing(folder, stat) if (stat := saver.stat(folder)) else None
        if listing is None:
            return
        below = (
            each for name in listing.names for each in saver.walk(child_path(folder, name), with_git=False)
        )
        files = (each for each in below if not S_ISDIR(each.stat.st_mode))
        if limit <= self._exceeded.get(folder, 0) or len(found := list(islice(files, limit + 1))) > limit:
            self._exceeded[folder] = max(limit, self._exceeded.get(folder, 0))
            self.release_worktree(folder)
            return
        self._exceeded.pop(folder, None)
        for path, stat, _ in found:
            known = last.known.get(path)
            hold.known[path] = known if known and known.stamp == file_stamp(stat) else saver.read(path)
        objects.flush()
        self._worktrees[folder] = hold, objects

    def gone_from_worktree(self, folder: WorkspacePath) -> Iterator[tuple[WorkspacePath, Entry]]:
        """The held files of a worktree that are no longer there. Each is given once."""
        if folder in self._worktrees:
            known, saver = self._worktrees[folder][0].known, self._saver()
            for path in [path for path in known if saver.is_gone(path)]:
                if entry := entry_of(known.pop(path)):
                    yield path, entry

    def release_worktree(self, folder: WorkspacePath) -> None:
        self._worktrees.pop(folder, None)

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
        capture.mark(path for path in self._early if not os.path.isabs(path))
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
        return changes
