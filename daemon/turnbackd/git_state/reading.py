"""Reads the pieces of one git directory, and each time only what has changed. It writes nothing there."""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git import refs, staging
from turnbackd.git.files import read_if_there, read_line
from turnbackd.git.scratch import Formats, scratch_beside
from turnbackd.git_state import pieces as names
from turnbackd.git_state.folders import Stamps, list_folder
from turnbackd.git_state.pieces import WHOLE, Piece, Pieces
from turnbackd.paths import AbsolutePath, workspace_path
from turnbackd.storage.entries import File, Reason, Unprotected
from turnbackd.text.secrets import redact
from turnbackd.watching.coverage import TEMPORARY_PREFIX
from turnbackd.watching.folder_identity import FolderIdentity, identity_of
from turnbackd.watching.reading import ContentSink, read_path

_LARGEST_FILE = 256 * 1024 * 1024
_LABEL_LENGTH = 100
# `git gc` writes this for servers, and nothing here reads it.
_DERIVED = "info/refs"
# No command of git's but `init` and `clone` writes all three.
_WRITTEN_BY_INIT = ("description", "config", "HEAD")
_FILES = (*names.CONFIG_FILES, *names.LAYOUT_FILES, *names.OPERATION_FILES)
# Of the files that are not known by name, only this many of one folder are saved, and none larger than this.
_OTHER_FILES, _LARGEST_OTHER_FILE = 2000, 64 * 1024 * 1024
# At the top: git's notes on its last command, such as FETCH_HEAD, and what is read in another way.
_PASSING_AT_TOP = re.compile(
    r"[A-Z_]+|packed-refs.*|(shared)?index.*|gc\.(pid|log).*|fsmonitor--daemon.*|.*:.*"
)
_PASSING = re.compile(
    r"\.?te?mp([-_.].*)?|(.*[-_.])?cache|incomplete|.*\.(lock|lck|pid|tmp)|.*-(wal|shm|journal)"
)


