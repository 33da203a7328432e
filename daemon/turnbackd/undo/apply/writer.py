"""Carries steps out on disk. Rolling back is the same procedure, on the inverse of the steps that were done.

All new content is staged and synced before the first existing path is touched. So a full disk stops us
while nothing is changed yet, and after a crash each file holds one whole version or the other.
"""

import stat
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import groupby
from pathlib import Path

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths import AbsolutePath, WorkspacePath, child_path, disk_path, parent_of
from turnbackd.paths.long_paths import lexists, listdir, lstat
from turnbackd.recording.view import PlanProgress
from turnbackd.storage.disk import Disk
from turnbackd.storage.entries import Directory, Entry, File, Kept, Unprotected, same_content
from turnbackd.storage.objects import ObjectStore
from turnbackd.undo.apply.checking import Checker, read_as
from turnbackd.undo.apply.directories import (
    OWNER_ACCESS,
    changed_meanwhile,
    is_real_directory,
    require_real_directory,
)
from turnbackd.undo.apply.freeing import freeing_in_background
from turnbackd.undo.apply.respelling import Renamer
from turnbackd.undo.apply.staging import Stager
from turnbackd.undo.plan.model import LARGE_PLAN, Step
from turnbackd.undo.plan.spelling import final_path, new_names
from turnbackd.watching.databases import (
    SIDE_FILES,
    close_cleanly,
    is_stored_with_its_database,
    may_be_database,
)
from turnbackd.watching.open_files import OpenFiles
from turnbackd.watching.tree import Known

# The planner has checked that no process is writing the files. After this long, check again.
_LOOK_AGAIN_AFTER_S = 0.5
_MARKER = "inode-"


