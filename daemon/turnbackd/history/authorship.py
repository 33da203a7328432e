"""Which turn wrote each line of a file, for `blame` and for evidence, from the histories of all worktrees.

A file's versions are replayed in the order in which they were seen. Switching, stashing, merging and undoing
write files too, but author nothing: a version or a line that returns keeps the turn that first wrote it.
"""

import itertools
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from turnbackd.git.commits import blob_id
from turnbackd.history.attribution import NAMING_KINDS, Owner
from turnbackd.history.net import ReadContent
from turnbackd.history.queries import History, PastChange
from turnbackd.history.renames import find_renames
from turnbackd.history.turn_queries import LARGEST_NUMBER
from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import Entry, File
from turnbackd.text.diff import hunks
from turnbackd.text.lines import differing_lines, is_text

LARGEST_FILE = 8 * 2**20
# This many files' replays stay in memory, if their versions have at most this many lines together.
KEPT_REPLAYS, _KEPT_LINES = 4, 2_000_000
# Shorter runs of lines, such as a brace, are often written twice by chance.
_SHORTEST_KNOWN_RUN = 12
_RUNS_GIT = re.compile(r"\b(?:git|gh|jj)\b")


class Checkout(NamedTuple):
    root: str
    history: History
    read: ReadContent
    # Paths and blob ids that git wrote there, and nobody typed. A deletion has an empty id.
    brought_in: Collection[tuple[str, str]] = ()


class Origin(NamedTuple):
    """A turn, and the root of the workspace that has it."""

    root: str
    turn: int


class Version(NamedTuple):
    # For each line. None where no turn is known to have written it.
    origins: list[Origin | None]
    # Of the version as a whole.
    origin: Origin | None = None


class _Text(NamedTuple):
    content: bytes
    version: Version


_NOTHING = _Text(b"", Version([]))


class _File:
    """All that has been seen of one path."""

    def __init__(self) -> None:
        # By the hash of their content.
        self.versions: dict[int, Version] = {}
        # The last that had content.
        self.latest = _NOTHING
        self.emptied_by: Origin | None = None
        self.changed_by: Origin | None = None
        self.writers: dict[bytes, Origin | None] = {}
        self.removers: dict[bytes, Origin] = {}

    def text_of(self, content: bytes | None) -> _Text:
        """No recorded change may have led to it, as with a file that was committed in part."""
        if not content:
            return _NOTHING
        if (key := _key(content)) not in self.versions:
            self.versions[key] = self.edited(self.latest, content, None, may_restore=True)
        return _Text(content, self.versions[key])

    def edited(self, old: _Text, content: bytes, origin: Origin | None, *, may_restore: bool) -> Version:
        start, old_lines, new_lines = differing_lines(lines_of(old.content), lines_of(content))
        before = old.version.origins
        changed, origins, at = hunks(old_lines, new_lines), before[:start], start
        for old_start, old_end, new_start, new_end in changed:
            origins += before[at : start + old_start]
            at = start + old_end
            for is_known, group in itertools.groupby(new_lines[new_start:new_end], self.writers.__contains__):
                run = list(group)
                if is_known and self._returns(run, origin, may_restore=may_restore):
                    origins += map(self.writers.__getitem__, run)
                else:
                    origins += [origin] * len(run)
        origins += before[at:]
        for old_start, old_end, new_start, new_end in changed:
            for line, writer in zip(
                old_lines[old_start:old_end], before[start + old_start : start + old_end], strict=True
            ):
                self.writers[line] = writer
                if origin and not (may_restore and line in self.removers):
                    self.removers[line] = origin
            added = zip(
                new_lines[new_start:new_end], origins[start + new_start : start + new_end], strict=True
            )
            self.writers.update(pair for pair in added if pair[1])
        return Version(origins, origin)

    def _returns(self, run: list[bytes], origin: Origin | None, *, may_restore: bool) -> bool:
        """Whether lines that the file has had are being put back, rather than written anew."""
        length = sum(len(line.strip()) for line in run)
        if origin is None:
            return length > 0
        return may_restore and length >= _SHORTEST_KNOWN_RUN