class GitDirReader:
    def __init__(self, root: AbsolutePath, directory: AbsolutePath) -> None:
        self._root = root
        self.directory = directory
        self.common_dir = Path(directory)
        # The git directories of its linked worktrees and submodules.
        self.inner: list[str] = []
        # Whether the last read found another repository in place of the one before.
        self.was_replaced = False
        # Its `.git` files, as far as they are known.
        self.pointers: set[AbsolutePath] = set()
        self._stamps = Stamps()
        self._init_versions: list[tuple[int, int] | None] = []
        self._objects_folder: FolderIdentity | None = None
        self._last: Pieces = {}
        self._packed: Pieces = {}
        # By folder: its loose refs, each with the inode and time of its file, and its subfolders.
        self._loose: dict[str, tuple[dict[str, tuple[tuple[int, int], Piece]], list[str]]] = {}

    def is_current(self) -> bool:
        return self._stamps.are_current()

    def forget_stamps(self) -> None:
        self._stamps = Stamps()

    def read(self, sink: ContentSink, recorded: Pieces) -> Pieces:
        """The pieces, or none if it is no git directory now. Unchanged ones are taken from `recorded`."""
        self._earlier, self._stamps, self._sink, self._recorded = self._stamps, Stamps(), sink, recorded
        try:
            found = self._read(recorded)
        except BaseException:
            self.forget_stamps()
            raise
        self._last = {
            name: old if (old := recorded.get(name)) and old.value == piece.value else piece
            for name, piece in found.items()
        }
        return self._last

    def moves_of(self, name: str, since: str | None) -> list[str]:
        """What the reflog calls each move of a ref since it was at that commit. Oldest first."""
        moves = []
        for entry in reversed(refs.reflog(Path(self.directory), self.common_dir, name)):
            if entry.commit == since:
                break
            words = entry.message.decode(errors="replace").partition(":")[0]
            is_whole = words.startswith(("commit", "update by push"))
            moves.append(words if is_whole else words.partition(" ")[0])
        return moves[::-1]

    def _read(self, recorded: Pieces) -> Pieces:
        git_dir, self.inner, self.was_replaced = Path(self.directory), [], False
        for name in ("", "HEAD", "objects", "objects/pack"):
            self._is_unchanged(name)
        is_linked = stat.S_ISREG(_mode(git_dir / "commondir"))
        self.common_dir = git_dir.parent.parent if is_linked else git_dir
        if not (stat.S_ISREG(_mode(git_dir / "HEAD")) and stat.S_ISDIR(_mode(self.common_dir / "objects"))):
            self._stamps, self._init_versions = Stamps(), []
            return {}
        earlier, self._init_versions = (
            self._init_versions,
            [_version(f"{git_dir}/{name}") for name in _WRITTEN_BY_INIT],
        )
        # `sed -i` over the whole project writes those files too, but leaves the folder of objects in place.
        objects, self._objects_folder = self._objects_folder, identity_of(AbsolutePath(f"{git_dir}/objects"))
        is_same = objects is not None and objects == self._objects_folder
        self.was_replaced = (
            bool(earlier)
            and not is_same
            and all(old != new for old, new in zip(earlier, self._init_versions, strict=True))
        )
        found = {WHOLE: Piece(names.WORKTREE if is_linked else names.REPOSITORY), **self._refs()}
        if found.pop(refs.STASH, None):
            found |= self._stash(recorded)
        files, folders = list_folder(self.directory)
        present = {*folders, *(file.name for file in files)}
        wanted = [name for name in _FILES if name.partition("/")[0] in present]
        for folder in present.intersection((*names.SETUP_FOLDERS, *names.OPERATION_FOLDERS)):
            wanted += self._files_in(folder) if folder in folders else [folder]
        found |= {name: piece for name in wanted if (piece := self._file(name, f"{git_dir}/{name}"))}
        found |= self._others(files, folders, recorded)
        if not is_linked and (storage := Formats.of(git_dir / "config").other_ref_storage):
            found[names.UNRECORDED] = self._unreadable_refs(storage)
        if "index" in present and (index := self._index(recorded.get("index"))):
            found["index"] = index
        if is_linked:
            self.pointers.add(AbsolutePath(os.path.normpath(git_dir / read_line(git_dir / "gitdir"))))
        for pointer in self.pointers:
            name = names.POINTER + workspace_path(self._root, pointer)
            if piece := self._file(name, pointer):
                found[name] = piece
        self.inner = [
            each for folder in ("worktrees", "modules") if folder in folders for each in self._inner(folder)
        ]
        return found

    def _is_unchanged(self, name: str) -> bool:
        return self._stamps.note(f"{self.directory}/{name}", self._earlier)

    def _refs(self) -> Pieces:
        git_dir = Path(self.directory)
        head = refs.loose_ref(read_if_there(git_dir / "HEAD"))
        if _mode(git_dir / refs.TABLES):
            self._is_unchanged(refs.TABLES)
            read_if_there(git_dir / refs.TABLES)  # An unreadable list must not pass for an empty one.
            return {
                name: Piece(value)
                for name, value in refs.reftable_refs(git_dir, self.common_dir).items()
                if names.kind_of(name) != names.Kind.OTHER
            }
        # Loose refs first, as git reads them: packing writes `packed-refs` before it deletes a ref's file.
        earlier, self._loose = self._loose, {}
        pending, loose = ["refs"], Pieces()
        while pending:
            folder = pending.pop()
            files, subfolders = earlier.get(folder, ({}, []))
            if not (self._is_unchanged(folder) and folder in earlier):
                entries, subfolders = list_folder(f"{git_dir}/{folder}")
                files, known = {}, files
                for entry in filter(_is_lasting, entries):
                    name, version = f"{folder}/{entry.name}", _version(entry.path)
                    if name in known and known[name][0] == version and _has_settled(known[name][0]):
                        files[name] = known[name]
                    elif version and (value := refs.loose_ref(read_if_there(entry.path))):
                        files[name] = (version if _has_settled(version) else (0, 0), Piece(value))
            self._loose[folder] = (files, subfolders)
            loose |= {name: piece for name, (_, piece) in files.items()}
            pending += [f"{folder}/{each}" for each in subfolders]
        if not self._is_unchanged("packed-refs"):
            self._packed = {name: Piece(value) for name, value in refs.packed_refs(git_dir).items()}
        return self._packed | loose | ({"HEAD": Piece(head)} if head else {})

    def _stash(self, recorded: Pieces) -> Pieces:
        self._is_unchanged(f"logs/{refs.STASH}")
        read_if_there(f"{self.directory}/logs/{refs.STASH}")  # Unreadable stashes must not pass for dropped.
        found, rank = {}, time.time_ns() // 1000
        for commit, signature, message in refs.reflog(Path(self.directory), self.common_dir, refs.STASH):
            name, rank = names.STASH_ENTRY + commit, rank + 1
            line, label = signature + b"\t" + message, redact(message.decode(errors="replace"), _LABEL_LENGTH)
            found[name] = recorded.get(name) or Piece(commit, self._stored(line), rank, label.text)
        return found

    def _index(self, recorded: Piece | None) -> Piece | None:
        if self._is_unchanged("index"):
            return self._last.get("index")
        if not (index := read_if_there(f"{self.directory}/index", limit=_LARGEST_FILE)):
            return None
        if recorded and isinstance(recorded.content, File) and recorded.content.sha256 == _digest(index):
            return recorded
        try:
            with scratch_beside(self.common_dir) as scratch:
                staging.borrow_shared_indexes(scratch, Path(self.directory))
                listing = staging.listing_of(index, scratch) if staging.has_sound_checksum(index) else index
        except TurnbackError:
            listing = index  # It is damaged, or there is no git to read it.
        if not listing:
            return None
        if recorded and recorded.value == _digest(listing):
            return recorded
        return Piece(_digest(listing), self._stored(index))

    def _file(self, name: str, path: str, limit: int = _LARGEST_FILE) -> Piece | None:
        # Sample hooks go by their folder's stamp: nobody edits them, and they would double the stats.
        stamps = Stamps() if name.endswith(".sample") else self._stamps
        if stamps.note(path, self._earlier) or (stamps is not self._stamps and self._is_unchanged("hooks")):
            return self._last.get(name)
        if os.path.isfile(path) and os.path.getsize(path) > limit:
            return Piece.unsaved(Reason.TOO_LARGE, str(_version(path)))
        known = read_path(AbsolutePath(path), self._sink)
        if known and known.entry == Unprotected(Reason.UNREADABLE):
            return self._recorded.get(name) or Piece.unsaved(Reason.UNREADABLE)
        return Piece.of_entry(known.entry if known else None)

    def _others(self, files: list[os.DirEntry[str]], folders: list[str], recorded: Pieces) -> Pieces:
        """What tools keep in the git directory, besides their objects."""
        wanted = [file.name for file in files if _is_other(file.name) and _is_lasting(file)]
        found = Pieces()
        for folder in filter(_is_other, set(folders).difference(names.OWN_FOLDERS)):
            inside = list(islice(self._other_files_in(folder), _OTHER_FILES + 1))
            if len(inside) > _OTHER_FILES:
                found[folder] = Piece.unsaved(Reason.TOO_LARGE)
                inside = [name for name in recorded if name.startswith(f"{folder}/")]
            wanted += inside
        for name in wanted:
            try:
                piece = self._file(name, f"{self.directory}/{name}", _LARGEST_OTHER_FILE)
            except TurnbackError as error:
                if error.kind not in (ErrorKind.LIMIT, ErrorKind.DISK_FULL):
                    raise
                piece = Piece.unsaved(Reason.UNSAVED, str(_version(f"{self.directory}/{name}")))
            if piece:
                found[name] = piece
        return found

    def _other_files_in(self, folder: str) -> Iterator[str]:
        self._is_unchanged(folder)
        files, folders = list_folder(f"{self.directory}/{folder}")
        if any(file.name == ".git" for file in files):
            return  # It is a linked worktree.
        for file in filter(_is_lasting, files):
            if not _PASSING.fullmatch(file.name):
                yield f"{folder}/{file.name}"
        for name in folders:
            if not (_PASSING.fullmatch(name) or (name == "objects" and "/" not in folder)):
                yield from self._other_files_in(f"{folder}/{name}")

    def _unreadable_refs(self, storage: str) -> Piece:
        """A mark that changes whenever the files of a ref storage do."""
        versions = []
        for folder, _, files in os.walk(os.path.join(self.directory, storage.partition("://")[2] or "refs")):
            self._stamps.note(folder)
            versions += [(folder, name, _version(f"{folder}/{name}")) for name in files]
        label = f"its refs cannot be read, since extensions.refStorage is {storage[:_LABEL_LENGTH]!a}"
        return Piece.unsaved(Reason.UNREADABLE, _digest(ascii(sorted(versions)).encode()), label)

    def _files_in(self, folder: str) -> Iterator[str]:
        self._is_unchanged(folder)
        files, folders = list_folder(f"{self.directory}/{folder}")
        yield from {f"{folder}/{file.name}" for file in files if _is_lasting(file)} - {_DERIVED}
        for each in folders:
            yield from self._files_in(f"{folder}/{each}")

    def _inner(self, folder: str) -> Iterator[str]:
        self._is_unchanged(folder)
        for name in list_folder(f"{self.directory}/{folder}")[1]:
            if folder == "worktrees" and name.startswith(names.TASK_WORKTREE_PREFIX):
                continue
            if os.path.isfile(f"{self.directory}/{folder}/{name}/HEAD"):
                yield f"{self.directory}/{folder}/{name}"
            else:
                yield from self._inner(f"{folder}/{name}")

    def _stored(self, content: bytes) -> File:
        return File(self._sink.put(content), len(content), 0o644)


def _is_lasting(entry: os.DirEntry[str]) -> bool:
    return not (entry.name.endswith(".lock") or entry.name.startswith(TEMPORARY_PREFIX))


def _is_other(top: str) -> bool:
    is_passing = _PASSING_AT_TOP.fullmatch(top) or (_PASSING.fullmatch(top) and top != "rr-cache")
    return names.kind_of(top) == names.Kind.OTHER and not is_passing


def _mode(path: Path) -> int:
    """0 if nothing is there. Raises if that cannot be told."""
    try:
        return os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _version(path: str) -> tuple[int, int] | None:
    try:
        found = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return found.st_ino, found.st_mtime_ns


def _has_settled(version: tuple[int, int]) -> bool:
    """Whether a later write is sure to give it another time, even on a disk that counts in seconds."""
    return abs(time.time_ns() - version[1]) > 2_000_000_000


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
