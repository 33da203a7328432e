"""A disk that fails its Nth operation or loses power there, and a sweep over every N.

Killing a process cannot reveal a missing sync, so this disk keeps its own account of what is durable: the
content of each file and the names in each directory as of their last sync. A power cut writes that back.
"""

import errno
import itertools
import os
import shutil
import sqlite3
import stat
import sys
import tempfile
from pathlib import Path

import pytest

from turnbackd.storage.disk import Disk

ERRORS = {"ENOSPC": errno.ENOSPC, "EIO": errno.EIO}
# What a cut spares besides what was synced: nothing; names, as when metadata reaches the disk first; or all.
CUTS = ("cut", "cut-keeping-names", "kill")
FAULTS = (*ERRORS, *CUTS)
# For a long sweep.
QUICK_AND_FULL = [pytest.param(fault, marks=[] if fault == "cut" else pytest.mark.full) for fault in FAULTS]

_SQLITE_FILES = (".db", ".db-wal", ".db-shm")
# These open a symlink itself. While a file is open, no other file gets its inode number.
_PINNING_FLAGS = os.O_PATH | os.O_NOFOLLOW if sys.platform == "linux" else os.O_SYMLINK | os.O_NONBLOCK
_SYNCHRONOUS_FULL = 2


class PowerCut(BaseException):
    pass


