"""The last seen state of saved paths that the tree does not cover, and how they have changed since."""

import stat as kinds
from collections.abc import Iterator, Mapping

from turnbackd.paths import WorkspacePath, child_path, parent_of
from turnbackd.recording.saving import Found, Listing, Saver, same_file
from turnbackd.storage.entries import Directory, Kept, Unprotected
from turnbackd.watching.databases import is_database
from turnbackd.watching.scan import Observation
from turnbackd.watching.stamps import file_stamp
from turnbackd.watching.tree import Known


class SavedPaths:
    def __init__(self) -> None:
        # The value is None for a path that does not exist.
        self.known: dict[WorkspacePath, Known | None] = {}
        self.tops: set[WorkspacePath] = set()
        # Folders' full listings. A file counts as new only if its folder was listed without it.
        self._listings: dict[WorkspacePath, Listing] = {}

    def add(self, saver: Saver, found: Found, *, in_place: bool = False) -> None:
        if known := saver.save(found.path, found.stat, in_place=in_place):
            self.known[found.path] = known
            if found.listing:
                self._listings[found.path] = found.listing

    def drop(self, tops: set[WorkspacePath]) -> None:
        self.tops -= tops
        below = tuple(f"{top}/" for top in tops)
        for path in [path for path in self.known if path in tops or path.startswith(below)]:
            del self.known[path]
            self._listings.pop(path, None)

    def note_own_writes(self, found: Mapping[WorkspacePath, Known | None]) -> None:
        """Takes note of what an undo wrote, which is journalled already and must not show as a change."""
        for path in sorted(found):
            if path in self.known or parent_of(path) in self.known:
                self.known[path] = found[path]

    def changes(self, saver: Saver, *, of_content: bool = True) -> Iterator[Observation]:
        """Without `of_content`, a folder's files are looked at only if a name has come or gone there."""
        pending = sorted(self.known if of_content else self.tops | self._listings.keys(), reverse=True)
        seen: set[str] = set()
        while pending:
            path = pending.pop()
            if path in seen or path not in self.known:
                continue
            seen.add(path)
            old, parent = self.known[path], self.known.get(parent_of(path), Known(Directory(0)))
            # A path counts as gone if its parent is no longer a folder, even a symlink to one.
            stat = saver.stat(path) if parent and isinstance(parent.entry, Directory) else None
            was_folder = old is not None and isinstance(old.entry, Directory)
            if stat and kinds.S_ISDIR(stat.st_mode) and not was_folder:
                yield from self._arrived(saver, path, seen)
                continue
            if stat is None:
                now = None
            elif old and old.stamp == file_stamp(stat) and not is_database(path):
                now = old
            else:
                now = same_file(old.entry, stat) if old and isinstance(old.entry, Kept) else None
                now = now or saver.save(path, stat) or old
            self.known[path] = now
            before, after = old.entry if old else None, now.entry if now else None
            if before != after or (isinstance(after, Unprotected) and now != old):
                yield Observation(path, before, now, is_change=True)
            if (listing := self._listings.get(path)) and not (stat and listing.stamp == file_stamp(stat)):
                fresh = saver.listing(path, stat) if stat and isinstance(after, Directory) else None
                if fresh or not isinstance(after, Directory):
                    self._listings[path] = fresh = fresh or Listing(0, frozenset())
                    for name in fresh.names - listing.names:
                        self.known.setdefault(child_path(path, name), None)
                    pending += [child_path(path, name) for name in fresh.names | listing.names]

    def _arrived(self, saver: Saver, top: WorkspacePath, seen: set[str]) -> Iterator[Observation]:
        for found in saver.walk(top):
            old = self.known.get(found.path)
            self.add(saver, found)
            seen.add(found.path)
            if (now := self.known.get(found.path)) is not old:
                yield Observation(found.path, old.entry if old else None, now, is_change=True)