class Authorship:
    def __init__(self, renames: Mapping[str, str] = {}) -> None:
        """`renames` gives the old path of new ones. Those that a turn made are found in any case."""
        self._renames = dict(renames)
        self._files: dict[str, _File] = defaultdict(_File)
        self.replayed: list[tuple[int, object]] = []

    def catch_up(self, checkouts: Sequence[Checkout], paths: Collection[str]) -> None:
        """Replays the changes that are new. It starts over if an earlier one has gone or has new owners."""
        wanted = {*paths, *self._renames.values()}
        edits = [(checkout, *edit) for checkout in checkouts for edit in self._changes(checkout, wanted)]
        if len(checkouts) > 1:
            times = [time for checkout in checkouts for time in _times(checkout, edits)]
            edits = [edit for _, edit in sorted(zip(times, edits, strict=True), key=lambda pair: pair[0])]
        done, self.replayed = self.replayed, [(past.seq, (past.owners, source)) for _, past, source in edits]
        if self.replayed[: len(done)] != done:
            self._files, done = defaultdict(_File), []
        for edit in edits[len(done) :]:
            self._replay(*edit)

    def version(self, path: str, content: bytes | None) -> Version:
        return self._files[path].text_of(content).version

    def removers(self, path: str) -> dict[bytes, Origin]:
        """Who removed each line that the file, or the one that it was renamed from, has had."""
        return self._files[self._renames.get(path, path)].removers | self._files[path].removers

    def changed_by(self, path: str) -> Origin | None:
        return self._files[path].changed_by

    def _changes(self, checkout: Checkout, paths: set[str]) -> list[tuple[PastChange, PastChange | None]]:
        """The changes to these paths and to files that were moved there, each with its rename's source."""
        found, source_of = [], RenameSources(checkout.history, checkout.read)
        waiting, paths = sorted(paths), set(paths)
        for path in waiting:
            for past in checkout.history.versions_of(WorkspacePath(path)):
                after = past.change.after
                source = (
                    source_of(past, after) if past.change.before is None and isinstance(after, File) else None
                )
                found.append((past, source))
                if source:
                    self._renames.setdefault(path, old_path := source.change.path)
                    waiting += {old_path} - paths
                    paths.add(old_path)
        return sorted(found, key=lambda pair: pair[0].seq)

    def _replay(self, checkout: Checkout, past: PastChange, source: PastChange | None) -> None:
        change, file = past.change, self._files[past.change.path]
        before, after = _content(checkout.read, change.before), _content(checkout.read, change.after)
        origin, may_restore = _origin_of(checkout, past, after)
        if source:
            old = self._files[source.change.path].text_of(_content(checkout.read, source.change.before))
        elif not before and origin and file.emptied_by == origin:
            old = file.latest  # To delete a file and write it again is one edit.
        elif before is None and change.path in self._renames:
            old = self._files[self._renames[change.path]].latest
        else:
            old = file.text_of(before)
        known = file.versions.get(_key(after)) if after else None
        if origin and not (may_restore and known and before != after):
            file.changed_by = origin
        if not (known and (may_restore or before == after)):
            known = file.edited(old, after or b"", origin, may_restore=may_restore)
        if after:
            file.versions[_key(after)] = known
        file.latest, file.emptied_by = (_Text(after, known), None) if after else (old, origin)


class RenameSources:
    """Given a file's creation, finds the deletion in the same turn of the file that it was renamed from."""

    def __init__(self, history: History, read: ReadContent) -> None:
        self._deletions_of = lru_cache(maxsize=64)(history.deletions_of)
        self._read = read

    def __call__(self, creation: PastChange, new: File) -> PastChange | None:
        if not (creation.owners and new.size):
            return None
        gone = {past.change.path: past for past in self._deletions_of(creation.owners[-1].turn)}
        gone.pop(creation.change.path, None)
        files = {path: old for path, past in gone.items() if isinstance(old := past.change.before, File)}
        sources = find_renames(files, {creation.change.path: new}, self._read).values()
        return next((gone[path] for path in sources), None)