class Writer:
    def __init__(self, root: AbsolutePath, disk: Disk, store: ObjectStore, temporaries: str) -> None:
        self._root = root
        self._disk = disk
        self._store = store
        self._temporaries = temporaries
        self._renamer = Renamer(disk, temporaries)
        self._checker = Checker()
        self._stager = Stager(disk, store, temporaries)
        self._made_at = time.monotonic()
        self.on_progress: Callable[[PlanProgress], None] = lambda progress: None

    def steps_to_unlock(self, steps: Sequence[Step[WorkspacePath]]) -> list[Step[WorkspacePath]]:
        """A step that changes nothing for each read-only parent, so that a rollback knows its mode."""
        parents = {parent_of(step.path) for step in steps if step.path} - {step.path for step in steps}
        entries = {parent: self._entry(disk_path(self._root, parent)) for parent in parents}
        return [Step(parent, entry, entry) for parent, entry in entries.items() if _is_locked(entry)]

    def write(self, steps: Sequence[Step[WorkspacePath]]) -> dict[WorkspacePath, Known | None]:
        """Returns what each path holds afterwards. If it raises, call `roll_back`."""
        located, renamed = self._located(steps), new_names(steps)
        self._carry_out(located, spare_open_files=True)
        self._renamer.rename(located)
        self.on_progress(PlanProgress("Verifying and recording"))
        found, is_directory = dict[WorkspacePath, Known | None](), cache(is_real_directory)
        for step in steps:
            if step.is_carried and step.after:
                found[step.path] = Known(step.after)
                continue
            path = disk_path(self._root, final_path(step.path, renamed))
            known = found[step.path] = (
                self._checker.written(path, step.after) if is_directory(parent_of(path)) else None
            )
            if not _same_content(known.entry if known else None, step.after):
                raise changed_meanwhile(disk_path(self._root, step.path))
        return found

    def roll_back(self, steps: Sequence[Step[WorkspacePath]]) -> None:
        """Takes back whatever part of `steps` was done, except at paths that someone has changed since."""
        located = self._located(steps)
        self._renamer.roll_back(located)
        torn = {
            step.shared_inode
            for step in located
            if step.shared_inode and lexists(self._rewriting_marker(step))
        }
        self._remove_temporaries(located, but_for_markers=True)
        inverse: dict[AbsolutePath, Step[AbsolutePath]] = {}
        for step in located:
            if step.is_carried and step.moves_from and lexists(step.path) and not lexists(step.moves_from):
                inverse[step.path] = Step(step.path, step.after, None)
                inverse[step.moves_from] = Step(step.moves_from, None, step.after, moves_from=step.path)
            if _is_unprotected(step):
                continue
            now = self._entry(step.path, step.before, step.after)
            parent = parent_of(step.path)
            has_parent = _is_directory(inverse[parent].after if parent in inverse else self._entry(parent))
            is_ours = _may_be_our_doing(now, step) or (step.shared_inode in torn and isinstance(now, File))
            if is_ours and (has_parent or step.before is None):
                inverse[step.path] = Step(step.path, now, step.before, shared_inode=step.shared_inode)
        for path, now, before, *_ in reversed(list(inverse.values())):
            if _is_directory(now) and not _is_directory(before):
                children = (child_path(path, name) for name in listdir(path))
                if not all(child in inverse and inverse[child].after is None for child in children):
                    del inverse[path]
        try:
            self._carry_out([step for _, step in sorted(inverse.items()) if step.before or step.after])
        finally:
            self._remove_temporaries(located)

    def _carry_out(self, steps: list[Step[AbsolutePath]], *, spare_open_files: bool = False) -> None:
        """`steps` come parents first."""
        late_directories = self._prepare_directories(steps)
        with self._checker.hashing_meanwhile(steps):
            staged = self._stager.stage(
                steps,
                late_directories,
                lambda done, total: self.on_progress(PlanProgress("Writing", done, total)),
            )
        self._checker.note_staged(staged)
        if spare_open_files and time.monotonic() - self._made_at >= _LOOK_AGAIN_AFTER_S:
            _require_no_writer(steps)

        for step in steps:
            if _may_be_database(step.before) or _may_be_database(step.after):
                self._clear_side_files(step)

        def remove(step: Step[AbsolutePath]) -> None:
            self._checker.confirm(step.path, step.before)
            (self._disk.remove_dir if _is_directory(step.before) else self._disk.remove)(step.path)

        def put_in_place(step: Step[AbsolutePath]) -> None:
            path, before, after = step[:3]
            if path in staged:
                # An edit in the instant between these two lines is the one race that remains.
                self._checker.confirm(path, None if _is_directory(before) else before)
                self._disk.rename(staged[path], path)
            elif isinstance(after, File | Kept):
                self._checker.confirm(path, before)
                self._disk.chmod(path, after.mode)

        self._rename_carried(steps)

        in_the_way = [
            step
            for step in reversed(steps)
            if step.before and (step.after is None or _is_directory(step.before) != _is_directory(step.after))
            if not _is_unprotected(step)
        ]
        _for_each([step for step in in_the_way if not _is_directory(step.before)], remove)
        _in_order([step for step in in_the_way if _is_directory(step.before)], remove)
        for path in sorted(late_directories):
            self._make_dir(path)
        self.on_progress(PlanProgress("Putting the files in place"))
        for names in _sharing_an_inode(step for step in steps if step.path in staged):
            self._rewrite_in_place(names, staged.pop(names[0].path))
            for step in names[1:]:
                self._disk.remove(staged.pop(step.path))
        leaves = [step for step in steps if step.path in staged or _changes_only_its_mode(step)]
        _for_each(leaves, put_in_place)
        for path, _, after, *_ in reversed(steps):
            if isinstance(after, Directory):
                require_real_directory(path)
                self._disk.chmod(path, after.mode)

        in_place = {
            path
            for path, _, after, *_ in steps
            if isinstance(after, File | Kept | Directory) and path not in staged
        }
        parents = {parent_of(step.path) for step in steps}
        self._disk.sync_all(in_place | {parent for parent in parents if is_real_directory(parent)})

    def _rename_carried(self, steps: list[Step[AbsolutePath]]) -> None:
        """There is no copy of these, so each one's new place is durable before its old folder goes."""
        if moves := {step.moves_from: step.path for step in steps if step.is_carried and step.moves_from}:
            made = (step.path for step in steps if _is_directory(step.after) and step.before is None)
            self._disk.sync_all({parent_of(path) for path in made if lexists(path)})
            for source, path in moves.items():
                require_real_directory(parent_of(source))
                self._checker.confirm_with_parent(path, None)
                self._disk.rename(source, path)
            self._disk.sync_all({parent_of(path) for path in (*moves, *moves.values())})

    def _prepare_directories(self, steps: list[Step[AbsolutePath]]) -> set[AbsolutePath]:
        """Makes directories writable, and makes new ones. Returns those that must wait for a file to go."""
        late: set[AbsolutePath] = set()
        for path, before, after, *_ in steps:
            if isinstance(before, Directory):
                if _is_locked(before):
                    require_real_directory(path)
                    self._disk.chmod(path, before.mode | OWNER_ACCESS)
            elif _is_directory(after):
                if path == self._root:
                    self._disk.make_dir_durably(Path(path).parent)
                if parent_of(path) in late or lexists(path):
                    late.add(path)
                else:
                    self._make_dir(path)
        return late

    def _make_dir(self, path: AbsolutePath) -> None:
        self._checker.confirm_with_parent(path, None)
        self._disk.make_dir(path)
        self._stager.adopt(path)

    def _rewrite_in_place(self, names: list[Step[AbsolutePath]], staged: str) -> None:
        """Rewrites one file that has all these names, and perhaps others. Replacing it would split them."""
        for step in names:
            self._checker.confirm_with_parent(step.path, step.before)
        step = names[0]
        assert isinstance(step.before, File) and isinstance(step.after, File)
        # While this name is there, a rollback knows that whatever the file holds is our doing.
        marker = self._rewriting_marker(step)
        self._disk.rename(staged, marker)
        self._disk.sync(parent_of(marker))
        self._disk.chmod(step.path, step.before.mode | stat.S_IWUSR)
        self._disk.overwrite(step.path, marker)
        self._disk.chmod(step.path, step.after.mode)
        self._disk.sync(step.path)
        self._disk.remove(marker)

    def _rewriting_marker(self, step: Step[AbsolutePath]) -> AbsolutePath:
        return child_path(parent_of(step.path), f"{self._temporaries}{_MARKER}{step.shared_inode}")

    def _clear_side_files(self, step: Step[AbsolutePath]) -> None:
        """Removes a database's log, which SQLite would otherwise apply to the restored database."""
        if isinstance(step.before, Kept) or isinstance(step.after, Kept):
            return  # A large database's log has a step of its own.
        if same_content(step.before, step.after):
            return
        sides = filter(lexists, (AbsolutePath(step.path + side) for side in SIDE_FILES))
        if left := list(filter(is_stored_with_its_database, sides)):
            self._checker.confirm_with_parent(step.path, step.before)
            close_cleanly(step.path)
            for path in filter(lexists, left):
                self._disk.remove(path)

    def _remove_temporaries(self, steps: list[Step[AbsolutePath]], *, but_for_markers: bool = False) -> None:
        for directory in filter(is_real_directory, {parent_of(step.path) for step in steps}):
            ours = (name for name in listdir(directory) if name.startswith(self._temporaries))
            if left := [name for name in ours if not (but_for_markers and _MARKER in name)]:
                for name in left:
                    self._disk.remove(f"{directory}/{name}")
                self._disk.sync(directory)

    def _located(self, steps: Sequence[Step[WorkspacePath]]) -> list[Step[AbsolutePath]]:
        root = self._root
        located = (
            Step(
                disk_path(root, path),
                before,
                after,
                new_name,
                disk_path(root, source) if source else None,
                inode,
            )
            for path, before, after, new_name, source, inode in steps
        )
        return sorted(located, key=lambda step: step.path)

    def _entry(self, path: AbsolutePath, *expected: Entry | None) -> Entry | None:
        known = self._known(path, *expected)
        return known.entry if known else None

    def _known(self, path: AbsolutePath, *expected: Entry | None) -> Known | None:
        """What the path holds. None if it is reached through a symlink."""
        return read_as(path, *expected) if is_real_directory(parent_of(path)) else None


