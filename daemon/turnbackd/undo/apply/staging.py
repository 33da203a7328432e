"""Writes a plan's new content under temporary names, and gives it what the files that it replaces have."""

import errno
import os
import stat as kinds
import sys
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache

from turnbackd.paths import AbsolutePath, parent_of
from turnbackd.paths.long_paths import lstat
from turnbackd.storage.copying import with_holes
from turnbackd.storage.disk import Disk
from turnbackd.storage.entries import File, Kept, Symlink, same_content
from turnbackd.storage.kept_files import kept_file
from turnbackd.storage.objects import ObjectStore
from turnbackd.undo.apply.directories import require_real_directory
from turnbackd.undo.plan.model import Step


class Stager:
    def __init__(self, disk: Disk, store: ObjectStore, temporaries: str) -> None:
        self._disk = disk
        self._store = store
        self._temporaries = temporaries
        self._own_ids = (os.geteuid(), os.getegid())

    def stage(
        self,
        steps: Sequence[Step[AbsolutePath]],
        not_made_yet: Collection[AbsolutePath],
        on_progress: Callable[[int, int], None],
    ) -> dict[AbsolutePath, str]:
        """Returns each path's temporary name, in the nearest existing folder, once all are durable."""
        held_before = {step.path: step.before for step in steps}
        new = [step for step in steps if _needs_new_content(step)]
        staged, require_directory = {}, cache(require_real_directory)
        to_write = []
        for number, step in enumerate(new):
            directory = parent_of(step.path)
            while directory in not_made_yet:
                directory = parent_of(directory)
            require_directory(directory)
            staged[step.path] = f"{directory}/{self._temporaries}{number}"
            is_only_moved = step.moves_from and held_before[step.moves_from] == step.after
            if not (is_only_moved and self._link(step, staged[step.path])):
                to_write.append(step)

        contents = self._store.contents(
            [step.after.sha256 for step in to_write if isinstance(step.after, File)]
        )
        for number, step in enumerate(to_write):
            on_progress(number, len(to_write))
            temporary, after = staged[step.path], step.after
            if isinstance(after, Symlink):
                self._disk.symlink(temporary, self._store.target_of(after))
            elif isinstance(after, Kept):
                self._store.kept.write_out(kept_file(after), temporary, after.mode)
                self._disk.set_mtime(temporary, after.mtime_ns)
            elif isinstance(after, File):
                self._disk.create(temporary, with_holes(next(contents)), after.mode)
            self._inherit(step, AbsolutePath(temporary))
        self._disk.sync_all([staged[step.path] for step in to_write if not isinstance(step.after, Symlink)])
        return staged

    def adopt(self, path: AbsolutePath) -> None:
        """Gives something new the owner of its folder. Otherwise root's undo would lock the user out."""
        if self._own_ids[0] == 0:
            self._take_owner(lstat(parent_of(path)), path)

    def _link(self, step: Step[AbsolutePath], temporary: str) -> bool:
        """A renamed file keeps its inode, and so its times, attributes and other names."""
        assert step.moves_from
        try:
            self._disk.link(step.moves_from, temporary)
        except OSError:
            return False  # It is on another volume, or on one without hard links.
        return True

    def _inherit(self, step: Step[AbsolutePath], temporary: AbsolutePath) -> None:
        after, model = step.after, step.moves_from or step.path
        stat = None
        if step.moves_from or isinstance(step.before, File | Kept):
            with suppress(FileNotFoundError):  # Its step will notice that.
                stat = lstat(model)
        if not (stat and kinds.S_ISREG(stat.st_mode) and isinstance(after, File | Kept)):
            self.adopt(temporary)
        elif (stat.st_uid, stat.st_gid) != self._own_ids or _may_have_attributes(model):
            # Setting an attribute takes the right to write, and a new owner or ACL changes the mode.
            self._disk.chmod(temporary, 0o600)
            self._disk.copy_attributes(model, temporary)
            self._take_owner(stat, temporary)
            self._disk.chmod(temporary, after.mode)

    def _take_owner(self, model: os.stat_result, path: AbsolutePath) -> None:
        if (model.st_uid, model.st_gid) != self._own_ids:
            # Only root may give a file away. Others may still give it one of their groups.
            user = model.st_uid if self._own_ids[0] == 0 else -1
            with suppress(PermissionError):
                self._disk.set_owner(path, user, model.st_gid)


def _needs_new_content(step: Step[AbsolutePath]) -> bool:
    before, after = step.before, step.after
    return isinstance(after, File | Kept | Symlink) and not (same_content(before, after) or before == after)


def _may_have_attributes(path: AbsolutePath) -> bool:
    if sys.platform != "linux":
        return True
    try:
        return bool(os.listxattr(path, follow_symlinks=False))
    except OSError as error:
        return error.errno == errno.ENAMETOOLONG  # Otherwise the volume has none.
