"""A linked worktree is no part of the workspace. Its files are stored before a command that may remove it."""

import os
from collections.abc import Callable

from turnbackd.git_state.folders import list_folder
from turnbackd.paths import AbsolutePath, child_path
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.watching.coverage import is_derived_folder
from turnbackd.watching.reading import read_path
from turnbackd.watching.stamps import file_stamp
from turnbackd.watching.tree import Known

# Given a file's path and size, says whether the settings allow storing it.
MayStore = Callable[[AbsolutePath, int], bool]


class WorktreeFiles:
    """One worktree's stored files. This keeps them reserved, since no journal names them until it goes."""

    def __init__(self, directory: AbsolutePath) -> None:
        self.directory = directory
        self.files: dict[AbsolutePath, Known] = {}
        self._objects: ObjectWriter | None = None
        self._at_least = 0

    def save(self, store: ObjectStore, may_store: MayStore, limit: int) -> bool:
        """Returns False, and holds nothing, if there are more than `limit` files."""
        paths = self._listed(limit) if self._at_least <= limit else None
        if paths is None:
            self.files, self._objects = {}, None
            return False
        self._objects = objects = self._objects or ObjectWriter(store)
        files = {}
        for path, stat in paths.items():
            known = self.files.get(path)
            if known is None or known.stamp != file_stamp(stat):
                known = read_path(path, objects) if may_store(path, stat.st_size) else None
            if known:
                files[path] = known
        objects.flush()
        self.files = files
        return True

    def _listed(self, limit: int) -> dict[AbsolutePath, os.stat_result] | None:
        found: dict[AbsolutePath, os.stat_result] = {}
        pending = [self.directory]
        while pending:
            folder = pending.pop()
            files, folders = list_folder(folder)
            is_top, names = folder == self.directory, [file.name for file in files]
            if not is_top and is_derived_folder(os.path.basename(folder), names, ignored=False):
                continue
            if len(found) + len(files) > limit:
                self._at_least = len(found) + len(files)
                return None
            for file in files:
                if not (is_top and file.name == ".git"):
                    found[AbsolutePath(file.path)] = file.stat(follow_symlinks=False)
            pending += [child_path(folder, name) for name in folders]
        self._at_least = len(found)
        return found
