"""Which paths git tracks, read from its index (versions 2 to 4)."""

import os
import struct
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from turnbackd.git.files import read_or_empty
from turnbackd.git.repository import Repository
from turnbackd.git.scratch import Formats
from turnbackd.paths.names import EXACT, NameRules
from turnbackd.paths.small_files import stamp

_MAX_INDEX_BYTES = 1024**3
_HEADER = struct.Struct(">4sII")
_EXTENSION_HEADER = struct.Struct(">4sI")
_STAT_BYTES = 40
# In the first byte of an entry's flags: two more bytes of flags follow.
_EXTENDED = 0x40


# An entry's ctime and mtime, each in seconds and nanoseconds, and its size.
_STAT = struct.Struct(">4I20xI")


class StagedFile(NamedTuple):
    blob: str
    # These are of the working file, when git last found it to be that blob.
    ctime_ns: int
    mtime_ns: int
    size: int

    def describes(self, stat: os.stat_result) -> bool:
        return self[1:] == (stat.st_ctime_ns, stat.st_mtime_ns, stat.st_size)


class TrackedPaths:
    """Paths are relative to the workspace. The index is parsed only once a question needs it."""

    def __init__(self, repository: Repository | None, rules: NameRules = EXACT) -> None:
        self._rules = rules
        self._repository = repository
        self._paths: list[bytes] | None = None
        self._stamp: object = None

    def has(self, path: str) -> bool:
        wanted = os.fsencode(self._rules.key(path))
        return self._first_from(wanted) == wanted

    def has_under(self, directory: str) -> bool:
        wanted = os.fsencode(f"{self._rules.key(directory)}/" if directory else "")
        found = self._first_from(wanted)
        return found is not None and found.startswith(wanted)

    def refresh(self) -> bool:
        """Returns whether an answer given earlier may be different now."""
        if (
            self._paths is None
            or not self._repository
            or stamp(self._repository.git_dir / "index") == self._stamp
        ):
            return False
        previous, self._paths = self._paths, self._load()
        return previous != self._paths

    def _first_from(self, path: bytes) -> bytes | None:
        if self._paths is None:
            self._paths = self._load()
        at = bisect_left(self._paths, path)
        return self._paths[at] if at < len(self._paths) else None

    def _load(self) -> list[bytes]:
        if self._repository is None:
            return []
        git_dir = self._repository.git_dir
        self._stamp = stamp(git_dir / "index")
        hash_bytes = _hash_bytes(self._repository)
        try:
            paths, shared = _parse(read_or_empty(git_dir / "index", limit=_MAX_INDEX_BYTES), hash_bytes)
            if shared:
                # Paths that a split index has since dropped stay in, which errs toward protecting.
                content = read_or_empty(git_dir / f"sharedindex.{shared}", limit=_MAX_INDEX_BYTES)
                paths += _parse(content, hash_bytes)[0]
        except (ValueError, IndexError, struct.error):
            # A damaged index is no reason to stop protecting what was tracked a moment ago.
            return self._paths or []
        if not self._rules.is_exact:
            paths = [os.fsencode(self._rules.key(os.fsdecode(path))) for path in paths]
        prefix = os.fsencode(self._rules.key(self._repository.prefix))
        return sorted(path[len(prefix) :] for path in paths if path and path.startswith(prefix))


def staged_blobs(repository: Repository) -> set[bytes]:
    """The object ids of all that the index holds. Empty if it cannot be read."""
    files: list[StagedFile] = []
    index = read_or_empty(repository.git_dir / "index", limit=_MAX_INDEX_BYTES)
    with suppress(ValueError, IndexError, struct.error):
        _parse(index, _hash_bytes(repository), files)
    return {bytes.fromhex(file.blob) for file in files}


def staged_in(index: bytes, hash_bytes: int) -> dict[str, StagedFile]:
    """Empty if it cannot be read. Of a split index, only what this part holds."""
    files: list[StagedFile] = []
    with suppress(ValueError, IndexError, struct.error):
        return dict(zip(map(os.fsdecode, _parse(index, hash_bytes, files)[0]), files, strict=True))
    return {}


def staged_files(git_dir: Path, common_dir: Path) -> dict[str, StagedFile]:
    """Leaves out those written in the same instant as the index, whose times may hide a later write."""
    try:
        written_ns = os.stat(git_dir / "index").st_mtime_ns
    except OSError:
        return {}
    index = read_or_empty(git_dir / "index", limit=_MAX_INDEX_BYTES)
    files = staged_in(index, Formats.of(common_dir / "config").id_bytes)
    return {path: file for path, file in files.items() if file.ctime_ns < written_ns}


def _hash_bytes(repository: Repository) -> int:
    return Formats.of(repository.common_dir / "config").id_bytes


def _parse(
    index: bytes, hash_bytes: int, files: list[StagedFile] | None = None
) -> tuple[list[bytes], str | None]:
    """The paths, and the name of the shared index that holds more of them. Adds to `files`, if given."""
    if not index:
        return [], None
    signature, version, count = _HEADER.unpack_from(index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not a git index")
    paths: list[bytes] = []
    path, at = b"", _HEADER.size
    for _ in range(count):
        flags_at = at + _STAT_BYTES + hash_bytes
        if files is not None:
            ctime_s, ctime_ns, mtime_s, mtime_ns, size = _STAT.unpack_from(index, at)
            blob = index[at + _STAT_BYTES : flags_at].hex()
            files.append(StagedFile(blob, ctime_s * 10**9 + ctime_ns, mtime_s * 10**9 + mtime_ns, size))
        name_at = flags_at + (4 if index[flags_at] & _EXTENDED else 2)
        if version == 4:
            dropped, name_at = _varint(index, name_at)
            end = index.index(0, name_at)
            path, at = path[: len(path) - dropped] + index[name_at:end], end + 1
        else:
            end = index.index(0, name_at)
            path, at = index[name_at:end], at + (end - at + 8) // 8 * 8
        paths.append(path)

    while at < len(index) - hash_bytes:
        name, size = _EXTENSION_HEADER.unpack_from(index, at)
        at += _EXTENSION_HEADER.size
        if name == b"link":
            return paths, index[at : at + hash_bytes].hex()
        at += size
    return paths, None


def _varint(index: bytes, at: int) -> tuple[int, int]:
    value = index[at] & 0x7F
    while index[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | index[at] & 0x7F
    return value, at + 1
