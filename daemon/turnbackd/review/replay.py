"""Replays the changes and reviews since some moment, to find what is left to review."""

import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from turnback.protocol.errors import TurnbackError
from turnback.protocol.history import AGENT_KINDS
from turnbackd.git.repository import Repository
from turnbackd.history.authorship import runs_git
from turnbackd.history.net import ReadContent
from turnbackd.history.path_patterns import is_cache_or_report
from turnbackd.history.queries import History, PastChange
from turnbackd.history.renames import find_renames
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_number
from turnbackd.losses.ordinary import is_by_product
from turnbackd.paths import WorkspacePath
from turnbackd.review.committed import Committed
from turnbackd.review.file import FileReview, Hunk, Mark, Version
from turnbackd.review.records import Reviewed, reviews_since, unpacked
from turnbackd.review.start import default_start
from turnbackd.storage.entries import File, Unprotected

_MOST_COUNTED = 3000
# How many records before a commit are searched for work that it left out.
_LOOK_BACK = 5000
_POPS_A_STASH = re.compile(r"\bstash\s+(?:pop|apply)\b")


class OpenHunk(NamedTuple):
    id: str
    file: Version
    hunk: Hunk
    # Those that it comes from, oldest first.
    changes: list[PastChange]

    @property
    def turns(self) -> list[int]:
        owners = (owner for past in self.changes for owner in past.owners)
        return sorted({owner.turn for owner in owners if owner.turn_kind in AGENT_KINDS})


class Unreviewed(NamedTuple):
    # By path and line.
    hunks: Sequence[OpenHunk]
    # Each path with unreviewed changes, folders too.
    files: Mapping[WorkspacePath, Version]
    # The agents' changes that were replayed, by `seq`.
    changes: Mapping[int, PastChange]
    kept: Set[Mark]


class Reviews:
    """Keeps the latest replay and goes on from it, since editors and `status` ask after each change."""

    def __init__(self, read: ReadContent, repository: Callable[[], Repository | None]) -> None:
        self._read, self._committed = read, Committed(repository, read)
        self._replay = _Replay(0, read, self._committed)
        self._lock = threading.Lock()

    def count(self, history: History) -> int | None:
        """Of the hunks in a default review. None if that would keep `status` waiting, or cannot be read."""
        since = default_start(history).seq
        if history.count_changes_since(since) <= _MOST_COUNTED:
            with suppress(TurnbackError):
                return len(self.unreviewed(history, since).hunks)
        return None

    def unreviewed(self, history: History, since: int) -> Unreviewed:
        with self._lock:
            # One that fails halfway is not kept.
            replay, self._replay = self._replay, _Replay(0, self._read, self._committed)
            if replay.since != since or not replay.catch_up(history):
                replay = _Replay(since, self._read, self._committed)
                replay.catch_up(history)
            self._replay = replay
            return replay.result


class _Step(NamedTuple):
    """A change, or both changes of a rename."""

    past: PastChange
    source: PastChange | None
    is_agents: bool
    is_redo: bool

    @property
    def seq(self) -> int:
        return min(self.past.seq, self.source.seq) if self.source else self.past.seq


