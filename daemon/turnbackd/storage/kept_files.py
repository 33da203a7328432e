"""Files that are kept whole beside the database, because reading and hashing them would take too long.

Each is a clone, a hard link or a copy of the original: the first of these that the volume and the caller
allow. `ObjectWriter.keep_file` adds one, and it stays for as long as a record lists it in `kept_files`.
"""

import math
import os
import re
import secrets
import stat as kinds
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import Enum, StrEnum, auto
from pathlib import Path

from msgspec import Struct

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths.long_paths import lstat
from turnbackd.storage.copying import closed_after, open_to_read, pieces_of, version_of
from turnbackd.storage.disk import Disk, DiskPath, trying_to
from turnbackd.storage.entries import Digest, Entry, Kept
from turnbackd.storage.loans import Loan

FOLDER_NAME = "kept"
# A file with this ending stands for the start of another kept file, whose name, size and mtime it holds.
_START = "start"
_ANY_NAME = "[0-9a-f]" * 64 + ".*"
_IS_OURS = re.compile(r"[0-9a-f]{64}\.").match


class KeptKind(StrEnum):
    # Nobody ever writes to it again, as with git's packs. It stays for as long as a record names it.
    IMMUTABLE = "immutable"
    # Its original may be overwritten. Once it is two days old, it is the first to go when room is short.
    LARGE = "large"


class Way(Enum):
    # Shares the original's blocks until either is written. Needs APFS, Btrfs or XFS.
    CLONE = auto()
    # A second name for the original, so it survives deletion and moves, but not a write in place.
    LINK = auto()
    # Takes the time and the room of the whole file, and works across volumes.
    COPY = auto()


class KeptState(StrEnum):
    INTACT = "intact"
    DROPPED = "dropped to make room"
    OVERWRITTEN = "overwritten in place"
    UNSAVED = "never made, for lack of room or time"
    DAMAGED = "missing or damaged"


# An empty file with such an ending says why a copy is not there, so that `fsck` does not report it.
_MARKERS = {KeptState.OVERWRITTEN: "overwritten", KeptState.DROPPED: "dropped", KeptState.UNSAVED: "unsaved"}


class KeptFile(Struct, frozen=True, omit_defaults=True):
    """A record's reference to a kept file."""

    # A hash of its key, or random. Its content is never hashed.
    name: Digest
    kind: KeptKind
    size: int
    # Only for a large file, where another mtime reveals a write through the original's name.
    mtime_ns: int | None = None


def kept_file(entry: Kept) -> KeptFile:
    if entry.is_immutable:
        return KeptFile(entry.name, KeptKind.IMMUTABLE, entry.size)
    return KeptFile(entry.name, KeptKind.LARGE, entry.size, entry.mtime_ns)


def kept_among(path: str, *entries: Entry | object) -> list[tuple[str | None, KeptFile]]:
    return [(path, kept_file(entry)) for entry in entries if isinstance(entry, Kept)]


