"""Git's own locks: while `NAME.lock` exists, no git writes `NAME`."""

import errno
import os
import time
from collections.abc import Sequence

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git.files import read_line
from turnbackd.paths import AbsolutePath
from turnbackd.storage.disk import Disk

# An editor's `git status` holds the index's lock for a moment, every few seconds.
_PATIENCE_S, _RETRY_S = 1.0, 0.02
_NO_SYMLINKS = (errno.EPERM, errno.ENOSYS, errno.ENOTSUP)


class GitLocks:
    """Each lock contains `mark`, so that after a crash ours can be told from those of a running git."""

    def __init__(self, paths: Sequence[AbsolutePath], mark: str, disk: Disk) -> None:
        self._locks = [f"{path}.lock" for path in paths]
        self._mark = mark
        self._disk = disk

    def take(self) -> None:
        deadline = time.monotonic() + _PATIENCE_S
        for lock in self._locks:
            while not self._try(lock):
                if time.monotonic() > deadline:
                    raise TurnbackError(
                        ErrorKind.CONFLICT,
                        f"git is at work: {readable(lock)} exists",
                        "try again once it has ended; if no git is running, remove that file",
                    )
                time.sleep(_RETRY_S)

    def release(self) -> None:
        ours = [lock for lock in self._locks if self._mark_of(lock) == self._mark]
        for lock in ours:
            self._disk.remove(lock)
        self._disk.sync_all({os.path.dirname(lock) for lock in ours})

    def _try(self, lock: str) -> bool:
        try:
            try:
                # A symlink gets its name and its content in one step, which a file does not.
                self._disk.symlink(lock, self._mark)
            except OSError as error:
                if error.errno not in _NO_SYMLINKS:
                    raise
                self._disk.create(lock, [self._mark.encode()])
        except FileExistsError:
            return False
        return True

    @staticmethod
    def _mark_of(lock: str) -> str:
        return os.readlink(lock) if os.path.islink(lock) else read_line(lock)
