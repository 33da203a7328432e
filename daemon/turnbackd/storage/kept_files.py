"""Files that are kept whole beside the database, because reading and hashing them would take too long.

Each is a clone, a hard link or a copy of the original: the first of these that the volume and the caller
allow. `ObjectWriter.keep_file` adds one, and it stays for as long as a record lists it in `kept_files`.
"""

import hashlib
import math
import os
import re
import secrets
import stat as kinds
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, StrEnum, auto
from pathlib import Path

from msgspec import Struct

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths.long_paths import lstat, open_path
from turnbackd.storage.disk import Disk, DiskPath, trying_to
from turnbackd.storage.entries import Digest, Entry, Kept
from turnbackd.storage.packing import CHUNK_BYTES

FOLDER_NAME = "kept"
# An empty file with this ending stands for one that was dropped for room, which `fsck` does not report.
_DROPPED = "dropped"
_ANY_NAME = "[0-9a-f]" * 64 + ".*"
_IS_OURS = re.compile(r"[0-9a-f]{64}\.").match


class KeptKind(StrEnum):
    # Nobody ever writes to it again, as with git's packs. It stays for as long as a record names it.
    IMMUTABLE = "immutable"
    # Its original may be overwritten. It is the first thing to go when room is short.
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
    DAMAGED = "missing or damaged"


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
        self._lock = threading.Lock()
        # Rises whenever one is deleted or dropped.
        self.removals = 0
        self.device = folder.parent.stat().st_dev if folder.parent.exists() else None
        # The links that were made in case a file goes, and that no record has needed yet.
        self._provisional: set[Digest] = set()
        self._devices_without_clones: set[int] = set()

    def state(self, kept: KeptFile) -> KeptState:
        """From its size and time alone: damage within a file is for its reader to find."""
        try:
            found = os.lstat(self._path(kept.name, kept.kind))
        except FileNotFoundError:
            return KeptState.DROPPED if self._path(kept.name, _DROPPED).exists() else KeptState.DAMAGED
        if found.st_size == kept.size and kept.mtime_ns in (None, found.st_mtime_ns):
            return KeptState.INTACT
        return KeptState.DAMAGED if kept.mtime_ns is None else KeptState.OVERWRITTEN

    def path(self, kept: KeptFile) -> Path:
        """Where to read it. Never write to it or change its mode: it may be the user's own file."""
        with trying_to("read a kept file"):
            state = self.state(kept)
        if state != KeptState.INTACT:
            kind = ErrorKind.DAMAGED if state == KeptState.DAMAGED else ErrorKind.EXPIRED
            raise TurnbackError(kind, f"the kept file {kept.name[:12]} is {state}")
        return self._path(kept.name, kept.kind)

    def write_out(self, kept: KeptFile, destination: DiskPath, mode: int) -> None:
        """Like `Disk.create`. The new file is never a link, so later writes to it leave this one alone."""
        source = self.path(kept)
        try:
            self._disk.clone(source, destination)
        except OSError:
            self._disk.create(destination, _chunks(source), mode)
        else:
            self._disk.chmod(destination, mode)
        self.path(kept)  # It may have been overwritten meanwhile.

    def add(
        self, source: str, name: Digest, kind: KeptKind, ways: Sequence[Way], admit: Callable[[int], None]
    ) -> KeptFile:
        """Durable on return. `name` must be reserved, and `admit(size)` raises if there is no room."""
        path = self._path(name, kind)
        with trying_to(f"keep a copy of {source}"):
            before = lstat(source)
            if not kinds.S_ISREG(before.st_mode):
                raise TurnbackError(ErrorKind.REFUSED, f"cannot keep a copy of {source}: it is no plain file")
            kept = KeptFile(name, kind, before.st_size)
            with self._lock:  # The collector either has removed it by now, or sees the reservation.
                is_new = self.state(kept) != KeptState.INTACT
            if is_new:
                admit(before.st_size)
                way = self._write(source, before, path, ways)
                if way == Way.LINK and kind == KeptKind.LARGE:
                    kept = KeptFile(name, kind, before.st_size, before.st_mtime_ns)
            self.sync()
        return kept

    def add_large(
        self,
        source: str,
        stat: os.stat_result,
        ways: Sequence[Way],
        reserve: set[bytes],
        deadline: float,
        *,
        is_provisional: bool,
    ) -> Kept:
        """Keeps the version that `stat` describes, unless it is kept already. Durable after `sync`.

        If `ways` lacks `Way.LINK`, an existing link is replaced by a copy, so that earlier records keep their
        content.
        """
        # A copy that is older than the original's last change may be of another file with that inode.
        for identity in (_version(stat), (*_version(stat), stat.st_ctime_ns)):
            name = hashlib.sha256(f"large file {identity}".encode()).digest()
            reserve.add(name)
            entry = Kept(Digest(name.hex()), stat.st_size, kinds.S_IMODE(stat.st_mode), stat.st_mtime_ns)
            path, found = self._path(entry.name, KeptKind.LARGE), None
            with self._lock, suppress(OSError):
                if not is_provisional:
                    self._provisional.discard(entry.name)
                found = os.lstat(path)
            if found is None or (os.path.samestat(found, stat) and Way.LINK not in ways):
                break
            if entry.describes(found) and (
                os.path.samestat(found, stat) or found.st_ctime_ns > stat.st_ctime_ns
            ):
                return entry
        ways = [way for way in ways if way != Way.CLONE or stat.st_dev not in self._devices_without_clones]
        with trying_to(f"keep a copy of {source}"):
            if not ways:
                raise OSError("its volume cannot clone files")
            if ways == [Way.LINK] and found is None:
                self._link(source, stat, path)
            elif self._write(source, stat, path, ways, deadline) != Way.CLONE and Way.CLONE in ways:
                self._devices_without_clones.add(stat.st_dev)
        if is_provisional and found is None and not self._path(entry.name, _DROPPED).exists():
            self._provisional.add(entry.name)
        return entry

    def confirm(self, entry: Kept) -> None:
        """Makes a provisional link permanent, since a record is about to name it."""
        self._provisional.discard(entry.name)

    def remove_provisional(self, entry: Kept) -> bool:
        with self._lock, suppress(OSError):
            if entry.name in self._provisional:
                self._provisional.remove(entry.name)
                self._disk.remove(self._path(entry.name, KeptKind.LARGE))
                return True
        return False

    def sync(self) -> None:
        with trying_to("keep files whole"):
            self._disk.sync(self.folder.parent)
            self._disk.sync(self.folder)

    def as_it_is_now(self, entry: Kept) -> Kept:
        with suppress(OSError):
            stat = os.lstat(self._path(entry.name, KeptKind.LARGE))
            return Kept(entry.name, stat.st_size, entry.mode, stat.st_mtime_ns)
        return entry

    def large_bytes(self) -> int:
        return sum(
            size for path, size in bytes_by_path(self.folder).items() if path.suffix == f".{KeptKind.LARGE}"
        )

    def has(self, name: Digest) -> bool:
        return any(self._path(name, kind).exists() for kind in KeptKind)

    def delete_unless(self, must_stay: Callable[[bytes], bool]) -> int:
        """Returns how many went. Those that a crash left half made go too."""
        deleted = 0
        with trying_to("delete kept files"):
            for path in self.folder.glob(_ANY_NAME):
                with self._lock, suppress(FileNotFoundError):
                    if not must_stay(bytes.fromhex(path.name[:64])):
                        self._disk.remove(path)
                        deleted += 1
                        self.removals += 1
            if deleted:
                self._disk.sync(self.folder)
        return deleted

    def drop_large(self, wanted_bytes: int) -> int:
        """Frees about that much, from those kept or deleted longest ago. Returns how many went."""
        dropped = 0
        with trying_to("drop large files"):
            sizes = bytes_by_path(self.folder)
            large = [path for path in sizes if sizes[path] and path.suffix == f".{KeptKind.LARGE}"]
            for path in sorted(large, key=lambda path: path.lstat().st_ctime_ns):
                if wanted_bytes <= 0:
                    break
                self._disk.append(path.with_suffix(f".{_DROPPED}"), b"")
                self._disk.sync(self.folder)
                self._disk.remove(path)
                self.removals += 1
                wanted_bytes, dropped = wanted_bytes - sizes[path], dropped + 1
        return dropped

    def _write(
        self, source: str, before: os.stat_result, path: Path, ways: Sequence[Way], deadline: float = math.inf
    ) -> Way:
        temporary = path.with_suffix(f".{secrets.token_hex(4)}.new")
        with self._lock:
            if not self.folder.is_dir():
                self._disk.make_dir(self.folder)
        try:
            way = self._duplicate(source, temporary, ways, deadline)
            if way != Way.LINK:
                self._disk.set_mtime(temporary, before.st_mtime_ns)
            # Large files' links and clones are not synced one by one: there may be thousands, and they share
            # the original's blocks.
            if way == Way.COPY or path.suffix != f".{KeptKind.LARGE}":
                self._disk.sync(temporary)
            if _version(lstat(source)) != _version(before):
                raise TurnbackError(ErrorKind.STALE, f"cannot keep a copy of {source}: it changed meanwhile")
            self._disk.rename(temporary, path)
        finally:
            if os.path.lexists(temporary):
                with suppress(OSError):  # If this fails, the next collection removes it.
                    self._disk.remove(temporary)
        return way

    def _link(self, source: str, before: os.stat_result, path: Path) -> None:
        """A link cannot be half made, so it needs no temporary name."""
        if not os.path.isdir(self.folder):
            self._disk.make_dir_durably(self.folder)
        self._disk.link(source, path)
        if _version(os.lstat(path)) != _version(before):
            self._disk.remove(path)
            raise TurnbackError(ErrorKind.STALE, f"cannot keep a copy of {source}: it changed meanwhile")

    def _duplicate(self, source: str, destination: Path, ways: Sequence[Way], deadline: float) -> Way:
        way, *others = ways
        try:
            match way:
                case Way.CLONE:
                    self._disk.clone(source, destination)
                case Way.LINK:
                    self._disk.link(source, destination)
                case Way.COPY:
                    self._disk.create(destination, _chunks(source, deadline))
        except OSError:
            if not others:
                raise
            return self._duplicate(source, destination, others, deadline)
        return way

    def _path(self, name: Digest, ending: str) -> Path:
        return self.folder / f"{name}.{ending}"


def bytes_by_path(folder: Path) -> dict[Path, int]:
    """The room that each kept file takes. A link is left out while its original is still there."""
    found = {}
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if _IS_OURS(entry.name):
                    found[entry.name] = entry.stat(follow_symlinks=False)
    our_links = Counter(each.st_ino for each in found.values())
    return {
        folder / name: each.st_blocks * 512 // each.st_nlink
        for name, each in found.items()
        if each.st_nlink == our_links[each.st_ino]
    }


def _version(stat: os.stat_result) -> tuple[int, ...]:
    """Without the ctime, which linking changes."""
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _chunks(path: DiskPath, deadline: float = math.inf) -> Iterator[bytes]:
    with open(open_path(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        while chunk := file.read(CHUNK_BYTES):
            if time.monotonic() > deadline:
                raise TurnbackError(ErrorKind.LIMIT, f"there is no time to copy {path}")
            yield chunk
