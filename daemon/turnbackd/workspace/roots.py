"""The roots that are registered, watched or not, and which of them a path belongs to. It has no threads."""

import os
import re

from msgspec.structs import replace

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.repository import Repository
from turnbackd.paths import AbsolutePath, ancestors, is_within, without_symlinks
from turnbackd.paths.names import LOOSEST
from turnbackd.recording.shared import Shared
from turnbackd.watching.folder_identity import identity_of
from turnbackd.watching.names import is_same_path, with_known_root
from turnbackd.watching.volumes import mount_point
from turnbackd.workspace import registrations
from turnbackd.workspace.registrations import Registration

_USUAL_HOME = re.compile(r"/(?:home|Users)/[^/]+(?=/)")


class Roots:
    """Any thread may read it. Only the registry changes it, under the registry's lock."""

    def __init__(self, shared: Shared) -> None:
        self.home = without_symlinks(shared.home)
        self.registrations: dict[AbsolutePath, Registration] = {}
        # By the name of its folder in `workspaces/`.
        self.by_folder: dict[str, AbsolutePath] = {}
        # By the key that all spellings of a root share.
        self._by_key: dict[AbsolutePath, frozenset[AbsolutePath]] = {}
        self._shared = shared

    def load(self) -> None:
        for registration in registrations.load_all(self._shared):
            self._add(registration)

    def save(self, registration: Registration) -> None:
        if registration.home is None and is_within(registration.root, self.home):
            registration = replace(registration, home=self.home)
        registrations.save(registration, self._shared)
        self._add(registration)

    def move(self, old_root: AbsolutePath, moved: Registration) -> None:
        """The history of `old_root` replaces any that the new root has."""
        old, own = self.registrations[old_root], self.registrations.get(moved.root)
        if own:
            self.remove(moved.root)
        moved = replace(
            moved,
            requested=old.requested,
            earlier_roots=(*old.earlier_roots, old_root, *(own.earlier_roots if own else ())),
            home=self.home if is_within(moved.root, self.home) else None,
        )
        registrations.move(old_root, moved, self._shared)
        self._discard(old_root)
        self._add(moved)

    def remove(self, root: AbsolutePath) -> None:
        self._discard(root)
        registrations.remove_with_history(root, self._shared)

    def watched(self) -> list[Registration]:
        return [each for each in list(self.registrations.values()) if each.watched]

    def is_watched(self, directory: AbsolutePath) -> bool:
        registration = self.registrations.get(directory)
        return registration is not None and registration.watched

    def as_registered(self, path: str) -> AbsolutePath:
        """The real path, with a registered root spelt as it was registered, whatever case was typed."""
        real = without_symlinks(path)
        keys = map(LOOSEST.key, (real, *ancestors(real)))
        return with_known_root(real, [root for key in keys for root in self._by_key.get(key, ())])

    def possible_for(self, path: str) -> list[AbsolutePath]:
        """The folders that could be the root for `path`, innermost first.

        The home folder is the root only for itself and for `/`, so that it never takes in a project below it.
        """
        real = self.as_registered(path)
        if real in ("/", self.home):
            return [self.home]
        return [each for each in (real, *ancestors(real)) if each != self.home]

    def watched_above(self, real: str) -> AbsolutePath | None:
        """The innermost watched root that holds `real`, a path without symlinks. It needs no disk access."""
        folders = map(AbsolutePath, (real, *ancestors(real)))
        return next((each for each in folders if each != self.home and self.is_watched(each)), None)

    def unwatched_above(self, path: str) -> AbsolutePath | None:
        known = map(self.registrations.get, self.possible_for(path))
        return next((found.root for found in known if found and not found.watched), None)

    def moved_from(self, directory: AbsolutePath) -> AbsolutePath | None:
        """The watched root that this folder was moved from, if no other folder has taken its place there."""
        if directory in self.registrations or (identity := identity_of(directory)) is None:
            return None
        same = (
            each.root
            for each in self.watched()
            if each.identity == identity or self._copy_of(each) == directory
        )
        return next(
            (root for root in same if without_symlinks(root) == directory or not os.path.lexists(root)), None
        )

    def _copy_of(self, registration: Registration) -> str | None:
        """Where its folder is now, if the store came along with a home folder that had another path."""
        usual = _USUAL_HOME.match(registration.root)
        old_home = registration.home or (usual[0] if usual else self.home)
        return None if old_home == self.home else self.home + registration.root.removeprefix(old_home)

    def moved_to_another_volume(self, path: str) -> tuple[AbsolutePath, AbsolutePath] | None:
        """The old and the new root for `path`. Only a symlink at the old one tells of such a move."""
        folders = set(self.possible_for(path)) - self.registrations.keys()
        names = {os.path.basename(folder) for folder in folders}
        for each in self.watched():
            # Other roots are not looked at, since their volumes may hang.
            if is_within(path, each.root) or os.path.basename(each.root) in names:
                real = without_symlinks(each.root)
                if real in folders and os.path.isdir(real) and mount_point(real) != each.mount_point:
                    return each.root, real
        return None

    def names_of(self, root: AbsolutePath) -> tuple[AbsolutePath, ...]:
        """Where a workspace is, and where it was before."""
        return root, *(known.earlier_roots if (known := self.registrations.get(root)) else ())

    def now_at(self, root: AbsolutePath) -> list[AbsolutePath]:
        """The workspaces that are, or once were, at `root`."""
        known = list(self.registrations.values())
        return [each.root for each in known if root == each.root or root in each.earlier_roots]

    def sibling_checkouts(self, root: str) -> list[AbsolutePath]:
        """The other watched checkouts of the same repository."""
        own = Repository.discover(root)
        return [
            each.root
            for each in self.watched()
            if own
            and each.root != root
            and (other := Repository.discover(each.root))
            and other.common_dir == own.common_dir
        ]

    def is_too_wide(self, root: AbsolutePath) -> bool:
        return root == "/" or is_same_path(root, self.home)

    def require_watchable(self, root: AbsolutePath) -> None:
        if is_within(root, str(self._shared.locations.state_dir)) and not self._shared.is_worktree(root):
            raise TurnbackError(ErrorKind.REFUSED, f"{root} is part of Turnback's own store")
        try:
            os.scandir(root).close()
        except OSError as error:
            # A workspace whose root was deleted still has its history.
            if not (isinstance(error, FileNotFoundError) and root in self.registrations):
                raise TurnbackError(ErrorKind.NOT_FOUND, f"cannot watch {root}: {error.strerror}") from error

    def _add(self, registration: Registration) -> None:
        root, key = registration.root, LOOSEST.key(registration.root)
        self.registrations[root] = registration
        self.by_folder[registrations.folder_name(root)] = root
        self._by_key[key] = self._by_key.get(key, frozenset()) | {root}

    def _discard(self, root: AbsolutePath) -> None:
        del self.registrations[root], self.by_folder[registrations.folder_name(root)]
        self._by_key[LOOSEST.key(root)] -= {root}
