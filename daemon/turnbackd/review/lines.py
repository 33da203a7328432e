"""A text with its unreviewed changes: the lines that agents added, and those that they removed. Pure."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from turnbackd.text.diff import hunks


class Line(NamedTuple):
    text: bytes
    # The change that added or removed it. 0 for a line that needs no review.
    seq: int = 0
    # Its number in the version that this change wrote, or for a removed line, minus its number before.
    number: int = 0

    @property
    def is_removed(self) -> bool:
        return self.number < 0


Lines = Sequence[Line]
# Unreviewed lines whose change someone has reversed, by text and `is_removed`. They may yet return.
SetAside = dict[tuple[bytes, bool], Line]


def runs(lines: Lines) -> Iterator[range]:
    """Each stretch of unreviewed lines."""
    unreviewed = [at for at, line in enumerate(lines) if line.seq]
    for _, pairs in itertools.groupby(enumerate(unreviewed), lambda pair: pair[1] - pair[0]):
        places = [at for _, at in pairs]
        yield range(places[0], places[-1] + 1)


def kept(lines: Lines, is_chosen: Callable[[Line], bool]) -> list[Line]:
    """The chosen changes stand, and need no more review."""
    return [
        Line(line.text) if line.seq and is_chosen(line) else line
        for line in lines
        if not (line.is_removed and is_chosen(line))
    ]


def taken_back(lines: Lines, is_chosen: Callable[[Line], bool]) -> list[Line]:
    left = [
        Line(line.text) if line.seq and is_chosen(line) else line
        for line in lines
        if not (line.number > 0 and is_chosen(line))
    ]
    # What used to be the last line may have no newline, and now have others after it.
    last = max((at for at, line in enumerate(left) if not line.is_removed), default=0)
    ending = b"\r\n" if _endings([line.text for line in lines if not line.is_removed]) == {b"\r\n"} else b"\n"
    return [
        line
        if at >= last or line.is_removed or line.text.endswith(b"\n")
        else line._replace(text=line.text + ending)
        for at, line in enumerate(left)
    ]


def text_of(lines: Lines) -> bytes:
    return b"".join(line.text for line in lines if not line.is_removed)


def edited_by_agent(lines: Lines, new: Sequence[bytes], seq: int) -> list[Line]:
    return _cancelled(_edited(lines, new, seq).lines, seq)


def edited_by_user(
    lines: Lines, new: Sequence[bytes], seq: int, aside: SetAside, *, is_redo: bool
) -> list[Line]:
    """The edit itself needs no review. Where it rewrites an agent's line, the user has taken that over."""
    edit = _edited(_respaced(lines, new), new, seq)
    result = _cancelled(edit.lines, seq)
    moved = {(line.text, False): line for line in edit.dropped}
    returning = aside if is_redo else moved
    for at, line in _returning(result, seq, returning, one_by_one=is_redo):
        result[at] = line
    result = kept(result, lambda line: line.seq == seq or line in edit.taken_over)
    for line in {line for line in lines if line.seq}.difference(result):
        aside[line.text, line.is_removed] = line
    return result


def _respaced(lines: Lines, new: Sequence[bytes]) -> list[Line]:
    """Gives lines their new spacing and endings, where no more has changed. A formatter reviews nothing."""
    result, places = list(lines), [at for at, line in enumerate(lines) if not line.is_removed]
    for hunk in hunks([lines[at].text for at in places], new):
        replaced, written = places[hunk.old_start : hunk.old_end], new[hunk.new_start : hunk.new_end]
        for old_at, new_at in _alike([lines[at].text for at in replaced], written):
            result[replaced[old_at]] = lines[replaced[old_at]]._replace(text=written[new_at])
    was, now = _endings([lines[at].text for at in places]), _endings(new)
    if len(was) == len(now) == 1 and was != now:
        # The whole file was converted, so what is taken back must be too.
        (old_ending,), (ending,) = was, now
        return [
            line._replace(text=line.text.replace(old_ending, ending))
            if line.is_removed and _endings([line.text]) == was
            else line
            for line in result
        ]
    return result


