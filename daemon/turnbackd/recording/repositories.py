"""Finds the git directories of a workspace, and says how each has changed since it was recorded."""

import logging
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.base import Problem, readable
from turnback.protocol.errors import TurnbackError
from turnbackd.audit.unsaved import Cause, Loss
from turnbackd.git.config_edits import loses_settings
from turnbackd.git.refs import SYMBOLIC
from turnbackd.git.repository import Repository, repository_at
from turnbackd.git_state import pieces as names
from turnbackd.git_state.losses import what_was_lost
from turnbackd.git_state.objects import SavedObjects
from turnbackd.git_state.pieces import WHOLE, Kind, Piece, Pieces, kind_of, value_of
from turnbackd.git_state.reading import GitDirReader
from turnbackd.git_state.records import GitChange, GitCopiesForgotten, GitSnapshot, NamedPiece
from turnbackd.history.git_tables import recorded_objects, recorded_pieces, removed_objects
from turnbackd.history.records import Forgotten
from turnbackd.paths import (
    ROOT,
    AbsolutePath,
    WorkspacePath,
    child_path,
    disk_path,
    is_within,
    parent_of,
    workspace_path,
)
from turnbackd.recording.holding.holds import Holds
from turnbackd.storage.entries import File, Reason, Unprotected
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.capture import Capture

log = logging.getLogger(__name__)

# Any command may remove a worktree. One with such a word waits longer for the saving of their files.
_MAY_REMOVE = re.compile(r"worktree|\b(rm|rmdir|trash|clean|rimraf|prune)\b", re.IGNORECASE)
_SHORT_SAVING_S, _LONG_SAVING_S = 1.0, 2.0
# The reflog is read for how each ref moved, but only if at most this many did.
_EXPLAINED_MOVES = 20
_OF_A_CHECKOUT = (Kind.HEAD, Kind.INDEX, Kind.OPERATION)


class Seen(NamedTuple):
    """A change to git that is not yet credited to anyone."""

    change: GitChange
    # The change is ordinary work in another checkout of the same repository, so nobody here made it.
    is_elsewhere: bool = False
    # The file whose deletion broke the repository. Whoever deleted that gets the credit.
    cause: WorkspacePath | None = None

    @property
    def is_notable(self) -> bool:
        """Whether it is worth an `outside` turn: it may have cost somebody work."""
        change, kind = self.change, kind_of(self.change.name)
        if change.name == names.LOST_OBJECTS and change.after:
            return True
        if change.before is None or change.name.startswith(names.REMOTES):
            return False
        if change.after is None:
            return kind in (Kind.WHOLE, Kind.REF, Kind.STASH, Kind.POINTER)
        return kind == Kind.REF and not {"reset", "rebase", "commit (amend)"}.isdisjoint(change.how)