def _sharing_an_inode(steps: Iterable[Step[AbsolutePath]]) -> list[list[Step[AbsolutePath]]]:
    """The steps on files that were written in place and still have several hard links, by file."""
    files: dict[tuple[int, int], list[Step[AbsolutePath]]] = {}
    for step in steps:
        if step.shared_inode and isinstance(step.before, File) and isinstance(step.after, File):
            found = lstat(step.path)
            if found.st_ino == step.shared_inode and found.st_nlink > 1:
                files.setdefault((found.st_dev, found.st_ino), []).append(step)
    return [names for names in files.values() if len({step.after for step in names}) == 1]


def _in_order(steps: list[Step[AbsolutePath]], act: Callable[[Step[AbsolutePath]], None]) -> None:
    for parent, siblings in groupby(steps, lambda step: parent_of(step.path)):
        require_real_directory(parent)
        for step in siblings:
            act(step)


def _for_each(steps: list[Step[AbsolutePath]], act: Callable[[Step[AbsolutePath]], None]) -> None:
    """`_in_order`, for steps that replace or delete files."""
    if len(steps) < LARGE_PLAN:
        _in_order(steps, act)
        return
    with freeing_in_background() as hold:

        def hold_and_act(step: Step[AbsolutePath]) -> None:
            if step.unlinks_file:
                hold(step.path)
            act(step)

        _in_order(steps, hold_and_act)


