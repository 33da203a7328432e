"""How a version of a large file comes to be kept: at once, from a spare copy, or by way of a loan."""

import math
import os
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from turnback.protocol.errors import TurnbackError
from turnbackd.storage.copying import (
    can_copy_by,
    closed_after,
    have_same_bytes,
    open_to_read,
    pieces_of,
    room_for,
    sample_of,
    version_of,
)
from turnbackd.storage.disk import Disk, trying_to
from turnbackd.storage.entries import Digest, Kept
from turnbackd.storage.kept_files import KeptFiles, KeptKind, KeptState, Way, kept_file
from turnbackd.storage.loans import MOST_DESCRIPTORS, Loan
from turnbackd.storage.spare_copies import SpareCopies

NO_OWNER = ""
# A larger file whose size and mtime are unchanged is compared with its copy only by a sample.
_COMPARED_BYTES = 256 * 1024 * 1024


class LargeCopies:
    """May be used from any thread. An `owner` is a workspace's root, and a `deadline` is monotonic."""

    def __init__(self, kept: KeptFiles, spare: SpareCopies, disk: Disk) -> None:
        # Raises if there is no room for a copy of that size.
        self.admit: Callable[[int], None] = lambda size: None
        self._kept = kept
        self._spare = spare
        self._disk = disk
        self._loans = kept.loans
        self._lock = kept.lock
        # While a file is on loan, its inode cannot be reused, so it is recognised under any name.
        self._lent_as: dict[tuple[int, ...], Digest] = {}

    def entry_for(self, stat: os.stat_result, rewritten_ns: int = 0) -> Kept:
        entry, name = Kept.of(stat, rewritten_ns), self._lent_as.get(version_of(stat))
        return entry.under(name) if name and name in self._loans and not rewritten_ns else entry

    def has_copy(self, entry: Kept) -> bool:
        return self._spare.has(entry.name) or (entry.name not in self._loans and self._kept.has(entry.name))

    def add(
        self, source: str, stat: os.stat_result, entry: Kept, ways: Sequence[Way], owner: str, deadline: float
    ) -> None:
        """Keeps the version that `stat` describes, unless it is kept already. Durable after `kept.sync`.

        If `ways` lacks `Way.LINK`, a link is replaced by a copy, so that earlier records keep their content.
        """
        self.take_spares([entry])
        path, found = self._kept.path_of(entry.name, KeptKind.LARGE), None
        with self._lock, suppress(OSError):
            found = os.lstat(path)
        is_link = found is not None and os.path.samestat(found, stat)
        if found and entry.describes(found) and (not is_link or Way.LINK in ways):
            if is_link:
                self._lend(entry.name, stat, owner)
            return
        unable = self._spare.devices_without_clones
        ways = [way for way in ways if way != Way.CLONE or stat.st_dev not in unable]
        with trying_to(f"keep a copy of {source}"):
            if not ways:
                raise OSError("its volume cannot clone files")
            way = self._kept.write(source, stat, path, ways, deadline)
        if way != Way.CLONE and Way.CLONE in ways:
            unable.add(stat.st_dev)
        if way == Way.LINK:
            self._lend(entry.name, stat, owner)
        else:
            self._end_loan(entry.name)

    def borrow(self, source: str, entry: Kept, owner: str) -> bool:
        """Holds the file open, unless too many are. False also if it is no longer that version."""
        with self._lock, suppress(OSError):
            if entry.name in self._loans:
                self._lend(entry.name, self._loans[entry.name].stat, owner)
                return True
            if self._has_descriptors_left():
                with closed_after(open_to_read(source)) as descriptor:
                    if entry.describes(stat := os.fstat(descriptor)):
                        self._lend(entry.name, stat, owner).hold_open(os.dup(descriptor))
                        return True
        return False

    def take_spares(self, entries: Iterable[Kept]) -> None:
        if names := {entry.name for entry in entries if self._spare.has(entry.name)}:
            with trying_to("keep files whole"):
                self._kept.make_folder()
                self._spare.move_out(names, lambda name: self._kept.path_of(name, KeptKind.LARGE))

    def account_for(self, entry: Kept) -> None:
        """Call it before a record names the entry, so that a copy that was never made is no damage."""
        if self._kept.state(kept_file(entry), on_disk=True) == KeptState.DAMAGED:
            with trying_to("keep files whole"):
                self._kept.mark(entry.name, KeptState.UNSAVED)

    def need(self, entry: Kept) -> None:
        if loan := self._loans.get(entry.name):
            loan.is_needed = True

    def note_append(self, before: Kept, after: Kept) -> None:
        """If the file has only grown, its earlier content needs no copy: it is the start of the later."""
        with self._lock, trying_to("keep files whole"):
            loan = self._loans.get(before.name)
            if loan and loan.stat.st_ino == after.inode and loan.has_only_grown:
                self._kept.mark_as_start_of(before.name, kept_file(after))
                self._end_loan(before.name)

    def has_same_content(self, entry: Kept, source: str) -> bool:
        """For a file whose size and mtime are the entry's. True if there is nothing to compare it with."""
        if (loan := self._loans.get(entry.name)) and loan.descriptor is not None:
            with self._lock:
                return loan.descriptor is None or loan.is_unchanged
        is_spare = self._spare.has(entry.name)
        path = self._spare.path(entry.name) if is_spare else self._kept.path_of(entry.name, KeptKind.LARGE)
        with (
            suppress(OSError),
            closed_after(open_to_read(path)) as copy,
            closed_after(open_to_read(source)) as now,
        ):
            if os.path.sameopenfile(copy, now):
                return True
            if entry.size > _COMPARED_BYTES:
                return sample_of(copy, entry.size) == sample_of(now, entry.size)
            return have_same_bytes(copy, now, entry.size)
        return True

    def has_loans(self, owner: str) -> bool:
        return any(loan.owner == owner for loan in self._loans.copy().values())

    def give_back(self, owner: str, in_use: Collection[Digest]) -> None:
        """Ends the owner's other loans, and removes their links. Needed ones wait for `copy_loans`."""
        for name, loan in self._loans.copy().items():
            if loan.owner == owner and name not in in_use:
                loan.is_returned = True
                with self._lock, suppress(OSError):  # Then `copy_loans` tries again.
                    self._unlink(name, loan)

    def adopt_links(self) -> None:
        """Takes over the links that a crash or an earlier release left."""
        found = self._kept.visible_links()
        with self._lock:
            strays = {name: stat for name, stat in found.items() if name not in self._loans}
            self._loans |= {name: Loan(NO_OWNER, stat, is_needed=True) for name, stat in strays.items()}

    def copy_loans(self, deadline: float = math.inf, owner: str | None = None) -> None:
        """Copies the returned loans that a change needs, as far as time and room go."""
        due = [
            (name, loan)
            for name, loan in self._loans.copy().items()
            if loan.is_returned and owner in (None, loan.owner)
        ]
        for name, loan in sorted(due, key=lambda pair: room_for(pair[1].stat)):
            if not can_copy_by(deadline, room_for(loan.stat)):
                return
            # With a deadline, a copy that another thread has begun is not waited for.
            if not loan.copying.acquire(blocking=math.isinf(deadline)):
                continue
            try:
                self._copy(name, loan)
            except (OSError, TurnbackError):
                # Its marker says that no copy was made. Holding it longer would keep its space from the user.
                self._end_loan(name)
            finally:
                loan.copying.release()

    def copy_before_write(self, stat: os.stat_result, deadline: float) -> bool:
        """Copies what is on loan of a file, under any name. False for lack of time. Raises if it fails."""
        for name, loan in self._loans.copy().items():
            if os.path.samestat(loan.stat, stat):
                if not can_copy_by(deadline, room_for(loan.stat)):
                    return False
                with loan.copying, trying_to("keep files whole"):
                    loan.is_needed = loan.is_returned = True
                    try:
                        self._copy(name, loan, may_have_grown=True)
                    finally:
                        loan.is_returned = False
        return True

    def _copy(self, name: Digest, loan: Loan, *, may_have_grown: bool = False) -> None:
        def is_whole() -> bool:
            return loan.is_unchanged or (may_have_grown and loan.has_only_grown)

        with self._lock:
            self._unlink(name, loan, even_if_many=True)
            if self._loans.get(name) is not loan or loan.descriptor is None:
                return
            descriptor = os.dup(loan.descriptor)
        path = self._kept.path_of(name, KeptKind.LARGE)
        with closed_after(descriptor), self._kept.temporary_for(path) as temporary:
            if is_whole():
                self.admit(room_for(loan.stat))
                self._disk.create(temporary, pieces_of(descriptor, loan.stat.st_size))
                self._disk.set_mtime(temporary, loan.stat.st_mtime_ns)
                self._disk.sync(temporary)
            with self._lock:
                if self._loans.get(name) is not loan:
                    return
                if is_whole():
                    self._disk.rename(temporary, path)
                else:
                    self._kept.mark(name, KeptState.OVERWRITTEN)
                self._end_loan(name)
        self._kept.sync()

    def _unlink(self, name: Digest, loan: Loan, *, even_if_many: bool = False) -> None:
        """Swaps a link that shows for a descriptor, or ends the loan if no copy has to be made."""
        if self._loans.get(name) is not loan or not loan.is_returned:
            return
        path = self._kept.path_of(name, KeptKind.LARGE)
        links = os.lstat(path).st_nlink if os.path.lexists(path) else 0
        if links > 1:
            if loan.is_needed and loan.descriptor is None:
                if not (even_if_many or self._has_descriptors_left()):
                    return
                loan.hold_open(open_to_read(path))
            self._kept.mark(name, KeptState.UNSAVED)
            self._disk.sync(path.parent)
            self._disk.remove(path)
        # With one link, the original has gone, and the file is ours alone.
        if links == 1 or not loan.is_needed:
            self._end_loan(name)

    def _lend(self, name: Digest, stat: os.stat_result, owner: str) -> Loan:
        with self._lock:
            loan = self._loans.setdefault(name, Loan(owner, stat))
            loan.owner, loan.is_returned = owner, False
            self._lent_as[version_of(stat)] = name
        return loan

    def _end_loan(self, name: Digest) -> None:
        with self._lock:
            if loan := self._loans.pop(name, None):
                self._lent_as.pop(version_of(loan.stat), None)
                loan.close()

    def _has_descriptors_left(self) -> bool:
        if len(self._loans) < MOST_DESCRIPTORS:
            return True
        return sum(loan.descriptor is not None for loan in self._loans.values()) < MOST_DESCRIPTORS