def _alike(old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """The places of the lines that differ in white space at most."""
    old_at = new_at = 0
    for hunk in hunks([*map(_unspaced, old)], [*map(_unspaced, new)]):
        yield from zip(range(old_at, hunk.old_start), itertools.count(new_at))
        old_at, new_at = hunk.old_end, hunk.new_end
    yield from zip(range(old_at, len(old)), itertools.count(new_at))


def _unspaced(text: bytes) -> bytes:
    return b"".join(text.split()) + b"\n"


def _endings(texts: Sequence[bytes]) -> set[bytes]:
    return {b"\r\n" if text.endswith(b"\r\n") else b"\n" for text in texts if text.endswith(b"\n")}


class _Edit(NamedTuple):
    lines: list[Line]
    # Unreviewed additions that the edit deleted or rewrote.
    dropped: list[Line]
    # The removed lines that the rewritten ones had replaced.
    taken_over: set[Line]


def _edited(lines: Lines, new: Sequence[bytes], seq: int) -> _Edit:
    """Each added line comes right after the one that it replaces, so that the two stay together."""
    places = [at for at, line in enumerate(lines) if line.number >= 0]
    edit, done = _Edit([], [], set()), 0
    for hunk in hunks([lines[at].text for at in places], new):
        added = [Line(new[at], seq, at + 1) for at in reversed(range(hunk.new_start, hunk.new_end))]
        start = places[hunk.old_start - 1] + 1 if hunk.old_start else 0
        edit.lines.extend(lines[done:start])
        done = start
        for number in range(hunk.old_start, hunk.old_end):
            *removed_earlier, line = lines[done : places[number] + 1]
            edit.lines.extend(removed_earlier)
            if not line.seq:
                edit.lines.append(Line(line.text, seq, -number - 1))
            else:
                edit.dropped.append(line)
                # To delete a line that an agent has only respaced is to delete the original.
                edit.taken_over.update(
                    old
                    for old in removed_earlier[-1:]
                    if added or _unspaced(old.text) == _unspaced(line.text)
                )
            edit.lines.extend([added.pop()] if added else [])
            done = places[number] + 1
        edit.lines.extend(reversed(added))
    edit.lines.extend(lines[done:])
    return edit


def _cancelled(lines: list[Line], seq: int) -> list[Line]:
    """A line that was removed and is added again at the same place has not changed."""
    for run in reversed([*runs(lines)]):
        part = lines[run.start : run.stop]
        old, new = [line for line in part if line.is_removed], [line for line in part if not line.is_removed]
        if any(line.seq == seq for line in part) and {line.text for line in old} & {
            line.text for line in new
        }:
            lines[run.start : run.stop] = _net(old, new, {line: at for at, line in enumerate(part)})
    return lines


def _net(old: list[Line], new: list[Line], order: dict[Line, int]) -> Iterator[Line]:
    done = 0
    for hunk in hunks([line.text for line in old], [line.text for line in new]):
        yield from (Line(line.text) for line in new[done : hunk.new_start])
        changed = old[hunk.old_start : hunk.old_end] + new[hunk.new_start : hunk.new_end]
        yield from sorted(changed, key=order.__getitem__)
        done = hunk.new_end
    yield from (Line(line.text) for line in new[done:])


def _returning(lines: Lines, seq: int, aside: SetAside, *, one_by_one: bool) -> list[tuple[int, Line]]:
    """Where this change puts unreviewed lines back. A `}` that the user types among others is theirs."""
    found = []
    for is_edited, group in itertools.groupby(enumerate(lines), lambda pair: pair[1].seq == seq):
        keys = {at: (line.text, line.is_removed) for at, line in group if is_edited}
        if one_by_one or aside.keys() >= set(keys.values()):
            found += [(at, aside[key]) for at, key in keys.items() if key in aside]
    return found
