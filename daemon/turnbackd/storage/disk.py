"""All I/O on the store, and all writes to a workspace, go through this class.

Each method is one operation, and only the `sync` methods and `commit` make anything durable. Tests substitute
a subclass that fails the Nth operation, or cuts the power there.
"""

import ctypes
import errno
import fcntl
import os
import shutil
import sqlite3
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths.long_paths import lstat, open_path, shortened

DiskPath = str | Path

# Past this many paths, flushing their whole file system is quicker than flushing each.
_SYNC_EACH_UP_TO = 32
# From Linux's <linux/fs.h> and macOS's <fcntl.h>. Python 3.11 has neither.
_FICLONE, _AT_FDCWD = 0x40049409, -2
# From macOS's <copyfile.h>.
_COPYFILE_ACL, _COPYFILE_XATTR = 1, 4


class Hole(NamedTuple):
    """A stretch of zeros that takes no room."""

    size: int


class Disk:
    def append(self, path: DiskPath, data: bytes) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(data)

    def create(self, path: DiskPath, chunks: Iterable[bytes | Hole], mode: int = 0o600) -> None:
        """Writes a new file. Fails if the name is taken, by a symlink too."""
        descriptor = open_path(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
        try:
            for chunk in chunks:
                if isinstance(chunk, Hole):
                    os.ftruncate(descriptor, os.lseek(descriptor, chunk.size, os.SEEK_CUR))
                    continue
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
            os.fchmod(descriptor, mode)  # Last, since a write would clear set-id bits.
        finally:
            os.close(descriptor)

    def overwrite(self, path: DiskPath, source: DiskPath) -> None:
        """Gives a file the content of `source`, in place. A crash can leave it with a mix of both."""
        reading, writing = os.O_RDONLY | os.O_NOFOLLOW, os.O_WRONLY | os.O_NOFOLLOW
        with open(open_path(source, reading), "rb") as content, open(open_path(path, writing), "wb") as file:
            shutil.copyfileobj(content, file)
            file.truncate()

    def set_owner(self, path: DiskPath, user: int, group: int) -> None:
        with shortened(path) as (name, directory):
            os.chown(name, user, group, dir_fd=directory, follow_symlinks=False)

    def copy_attributes(self, source: DiskPath, destination: DiskPath) -> None:
        """Copies a file's extended attributes and ACL, as far as this user may and the volume has them."""
        with _opened(source) as original, _opened(destination) as copy:
            if sys.platform == "darwin":
                ctypes.CDLL(None).fcopyfile(original, copy, None, _COPYFILE_ACL | _COPYFILE_XATTR)
            else:
                # Capabilities were granted to the content that goes, and a write would clear them too.
                for name in set(os.listxattr(original)) - {"security.capability"}:
                    try:
                        os.setxattr(copy, name, os.getxattr(original, name))
                    except OSError as error:
                        if error.errno not in (errno.EPERM, errno.EACCES, errno.ENOTSUP, errno.ENODATA):
                            raise

    def link(self, source: DiskPath, destination: DiskPath) -> None:
        with shortened(source) as (name, directory):
            os.link(name, destination, src_dir_fd=directory, follow_symlinks=False)

    def clone(self, source: DiskPath, destination: DiskPath) -> None:
        """Makes a new file that shares the blocks of `source`. If that fails, no file is left behind."""
        with _opened(source) as original, shortened(destination) as (name, directory):
            if sys.platform == "darwin":
                system, start = (
                    ctypes.CDLL(None, use_errno=True),
                    _AT_FDCWD if directory is None else directory,
                )
                if system.fclonefileat(original, start, os.fsencode(name), 0) != 0:
                    raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), destination)
            else:
                clone = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
                try:
                    fcntl.ioctl(clone, _FICLONE, original)
                except OSError:
                    os.unlink(name, dir_fd=directory)
                    raise
                finally:
                    os.close(clone)

    def truncate(self, path: DiskPath, size: int) -> None:
        os.truncate(path, size)

    def symlink(self, path: DiskPath, target: str) -> None:
        with shortened(path) as (name, directory):
            os.symlink(target, name, dir_fd=directory)

    def rename(self, source: DiskPath, destination: DiskPath) -> None:
        with shortened(source) as (old, old_directory), shortened(destination) as (new, new_directory):
            os.replace(old, new, src_dir_fd=old_directory, dst_dir_fd=new_directory)

    def remove(self, path: DiskPath) -> None:
        with shortened(path) as (name, directory):
            os.unlink(name, dir_fd=directory)

    def make_dir(self, path: DiskPath, mode: int = 0o700) -> None:
        with shortened(path) as (name, directory):
            os.mkdir(name, mode, dir_fd=directory)

    def remove_dir(self, path: DiskPath) -> None:
        with shortened(path) as (name, directory):
            os.rmdir(name, dir_fd=directory)

    def chmod(self, path: DiskPath, mode: int) -> None:
        with shortened(path) as (name, directory):
            os.chmod(name, mode, dir_fd=directory)

    def set_mtime(self, path: DiskPath, mtime_ns: int) -> None:
        with shortened(path) as (name, directory):
            os.utime(name, ns=(mtime_ns, mtime_ns), dir_fd=directory)

    def sync(self, path: DiskPath) -> None:
        """Makes a file's content durable, or a directory's names."""
        with _opened(path) as descriptor:
            if not _sync_past_the_drives_cache(descriptor):
                os.fsync(descriptor)

    def sync_all(self, paths: Collection[str]) -> None:
        if len(paths) <= _SYNC_EACH_UP_TO:
            for path in paths:
                self.sync(path)
            return
        one_per_device = {lstat(path).st_dev: path for path in paths}.values()
        if sys.platform == "linux":
            for path in one_per_device:
                with _opened(path) as descriptor:
                    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor) != 0:
                        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), path)
        else:
            # On macOS fsync only reaches the drive's cache, and one full sync then empties that.
            for path in paths:
                with _opened(path) as descriptor:
                    os.fsync(descriptor)
            for path in one_per_device:
                self.sync(path)

    def commit(self, database: sqlite3.Connection) -> None:
        """Durable if the connection is `synchronous = FULL`."""
        database.execute("COMMIT")

    def fetch(self, database: sqlite3.Connection, query: str, arguments: Sequence[object]) -> Any:
        return database.execute(query, arguments).fetchone()

    def fetch_all(self, database: sqlite3.Connection, query: str, arguments: Sequence[object]) -> list[Any]:
        return database.execute(query, arguments).fetchall()

    def copy_database(self, source: sqlite3.Connection, destination: sqlite3.Connection) -> None:
        source.backup(destination)

    def vacuum(self, database: sqlite3.Connection) -> None:
        database.execute("VACUUM")

    def empty_log(self, database: sqlite3.Connection) -> bool:
        """Moves the write-ahead log into the database. Returns False at once if a reader is in the way."""
        (patience_ms,) = database.execute("PRAGMA busy_timeout").fetchone()
        database.execute("PRAGMA busy_timeout = 0")
        try:
            return not database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            database.execute(f"PRAGMA busy_timeout = {patience_ms}")

    def remove_tree(self, top: Path) -> None:
        """Only for our own folders, which hold no symlinks."""
        for directory, _, files in os.walk(top, topdown=False):
            for name in files:
                self.remove(os.path.join(directory, name))
            self.remove_dir(directory)

    def make_dir_durably(self, path: Path) -> None:
        if not path.parent.is_dir():
            self.make_dir_durably(path.parent)
        if not path.is_dir():
            self.make_dir(path)
        self.sync(path.parent)

    def replace_durably(self, path: Path, data: bytes) -> None:
        """After a crash, `path` holds all of `data` or what it held before."""
        temporary = path.with_name(path.name + ".new")
        if temporary.exists():
            self.remove(temporary)
        self.create(temporary, [data])
        self.sync(temporary)
        self.rename(temporary, path)
        self.sync(path.parent)

    @contextmanager
    def transaction(self, database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
        database.execute("BEGIN IMMEDIATE")
        try:
            yield database
            self.commit(database)
        finally:
            database.rollback()


def _sync_past_the_drives_cache(descriptor: int) -> bool:
    """Only macOS needs this. Network and some FUSE volumes refuse it, each with an error of its own."""
    if sys.platform == "darwin":
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return True
        except OSError as error:
            if error.errno in (errno.EIO, errno.ENOSPC, errno.EDQUOT):
                raise
    return False


@contextmanager
def _opened(path: DiskPath, flags: int = os.O_RDONLY | os.O_NONBLOCK) -> Iterator[int]:
    descriptor = open_path(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def io_failure(doing: str, error: OSError | sqlite3.Error) -> TurnbackError:
    """Says what went wrong while `doing` something, such as "write the journal"."""
    sqlite_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if sqlite_code == sqlite3.SQLITE_FULL or getattr(error, "errno", 0) in (errno.ENOSPC, errno.EDQUOT):
        return TurnbackError(
            ErrorKind.DISK_FULL,
            f"cannot {doing}: the disk is full (no space left on device)",
            "free some space, then try again; what was recorded before is safe",
        )
    if sqlite_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return TurnbackError(ErrorKind.DAMAGED, f"cannot {doing}: {error}", "run `turnback fsck`")
    return TurnbackError(ErrorKind.IO_ERROR, f"cannot {doing}: {getattr(error, 'strerror', None) or error}")


@contextmanager
def trying_to(doing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise io_failure(doing, error) from error


def newer_format(what: DiskPath, found: int, supported: int) -> TurnbackError:
    return TurnbackError(
        ErrorKind.NEWER_FORMAT,
        f"{what} has format {found}, newer than this Turnback reads ({supported}); it was left untouched",
        "upgrade Turnback",
    )
