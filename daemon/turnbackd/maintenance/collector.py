"""Retention across all workspaces: drops old history, then the content that nothing refers to."""

import logging
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.maintenance import GcResult
from turnbackd.maintenance import policy
from turnbackd.maintenance.expiry import drop_history, finish_dropping, what_to_keep
from turnbackd.maintenance.large_files import in_order_of_dropping, large_files_of, turns_with_recent_copies
from turnbackd.maintenance.references import sound_references
from turnbackd.maintenance.size_limit import EASY, TIGHT, SizeLimit
from turnbackd.maintenance.stored_workspace import Opener, RemoveIfGone, StoredWorkspace
from turnbackd.maintenance.trusted_time import TrustedTime
from turnbackd.maintenance.usage import UsageMeter
from turnbackd.paths import AbsolutePath
from turnbackd.recording.shared import Shared
from turnbackd.storage.collection import delete_unless
from turnbackd.storage.database import Database
from turnbackd.storage.disk import trying_to
from turnbackd.storage.entries import Digest
from turnbackd.storage.large_copies import NO_OWNER
from turnbackd.storage.records import parse_time
from turnbackd.undo.apply.records import unfinished_plan_seq

log = logging.getLogger(__name__)

T = TypeVar("T")

# How long erasing waits for the readers of a database. After that, a later collection finishes it.
_READER_PATIENCE_S = 2


class Collector:
    """One thread at a time. `pause` is called between steps, and may raise to cut the work short."""

    def __init__(
        self,
        shared: Shared,
        opener: Opener,
        remove_if_gone: RemoveIfGone,
        limit: SizeLimit,
        pause: Callable[[], None],
    ) -> None:
        self.shared = shared
        self.open = opener
        self._remove_if_gone = remove_if_gone
        self._limit = limit
        self._pause = pause
        # While this file is there, forgotten content may still lie in the database's free space.
        self._erasing = shared.locations.state_dir / "erasing"
        self._must_go: set[bytes] = set()
        self._time = TrustedTime(shared)
        self._time.save()

    @property
    def is_erasing(self) -> bool:
        return self._erasing.exists()

    def for_each(self, job: Callable[[StoredWorkspace], T]) -> dict[Path, T]:
        """One workspace is open at a time."""
        results = {}
        for directory in self.directories():
            self._pause()
            with self.open(directory) as stored:
                results[directory] = job(stored)
        return results

    def directories(self) -> list[Path]:
        return sorted(journal.parent for journal in self.shared.locations.workspaces_dir.glob("*/journal"))

    def collect(self, *, is_requested: bool = False) -> GcResult:
        """If the user has requested it on a full disk, even recent large files go."""
        used, cap = self._limit.used(), self._limit.cap
        if error := self._limit.settings.error:
            message = f"nothing is deleted while the settings cannot be read: {error.message}"
            raise TurnbackError(error.kind, message, *error.hints)
        self._time.save()
        self._drop_discarded_worktrees()
        by_age = self.for_each(lambda stored: _expired_by_age(stored, self._time.now()))
        turns = self._drop({directory: through for directory, through in by_age.items() if through})
        objects = self.remove_stray_links()
        objects += self._drop_large_files(is_requested=is_requested)
        if self._limit.needed() > cap * TIGHT:
            # What a cut frees is only an estimate, which ignores pins, so several rounds may be needed.
            goal = EASY
            while cuts := policy.cuts_for_room(self._usages(), self._limit.needed(), int(cap * goal), cap):
                turns += self._drop(cuts)
                objects += self.sweep()
                goal = TIGHT
        now = self._limit.used()
        log.info("retention dropped %d turns and %d objects; %d bytes are in use", turns, objects, now)
        return GcResult(
            turns=turns,
            objects=objects,
            freed_bytes=max(0, used - now),
            disk_bytes=now,
            max_size=cap,
            large_file_bytes=self.shared.store.kept.large_bytes(),
        )

    def remove_stray_links(self) -> int:
        """Sweeps, and makes a copy in place of each hard link that a record still needs."""
        deleted, large = self.sweep(), self.shared.store.large
        large.adopt_links()
        large.give_back(NO_OWNER, ())
        large.copy_loans(owner=NO_OWNER)
        return deleted

    def begin_erasing(self) -> None:
        """Makes the next sweep leave no trace of what it deletes, even if that comes after a crash."""
        with trying_to("begin to forget"):
            self.shared.disk.replace_durably(self._erasing, b"")

    def sweep(self, must_go: Collection[Digest] = ()) -> int:
        """Deletes what no journal refers to, and gives the space back. Returns how many rows that was.

        Raises if content in `must_go` could not be deleted because a writer has reserved it.
        """
        store = self.shared.store
        self._must_go.update(map(bytes.fromhex, must_go))
        self.for_each(finish_dropping)
        with store.reservations.collecting() as is_reserved:
            live = self._named_content()
            deleted = delete_unless(store, live, is_reserved)
        if any(map(store.holds, self._must_go - live)):
            raise _not_erased_yet("the same content is being read from a file right now", "wait for that")
        self._must_go.clear()
        with trying_to("give space back"):
            if self.is_erasing:
                self._finish_erasing()
            else:
                store.database.shrink()
                store.database.empty_log(patience_s=1)
                self.for_each(lambda stored: stored.index.database.empty_log())
        return deleted

    def _named_content(self) -> set[bytes]:
        """Reads the journals again if one was moved meanwhile, since it may then have been missed."""
        named: set[bytes] = set()
        while True:
            moves = len(self.shared.moved_histories)
            self.for_each(
                lambda one: named.update(bytes.fromhex(each.name) for each in sound_references(one))
            )
            if moves == len(self.shared.moved_histories):
                return named

    def _drop_large_files(self, *, is_requested: bool) -> int:
        limit, store = self._limit, self.shared.store
        store.spare.drop(-limit.free_on_disk())
        if limit.needed() <= limit.cap * TIGHT and limit.free_on_disk() >= 0:
            return 0
        found = self.for_each(lambda stored: large_files_of(stored, self._time.now()))
        due, promised = in_order_of_dropping(found.values())
        excess = max(int(limit.needed() - limit.cap * TIGHT), -limit.free_on_disk())
        dropped = store.kept.drop_large(due, excess)
        # Only a lowered cap can put the store over it, and the user has then asked for this.
        excess = max(limit.used() - limit.cap, -limit.free_on_disk() if is_requested else 0)
        return dropped + store.kept.drop_large(promised, excess)

    def _usages(self) -> dict[Path, policy.Usage]:
        meter = UsageMeter(self.shared.store)
        usages = self.for_each(
            lambda stored: meter.measure(stored, self._time.now(), may_expire=_may_expire(stored))
        )
        self._limit.note_usage({directory: usage.total_bytes for directory, usage in usages.items()})
        return usages

    def _drop_discarded_worktrees(self) -> None:
        """Removes all record of tasks' old worktrees. Other unwatched workspaces keep their last tree."""
        days = self._limit.settings.current.retention.days
        too_old = self._time.now() - max(days * policy.DAY_S, policy.SPARED_S)

        def root_if_due(stored: StoredWorkspace) -> AbsolutePath | None:
            if stored.workspace or not self.shared.is_worktree(stored.name):
                return None
            journal = stored.journal
            ends = filter(None, map(journal.ends_at, journal.segments()))
            return stored.root if all(parse_time(last.header.at) < too_old for last in ends) else None

        for root in filter(None, self.for_each(root_if_due).values()):
            self._remove_if_gone(root)

    def _finish_erasing(self) -> None:
        # Empty the log first: while a reader holds it, each rewrite would add a copy of the whole store to
        # it.
        _empty_log(self.shared.store.database)
        self.shared.store.database.rewrite()
        _empty_log(self.shared.store.database)
        self.for_each(lambda stored: _empty_log(stored.index.database))
        self.shared.disk.remove(self._erasing)

    def _drop(self, cuts: dict[Path, int]) -> int:
        if cuts:
            self.for_each(lambda stored: sum(1 for _ in sound_references(stored)))  # Raises on damage.
        turns, over = 0, []
        for directory, through in cuts.items():
            self._pause()
            with self.open(directory) as stored:
                finish_dropping(stored)
                if through > stored.journal.start.seq:
                    is_over = _is_over(stored, through, self._time.now())
                    keep_tree = bool(stored.workspace) or not is_over
                    spared = turns_with_recent_copies(stored, self._time.now())
                    turns += drop_history(stored, through, "retention", keep_tree=keep_tree, spared=spared)
                    if is_over and (stored.workspace or stored.fell_asleep_gone):
                        over.append(stored.name)
        for root in over:
            self._remove_if_gone(root)
        return turns


