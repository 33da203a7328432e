"""Which turn wrote each line of a file: its versions are replayed from the first that is on record."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from turnbackd.history.net import ReadContent
from turnbackd.history.queries import History, PastChange
from turnbackd.history.renames import find_renames
from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import Digest, Entry, File
from turnbackd.text.diff import hunks
from turnbackd.text.lines import is_text, split_lines

LARGEST_FILE = 8 * 2**20
_FOLLOWED_RENAMES = 100


class Version(NamedTuple):
    lines: list[bytes]
    # For each line its turn's number, or None if it is older than the history.
    turns: list[int | None]


_NOTHING = Version([], [])


class LatestBlame:
    """Caches the latest answer until anything is recorded, since an editor asks again at each hover."""

    def __init__(self) -> None:
        self._kept: tuple[object, list[int | None]] = (None, [])

    def of(self, history: History, read: ReadContent, path: WorkspacePath, entry: File) -> list[int | None]:
        question, (asked, turns) = (history.last_seq(), history.whole_after(), path, entry), self._kept
        if asked != question:
            turns = Blame(history, read).of(path, entry).turns
            self._kept = (question, turns)
        return turns


class Blame:
    def __init__(self, history: History, read: ReadContent) -> None:
        self._history = history
        self._read = read
        # What an undo may bring back: whole versions, and single lines that were removed.
        self._turns_of_version: dict[Digest, list[int | None]] = {}
        self._turns_of_removed: dict[bytes, list[int | None]] = defaultdict(list)
        self._renames = 0

    def of(self, path: WorkspacePath, entry: Entry | None, before_seq: int | None = None) -> Version:
        """`entry` is what `path` holds now, or held just before that `seq`."""
        version: Version = _NOTHING
        held: Entry | None = None
        for past in _one_for_each_turn(self._history.versions_of(path, before_seq)):
            before, after = past.change.before, past.change.after
            if before != held:  # The first change, or the first after a gap in the history.
                version = self._edited(version, before, None)
            version, held = self._after(past, version), after
        return version if held == entry else self._edited(version, entry, None)

    def _after(self, past: PastChange, version: Version) -> Version:
        before, after = past.change.before, past.change.after
        owner = past.owners[-1] if past.owners else None
        is_undo = owner is None or owner.turn_kind == "undo"
        known = self._turns_of_version.get(after.sha256) if isinstance(after, File) else None
        if known is not None and is_undo:
            return Version(self._lines(after), known)
        if before is None and isinstance(after, File) and (source := self.source_of(past, after)):
            self._renames += 1
            version = self.of(source.change.path, source.change.before, min(source.seq, past.seq))
        return self._edited(version, after, _turn_of(past), brings_back=is_undo)

    def _edited(
        self, old: Version, entry: Entry | None, turn: int | None, *, brings_back: bool = False
    ) -> Version:
        lines, turns, at = self._lines(entry), list[int | None](), 0
        changed = hunks(old.lines, lines)
        for old_start, old_end, new_start, new_end in changed:
            turns += old.turns[at:old_start]
            if brings_back:
                removed = [self._turns_of_removed[line] for line in lines[new_start:new_end]]
                turns += [each.pop() if each else turn for each in removed]
            else:
                turns += [turn] * (new_end - new_start)
            at = old_end
        turns += old.turns[at:]
        for hunk in reversed(changed):
            for at in reversed(range(hunk.old_start, hunk.old_end)):
                self._turns_of_removed[old.lines[at]].append(old.turns[at])
        if isinstance(entry, File):
            self._turns_of_version[entry.sha256] = turns
        return Version(lines, turns)

    def source_of(self, creation: PastChange, new: File) -> PastChange | None:
        """The deletion, in the same turn, of the file that this one was renamed from."""
        if not creation.owners or self._renames >= _FOLLOWED_RENAMES or not new.size:
            return None
        gone = {
            past.change.path: past
            for past in self._history.deletions_of(creation.owners[-1].turn)
            if past.change.path != creation.change.path
        }
        files = {path: old for path, past in gone.items() if isinstance(old := past.change.before, File)}
        sources = find_renames(files, {creation.change.path: new}, self._read).values()
        return next((gone[path] for path in sources), None)

    def _lines(self, entry: Entry | None) -> list[bytes]:
        content = self._read(entry.sha256) if isinstance(entry, File) and entry.size <= LARGEST_FILE else b""
        return split_lines(content) if is_text(content) else []


def _one_for_each_turn(changes: list[PastChange]) -> list[PastChange]:
    """Joins each turn's changes, so that deleting a file and writing it again counts as one edit."""
    joined: list[PastChange] = []
    for past in changes:
        last = joined[-1] if joined else None
        if last and _turn_of(last) == _turn_of(past) and last.change.after == past.change.before:
            joined[-1] = last._replace(change=replace(last.change, after=past.change.after))
        else:
            joined.append(past)
    return joined


def _turn_of(past: PastChange) -> int | None:
    return past.owners[-1].turn if past.owners else None
