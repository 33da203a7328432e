"""What became of a file's content, judged from its versions alone. Pure."""

import re
from collections import Counter
from collections.abc import Iterable

from turnbackd.losses.model import Fate
from turnbackd.storage.entries import LARGE, Directory, Entry, File, Kept, Reason, Symlink, Unprotected
from turnbackd.text.lines import differing_lines, is_text
from turnbackd.text.words import surviving_share

# With less than this share of its words left, a text was replaced rather than edited.
_EDITED_SHARE = 1 / 3
# A version, a date or a counter. Replacing it is how it is edited.
_STAMP = re.compile(rb"\s*\S{0,64}\d\S{0,64}\s*")
_MANY_LINES = 10
_MAGIC_BYTES = 4
_WAS_WORK = (*LARGE, Reason.UNSAVED, Reason.BUSY)


def held_work(entry: Entry | None) -> bool:
    if isinstance(entry, Unprotected):
        return entry.reason in _WAS_WORK
    return isinstance(entry, Symlink | Kept) or (isinstance(entry, File) and entry.size > 0)


def fate_by_size(before: Entry | None, after: Entry | None) -> Fate | None:
    """What can be told without reading either version."""
    if after is None or isinstance(after, Directory):
        return "deleted"
    if isinstance(after, Symlink):
        return None if isinstance(before, Symlink) else "overwrote"
    if isinstance(after, Unprotected) or isinstance(before, Symlink):
        return None
    size = before.size if isinstance(before, File | Kept) else None
    if after.size <= 1 and (size is None or size > 1):
        return "emptied"
    return None


def is_replaced(old: bytes, new: bytes) -> bool:
    if not is_text(old):
        # A database or an image that was updated keeps its format, and about its size.
        is_other_format = len(old) > _MAGIC_BYTES and old[:_MAGIC_BYTES] != new[:_MAGIC_BYTES]
        return is_other_format or 2 * len(new) < len(old)
    if _STAMP.fullmatch(old) and _STAMP.fullmatch(new):
        return False
    # Counting all the words of a long file would take longer than the rest of the hook.
    if 10 * sum(map(len, differing_lines(old, new)[1])) < len(old):
        return False
    return _is_cut_down(old, new) or surviving_share(old, new) < _EDITED_SHARE


def _is_cut_down(old: bytes, new: bytes) -> bool:
    """Whether half of its lines were removed, with none in their place but one that was cut short."""
    if 3 * len(new) > 2 * len(old):
        return False
    lost = lines_only_in(old, [new])
    return lost >= max(_MANY_LINES, _lines(old).total() // 2) and lines_only_in(new, [old]) <= 1


def lines_only_in(content: bytes, others: Iterable[bytes]) -> int:
    """How many of its lines none of the others has. Blank lines and indentation do not count."""
    lines = _lines(content)
    elsewhere = Counter[bytes]()
    for other in others:
        elsewhere |= _lines(other)
    return (lines - elsewhere).total()


def _lines(content: bytes) -> Counter[bytes]:
    return Counter(filter(None, map(bytes.strip, content.splitlines())))