def _expired_by_age(stored: StoredWorkspace, now: float) -> int:
    settings = stored.settings()
    if settings.error:
        log.warning("the history of %s is kept until its settings are fixed", stored.name)
    if settings.error or not _may_expire(stored):
        return 0
    return policy.expired_by_age(stored, settings.current.retention.days, now)


def _is_over(stored: StoredWorkspace, through: int, now: float) -> bool:
    """Whether the workspace's folder is gone, and all of its history is about to expire."""
    if through < stored.journal.head.seq or through > _expired_by_age(stored, now):
        return False
    if stored.workspace:
        is_gone = stored.workspace.captured.has_tree and stored.workspace.captured.tree.root is None
    else:
        # If the parent is missing or empty too, its volume may only be unmounted.
        parent = Path(stored.name).parent
        is_gone = not os.path.lexists(stored.name) and (stored.fell_asleep_gone or any(parent.glob("*")))
    return is_gone and not what_to_keep(stored, through, "retention").turns


def _may_expire(stored: StoredWorkspace) -> bool:
    """Not while a plan is unfinished: its records are needed to roll it back."""

    def has_no_unfinished_plan(_: object) -> bool:
        with stored.index.reading() as database:
            return unfinished_plan_seq(database) is None

    # A task's worktree keeps all its history, since that is the task's result.
    if stored.workspace and stored.shared.is_worktree(stored.name):
        return False
    return stored.root is not None and stored.write(has_no_unfinished_plan)


def _empty_log(database: Database) -> None:
    if not database.empty_log(_READER_PATIENCE_S):
        raise _not_erased_yet(
            f"a reader keeps the write-ahead log of {database.path} from being emptied",
            "close any program that has that file open",
        )


def _not_erased_yet(cause: str, remedy: str) -> TurnbackError:
    message = f"what was forgotten is not erased yet: {cause}"
    return TurnbackError(ErrorKind.NOT_READY, message, f"{remedy}; `turnback gc` then finishes the erasing")
