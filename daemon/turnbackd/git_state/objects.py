"""Keeps the files that hold a repository's objects. They never change, so each is looked at once."""

import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.refs import SYMBOLIC
from turnbackd.git.scratch import Formats, Scratch, scratch_beside
from turnbackd.git.staging import SHARED_INDEX
from turnbackd.git_state.folders import Stamps, list_folder
from turnbackd.git_state.pieces import REMOTES, Kind, Pieces, kind_of
from turnbackd.git_state.records import GitObjects, ObjectFile
from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.storage.entries import File
from turnbackd.storage.kept_files import KeptKind, KeptState, Way
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.watching.reading import read_path

# Files up to this size are stored as content, which is quicker than the two syncs of keeping one whole.
_STORED_UP_TO = 256 * 1024
_NAME = re.compile(
    r"objects/[0-9a-f]{2}/[0-9a-f]{38,62}|objects/pack/[a-z]+-[0-9a-f]+\.(pack|idx|promisor|mtimes)"
    r"|lfs/objects/../../[0-9a-f]{64}|sharedindex\.[0-9a-f]+"
)
# A link takes no room while the original is there, and a clone counts in full.
_WAYS = (Way.LINK, Way.CLONE, Way.COPY)
_SUBSTITUTE = "objects/pack/unpushed"
_IDS_START = 8 + 256 * 4


class SavedObjects:
    """The object files of one git directory, as the store has them."""

    def __init__(
        self, git_dir: WorkspacePath, directory: AbsolutePath, recorded: Iterable[ObjectFile]
    ) -> None:
        self._git_dir = git_dir
        self._directory = directory
        self.files = {file.name: file for file in recorded}
        # The names of the files that the store had no room for.
        self.refused: set[str] = set()
        self._stamps = Stamps()
        self._listings: dict[str, tuple[list[str], list[str]]] = {}

    def look(self, objects: ObjectWriter, pieces: Pieces) -> GitObjects | None:
        """Saves new object files. Call it after reading `pieces`: git writes an object before its ref."""
        earlier, self._stamps = self._stamps, Stamps()
        tops = ("", "objects", "lfs/objects") if pieces else ()
        present = {name for top in tops for name in self._names_in(top, earlier)}
        added, refused = list[ObjectFile](), self.refused & present
        for name in sorted(present - self.files.keys() - refused):
            try:
                added += filter(None, [_keep(objects, name, f"{self._directory}/{name}")])
            except TurnbackError as error:
                if error.kind in (ErrorKind.LIMIT, ErrorKind.DISK_FULL):
                    refused.add(name)
                elif os.path.exists(f"{self._directory}/{name}"):
                    raise
        has_new_gap = any(name.endswith(".pack") for name in refused - self.refused)
        substitutes = {file.name for file in self.substitutes if refused}
        if has_new_gap:
            added += self._what_no_remote_has(objects, pieces)
        removed = [self.files.pop(name) for name in self.files.keys() - present - substitutes]
        self.files |= {file.name: file for file in added}
        self.refused = refused
        return GitObjects(path=self._git_dir, added=added, removed=removed) if added or removed else None

    def is_damaged_by(self, removed: list[ObjectFile], pieces: Pieces, store: ObjectStore) -> bool:
        """Whether removing these files lost objects that refs need, which `git gc` never does."""
        tips = set(_tips(pieces).values())
        if not tips or not any(file.name.startswith("objects/") for file in removed):
            return False
        had_packs, has_packs = (
            any(name.endswith(".pack") for name in names)
            for names in ([file.name for file in removed], [*self.files, *self.refused])
        )
        formats = Formats.of(Path(self._directory, "config"))
        with suppress(TurnbackError), scratch_beside(Path(self._directory), formats) as scratch:
            missing = scratch.missing(tips)
            if missing or (had_packs and not has_packs):
                lost = lost_among(removed, self._directory, store, scratch, formats)
                return scratch.missing(tips) != missing if missing else bool(lost)
        return False

    def _names_in(self, folder: str, earlier: Stamps) -> Iterator[str]:
        path = f"{self._directory}/{folder}"
        if not (self._stamps.note(path, earlier) and folder in self._listings):
            files, folders = list_folder(path)
            names = (f"{folder}/{file.name}".lstrip("/") for file in files)
            self._listings[folder] = (list(filter(_NAME.fullmatch, names)), folders if folder else [])
        found, folders = self._listings[folder]
        yield from found
        for each in folders:
            yield from self._names_in(f"{folder}/{each}", earlier)

    def _what_no_remote_has(self, objects: ObjectWriter, pieces: Pieces) -> list[ObjectFile]:
        """Packs the objects that no remote has, to save in place of packs that are too large."""
        tips = [f"^{tip}" if name.startswith(REMOTES) else tip for name, tip in _tips(pieces).items()]
        try:
            with scratch_beside(Path(self._directory)) as scratch:
                (scratch.directory / "objects/pack").mkdir()
                (pack,) = scratch.lines("pack-objects", "--revs", "--quiet", _SUBSTITUTE, feed=tips)
                names = [f"{_SUBSTITUTE}-{pack}.{ending}" for ending in ("pack", "idx")]
                kept = [_keep(objects, name, f"{scratch.directory}/{name}") for name in names]
        except TurnbackError:
            return []
        return [file for file in kept if file]

    @property
    def substitutes(self) -> list[ObjectFile]:
        """Our own packs, which the repository never had."""
        return [file for name, file in self.files.items() if name.startswith(_SUBSTITUTE)]