class _Replay:
    def __init__(self, since: int, read: ReadContent, committed: Committed) -> None:
        self.since, self._committed = since, committed
        self.result = Unreviewed([], {}, {}, set())
        # Each version is read as one change's result, and again as what the next one found.
        self._read = lru_cache(maxsize=2)(read)
        self._as_of: object = None
        self._done: list[tuple[int, _Step | Reviewed]] = []
        self._files: dict[WorkspacePath, FileReview] = {}
        self._changes: dict[int, tuple[PastChange, FileReview]] = {}
        self._kept: set[Mark] = set()
        self._review_undos: set[int] = set()
        # These two spare asking git again. Both go by `seq`.
        self._left_out: set[int] | None = None
        self._brought_in: dict[int, bool] = {}
        # By the name that a review took from each.
        self._renamed_back: dict[WorkspacePath, FileReview] = {}
        self._renames = lru_cache(maxsize=1000)(self._find_renames)

    def catch_up(self, history: History) -> bool:
        """False if what was replayed has changed since, as when the user claims a change."""
        if self._as_of == (as_of := (history.last_seq(), history.whole_after())):
            return True
        reviews = reviews_since(history.database, self.since)
        self._review_undos = {turn_number(review.undo) for _, review in reviews if review.undo}
        events: list[tuple[int, _Step | Reviewed]] = [(step.seq, step) for step in self._steps(history)]
        # What a review took back is known exactly, where a diff of its writes would have to guess.
        events += [(history.turn(each.undo).seq if each.undo else seq, each) for seq, each in reviews]
        events.sort(key=lambda event: event[0])
        if events[: len(self._done)] != self._done:
            return False
        for _, event in events[len(self._done) :]:
            if isinstance(event, Reviewed):
                self._apply_review(event)
            else:
                self._apply_step(event)
        files = {path: file.now for path, file in sorted(self._files.items()) if not file.now.is_reviewed}
        changes = {seq: past for seq, (past, _) in self._changes.items()}
        hunks = [_open_hunk(file, hunk, changes) for file in files.values() for hunk in file.hunks()]
        self._as_of, self._done, self.result = (
            as_of,
            events,
            Unreviewed(hunks, files, changes, set(self._kept)),
        )
        return True

    def _steps(self, history: History) -> Iterator[_Step]:
        head, recorded = (
            self._committed.head(),
            self._uncommitted(history) + history.changes_since(self.since),
        )
        reviewable = (past for past in recorded if self._is_reviewable(past, head))
        # An undo counts through its own changes, so it need not start the replay over.
        changes = [past._replace(standing=Standing.LIVE) for past in reviewable]
        by_turn: dict[int, list[PastChange]] = defaultdict(list)
        for past in changes:
            by_turn[past.owners[-1].turn if past.owners else 0].append(past)
        redos = history.redos_since(self.since)
        for turn, own in by_turn.items():
            sources = {} if turn in self._review_undos else self._rename_sources(own)
            moved = {source.seq for source in sources.values()}
            for past in own:
                if past.seq not in moved:
                    yield _Step(past, sources.get(past.seq), self._is_agents(past, history), turn in redos)

    def _uncommitted(self, history: History) -> list[PastChange]:
        """If the review begins at a commit, the earlier changes that are not in it."""
        commit = history.commit_made_at(self.since)
        if not commit or self._left_out == set():
            return []
        first = min(self._left_out) - 1 if self._left_out else self.since - _LOOK_BACK
        earlier = history.changes_between(max(first, history.whole_after()), self.since)
        if self._left_out is None:
            reviewable = [past for past in earlier if self._is_reviewable(past, commit)]
            self._left_out = {past.seq for past in self._committed.left_out_of(commit, reviewable)}
        return [past for past in earlier if past.seq in self._left_out]

    def _is_reviewable(self, past: PastChange, commit: str | None) -> bool:
        change = past.change
        if isinstance(change.before, Unprotected) or isinstance(change.after, Unprotected):
            return False
        if not is_by_product(change.path, is_ignored=change.ignored):
            return True
        # A folder of sources may be called `coverage` or `target` too.
        may_be_source = not change.ignored and is_cache_or_report(change.path)
        return may_be_source and self._committed.is_among_sources(change.path, commit)

    def _is_agents(self, past: PastChange, history: History) -> bool:
        """What an agent's `git pull` or `git switch` brings in is other people's work."""
        owner = next((owner for owner in past.owners if owner.turn_kind in AGENT_KINDS), None)
        if owner is None or not runs_git(owner):
            return owner is not None
        if _POPS_A_STASH.search(owner.doing or "") and _returns_what_the_user_stashed(past, history):
            return False
        turn = history.turn(owner.turn)
        if not (turn.began.head and turn.ended and turn.ended.head and turn.ended.brought_in):
            return True
        if past.seq not in self._brought_in:
            self._brought_in[past.seq] = self._committed.was_brought_in(
                past, turn.began.head, turn.ended.head
            )
        return not self._brought_in[past.seq]

    def _rename_sources(self, changes: list[PastChange]) -> dict[int, PastChange]:
        """For each creation in one turn that is half of a rename, the other half."""
        first, last = ({past.change.path: past for past in each} for each in (reversed(changes), changes))
        gone = {
            path: old
            for path, past in last.items()
            if past.change.after is None and isinstance(old := past.change.before, File) and old.size
        }
        # The user may move a file over another. If an agent does, both files are to be reviewed.
        moved = set(gone.values())
        made = {
            path: new
            for path, past in first.items()
            if isinstance(new := past.change.after, File)
            and path not in gone
            and (past.change.before is None or (_is_users(past) and new in moved))
        }
        edited_at = {past.change.path: past.seq for past in changes if past is not last[past.change.path]}
        renames = self._renames(tuple(gone.items()), tuple(made.items())) if gone and made else {}
        return {
            first[new].seq: last[old]
            for new, old in renames.items()
            if edited_at.get(old, 0) < first[new].seq
        }

    def _find_renames(
        self, gone: Sequence[tuple[WorkspacePath, File]], made: Sequence[tuple[WorkspacePath, File]]
    ) -> dict[WorkspacePath, WorkspacePath]:
        return find_renames(dict(gone), dict(made), self._read)

    def _apply_step(self, step: _Step) -> None:
        past, source = step.past, step.source
        change, turn = past.change, past.owners[-1] if past.owners else None
        has_story = change.path in self._files and not self._files[change.path].now.is_reviewed
        if source and change.before is None and has_story:
            # The new name has a story of its own, which a rename would hide.
            self._apply_step(step._replace(past=source, source=None))
            source = None
        old = (source or past).change
        if step.is_redo and old.before is None and (renamed := self._renamed_back.pop(old.path, None)):
            # Too little of it may be the same for the redo to look like a rename.
            self._files.pop(renamed.now.path, None)
            self._files[old.path] = renamed
        file = self._files.pop(old.path, None) or FileReview(old.path, old.before, self._read)
        self._files[change.path] = file
        if not (turn and turn.turn in self._review_undos):
            # A held path changes unrecorded between two calls.
            file.change_by_user(-past.seq, old.path, old.before)
        if step.is_agents:
            self._changes[past.seq] = past, file
            file.change_by_agent(past.seq, change.path, change.after)
        else:
            is_undo = turn is not None and turn.turn_kind == "undo"
            file.change_by_user(past.seq, change.path, change.after, is_undo=is_undo, is_redo=step.is_redo)

    def _apply_review(self, review: Reviewed) -> None:
        by_file: dict[FileReview, set[Mark]] = defaultdict(set)
        for mark in unpacked(review.marks):
            if mark[0] in self._changes:
                by_file[self._changes[mark[0]][1]].add(mark)
        for file, marks in by_file.items():
            if review.undo:
                self._files.pop(path := file.now.path, None)
                file.take_back(marks)
                self._renamed_back |= {path: file} if file.now.path != path else {}
                self._files[file.now.path] = file
            else:
                file.keep(marks)
                self._kept |= marks


def _is_users(past: PastChange) -> bool:
    return all(owner.turn_kind == "outside" for owner in past.owners)


def _returns_what_the_user_stashed(past: PastChange, history: History) -> bool:
    earlier = (each for each in reversed(history.versions_of(past.change.path)) if each.seq < past.seq)
    return next((_is_users(each) for each in earlier if each.change.before == past.change.after), False)


def _open_hunk(file: Version, hunk: Hunk, changes: Mapping[int, PastChange]) -> OpenHunk:
    # The id stays the same when lines move, and changes when anyone edits the hunk.
    digest = hashlib.sha256(ascii(sorted(hunk.marks)).encode()).hexdigest()
    return OpenHunk(
        f"H{digest[:10]}", file, hunk, [changes[seq] for seq in sorted({mark[0] for mark in hunk.marks})]
    )
