"""Makes docs/recording.svg: a real loss, its notice and its undo, typed into a shell on a real terminal."""

import argparse
import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path
from xml.sax.saxutils import escape

from bench.measuring import throwaway
from tests.support.sandbox import Sandbox
from tests.support.terminal import on_terminal

PICTURE = Path(__file__).parents[1] / "docs/recording.svg"
COLUMNS = 94

_COMMITTED = {
    "Makefile": "lint:\n\t@sh tidy.sh\n",
    "tidy.sh": "git clean -fdq; git checkout -q .\n",
    "shop.py": "",
}
_UNCOMMITTED = {
    "thesis.md": "Three years of work.\n",
    "shop.py": "".join(f"PRICE_{number} = {number}\n" for number in range(120)),
}
_PROMPT, _QUESTION = "$ ", "[y/N]"
_COMMANDS = ["turnback run -- make lint", "cat thesis.md", "turnback undo", "cat thesis.md"]

_STYLE_CODE = re.compile(r"\x1b\[([0-9;]*)m")
_STYLES = {
    "1": 'font-weight="700"',
    "2": 'fill-opacity=".65"',
    "31": 'fill="#ff7b72"',
    "32": 'fill="#7ee787"',
    "33": 'fill="#e3b341"',
    "36": 'fill="#79c0ff"',
}
_CELL_WIDTH, _LINE_HEIGHT, _MARGIN = 7.9, 19, 16
_PAUSE_S, _LAST_PAUSE_S = 1.6, 8


def play(box: Sandbox) -> list[str]:
    """The lines that the terminal showed, with their colour codes."""
    box.write(_COMMITTED)
    box.bash("git init -q; git add .; git commit -qm first")
    box.watch(_UNCOMMITTED)
    shell = ["bash", "--norc", "--noediting"]
    with on_terminal(box, *shell, env={"PS1": _PROMPT}, columns=COLUMNS) as terminal:
        terminal.expect(_PROMPT)
        for command in _COMMANDS:
            terminal.type(f"{command}\n")
            if command == "turnback undo":
                terminal.expect(_QUESTION).type("y\n")
            terminal.expect(f"\n{_PROMPT}")
        lines = terminal.raw.splitlines()[:-1]
        terminal.type("exit 0\n").finish()
    assert {name: box.read(name) for name in _UNCOMMITTED} == _UNCOMMITTED
    return lines


def animation(lines: list[str]) -> str:
    """Each command, and then its output, appears after a pause. Without animation, all of it shows."""
    step, rows = -1, []
    for earlier, line in pairwise(["", *lines]):
        step += line.startswith(_PROMPT) or earlier.startswith(_PROMPT) or _QUESTION in earlier
        for row in _wrapped(line):
            place = f'x="{_MARGIN}" y="{_MARGIN + _LINE_HEIGHT * (len(rows) + 1) - 5}"'
            rows.append(f'<text class="step{step}" {place} xml:space="preserve">{row}</text>')
    total_s = step * _PAUSE_S + _LAST_PAUSE_S
    rules = [
        f".step{each}{{animation:step{each} {total_s:g}s step-end infinite}}"
        f"@keyframes step{each}{{0%{{opacity:0}}{each * _PAUSE_S / total_s:.1%},100%{{opacity:1}}}}"
        for each in range(1, step + 1)
    ]
    width, height = COLUMNS * _CELL_WIDTH + 2 * _MARGIN, len(rows) * _LINE_HEIGHT + 2 * _MARGIN
    frame = f'width="{width:.0f}" height="{height}"'
    lettering = 'font-family="Menlo, Consolas, monospace" font-size="13" fill="#e6edf3"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {lettering}>',
            *("<style>@media (prefers-reduced-motion: no-preference){", *rules, "}</style>"),
            f'<rect {frame} rx="6" fill="#0d1117"/>',
            *rows,
            "</svg>\n",
        ]
    )


def _wrapped(line: str) -> Iterator[str]:
    """The markup of each row that the line takes on the terminal."""
    first, *rest = _STYLE_CODE.split(line)
    cells = [(_STYLES["1"] if line.startswith(_PROMPT) else "", letter) for letter in first]
    for codes, text in zip(rest[::2], rest[1::2], strict=True):
        style = " ".join(_STYLES[code] for code in codes.split(";") if code != "0")
        cells += [(style, letter) for letter in text]
    for start in range(0, len(cells) or 1, COLUMNS):
        runs = groupby(cells[start : start + COLUMNS], key=itemgetter(0))
        yield "".join(
            f"<tspan {style}>{escape(''.join(map(itemgetter(1), run)))}</tspan>" for style, run in runs
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=PICTURE)
    picture = parser.parse_args().out
    with throwaway() as box:
        lines = play(box)
    picture.write_text(animation(lines))
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
