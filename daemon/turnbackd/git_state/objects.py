"""Keeps a repository's object files and reflogs, and notices when one goes or is damaged."""

import filecmp
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.object_files import LOOSE, OF_A_TOOL, PACKED, is_sound
from turnbackd.git.scratch import scratch_beside
from turnbackd.git_state.folders import Stamps, list_folder
from turnbackd.git_state.pieces import OWN_FOLDERS, REMOTES, Pieces, tips_of
from turnbackd.git_state.records import GitObjects, ObjectFile
from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.storage.entries import Digest, File
from turnbackd.storage.kept_files import KeptKind, KeptState, Way
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.watching.reading import HashOnly, read_leaf, read_path
from turnbackd.watching.tree import Known

# Files up to this size are stored as content, which is quicker than the two syncs of keeping one whole.
_STORED_UP_TO = 256 * 1024
# A write in place damages a link too, so this much is copied in one look. The rest is linked.
_COPIED_BYTES = 64 * 1024 * 1024
# Copies may take only a small part of the room that is left.
_ROOM_FOR_A_COPY = 8
# A repository with more files than this has only its packs and git's own folders looked at after each call.
_FEW_FILES = 1000
# Thousands of branches are a tool's, and their reflogs would slow down every look.
_REFLOGS_IN_A_FOLDER = 500
_NAME = re.compile(
    rf"{LOOSE.pattern}|{PACKED.pattern}|sharedindex\.[0-9a-f]+|(?!.*\.(lock|lck|tmp)$)"
    rf"({OF_A_TOOL.pattern}|logs/(HEAD|refs/heads/.+))"
)
_SUBSTITUTE = "objects/pack/unpushed"

# A file's size and mtime.
_Version = tuple[int, int]


