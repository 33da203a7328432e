"""Writing for people. All text is escaped on its way out, so no name or content drives the terminal."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO, TypeAlias
from unicodedata import combining, east_asian_width

from turnback import json_bytes

_STYLE_CODES = {"bold": "1", "dim": "2", "reverse": "7", "strike": "9", "red": "31", "green": "32"}
_STYLE_CODES |= {"yellow": "33", "blue": "34", "magenta": "35", "cyan": "36"}
# Control characters but the tab, line separators, bidirectional overrides, and bytes that were not UTF-8.
# It is slow to compile, and most commands never need it.
_UNSAFE = "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_GAP = "  "


class Styled:
    """`style` is words such as "bold red"."""

    __slots__ = ("style", "text")

    def __init__(self, text: str, style: str) -> None:
        self.text = text
        self.style = style


# One line, or a part of one.
Text: TypeAlias = "str | Styled | Sequence[Text]"
Lines: TypeAlias = "Iterator[Text]"


def escaped(text: str) -> str:
    if text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda found: ascii(found[0])[1:-1].replace("\\udc", "\\x"), text)


def rendered(text: Text, *, colour: bool = False) -> str:
    if isinstance(text, str):
        return escaped(text)
    if not isinstance(text, Styled):
        return "".join(rendered(part, colour=colour) for part in text)
    if not (colour and text.style and text.text):
        return escaped(text.text)
    return f"\x1b[{';'.join(_STYLE_CODES[word] for word in text.style.split())}m{escaped(text.text)}\x1b[0m"


def width(text: Text) -> int:
    plain = rendered(text)
    if plain.isascii():
        return len(plain)
    return sum(0 if combining(letter) else 2 if east_asian_width(letter) in "WF" else 1 for letter in plain)


def table(rows: Sequence[Sequence[Text]], *, right: Sequence[int] = (), indent: str = "") -> Lines:
    """Aligns cells, those in the columns `right` to the right. An empty column takes no room."""
    widths = [[width(cell) for cell in row] for row in rows]
    columns = [max(column) for column in zip(*widths, strict=True)]
    for row, sizes in zip(rows, widths, strict=True):
        line: list[Text] = [indent]
        pending = ""
        for at, (cell, size, room) in enumerate(zip(row, sizes, columns, strict=True)):
            padding = " " * (room - size)
            if size:
                line += [pending, padding if at in right else "", cell]
                pending = _GAP if at in right else padding + _GAP
            elif room:
                pending += padding + _GAP
        yield line


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def has_colour(stream: TextIO | None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return is_terminal(stream) and os.environ.get("TERM") != "dumb"


def screen_size() -> os.terminal_size | None:
    """None unless results go to a terminal that knows its size."""
    size = os.get_terminal_size(sys.stdout.fileno()) if is_terminal(sys.stdout) else None
    return size if size and size.columns and size.lines else None


def out(lines: Iterable[Text], *, paged: bool = False) -> None:
    """Prints a result. If `paged`, one that is taller than the screen goes through the user's pager."""
    colour = has_colour(sys.stdout)
    finished = [rendered(line, colour=colour) + "\n" for line in lines]
    if paged and (screen := screen_size()) and len(finished) >= screen.lines:
        from turnback.display.pager import page

        if page("".join(finished)):
            return
    _write(sys.stdout, "".join(finished))


def note(*lines: Text) -> None:
    """Prints messages, which are not part of the result."""
    colour = has_colour(sys.stderr)
    _write(sys.stderr, "".join(rendered(line, colour=colour) + "\n" for line in lines))


def warn(message: str, *hints: str) -> None:
    note(labelled("warning", "bold yellow", message), *map(hint_line, hints))


def hint_line(hint: str) -> Text:
    return labelled("hint", "cyan", hint)


def and_more(count: int, advice: str = "") -> Lines:
    """The last line of a list that leaves out `count` items, if it leaves out any."""
    if count:
        yield Styled(f"  … and {count:,} more{advice}", "dim")


def labelled(label: str, style: str, message: str) -> Text:
    return [Styled(f"{label}: ", style), message]


def print_json(result: object, *, one_line: bool = False) -> None:
    """In ASCII, so that it is safe on a terminal, and the same in every locale."""
    text = json_bytes.dumps(result, indent=is_terminal(sys.stdout) and not one_line).decode()
    _write(sys.stdout, re.sub(r"[^\0-~]+", lambda found: json.dumps(found[0])[1:-1], text) + "\n")


class Progress:
    """One line that is rewritten in place, and only on a terminal."""

    def __init__(self) -> None:
        self._shown = 0

    def show(self, message: str) -> None:
        if is_terminal(sys.stderr):
            _write(sys.stderr, f"\r{escaped(message):{self._shown}}")
            self._shown = width(message)

    def clear(self) -> None:
        if self._shown:
            _write(sys.stderr, f"\r{'':{self._shown}}\r")
            self._shown = 0


def _write(stream: TextIO | None, text: str) -> None:
    if stream:
        stream.buffer.write(text.encode(stream.encoding, "backslashreplace"))
        stream.flush()
