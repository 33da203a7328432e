"""Which later edit is in the way of taking a file back, and on which lines. Pure."""

from collections.abc import Sequence

from turnbackd.history.net import Stretch, net_changes
from turnbackd.history.queries import PastChange
from turnbackd.storage.entries import Entry, File
from turnbackd.text.diff import Hunk, hunks
from turnbackd.text.lines import is_text, split_lines
from turnbackd.text.merge import merge
from turnbackd.undo.plan.hunks import with_hunks
from turnbackd.undo.plan.reversal import MAX_MERGE_BYTES, Conflict, Contents, Impossible, reverse

# A limit, since each try takes a merge.
_TRIED = 200


def blocked_part(own: Sequence[PastChange], now: Entry | None, contents: Contents) -> Sequence[PastChange]:
    """`own` from the latest change on that cannot be taken back. A session's other turns may be fine."""
    starts = reversed(range(max(len(own) - _TRIED, 0), len(own)))
    return next((own[start:] for start in starts if _first_conflict(own[start:], now, contents)), own)


def clashing_change(
    own: Sequence[PastChange], later: Sequence[PastChange], contents: Contents
) -> PastChange | None:
    """The latest of `later` before which `own` could still be taken back. Both are oldest first."""
    for past in reversed(later[-_TRIED:]):
        if not _first_conflict([each for each in own if each.seq < past.seq], past.change.before, contents):
            return past
    return None


def clashing_lines(
    own: Sequence[PastChange], now: Entry | None, contents: Contents
) -> tuple[bytes, bytes, list[Hunk]]:
    """The text as `own` left it, the text after the later edits, and the hunks between them that clash."""
    conflict = _first_conflict(own, now, contents)
    entries = [*conflict[0], conflict[1]] if conflict else []
    texts = [
        contents.read(each.sha256)
        for each in entries
        if isinstance(each, File) and each.size <= MAX_MERGE_BYTES
    ]
    if len(texts) < 3 or not all(map(is_text, texts)):
        return b"", b"", []
    before, after, current = texts
    edits = hunks(split_lines(after), split_lines(current))[:_TRIED]
    return (
        after,
        current,
        [hunk for hunk in edits if merge(after, with_hunks(after, current, [hunk]), before) is None],
    )


def _first_conflict(
    own: Sequence[PastChange], entry: Entry | None, contents: Contents
) -> tuple[Stretch, Entry | None] | None:
    for stretch in (stretch for net in net_changes(own) for stretch in reversed(net.stretches)):
        result = reverse(stretch, entry, contents)
        if isinstance(result, Conflict | Impossible):
            return stretch, entry
        entry = result
    return None
