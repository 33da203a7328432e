"""One owner's held paths: what each was when last seen, and how it has changed since."""

import os
import stat as kinds
from collections.abc import Collection, Iterator, Mapping

from turnbackd.audit.unsaved import Loss
from turnbackd.history.records import NamedPath
from turnbackd.paths import WorkspacePath, ancestors, child_path, disk_path, parent_of, split_path
from turnbackd.recording.holding.saver import Found, Listing, Saver
from turnbackd.storage.entries import Digest, Directory, Kept, Unprotected
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.databases import is_database
from turnbackd.watching.names import Spellings
from turnbackd.watching.scan import Observation
from turnbackd.watching.stamps import file_stamp
from turnbackd.watching.tree import Known, entry_of, shared_inode


class Hold:
    def __init__(self) -> None:
        # The value is None for a path that does not exist.
        self.known: dict[WorkspacePath, Known | None] = {}
        # The paths that were asked for. The others were found below them.
        self.tops: set[WorkspacePath] = set()
        # The files that a tool names, and whether the tree covers each. A write may take one out of the tree.
        self.named: dict[WorkspacePath, bool] = {}
        # The large files that a command only appends to, so that their earlier length is all that undo needs.
        self.appended: set[WorkspacePath] = set()
        # Keeps its content from `gc`, if no record names that.
        self.reservation: ObjectWriter | None = None
        self.losses: list[Loss] = []
        self.has_ended = False
        # Folders' full listings. A file counts as new only if its folder was listed without it.
        self._listings: dict[WorkspacePath, Listing] = {}
        # The folders above the held paths. Only their removal is recorded, so that undo can make them again.
        self._folders_above: dict[WorkspacePath, Directory] = {}

    @property
    def saved(self) -> list[NamedPath]:
        """For the journal, which lists the named files apart."""
        return [
            NamedPath(path, entry_of(known)) for path, known in self.known.items() if path not in self.named
        ]

    def add(self, saver: Saver, found: Found, *, in_place: bool = False) -> None:
        if known := saver.save(found.path, found.stat, in_place=in_place):
            self.known[found.path] = known
            self.named.pop(found.path, None)
            if found.listing:
                self._listings[found.path] = found.listing

    def add_appended(self, saver: Saver, found: Found) -> bool:
        if known := saver.save_before_append(found.path, found.stat):
            self.known[found.path] = known
            self.appended.add(found.path)
        return known is not None

    def kept_names(self) -> Iterator[Digest]:
        entries = map(entry_of, self.known.values())
        return (entry.name for entry in entries if isinstance(entry, Kept))

    def add_named(self, saver: Saver, path: WorkspacePath) -> None:
        """Unlike `add`, it always reads the file, since a tool's edits are small and have to merge."""
        is_in_tree = saver.capture.is_in_tree(path)
        last = self.known[path] if path in self.named and not self.named[path] else None
        self.known[path] = saver.capture.tree.get(path) if is_in_tree else saver.read(path, last)
        self.named[path] = is_in_tree

    def add_folders_above(self, saver: Saver, path: WorkspacePath) -> None:
        capture = saver.capture
        if not (capture.has_tree or os.path.isabs(path)):
            return
        for folder in ancestors(path):
            if folder in self._folders_above or not folder or capture.is_in_tree(folder):
                break
            if (stat := saver.stat(folder)) and kinds.S_ISDIR(stat.st_mode):
                self._folders_above[folder] = Directory(kinds.S_IMODE(stat.st_mode))

    def lacks(self, found: Found, *, in_place: bool) -> bool:
        """Whether `add` would keep more of what was there before the owner began to change it."""
        if not self.known:
            return True
        if found.path in self.known:
            entry = entry_of(self.known[found.path])
            if isinstance(entry, Unprotected):
                return found.path in self.named
            # It may be a link, which a write in place would change too.
            return in_place and isinstance(entry, Kept) and entry.describes(found.stat)
        for path in (found.path, *ancestors(found.path)):
            parent, name = split_path(path)
            if path in self.known:
                return self.known[path] is not None
            if parent in self._listings:
                return name in self._listings[parent].names
        return True

    def drop(self, tops: set[WorkspacePath]) -> None:
        self.tops -= tops
        below = tuple(f"{top}/" for top in tops)
        for path in [path for path in self.known if path in tops or path.startswith(below)]:
            del self.known[path]
            self._listings.pop(path, None)

    def end(self) -> None:
        """Lets go of all but the named files, which a formatter may still touch up."""
        self.known = {path: self.known[path] for path in self.named}
        self.has_ended = True

    def note_own_writes(self, found: Mapping[WorkspacePath, Known | None], spellings: Spellings) -> None:
        """Takes note of what an undo wrote, which is journalled already and must not show as a change."""
        for path in list(self.named):
            if (spelt := spellings.of(path)) in found:
                del self.known[path]
                self.known[spelt], self.named[spelt] = found[spelt], self.named.pop(path)
        for path in sorted(found):
            self._folders_above.pop(path, None)
            if path in self.known or (parent_of(path) in self.known and parent_of(path) not in self.named):
                self.known[path] = found[path]

    def named_changes(self, saver: Saver, spellings: Spellings) -> Iterator[Observation]:
        """Leaves out what the tree reports itself."""
        for path, was_in_tree in list(self.named.items()):
            if not was_in_tree and (spelt := spellings.of(path)) != path:
                del self.named[path]
                if before := entry_of(self.known.pop(path)):
                    yield Observation(path, before, None, is_change=True)
                self.known.setdefault(spelt, None)
                self.named.setdefault(spelt, False)
        for path, was_in_tree in self.named.items():
            old = self.known[path]
            self.add_named(saver, path)
            now = self.known[path]
            if entry_of(now) != entry_of(old) and not (was_in_tree and self.named[path]):
                yield Observation(path, entry_of(old), now, True, shared_inode(old, now))

    def changes(self, saver: Saver, among: Collection[WorkspacePath] | None = None) -> Iterator[Observation]:
        """Of all but the named files.

        With `among`, only those paths are looked at, and the files of a folder in which a name came or went.
        """
        for folder, entry in list(self._folders_above.items()):
            if folder not in self.known and saver.is_gone(folder):
                self.known[folder] = Known(entry)
        pending = sorted(self.known if among is None else among, reverse=True)
        seen = set(self.named)
        while pending:
            path = pending.pop()
            if path in seen or path not in self.known:
                continue
            seen.add(path)
            old, parent = self.known[path], self.known.get(parent_of(path), Known(Directory(0)))
            # A path counts as gone if its parent is no longer a folder, even a symlink to one.
            stat = saver.stat(path) if isinstance(entry_of(parent), Directory) else None
            before = entry_of(old)
            if stat and kinds.S_ISDIR(stat.st_mode) and not isinstance(before, Directory):
                yield from self._arrived(saver, path, seen)
                continue
            if stat is None:
                now = None
            elif (
                old
                and old.stamp == file_stamp(stat)
                and not is_database(disk_path(saver.capture.root, path), stat.st_size)
            ):
                now = old
            else:
                now = saver.save_changed(path, old, stat) or old
            self.known[path], after = now, entry_of(now)
            if before != after or (isinstance(after, Unprotected) and now != old):
                yield Observation(path, before, now, True, shared_inode(old, now))
            if (listing := self._listings.get(path)) and not (stat and listing.stamp == file_stamp(stat)):
                fresh = saver.listing(path, stat) if stat and isinstance(after, Directory) else None
                if fresh or not isinstance(after, Directory):
                    self._listings[path] = fresh = fresh or Listing(0, frozenset())
                    for name in fresh.names - listing.names:
                        self.known.setdefault(child_path(path, name), None)
                    pending += [child_path(path, name) for name in fresh.names | listing.names]

    def _arrived(self, saver: Saver, top: WorkspacePath, seen: set[WorkspacePath]) -> Iterator[Observation]:
        for found in saver.walk(top):
            if found.path not in self.named:
                old = self.known.get(found.path)
                self.add(saver, found)
                seen.add(found.path)
                if (now := self.known.get(found.path)) is not old:
                    yield Observation(found.path, entry_of(old), now, is_change=True)
