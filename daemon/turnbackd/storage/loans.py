"""Originals that stand in for a copy while a command runs, through a hard link or an open descriptor.

Either outlasts a deletion or a move, and neither a write in place. A link also outlasts the daemon, but other
programs can see it. A descriptor is invisible, and has to be copied from once its file has gone.
"""

import os
import threading
from dataclasses import dataclass, field

from turnbackd.storage.copying import sample_of, version_of

# The daemon needs the rest of its descriptors for watches, sockets and databases.
MOST_DESCRIPTORS = 512


@dataclass
class Loan:
    # The root of the workspace that borrowed it.
    owner: str
    stat: os.stat_result
    # None while a link holds the file.
    descriptor: int | None = None
    sample: bytes = b""
    # A recorded change began with this content, so it has to become a copy.
    is_needed: bool = False
    # Its command is over, and only the copying is left.
    is_returned: bool = False
    copying: threading.Lock = field(default_factory=threading.Lock)

    def hold_open(self, descriptor: int) -> None:
        self.descriptor, self.sample = descriptor, sample_of(descriptor, self.stat.st_size)

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    @property
    def is_unchanged(self) -> bool:
        if self.descriptor is None:
            return False
        return version_of(os.fstat(self.descriptor)) == version_of(self.stat) and self._has_same_sample()

    @property
    def has_only_grown(self) -> bool:
        """As far as a sample can tell, so the caller must know that the command appends."""
        if self.descriptor is None:
            return False
        return os.fstat(self.descriptor).st_size > self.stat.st_size and self._has_same_sample()

    def _has_same_sample(self) -> bool:
        return self.descriptor is not None and sample_of(self.descriptor, self.stat.st_size) == self.sample
