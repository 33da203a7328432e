"""One file's unreviewed changes, as its history is replayed. Pure."""

import hashlib
from collections.abc import Iterator, Set
from typing import Literal, NamedTuple

from turnback.protocol.review import HunkKind
from turnbackd.history.net import ReadContent
from turnbackd.paths import WorkspacePath
from turnbackd.review import lines as by_line
from turnbackd.review.lines import Line, Lines, SetAside
from turnbackd.storage.entries import Digest, Directory, Entry, File
from turnbackd.text.lines import is_text, split_lines

# A larger file is reviewed whole.
LARGEST_TEXT = 4 * 2**20
_REMEMBERED_VERSIONS = 4

Part = Literal["line", "entry", "name"]
# Names the smallest piece of a change for good: its `seq`, the part, and for a line its `Line.number`.
Mark = tuple[int, Part, int]


class FormerEntry(NamedTuple):
    """What the path held before agents made or deleted it, or changed its mode or what has no lines."""

    entry: Entry | None
    is_text: bool
    seqs: tuple[int, ...] = ()


class FormerName(NamedTuple):
    path: WorkspacePath
    seqs: tuple[int, ...] = ()


class Hunk(NamedTuple):
    kind: HunkKind
    marks: frozenset[Mark]
    # In `Version.lines`.
    span: range = range(0)


class Version(NamedTuple):
    path: WorkspacePath
    entry: Entry | None
    # These two mean something only while there is anything to review. What is not text has no lines.
    is_text: bool = False
    lines: Lines = ()
    former_entry: FormerEntry | None = None
    former_name: FormerName | None = None

    @property
    def is_reviewed(self) -> bool:
        return not (self.former_entry or self.former_name or any(line.seq for line in self.lines))

    def hunks(self) -> Iterator[Hunk]:
        if self.former_name:
            yield Hunk("renamed", frozenset((seq, "name", 0) for seq in self.former_name.seqs))
        if former := self.former_entry:
            marks = frozenset[Mark]((seq, "entry", 0) for seq in former.seqs)
            if not (former.is_text and self.is_text):
                kind: HunkKind = "added" if not former.entry else "replaced" if self.entry else "deleted"
                if not all(isinstance(entry, Directory | None) for entry in (former.entry, self.entry)):
                    yield Hunk(kind, marks | _marks_of(self.lines), range(len(self.lines)))
                return
            yield Hunk("mode", marks)
        for run in by_line.runs(self.lines):
            yield Hunk("edited", _marks_of(self.lines[run.start : run.stop]), run)

    def keeping(self, marks: Set[Mark]) -> "Version":
        return self._replace(
            lines=by_line.kept(self.lines, lambda line: _mark_of(line) in marks),
            former_entry=None if _is_chosen(self.former_entry, "entry", marks) else self.former_entry,
            former_name=None if _is_chosen(self.former_name, "name", marks) else self.former_name,
        )

    def taking_back(self, marks: Set[Mark]) -> "Version":
        """If the result `is_text`, its content may not be stored yet."""
        lines = by_line.taken_back(self.lines, lambda line: _mark_of(line) in marks)
        result = self._replace(lines=lines)
        if self.former_name and _is_chosen(self.former_name, "name", marks):
            result = result._replace(path=self.former_name.path, former_name=None)
        if (former := self.former_entry) and _is_chosen(former, "entry", marks):
            result = result._replace(entry=former.entry, is_text=former.is_text, former_entry=None)
        if result.is_text and isinstance(result.entry, File):
            content = by_line.text_of(lines)
            name = Digest(hashlib.sha256(content).hexdigest())
            return result._replace(entry=File(name, len(content), result.entry.mode))
        return result


