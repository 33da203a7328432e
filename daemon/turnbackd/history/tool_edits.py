"""Tells an edit tool's own change to a file from what a person saved in it meanwhile. Pure."""

from collections.abc import Sequence

from turnbackd.agents.events import Replacement
from turnbackd.text.words import adds_writing, words_in


def before_the_tool(old: bytes, new: bytes, edits: Sequence[Replacement], *, was_waiting: bool) -> bytes:
    """What the file held when the tool began, as far as its replacements show.

    That is `old` if all of the change is the tool's or a formatter's, and `new` if none of it is.
    """
    pairs = [(_encoded(each.old, old), _encoded(each.new, old), each.everywhere) for each in edits]
    expected = _applied(old, pairs)
    if expected is None or expected in (old, new):
        return old
    if _shows_no_trace(old, new, expected, pairs):
        return new
    earlier = _applied(new, [(after, before, everywhere) for before, after, everywhere in reversed(pairs)])
    if earlier is None or _applied(earlier, pairs) != new:
        return old
    # A formatter's hook may already have run. It can drop an unused import, but writes nothing of its own.
    is_a_persons = adds_writing(old, earlier) or (was_waiting and words_in(earlier) - words_in(old))
    return earlier if is_a_persons else old


def _encoded(text: str, content: bytes) -> bytes:
    """Tools give plain newlines, and keep the file's own."""
    encoded = text.encode(errors="replace")
    return encoded.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") if b"\r\n" in content else encoded


def _applied(content: bytes, pairs: Sequence[tuple[bytes, bytes, bool]]) -> bytes | None:
    for before, after, everywhere in pairs:
        if not before or before not in content:
            return None
        content = content.replace(before, after, -1 if everywhere else 1)
    return content


def _shows_no_trace(
    old: bytes, new: bytes, expected: bytes, pairs: Sequence[tuple[bytes, bytes, bool]]
) -> bool:
    if any(new.count(before) < old.count(before) for before, _, _ in pairs):
        return False
    if any(after and new.count(after) > old.count(after) for _, after, _ in pairs):
        return False
    # An insertion that was reformatted at once no longer matches, but its words are there.
    inserted = words_in(expected) - words_in(old)
    arrived = inserted & (words_in(new) - words_in(old))
    return not inserted or 2 * arrived.total() <= inserted.total()
