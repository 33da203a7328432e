"""What the rules are given: each path's change over a whole turn."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from turnbackd.storage.entries import Digest, Entry, File
from turnbackd.text.lines import is_text

# The content of a larger file is not looked at.
MAX_SCANNED_BYTES = 16 * 1024 * 1024


class Texts(NamedTuple):
    """Empty for a side that is missing, binary or too large."""

    old: str
    new: str


@dataclass(frozen=True)
class Edit:
    path: str
    before: Entry | None
    after: Entry | None
    ignored: bool = False
    # The file came from this path, which held `before`.
    moved_from: str | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def verb(self) -> str:
        return (
            "deletes"
            if self.after is None
            else "adds"
            if self.before is None or self.moved_from
            else "changes"
        )

    @property
    def content(self) -> str:
        """Differs whenever the edit's result does. It goes into a finding's fingerprint."""
        return repr(self.after)


ReadTexts = Callable[[Edit], Texts]


def text_of(entry: Entry | None, read: Callable[[Digest], bytes]) -> str:
    if not isinstance(entry, File) or entry.size > MAX_SCANNED_BYTES:
        return ""
    content = read(entry.sha256)
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n") if is_text(content) else ""


def join_moves(edits: Sequence[Edit]) -> list[Edit]:
    """Makes one edit of a deleted file and an added one with its content or, failing that, with its name."""
    gone = {edit.path: edit for edit in edits if isinstance(edit.before, File) and edit.after is None}
    joined = list(edits)
    for likeness in (_same_content, _same_name):
        candidates: dict[object, list[Edit]] = {}
        for edit in reversed(gone.values()):
            candidates.setdefault(likeness(edit, edit.before), []).append(edit)
        for at, edit in enumerate(joined):
            is_new = edit.before is None and isinstance(edit.after, File)
            if is_new and (sources := candidates.get(likeness(edit, edit.after))):
                source = gone.pop(sources.pop().path)
                joined[at] = replace(edit, before=source.before, moved_from=source.path)
    moved = {edit.moved_from for edit in joined}
    return [edit for edit in joined if edit.path not in moved]


def _same_content(_edit: Edit, entry: Entry | None) -> object:
    return entry.sha256 if isinstance(entry, File) else None


def _same_name(edit: Edit, _entry: Entry | None) -> object:
    return edit.name