def _is_directory(entry: Entry | None) -> bool:
    return isinstance(entry, Directory)


def _is_unprotected(step: Step[AbsolutePath]) -> bool:
    """True of both halves of a rename that carries something without a copy."""
    return isinstance(step.before or step.after, Unprotected)


def _may_be_database(entry: Entry | None) -> bool:
    return isinstance(entry, File) and may_be_database(entry.size)


def _changes_only_its_mode(step: Step[AbsolutePath]) -> bool:
    return same_content(step.before, step.after) and step.before != step.after


def _is_locked(entry: Entry | None) -> bool:
    return isinstance(entry, Directory) and entry.mode & OWNER_ACCESS != OWNER_ACCESS


def _same_content(one: Entry | None, other: Entry | None) -> bool:
    """Ignores permission bits, since some file systems have none."""
    return same_content(one, other) or one == other or (_is_directory(one) and _is_directory(other))


def _may_be_our_doing(now: Entry | None, step: Step[AbsolutePath]) -> bool:
    """Whether carrying out `step`, wholly or in part, could have left `now`."""
    if now in (step.before, step.after):
        return True
    if isinstance(now, File | Kept) and not _same_content(step.before, step.after):
        # Its mode may differ from the planned one, on a volume that has no permission bits.
        return _same_content(now, step.after)
    if now is None:
        return _is_directory(step.before) != _is_directory(step.after)
    if isinstance(now, Directory) and isinstance(step.before, Directory):
        planned = [entry.mode for entry in (step.before, step.after) if isinstance(entry, Directory)]
        return now.mode in (OWNER_ACCESS, *(mode | OWNER_ACCESS for mode in planned))
    return _is_directory(now) and _is_directory(step.after)


def _require_no_writer(steps: list[Step[AbsolutePath]]) -> None:
    open_files = OpenFiles()
    for step in steps:
        if step.unlinks_file and (writers := open_files.writers(step.path)):
            message = f"{readable(step.path)} was opened for writing in {writers[0]} meanwhile"
            raise TurnbackError(ErrorKind.CONFLICT, message, "end that process, then try again")
