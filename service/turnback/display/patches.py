"""A patch, coloured for a terminal."""

import operator
from collections.abc import Iterator
from itertools import groupby, takewhile

from turnback import api
from turnback.display.terminal import Lines, Styled, Text

_STYLES = {"header": "bold", "@": "cyan", "-": "red", "+": "green", "\\": "dim"}


def patch_lines(patch: bytes) -> Lines:
    """Where lines were replaced one for one, the part of each that differs stands out."""
    classified = _classified(patch.decode(errors="surrogateescape").split("\n")[:-1])
    runs = [(kind, [line for _, line in run]) for kind, run in groupby(classified, key=lambda pair: pair[0])]
    for at, (kind, lines) in enumerate(runs):
        beside = at + {"-": 1, "+": -1}.get(kind, 0)
        other_kind, others = runs[beside] if beside < len(runs) else (kind, lines)
        if {kind, other_kind} == {"-", "+"} and len(lines) == len(others):
            yield from (
                _contrasted(line, other, _STYLES[kind]) for line, other in zip(lines, others, strict=True)
            )
        else:
            # A CR is worth showing only where it is what changed.
            yield from (Styled(line.removesuffix("\r"), _STYLES.get(kind, "")) for line in lines)


def hunk_patch(hunk: api.DiffHunk) -> Lines:
    lines = (f"@@ -{hunk.old_start} +{hunk.new_start} @@", *hunk.lines)
    return patch_lines("".join(f"{line}\n" for line in lines).encode())


def _classified(lines: list[str]) -> Iterator[tuple[str, str]]:
    in_header = True
    for line in lines:
        in_header = line.startswith("diff --git ") or (in_header and not line.startswith("@@"))
        yield "header" if in_header else line[:1], line


def _contrasted(line: str, other: str, style: str) -> Text:
    if line.endswith("\r") and other.endswith("\r"):
        line, other = line[:-1], other[:-1]
    start = 1 + _shared_length(line[1:], other[1:])
    end = len(line) - _shared_length(line[start:][::-1], other[start:][::-1])
    shared = line[1:start] + line[end:]
    if len(shared.strip()) * 3 < len(line[1:].strip()):
        return Styled(line, style)
    return [
        Styled(line[:start], style),
        Styled(line[start:end], f"reverse {style}"),
        Styled(line[end:], style),
    ]


def _shared_length(one: str, other: str) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other)))