class FaultyDisk(Disk):
    """Accounts for everything under `top`. `skip_sync(path)` names the syncs that a test leaves out."""

    def __init__(self, top, skip_sync=lambda path: False):
        self.top = str(top)
        self.has_struck = False
        self._skip_sync = skip_sync
        self._fault = None
        self._countdown = 0
        self._durable = {}
        self._databases = {}
        self._mtimes = {}
        self._moved_between = []
        # An open descriptor keeps an inode's number from being used again.
        self._pins = {}
        self._is_closed = False

    def arm(self, fault, number):
        self._fault, self._countdown = fault, number

    def disarm(self):
        self._fault = None

    def settle(self, top=None):
        """Takes all that is there now as durable."""
        for directory, _, files in os.walk(top or self.top):
            self._remember(directory)
            for path in (os.path.join(directory, name) for name in files):
                if path.endswith(".db"):
                    self._remember_database(path)
                elif not path.endswith(_SQLITE_FILES) and not os.path.islink(path):
                    self._remember(path)

    def lose_power(self, cut):
        """Call it once nothing has these files open."""
        if cut == "cut-keeping-names":
            for directory, _, _ in os.walk(self.top):
                self._remember(directory)
        if cut != "kill":
            root = os.lstat(self.top).st_ino
            with tempfile.TemporaryDirectory(dir=os.path.dirname(self.top)) as shared:
                # A file with several names must stay one file, with its inode.
                for path in filter(Path.is_file, Path(self.top).rglob("*")):
                    found = path.lstat()
                    if found.st_nlink > 1 and not os.path.exists(kept := f"{shared}/{found.st_ino}"):
                        os.link(path, kept)
                shutil.rmtree(self.top)
                self._rebuild(self.top, root, shared)
            for path, content in self._databases.items():
                if os.path.isdir(os.path.dirname(path)):
                    Path(path).write_bytes(content)

    def close(self):
        for descriptor in self._pins.values():
            os.close(descriptor)
        self._pins.clear()
        self._is_closed = True

    def append(self, path, data):
        if self._is_due():
            super().append(path, data[: len(data) // 2])
            self._strike()
        super().append(path, data)

    def create(self, path, chunks, mode=0o600):
        if self._is_due():
            super().create(path, [b"part"], mode)
            self._strike()
        super().create(path, chunks, mode)

    def overwrite(self, path, source):
        if self._is_due():
            Path(path).write_bytes(b"torn")
            self._remember(str(path))
            self._strike()
        super().overwrite(path, source)

    def sync(self, path):
        self._step()
        if not (self._is_closed or self._skip_sync(str(path))):
            self._remember(str(path))
            # A directory has one parent at all times, so its move becomes durable in both or in neither.
            for parents in [each for each in self._moved_between if str(path) in each]:
                self._moved_between.remove(parents)
                for parent in filter(os.path.isdir, parents):
                    self._remember(parent)

    def rename(self, source, target):
        self._step()
        super().rename(source, target)
        if os.path.isdir(target) and not os.path.islink(target):
            self._moved_between.append({os.path.dirname(source), os.path.dirname(target)})

    def sync_all(self, paths):
        for path in sorted(paths):
            self.sync(path)

    def commit(self, database):
        self._step(in_sqlite=True)
        super().commit(database)
        path = database.execute("PRAGMA database_list").fetchone()[2]
        if database.execute("PRAGMA synchronous").fetchone()[0] >= _SYNCHRONOUS_FULL and not self._skip_sync(
            path
        ):
            self._databases[path] = database.serialize()

    def fetch(self, database, query, arguments):
        self._step(in_sqlite=True)
        return super().fetch(database, query, arguments)

    def fetch_all(self, database, query, arguments):
        self._step(in_sqlite=True)
        return super().fetch_all(database, query, arguments)

    def remove(self, path):
        self._step()
        super().remove(path)
        self._databases.pop(str(path), None)

    def _is_due(self):
        if self.has_struck and self._fault in CUTS:
            raise PowerCut
        self._countdown -= 1
        return self._fault is not None and self._countdown == -1

    def _step(self, in_sqlite=False):
        if self._is_due():
            self._strike(in_sqlite)

    def _strike(self, in_sqlite=False):
        self.has_struck = True
        if self._fault in CUTS:
            raise PowerCut
        code = ERRORS[self._fault]
        if not in_sqlite:
            raise OSError(code, os.strerror(code))
        error = sqlite3.OperationalError(os.strerror(code))
        error.sqlite_errorcode = sqlite3.SQLITE_FULL if code == errno.ENOSPC else sqlite3.SQLITE_IOERR
        raise error

    def _pin(self, path):
        found = os.lstat(path)
        if found.st_ino not in self._pins:
            self._pins[found.st_ino] = os.open(path, _PINNING_FLAGS)
            # A new name may become durable before anything behind it does.
            empty = (
                os.readlink(path)
                if stat.S_ISLNK(found.st_mode)
                else {}
                if stat.S_ISDIR(found.st_mode)
                else b""
            )
            self._durable[found.st_ino] = (stat.S_IMODE(found.st_mode), empty)
        return found.st_ino

    def _remember(self, path):
        if os.path.isdir(path):
            names = [name for name in os.listdir(path) if not name.endswith(_SQLITE_FILES)]
            content = {name: self._pin(os.path.join(path, name)) for name in names}
        else:
            content = Path(path).read_bytes()
            self._mtimes[self._pin(path)] = os.lstat(path).st_mtime_ns
        self._durable[self._pin(path)] = (stat.S_IMODE(os.lstat(path).st_mode), content)

    def _remember_database(self, path):
        database = sqlite3.connect(path)
        self._databases[path] = database.serialize()
        database.close()

    def _rebuild(self, path, inode, shared):
        mode, content = self._durable[inode]
        if isinstance(content, str):
            os.symlink(content, path)
            return
        if isinstance(content, dict):
            os.mkdir(path)
            for name, child in content.items():
                self._rebuild(os.path.join(path, name), child, shared)
        else:
            if os.path.exists(f"{shared}/{inode}"):
                os.link(f"{shared}/{inode}", path)
                os.chmod(path, 0o600)
            Path(path).write_bytes(content)
            if inode in self._mtimes:
                os.utime(path, ns=(self._mtimes[inode],) * 2)
        os.chmod(path, mode)


def _counted(name):
    def operation(self, *arguments):
        self._step()
        return getattr(Disk, name)(self, *arguments)

    return operation


for _name in (
    "truncate",
    "set_owner",
    "copy_attributes",
    "symlink",
    "link",
    "clone",
    "make_dir",
    "remove_dir",
    "chmod",
    "set_mtime",
    "copy_database",
    "vacuum",
    "empty_log",
):
    setattr(FaultyDisk, _name, _counted(_name))


def sweep(trial):
    """Calls `trial(n)` for n = 0, 1, …, until it reports that the fault never struck. Returns that n."""
    return next(number for number in itertools.count() if not trial(number))