class KeptFiles:
    """May be used from any thread."""

    def __init__(self, folder: Path, disk: Disk) -> None:
        self.folder = folder
        self._disk = disk
        self.lock = threading.RLock()
        # Rises whenever one is deleted or dropped.
        self.removals = 0
        self.device = folder.parent.stat().st_dev if folder.parent.exists() else None
        # The originals that stand in for a copy for now. `LargeCopies` manages them.
        self.loans: dict[Digest, Loan] = {}

    def state(self, kept: KeptFile, *, on_disk: bool = False) -> KeptState:
        """From its size and time alone: damage within a file is for its reader to find.

        With `on_disk`, it is the state that a restart would find.
        """
        with self.lock:
            with suppress(FileNotFoundError):
                found = os.lstat(self.path_of(kept.name, kept.kind))
                if found.st_size == kept.size and _has_its_time(found, kept):
                    return KeptState.INTACT
                return KeptState.DAMAGED if kept.mtime_ns is None else KeptState.OVERWRITTEN
            if not on_disk and (loan := self.loans.get(kept.name)):
                return KeptState.INTACT if loan.is_unchanged else KeptState.OVERWRITTEN
            if whole := self._whole_of(kept):
                return KeptState.INTACT if self.state(whole) == KeptState.INTACT else KeptState.OVERWRITTEN
            marked = (state for state, ending in _MARKERS.items() if self.path_of(kept.name, ending).exists())
            return next(marked, KeptState.DAMAGED)

    def path(self, kept: KeptFile) -> Path:
        """Where to read one that `add` made. Never write to it or change its mode: it may be a link."""
        with trying_to("read a kept file"):
            state = self.state(kept)
        if state != KeptState.INTACT:
            kind = ErrorKind.DAMAGED if state == KeptState.DAMAGED else ErrorKind.EXPIRED
            raise TurnbackError(kind, f"the kept file {kept.name[:12]} is {state}")
        return self.path_of(kept.name, kept.kind)

    def write_out(self, kept: KeptFile, destination: DiskPath, mode: int) -> None:
        """Like `Disk.create`. The new file is never a link, so later writes to it leave this one alone."""
        source = self.path(kept)
        try:
            self._disk.clone(source, destination)
        except OSError:
            with closed_after(self._open(kept)) as descriptor:
                self._disk.create(destination, pieces_of(descriptor, kept.size), mode)
        else:
            self._disk.chmod(destination, mode)
        self.path(kept)  # It may have been overwritten meanwhile.

    def add(
        self, source: str, name: Digest, kind: KeptKind, ways: Sequence[Way], admit: Callable[[int], None]
    ) -> KeptFile:
        """Durable on return. `name` must be reserved, and `admit(size)` raises if there is no room."""
        path = self.path_of(name, kind)
        with trying_to(f"keep a copy of {source}"):
            before = lstat(source)
            if not kinds.S_ISREG(before.st_mode):
                raise TurnbackError(ErrorKind.REFUSED, f"cannot keep a copy of {source}: it is no plain file")
            kept = KeptFile(name, kind, before.st_size)
            with self.lock:  # The collector either has removed it by now, or sees the reservation.
                is_new = self.state(kept) != KeptState.INTACT
            if is_new:
                admit(before.st_size)
                way = self.write(source, before, path, ways)
                if way == Way.LINK and kind == KeptKind.LARGE:
                    kept = KeptFile(name, kind, before.st_size, before.st_mtime_ns)
            self.sync()
        return kept

    def mark(self, name: Digest, state: KeptState) -> None:
        """Says why there is no copy. Durable after `sync`."""
        self.make_folder()
        self._disk.append(self.path_of(name, _MARKERS[state]), b"")

    def mark_as_start_of(self, name: Digest, whole: KeptFile) -> None:
        self.make_folder()
        text = f"{whole.name} {whole.size} {whole.mtime_ns}"
        self._disk.replace_durably(self.path_of(name, _START), text.encode())

    def make_folder(self) -> None:
        with self.lock:
            if not os.path.isdir(self.folder):
                self._disk.make_dir_durably(self.folder)

    def sync(self) -> None:
        with trying_to("keep files whole"):
            self.make_folder()
            self._disk.sync(self.folder.parent)
            self._disk.sync(self.folder)

    def visible_links(self) -> dict[Digest, os.stat_result]:
        """The large files that share their inode with a file outside the store."""
        return {
            Digest(name[:64]): stat
            for name, stat, is_shared in _listed(self.folder)
            if is_shared and name.endswith(f".{KeptKind.LARGE}")
        }

    def large_bytes(self) -> int:
        return sum(
            size for path, size in bytes_by_path(self.folder).items() if path.suffix == f".{KeptKind.LARGE}"
        )

    def has(self, name: Digest) -> bool:
        return name in self.loans or any(self.path_of(name, kind).exists() for kind in KeptKind)

    def end_loans(self, must_stay: Callable[[bytes], bool] = lambda name: False) -> None:
        with self.lock:
            for name in [name for name in self.loans if not must_stay(bytes.fromhex(name))]:
                self.loans.pop(name).close()

    def delete_unless(self, must_stay: Callable[[bytes], bool]) -> int:
        """Returns how many went. Those that a crash left half made go too."""
        deleted = 0
        self.end_loans(must_stay)
        with trying_to("delete kept files"):
            for path in self.folder.glob(_ANY_NAME):
                with self.lock, suppress(FileNotFoundError):
                    if not must_stay(bytes.fromhex(path.name[:64])):
                        self._disk.remove(path)
                        deleted += 1
                        self.removals += 1
            if deleted:
                self._disk.sync(self.folder)
        return deleted

    def drop_large(self, names: Iterable[Digest], wanted_bytes: int) -> int:
        """Frees about that much, going through `names` in order. Returns how many went."""
        dropped = 0
        with trying_to("drop large files"):
            sizes = bytes_by_path(self.folder)
            for name in names:
                if wanted_bytes > 0 and sizes.get(path := self.path_of(name, KeptKind.LARGE)):
                    self.mark(name, KeptState.DROPPED)
                    self._disk.sync(self.folder)
                    self._disk.remove(path)
                    self.removals += 1
                    wanted_bytes, dropped = wanted_bytes - sizes.pop(path), dropped + 1
        return dropped

    def write(
        self, source: str, before: os.stat_result, path: Path, ways: Sequence[Way], deadline: float = math.inf
    ) -> Way:
        """Puts the version that `before` describes at `path`, by the first of `ways` that works."""
        with self.temporary_for(path) as temporary:
            way = self._duplicate(source, before.st_size, temporary, ways, deadline)
            if way != Way.LINK:
                self._disk.set_mtime(temporary, before.st_mtime_ns)
            # Large files' links and clones are not synced one by one: there may be thousands, and they share
            # the original's blocks.
            if way == Way.COPY or path.suffix != f".{KeptKind.LARGE}":
                self._disk.sync(temporary)
            if version_of(lstat(source)) != version_of(before):
                raise TurnbackError(ErrorKind.STALE, f"cannot keep a copy of {source}: it changed meanwhile")
            self._disk.rename(temporary, path)
        return way

    @contextmanager
    def temporary_for(self, path: Path) -> Iterator[Path]:
        self.make_folder()
        temporary = path.with_suffix(f".{secrets.token_hex(4)}.new")
        try:
            yield temporary
        finally:
            if os.path.lexists(temporary):
                with suppress(OSError):  # If this fails, the next collection removes it.
                    self._disk.remove(temporary)

    def path_of(self, name: Digest, ending: str) -> Path:
        return self.folder / f"{name}.{ending}"

    def _duplicate(
        self, source: str, size: int, destination: Path, ways: Sequence[Way], deadline: float
    ) -> Way:
        way, *others = ways
        try:
            match way:
                case Way.CLONE:
                    self._disk.clone(source, destination)
                case Way.LINK:
                    self._disk.link(source, destination)
                case Way.COPY:
                    with closed_after(open_to_read(source)) as descriptor:
                        self._disk.create(destination, pieces_of(descriptor, size, deadline))
        except OSError:
            if not others:
                raise
            return self._duplicate(source, size, destination, others, deadline)
        return way

    def _open(self, kept: KeptFile) -> int:
        """A descriptor of a file that begins with this content."""
        with self.lock:
            if not (path := self.path_of(kept.name, kept.kind)).exists():
                if (loan := self.loans.get(kept.name)) and loan.descriptor is not None:
                    return os.dup(loan.descriptor)
                if whole := self._whole_of(kept):
                    return self._open(whole)
            return open_to_read(path)

    def _whole_of(self, kept: KeptFile) -> KeptFile | None:
        with suppress(FileNotFoundError, ValueError):
            name, size, mtime_ns = self.path_of(kept.name, _START).read_text().split()
            if int(size) > kept.size:
                return KeptFile(Digest(name), KeptKind.LARGE, int(size), int(mtime_ns))
        return None


def _has_its_time(found: os.stat_result, kept: KeptFile) -> bool:
    if kept.mtime_ns is None or kept.mtime_ns == found.st_mtime_ns:
        return True
    # `tar`, and the `rsync` of macOS, cut times to whole seconds when they carry the store to a new machine.
    return found.st_nlink == 1 and found.st_mtime_ns == kept.mtime_ns // 10**9 * 10**9


def bytes_by_path(folder: Path) -> dict[Path, int]:
    """The room that each kept file takes. A link is left out while its original is still there."""
    return {
        folder / name: stat.st_blocks * 512 // stat.st_nlink
        for name, stat, is_shared in _listed(folder)
        if not is_shared
    }


def _listed(folder: Path) -> list[tuple[str, os.stat_result, bool]]:
    """Each file's name and stat, and whether it has a link outside the folder."""
    found = {}
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if _IS_OURS(entry.name):
                    found[entry.name] = entry.stat(follow_symlinks=False)
    our_links = Counter(each.st_ino for each in found.values())
    return [(name, each, each.st_nlink != our_links[each.st_ino]) for name, each in found.items()]