class FileReview:
    def __init__(self, path: WorkspacePath, entry: Entry | None, read: ReadContent) -> None:
        self.now = Version(path, entry)
        self._read = read
        self._kept: set[Mark] = set()
        self._aside: SetAside = {}
        # Versions that were left unreviewed, as by `git stash`, and whether an undo left them.
        self._left: dict[tuple[WorkspacePath, Entry | None], tuple[Version, bool]] = {}

    def change_by_agent(self, seq: int, path: WorkspacePath, entry: Entry | None) -> None:
        old = self.now
        if old.is_reviewed:
            text = self._text(old.entry)
            old = Version(old.path, old.entry, text is not None, [*map(Line, split_lines(text or b""))])
        text, name = self._text(entry), old.former_name
        former = old.former_entry or FormerEntry(old.entry, old.is_text)
        if not _is_edit_of_lines(old.entry, entry, are_texts=old.is_text and text is not None):
            former = former._replace(seqs=(*former.seqs, seq))
        is_as_before = _is_edit_of_lines(former.entry, entry, are_texts=former.is_text and text is not None)
        if path != old.path:
            name = FormerName(name.path, (*name.seqs, seq)) if name else FormerName(old.path, (seq,))
        self.now = Version(
            path,
            entry,
            text is not None,
            by_line.edited_by_agent(old.lines, split_lines(text or b""), seq),
            None if is_as_before else former,
            name if name and name.path != path else None,
        )

    def change_by_user(
        self,
        seq: int,
        path: WorkspacePath,
        entry: Entry | None,
        *,
        is_undo: bool = False,
        is_redo: bool = False,
    ) -> None:
        """Also one by git, a check or an undo. None of it needs review, unless it brings back what did."""
        old = self.now
        if (path, entry) == (old.path, old.entry):
            return
        earlier, was_undone = self._left.pop((path, entry), (None, False))
        self._remember(is_undo)
        if earlier and (is_undo or not was_undone):
            self.now = earlier.keeping(self._kept)
        elif entry == old.entry:
            self.now = old._replace(path=path, former_name=None)
        elif isinstance(entry, File) and path == old.path and _with_mode(old.entry, entry.mode) == entry:
            self.now = _after_chmod(old, entry)
        elif (old.is_reviewed and not (is_redo and self._aside)) or (text := self._text(entry)) is None:
            self.now = Version(path, entry)
        else:
            before = [*map(Line, split_lines(self._text(old.entry) or b""))] if old.is_reviewed else old.lines
            lines = by_line.edited_by_user(before, split_lines(text), seq, self._aside, is_redo=is_redo)
            former, stands = old.former_entry, _is_edit_of_lines(old.entry, entry, are_texts=old.is_text)
            # A new file that has lines of the user's is theirs too.
            if former and not (stands and (former.is_text or all(line.seq for line in lines))):
                former = None
            name = old.former_name if path == old.path else None
            self.now = Version(path, entry, True, lines, former, name).keeping(self._kept)

    def keep(self, marks: Set[Mark]) -> None:
        self._kept |= marks
        self.now = self.now.keeping(marks)

    def take_back(self, marks: Set[Mark]) -> None:
        self._remember(is_undo=True)
        self._aside |= {
            (line.text, line.is_removed): line for line in self.now.lines if _mark_of(line) in marks
        }
        self.now = self.now.taking_back(marks)

    def _remember(self, is_undo: bool) -> None:
        if not self.now.is_reviewed:
            self._left[self.now.path, self.now.entry] = self.now, is_undo
            self._left = dict([*self._left.items()][-_REMEMBERED_VERSIONS:])

    def _text(self, entry: Entry | None) -> bytes | None:
        if (
            isinstance(entry, File)
            and entry.size <= LARGEST_TEXT
            and is_text(content := self._read(entry.sha256))
        ):
            return content
        return None


def _is_edit_of_lines(old: Entry | None, new: Entry | None, *, are_texts: bool) -> bool:
    """Whether nothing differs but lines."""
    return old == new or (
        are_texts and isinstance(old, File) and isinstance(new, File) and old.mode == new.mode
    )


def _with_mode(entry: Entry | None, mode: int) -> Entry | None:
    return File(entry.sha256, entry.size, mode) if isinstance(entry, File) else entry


def _after_chmod(old: Version, entry: File) -> Version:
    """The mode is the user's now, whatever becomes of the content."""
    former = old.former_entry
    if former and not (former.is_text and old.is_text):
        former = former._replace(entry=_with_mode(former.entry, entry.mode))
        return old._replace(entry=entry, former_entry=None if former.entry == entry else former)
    return old._replace(entry=entry, former_entry=None)


def _mark_of(line: Line) -> Mark:
    return line.seq, "line", line.number


def _marks_of(lines: Lines) -> frozenset[Mark]:
    return frozenset(_mark_of(line) for line in lines if line.seq)


def _is_chosen(former: FormerEntry | FormerName | None, part: Part, marks: Set[Mark]) -> bool:
    return former is not None and all((seq, part, 0) in marks for seq in former.seqs)