class SavedObjects:
    """The object files of one git directory, as the store has them."""

    def __init__(
        self,
        git_dir: WorkspacePath,
        directory: AbsolutePath,
        store: ObjectStore,
        recorded: Iterable[ObjectFile] = (),
        once_removed: Collection[str] = (),
    ) -> None:
        self._git_dir = git_dir
        self._directory = directory
        self._store = store
        self.files = {file.name: file for file in recorded}
        # A damaged file counts as removed. So one with such a name is checked before it is saved again.
        self._once_removed = set(once_removed)
        # Each file as it was last examined, whether or not it was sound. What had no room is tried again.
        self._versions: dict[str, _Version] = {
            name: (file.size, file.mtime_ns)
            for name, file in self.files.items()
            if file.is_saved or file.is_forgotten
        }
        self._folders = Stamps()
        self._listings: dict[str, tuple[list[str], list[str]]] = {}
        self._has_looked = False
        self._copied_bytes = 0

    @property
    def unsaved(self) -> list[ObjectFile]:
        """The files that the store had no room for."""
        return [file for file in self.files.values() if not file.is_saved]

    @property
    def substitutes(self) -> list[ObjectFile]:
        """Our own packs, which the repository never had."""
        return [file for name, file in self.files.items() if name.startswith(_SUBSTITUTE)]

    def forget(self, names: Iterable[Digest]) -> None:
        erased = set(names)
        self.files = {name: file.without_copy_in(erased) for name, file in self.files.items()}

    def is_current(self, *, thorough: bool) -> bool:
        if not (self._has_looked and self._folders.are_current(None if thorough else _FEW_FILES)):
            return False
        names: Collection[str] = self._versions
        if not thorough and len(names) > _FEW_FILES:
            names = self._listings["objects/pack"][0]
        try:
            return all(self._version(name) == self._versions.get(name) for name in names)
        except OSError:
            return False

    def look(self, objects: ObjectWriter, pieces: Pieces, *, thorough: bool) -> GitObjects | None:
        """Saves new object files. Call it after reading `pieces`: git writes an object before its ref."""
        self._has_looked, self._copied_bytes = False, 0
        present = self._present(thorough=thorough) if pieces else {}
        gone = self.files.keys() - present.keys()
        added = []
        for name in sorted(present, key=present.__getitem__):
            known = self.files.get(name)
            if present[name] == self._versions.get(name) or (known and self._is_as_saved(known)):
                continue
            if known and known.is_saved:
                gone.add(name)
            is_suspect = name in gone or name in self._once_removed
            try:
                if not is_suspect or is_sound(name, self._path(name)) is not False:
                    added.append(self._keep(objects, name, self._path(name)))
            except (FileNotFoundError, TurnbackError):
                if os.path.lexists(self._path(name)):
                    raise
        added = [file for file in added if file != self.files.get(file.name) or file.name in gone]
        if any(file.name.endswith(".pack") and not file.is_saved for file in added):
            added += self._what_no_remote_has(objects, pieces)
        elif any(file.name not in gone for file in self.unsaved):
            gone -= {file.name for file in self.substitutes}
        removed = [self.files.pop(name) for name in sorted(gone)]
        self.files |= {file.name: file for file in added}
        self._once_removed |= gone
        self._versions, self._has_looked = present, True
        return GitObjects(path=self._git_dir, added=added, removed=removed) if added or removed else None

    def _path(self, name: str) -> AbsolutePath:
        return AbsolutePath(f"{self._directory}/{name}")

    def _version(self, name: str) -> _Version | None:
        try:
            stat = os.lstat(self._path(name))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return stat.st_size, stat.st_mtime_ns

    def _present(self, *, thorough: bool) -> dict[str, _Version]:
        earlier, self._folders = self._folders, Stamps()
        self._listings.setdefault("objects/pack", ([], []))
        top_folders = self._listing("", earlier)[1]
        tops = ["objects", "logs", *(f"{name}/objects" for name in top_folders if name not in OWN_FOLDERS)]
        present = {}
        thorough = thorough or len(self._versions) <= _FEW_FILES
        for name, is_listed_anew in self._names_in(["", *tops], earlier):
            must_look = thorough or is_listed_anew or name.startswith(("objects/pack/", "logs/"))
            if version := (None if must_look else self._versions.get(name)) or self._version(name):
                present[name] = version
        return present

    def _names_in(self, folders: list[str], earlier: Stamps) -> Iterator[tuple[str, bool]]:
        """Folders come level by level, so that a partial check of their stamps covers the upper ones."""
        for folder in folders:
            before = self._listings.get(folder)
            listing = names, inner = self._listing(folder, earlier)
            yield from ((name, listing is not before) for name in names)
            if folder and folder != "logs/refs/remotes":
                folders += [f"{folder}/{each}" for each in inner]

    def _listing(self, folder: str, earlier: Stamps) -> tuple[list[str], list[str]]:
        if not (self._folders.note(self._path(folder), earlier) and folder in self._listings):
            files, folders = list_folder(self._path(folder))
            if folder.startswith("logs/") and len(files) > _REFLOGS_IN_A_FOLDER:
                files = []
            names = (f"{folder}/{file.name}".lstrip("/") for file in files if not file.is_symlink())
            self._listings[folder] = (list(filter(_NAME.fullmatch, names)), folders)
        return self._listings[folder]

    def _is_as_saved(self, file: ObjectFile) -> bool:
        """A new time alone says little: git touches a file whenever it would write its object again."""
        path = self._path(file.name)
        if file.is_forgotten:
            return True
        try:
            if file.kept and self._store.kept.state(file.kept) == KeptState.INTACT:
                copy = self._store.kept.path(file.kept)
                if not os.path.samefile(copy, path):
                    return filecmp.cmp(copy, path, shallow=False)
                # Hashing a large pack at each touch would hold up the agent, so that is left to `fsck`.
                return file.size > _COPIED_BYTES or is_sound(file.name, path) is not False
        except FileNotFoundError:
            return False
        known = read_path(path, HashOnly()) if file.stored else None
        if not (known and file.stored):
            return False
        # That a file cannot be read says nothing about its content.
        return not isinstance(known.entry, File) or known.entry.sha256 == file.stored.sha256

    def _keep(self, objects: ObjectWriter, name: str, path: AbsolutePath) -> ObjectFile:
        stat = os.lstat(path)
        stored = kept = None
        try:
            if stat.st_size <= _STORED_UP_TO or name.startswith("logs/"):
                earlier = self.files[name].stored if name in self.files else None
                known = read_leaf(path, None, stat, objects, Known(earlier) if earlier else None)
                if known is None:
                    raise FileNotFoundError(path)
                stored = known.entry if isinstance(known.entry, File) else None
            else:
                # Only git's and LFS's names are known to stand for one content.
                is_named_by_content = name.startswith(("objects/", "lfs/", "sharedindex"))
                key = f"{name} {stat.st_size}" + ("" if is_named_by_content else f" {stat.st_mtime_ns}")
                ways = self._ways(objects, stat.st_size)
                kept = objects.keep_file(path, KeptKind.IMMUTABLE, key=key, ways=ways)
        except TurnbackError as error:
            if error.kind not in (ErrorKind.LIMIT, ErrorKind.DISK_FULL):
                raise
        return ObjectFile(name, stored, kept, stat.st_mtime_ns, 0 if stored or kept else stat.st_size)

    def _ways(self, objects: ObjectWriter, size: int) -> tuple[Way, ...]:
        if self._copied_bytes + size > _COPIED_BYTES or not objects.has_room_for(size * _ROOM_FOR_A_COPY):
            return Way.LINK, Way.CLONE, Way.COPY
        self._copied_bytes += size
        return Way.CLONE, Way.COPY

    def _what_no_remote_has(self, objects: ObjectWriter, pieces: Pieces) -> list[ObjectFile]:
        """Packs the objects that no remote has, to save in place of packs that are too large."""
        tips = [f"^{tip}" if name.startswith(REMOTES) else tip for name, tip in tips_of(pieces).items()]
        try:
            with scratch_beside(Path(self._directory)) as scratch:
                (scratch.directory / "objects/pack").mkdir()
                (pack,) = scratch.lines("pack-objects", "--revs", "--quiet", _SUBSTITUTE, feed=tips)
                names = [f"{_SUBSTITUTE}-{pack}.{ending}" for ending in ("pack", "idx")]
                kept = [
                    self._keep(objects, name, AbsolutePath(f"{scratch.directory}/{name}")) for name in names
                ]
        except TurnbackError:
            return []  # The packs that they would stand in for are reported as unsaved in any case.
        return kept if all(file.is_saved for file in kept) else []