def former_names(
    history: History, read: ReadContent, path: WorkspacePath
) -> Iterator[tuple[WorkspacePath, int]]:
    """Each name that the file has had, the latest first, with the turn that renamed it."""
    source_of, until = RenameSources(history, read), LARGEST_NUMBER
    while creations := [
        past for past in history.versions_of(path) if past.change.before is None and past.seq < until
    ]:
        made = creations[-1].change.after
        if not (isinstance(made, File) and (source := source_of(creations[-1], made))):
            return
        path, until = source.change.path, min(source.seq, creations[-1].seq)
        yield path, creations[-1].owners[-1].turn


class RecentBlames:
    """Keeps the replays of the files last asked about, since an editor asks at each hover and each edit."""

    def __init__(self) -> None:
        # By path, oldest first: the replay, and how the history stood then.
        self._kept: dict[WorkspacePath, tuple[Authorship, object]] = {}
        self._lock = threading.Lock()

    def of(self, history: History, read: ReadContent, path: WorkspacePath, entry: File) -> list[int | None]:
        with self._lock:
            authorship, as_of = self._kept.pop(path, (Authorship(), None))
        if as_of != (now := (history.last_seq(), history.whole_after())):
            # Each version is read as one change's result, and again as what the next one found.
            authorship.catch_up([Checkout("", history, lru_cache(maxsize=2)(read))], [path])
        origins = authorship.version(path, read(entry.sha256)).origins
        if len(authorship.replayed) * len(origins) <= _KEPT_LINES:
            with self._lock:
                self._kept = dict([*self._kept.items(), (path, (authorship, now))][-KEPT_REPLAYS:])
        return [origin.turn if origin else None for origin in origins]


def lines_of(content: bytes | None) -> bytes:
    """The part that has lines. CRLF becomes LF, since git may store LF where the worktree has CRLF."""
    return _with_lf(content) if content and len(content) <= LARGEST_FILE and is_text(content) else b""


def _with_lf(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n") if b"\r" in content else content


def _key(content: bytes) -> int:
    return hash(_with_lf(content))


def _content(read: ReadContent, entry: Entry | None) -> bytes | None:
    return read(entry.sha256) if isinstance(entry, File) and entry.size <= LARGEST_FILE else None


def runs_git(owner: Owner) -> bool:
    return owner.call_kind not in NAMING_KINDS and bool(_RUNS_GIT.search(owner.doing or ""))


def _origin_of(checkout: Checkout, past: PastChange, after: bytes | None) -> tuple[Origin | None, bool]:
    """Who made the change, and whether it may be putting back what was there, as git and undo do."""
    owner = past.owners[-1] if past.owners else None
    if owner is None or owner.turn_kind == "undo":
        return None, True
    if owner.turn_kind in ("agent", "run") and not runs_git(owner):
        return Origin(checkout.root, owner.turn), False
    path, brought_in = past.change.path, checkout.brought_in
    if brought_in and any((path, blob) in brought_in for blob in blob_ids(after)):
        return None, True
    return Origin(checkout.root, owner.turn), True


def blob_ids(content: bytes | None) -> list[str]:
    if content is None:
        return [""]
    return [blob_id(each, name) for each in {content, _with_lf(content)} for name in ("sha1", "sha256")]


def _times(checkout: Checkout, edits: Sequence[tuple[Checkout, PastChange, object]]) -> Iterator[str]:
    """When each of this checkout's changes was made: at the start of its call, or else of its turn."""
    history, time, starts = checkout.history, "", dict[int, str]()
    for past in (past for each, past, _ in edits if each is checkout):
        if past.owners and starts.keys().isdisjoint(past.change.open):
            turn = history.turn(past.owners[-1].turn)
            starts[turn.seq] = turn.began_at
            starts |= {call.seq: call.began_at for call in history.calls(turn.number)}
        time = max([time, *(starts.get(seq, "") for seq in past.change.open)])
        yield time