class Repositories:
    def __init__(self, ledger: Ledger, capture: Capture, holds: Holds) -> None:
        self._holds = holds
        self._ledger = ledger
        self._capture = capture
        self._root = capture.root
        # The pieces of each git directory, as last recorded.
        self.pieces: dict[WorkspacePath, Pieces] = {}
        self.saved_objects: dict[WorkspacePath, SavedObjects] = {}
        # Replaced, never changed in place, so that any thread may read it.
        self.problems: dict[WorkspacePath, Problem] = {}
        self._readers: dict[WorkspacePath, GitDirReader] = {}
        self._checkouts: dict[WorkspacePath, Repository] = {}
        # The folder of each linked worktree whose files are held, by its git directory.
        self._worktrees: dict[WorkspacePath, AbsolutePath] = {}
        self._is_loaded = False
        # Git directories whose next reading is a snapshot, not a change: found at start-up, or forgotten.
        self._unrecorded: set[WorkspacePath] = set()
        ledger.listeners.append(self._on_records)

    def look(self, *, thorough: bool) -> tuple[list[Seen], list[Record]]:
        """What has changed in git, and the records to journal after that. The caller must journal both.

        Unless it is `thorough`, a write in place to one of very many object files is left for later.
        """
        is_first = not self._is_loaded
        if is_first:
            self._load()
        own = self._find_checkouts()
        seen: list[Seen] = []
        records: list[Record] = []
        pending, done = [*self.pieces, *own], set()
        pending += [self._named(each.common_dir) for each in self._checkouts.values()]
        while pending:
            if (git_dir := pending.pop()) in done:
                continue
            done.add(git_dir)
            reader = self._reader(git_dir)
            if is_first and git_dir not in self.pieces:
                self._unrecorded.add(git_dir)
            saved = self.saved_objects.get(git_dir)
            if not (reader.is_current() and saved and saved.is_current(thorough=thorough)):
                try:
                    self._look_at(git_dir, reader, seen, records, thorough=thorough)
                except (OSError, TurnbackError) as error:
                    reader.forget_stamps()
                    seen += self._mark_unrecorded(git_dir, error)
            pending += map(self._named, reader.inner)
        seen = self._mark_elsewhere(seen, own) if seen else []
        if is_first:
            # An earlier release did not record these files, so nobody is known to have made them.
            seen = [
                each._replace(is_elsewhere=True) if _is_other_file(each.change) else each for each in seen
            ]
        return [*seen, *self._lost_worktree_files()], records

    @property
    def own(self) -> set[WorkspacePath]:
        """The git directories of the checkouts whose files are in the workspace."""
        return {self._named(each.git_dir) for each in self._checkouts.values()}

    def save_worktrees(self, command: str, deadline: float | None) -> list[Loss]:
        """Stores the files of linked worktrees before a call. Reports those that it names, if unsaved."""
        held, may_remove, started = self._holds.worktrees, bool(_MAY_REMOVE.search(command)), time.monotonic()
        folders = {}
        for git_dir, pieces in self.pieces.items():
            folder = self._checkout_of(git_dir) if value_of(pieces.get(WHOLE)) == names.WORKTREE else None
            if folder and not is_within(self._root, folder):
                if self._worktrees.get(git_dir) != folder:
                    self._release_worktree(git_dir)
                folders[git_dir] = self._worktrees[git_dir] = folder
        if not folders:
            return []
        words = set(re.split(r"""[\s/;&|"']+""", command)) if may_remove else set()
        named = {git_dir for git_dir, folder in folders.items() if os.path.basename(folder) in words}
        at_most_s, losses = self._holds.saving_time(deadline), []
        usual_s = min(at_most_s, _LONG_SAVING_S if may_remove else _SHORT_SAVING_S)
        # Those that there is no time for come first before the next call.
        for git_dir in sorted(
            folders, key=lambda each: (each not in named, held.saved_at(self._named(folders[each])))
        ):
            folder, until = folders[git_dir], started + (at_most_s if git_dir in named else usual_s)
            common_dir = disk_path(self._root, names.common_dir_of(git_dir, self.pieces[git_dir]))
            cause: Cause = "time"
            try:
                if held.save(self._named(folder), Path(self._root, git_dir), Path(common_dir), until):
                    continue
            except (OSError, TurnbackError) as error:
                log.warning("the files of the worktree %s were not stored: %s", folder, error)
                cause = "unreadable" if isinstance(error, OSError) else "room"
            if git_dir in named:
                losses.append(Loss(cause, folder, is_partial=True))
        return losses

    def note_own_writes(self, git_dir: WorkspacePath, pieces: Pieces) -> None:
        """Takes note of what an undo wrote, which is journalled already and must not show as a change."""
        self.pieces[git_dir] = {
            name: each for name, each in pieces.items() if kind_of(name) != Kind.WORKTREE_FILE
        }
        self._readers.pop(git_dir, None)
        self._release_worktree(git_dir)

    def _load(self) -> None:
        self._ledger.index.catch_up()
        with self._ledger.index.reading() as database:
            self.pieces = recorded_pieces(database)
            self.saved_objects = {
                git_dir: SavedObjects(
                    git_dir,
                    disk_path(self._root, git_dir),
                    self._ledger.store,
                    recorded_objects(database, git_dir),
                    {file.name for file in removed_objects(database, git_dir, 0)},
                )
                for git_dir in self.pieces
            }
        self._is_loaded = True

    def _on_records(self, records: Sequence[Logged[Record]]) -> None:
        for _, _, record in records:
            if isinstance(record, Forgotten) and record.path is not None:
                for git_dir in [each for each in self.pieces if is_within(each, record.path)]:
                    self._drop(git_dir)
                    self._unrecorded.add(git_dir)
            elif isinstance(record, GitCopiesForgotten):
                for saved in self.saved_objects.values():
                    saved.forget(record.names)

    def _drop(self, git_dir: WorkspacePath) -> None:
        self.pieces.pop(git_dir, None)
        self.saved_objects.pop(git_dir, None)
        self._readers.pop(git_dir, None)

    def _named(self, path: Path | str) -> WorkspacePath:
        return workspace_path(self._root, AbsolutePath(str(path)))

    def _reader(self, git_dir: WorkspacePath) -> GitDirReader:
        if git_dir not in self._readers:
            reader = self._readers[git_dir] = GitDirReader(self._root, disk_path(self._root, git_dir))
            recorded = (name for name in self.pieces.get(git_dir, ()) if kind_of(name) == Kind.POINTER)
            reader.pointers = {disk_path(self._root, names.path_of(git_dir, name)) for name in recorded}
        return self._readers[git_dir]

    def _find_checkouts(self) -> set[WorkspacePath]:
        """Finds the checkouts whose files are in the workspace, and returns their git directories."""
        unprotected = self._capture.tree.unprotected
        folders = [parent_of(path) for path, entry in unprotected.items() if entry.reason == Reason.GIT]
        found = {}
        for folder in {ROOT, *folders}:
            known = self._checkouts.get(folder)
            if known and (reader := self._readers.get(self._named(known.git_dir))) and reader.is_current():
                found[folder] = known
            elif repository := repository_at(Path(self._root, folder)) or (
                None if folder else self._capture.coverage.repository
            ):
                found[folder] = repository
                if (pointer := repository.work_tree / ".git").is_file():
                    reader = self._reader(self._named(repository.git_dir))
                    reader.pointers.add(AbsolutePath(str(pointer)))
                    reader.forget_stamps()
        self._checkouts = found
        return self.own

    def _look_at(
        self,
        git_dir: WorkspacePath,
        reader: GitDirReader,
        seen: list[Seen],
        records: list[Record],
        *,
        thorough: bool,
    ) -> None:
        before = self.pieces.get(git_dir, {})
        after = reader.read(self._ledger.objects, before)
        if after and names.LOST_OBJECTS in before:
            after = {**after, names.LOST_OBJECTS: before[names.LOST_OBJECTS]}
        if git_dir in self._unrecorded:
            changes = []
        elif reader.was_replaced:
            changes = [*_changes(git_dir, before, {}), *_changes(git_dir, {}, after)]
        else:
            changes = _changes(git_dir, before, after)
            self._explain(changes, reader)
        saved = self.saved_objects.get(git_dir) or SavedObjects(git_dir, reader.directory, self._ledger.store)
        objects = saved.look(self._ledger.objects, after, thorough=thorough)
        if git_dir in self._unrecorded and after:
            records.append(GitSnapshot(path=git_dir, pieces=[NamedPiece(*each) for each in after.items()]))
        self._unrecorded.discard(git_dir)
        cause = None
        if not after and os.path.isdir(reader.common_dir / "refs") and os.path.isdir(reader.directory):
            cause = child_path(git_dir, "objects" if os.path.isfile(f"{reader.directory}/HEAD") else "HEAD")
        seen += (Seen(change, cause=cause) for change in changes)
        records += [objects] if objects else []
        self.pieces[git_dir], self.saved_objects[git_dir] = after, saved
        if objects and objects.removed and after:
            self._ledger.objects.flush()
            now = self._ledger.clock()
            if lost := what_was_lost(objects, reader.directory, after, self._ledger.store, now):
                words, name = lost
                self.pieces[git_dir] = {**after, names.LOST_OBJECTS: Piece(str(now), label=words)}
                marked = _changes(git_dir, after, self.pieces[git_dir])
                seen += (Seen(change, cause=child_path(git_dir, name)) for change in marked)
        if mark := after.get(names.UNRECORDED):
            self._note(git_dir, f"git's state in {readable(git_dir)} is not being recorded: {mark.label}")
        elif any(not file.is_forgotten for file in saved.unsaved) or any(
            piece.is_unsaved for piece in after.values()
        ):
            kept = (
                "only what no remote has is kept" if saved.substitutes else "some of its files are not kept"
            )
            self._note(git_dir, f"{readable(git_dir)} is too large for the store, so {kept}")
        else:
            self._note(git_dir, "")
        if not after:
            self._drop(git_dir)

    def _mark_unrecorded(self, git_dir: WorkspacePath, error: OSError | TurnbackError) -> list[Seen]:
        """What cannot be read stays as it was recorded. The mark tells an undo that it cannot be whole."""
        cause = error.message if isinstance(error, TurnbackError) else error.strerror
        self._note(git_dir, f"git's state in {readable(git_dir)} is not being recorded: {cause}")
        before = self.pieces.get(git_dir, {})
        # If a folder above it is what cannot be entered, undo restores that along with the other files.
        if not before or names.UNRECORDED in before or not os.path.lexists(disk_path(self._root, git_dir)):
            return []
        mark = Piece.unsaved(Reason.UNREADABLE, label=f"{readable(git_dir)} cannot be read: {cause}")
        self.pieces[git_dir] = {**before, names.UNRECORDED: mark}
        file = self._named(error.filename) if isinstance(error, OSError) and error.filename else git_dir
        return [Seen(change, cause=file) for change in _changes(git_dir, before, self.pieces[git_dir])]

    def _explain(self, changes: list[GitChange], reader: GitDirReader) -> None:
        moved = [change for change in changes if change.after and kind_of(change.name) == Kind.REF]
        if len(moved) <= _EXPLAINED_MOVES:
            for change in moved:
                change.how = reader.moves_of(change.name, value_of(change.before))
        for change in changes:
            old, new = (piece.content if piece else None for piece in (change.before, change.after))
            if kind_of(change.name) == Kind.CONFIG and isinstance(old, File) and isinstance(new, File):
                self._ledger.objects.flush()
                if loses_settings(*(self._ledger.store.read(each.sha256) for each in (old, new))):
                    change.how = ["lost settings"]

    def _mark_elsewhere(self, seen: list[Seen], own: set[WorkspacePath]) -> list[Seen]:
        """Marks what another worktree did, such as a commit, so that no call here gets the credit."""
        came_or_went = {
            each.change.path for each in seen if kind_of(each.change.name) in (Kind.WHOLE, Kind.POINTER)
        }
        others = self.pieces.keys() - own - came_or_went
        their_branches = {
            (names.common_dir_of(each, self.pieces[each]), head.value.removeprefix(SYMBOLIC))
            for each in others
            if (head := self.pieces[each].get("HEAD"))
        }

        def is_elsewhere(change: GitChange) -> bool:
            if kind_of(change.name) in _OF_A_CHECKOUT:
                return change.path in others
            return change.after is not None and (change.path, change.name) in their_branches

        return [each._replace(is_elsewhere=is_elsewhere(each.change)) for each in seen]

    def _checkout_of(self, git_dir: WorkspacePath) -> AbsolutePath | None:
        pointers = (name for name in self.pieces.get(git_dir, ()) if kind_of(name) == Kind.POINTER)
        return next(
            (parent_of(disk_path(self._root, names.path_of(git_dir, name))) for name in pointers), None
        )

    def _release_worktree(self, git_dir: WorkspacePath) -> None:
        if folder := self._worktrees.pop(git_dir, None):
            self._holds.worktrees.release(self._named(folder))

    def _lost_worktree_files(self) -> Iterator[Seen]:
        for git_dir, folder in self._worktrees.items():
            if not (os.path.lexists(f"{folder}/.git") or self._checkout_of(git_dir)):
                for path, entry in self._holds.worktrees.gone_from(self._named(folder)):
                    piece = Piece.of_entry(entry)
                    is_lost = isinstance(entry, Unprotected) and entry.reason in (
                        Reason.TOO_LARGE,
                        Reason.UNSAVED,
                    )
                    if is_lost and not self._holds.is_held(path):
                        piece = Piece.unsaved(Reason.UNSAVED)
                    if piece:
                        name = names.WORKTREE_FILE + path
                        yield Seen(GitChange(path=git_dir, name=name, before=piece, after=None, open=[]))

    def _note(self, git_dir: WorkspacePath, message: str) -> None:
        others = {each: problem for each, problem in self.problems.items() if each != git_dir}
        hint = "docs/git.md says what is kept of a repository, and what that takes"
        self.problems = others | (
            {git_dir: Problem(kind="git", message=message, hint=hint)} if message else {}
        )


def _is_other_file(change: GitChange) -> bool:
    return change.before is None and (kind_of(change.name) == Kind.OTHER or change.name == names.UNRECORDED)


def _changes(git_dir: WorkspacePath, before: Pieces, after: Pieces) -> list[GitChange]:
    changed = [name for name, piece in after.items() if before.get(name) is not piece]
    return [
        GitChange(path=git_dir, name=name, before=before.get(name), after=after.get(name), open=[])
        for name in sorted([*changed, *(before.keys() - after.keys())])
    ]