def lost_among(
    removed: list[ObjectFile], directory: AbsolutePath, store: ObjectStore, scratch: Scratch, formats: Formats
) -> list[ObjectFile]:
    """The removed files that hold objects which the repository now lacks. `scratch` gets a copy of each."""
    files = {
        file.name: file
        for file in removed
        if not os.path.lexists(f"{directory}/{file.name}")
        and (file.kept is None or store.kept.state(file.kept) == KeptState.INTACT)
    }
    held: dict[str, list[str]] = {}
    for name, file in files.items():
        if name.endswith(".idx") and f"{name.removesuffix('.idx')}.pack" in files:
            held[name.removesuffix(".idx")] = _ids_in(_content(file, store), formats.id_bytes)
        elif re.match("objects/../", name):
            held[name] = [name.removeprefix("objects/").replace("/", "")]
    missing = scratch.missing({each for ids in held.values() for each in ids})
    needed = {name for name, ids in held.items() if not missing.isdisjoint(ids)}
    lost = [
        file
        for name, file in files.items()
        if name.partition(".")[0] in needed or name.startswith(("lfs/", SHARED_INDEX))
    ]
    for file in lost:
        (lent := scratch.directory / file.name).parent.mkdir(parents=True, exist_ok=True)
        lent.unlink(missing_ok=True)
        if file.kept and not file.name.startswith(SHARED_INDEX):
            lent.symlink_to(store.kept.path(file.kept))
        else:
            lent.write_bytes(_content(file, store))
    return lost


def _tips(pieces: Pieces) -> dict[str, str]:
    """The object that each ref and stash entry names."""
    return {
        name: piece.value
        for name, piece in pieces.items()
        if kind_of(name) in (Kind.HEAD, Kind.REF, Kind.STASH) and not piece.value.startswith(SYMBOLIC)
    }


def _keep(objects: ObjectWriter, name: str, path: str) -> ObjectFile | None:
    try:
        size = os.lstat(path).st_size
    except FileNotFoundError:
        return None
    if size > _STORED_UP_TO:
        return ObjectFile(
            name, kept=objects.keep_file(path, KeptKind.IMMUTABLE, key=f"{name} {size}", ways=_WAYS)
        )
    known = read_path(AbsolutePath(path), objects)
    return ObjectFile(name, stored=known.entry) if known and isinstance(known.entry, File) else None


def _content(file: ObjectFile, store: ObjectStore) -> bytes:
    if file.kept:
        return store.kept.path(file.kept).read_bytes()
    return store.read(file.stored.sha256) if file.stored else b""


def _ids_in(pack_index: bytes, id_bytes: int) -> list[str]:
    """The object ids in a pack's index. Version 2 has a header, 256 running counts, and then the ids."""
    if len(pack_index) < _IDS_START:
        return []
    (count,) = struct.unpack_from(">I", pack_index, _IDS_START - 4)
    return pack_index[_IDS_START : _IDS_START + count * id_bytes].hex(" ", id_bytes).split()
