"""A hunk as rows of HTML: its syntax in colour, and the part of each line that changed."""

import os
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from markupsafe import Markup, escape
from pygments.lexer import Lexer
from pygments.lexers import TextLexer, find_lexer_class_for_filename
from pygments.token import Token, _TokenType
from rapidfuzz.distance import Postfix, Prefix

from turnback import api
from turnback.display.terminal import escaped

# CSS classes by token type; the first match counts. There are few, so that what changed stands out.
_CLASSES = {
    Token.Comment: "c",
    Token.Keyword: "k",
    Token.Operator.Word: "k",
    Token.Name.Tag: "k",
    Token.String: "s",
    Token.Number: "n",
    Token.Name.Builtin: "n",
    Token.Name.Function: "f",
    Token.Name.Class: "f",
    Token.Name.Decorator: "f",
    Token.Generic.Heading: "f",
    Token.Generic.Subheading: "f",
}
_KINDS = {" ": "same", "-": "removed", "+": "added", "\\": "remark"}
# Lexers can take very long over minified code.
_LONGEST_COLOURED_LINE = 400

# Text, and its class.
Piece = tuple[str, str]


class Row(NamedTuple):
    kind: str
    old: int | str
    new: int | str
    html: Markup


def rows_of(path: str, hunk: api.DiffHunk) -> Iterator[Row]:
    lines = hunk.lines
    # A carriage return matters only where some lines lack it.
    is_crlf = all(line.endswith("\r") for line in lines if line[0] != "\\")
    lines = [line[0] + escaped(line[1:].removesuffix("\r") if is_crlf else line[1:]) for line in lines]
    suffix = os.path.splitext(path)[1]
    lexer = _lexer(f"any{suffix}" if suffix else os.path.basename(path))
    old, new = (_pieces([line[1:] for line in lines if line[0] in marks], lexer) for marks in (" -", " +"))
    old_at, new_at, spans = hunk.old_start, hunk.new_start, _changed_spans(lines)
    for position, line in enumerate(lines):
        has_old, has_new = line[0] in " -", line[0] in " +"
        pieces = next(old) if has_old else [(line[1:], "")]
        pieces = next(new) if has_new else pieces
        html = _html(pieces, *spans.get(position, (0, 0)))
        yield Row(_KINDS[line[0]], old_at if has_old else "", new_at if has_new else "", html)
        old_at, new_at = old_at + has_old, new_at + has_new


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer:
    lexer: Lexer = (find_lexer_class_for_filename(name) or TextLexer)(stripnl=False)
    return lexer


@lru_cache(maxsize=256)
def _class_of(token: _TokenType) -> str:
    return next((name for kind, name in _CLASSES.items() if token[: len(kind)] == kind), "")


def _pieces(lines: list[str], lexer: Lexer) -> Iterator[list[Piece]]:
    coloured: list[list[Piece]] = [[]]
    short = "".join(f"{line if len(line) <= _LONGEST_COLOURED_LINE else ''}\n" for line in lines)
    for token, text in lexer.get_tokens(short):
        first, *later = text.split("\n")
        coloured[-1].append((first, _class_of(token)))
        coloured += [[(part, _class_of(token))] for part in later]
    for position, line in enumerate(lines):
        pieces = coloured[position] if position < len(coloured) else []
        # What is shown must be the file's text, whatever a lexer made of it.
        yield pieces if "".join(text for text, _ in pieces) == line else [(line, "")]


def _changed_spans(lines: list[str]) -> dict[int, tuple[int, int]]:
    """The span that changed in each line, by position, where lines were replaced one for one."""
    runs = [list(run) for _, run in groupby(range(len(lines)), key=lambda position: lines[position][0])]
    spans: dict[int, tuple[int, int]] = {}
    for removed, added in pairwise(runs):
        if (lines[removed[0]][0], lines[added[0]][0], len(removed)) == ("-", "+", len(added)):
            for pair in zip(removed, added, strict=True):
                texts = [lines[position][1:] for position in pair]
                head = Prefix.similarity(*texts)
                tail = Postfix.similarity(*(text[head:] for text in texts))
                if 3 * (head + tail) >= max(map(len, texts)):
                    spans |= {position: (head, len(lines[position]) - 1 - tail) for position in pair}
    return spans


def _html(pieces: list[Piece], start: int, end: int) -> Markup:
    before, changed, after = parts = list[str](), list[str](), list[str]()
    at = 0
    for name, alike in groupby(pieces, key=lambda piece: piece[1]):
        text = "".join(piece[0] for piece in alike)
        left, right = max(start - at, 0), max(end - at, 0)
        for part, cut in zip(parts, (text[:left], text[left:right], text[right:]), strict=True):
            if cut:
                part.append(f'<span class="{name}">{escape(cut)}</span>' if name else str(escape(cut)))
        at += len(text)
    return Markup("".join([*before, *(["<mark>", *changed, "</mark>"] if changed else []), *after]))
