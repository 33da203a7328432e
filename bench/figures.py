"""Prints a benchmark's figures as a Markdown table, and draws the chart."""

import argparse
import math
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from xml.sax.saxutils import escape

import psutil

_BAR, _LEFT, _WIDTH = 22, 190, 520


def print_parts(description: str | None, *parts: Callable[[], None]) -> None:
    """A benchmark's command line: it runs each part, or those that `--only` names."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", choices=by_name, action="append")
    chosen = parser.parse_args().only or by_name
    heading()
    for name in chosen:
        by_name[name]()


def heading() -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = psutil.virtual_memory().total / 2**30
    cores = f"{os.cpu_count()} cores of {model and model[1]}"
    print(f"{cores}, {memory:.0f} GiB, Python {platform.python_version()}\n")
    print("| Measure | Turnback | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|", flush=True)


def ratio(
    measure: str, ours: float, peer: str, theirs: float, unit: str, target: float | None = None
) -> None:
    goal = ("", "") if target is None else (f"≤ {target:g}", _verdict(ours / theirs <= target))
    _row(measure, _amount(ours, unit), f"{peer}: {_amount(theirs, unit)}", f"{ours / theirs:.3g}", *goal)


def amount(measure: str, ours: float, unit: str, target: float | None = None) -> None:
    goal = ("", "") if target is None else (f"≤ {_amount(target, unit)}", _verdict(ours <= target))
    _row(measure, _amount(ours, unit), "", "", *goal)


def chart(title: str, groups: dict[str, dict[str, float]]) -> str:
    """An SVG with a bar for each tool's milliseconds on each tree. The first of a group stands out."""
    longest = max(value for group in groups.values() for value in group.values())
    parts, y = [f'<text x="16" y="28" font-weight="600" font-size="15">{escape(title)}</text>'], 40
    for tree, group in groups.items():
        parts.append(f'<text x="16" y="{y + 20}" font-weight="600">{escape(tree)}</text>')
        y += 28
        for position, (tool, value) in enumerate(group.items()):
            width, colour = math.ceil(value / longest * (_WIDTH - 70)), "#8c959f" if position else "#1a7f37"
            parts += [
                f'<text x="{_LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(tool)}</text>',
                f'<rect x="{_LEFT}" y="{y}" width="{width}" height="{_BAR - 4}" rx="2" fill="{colour}"/>',
                f'<text x="{_LEFT + width + 6}" y="{y + 14}">{_amount(value, "ms")}</text>',
            ]
            y += _BAR
    frame = f'width="{_LEFT + _WIDTH}" height="{y + 16}"'
    lettering = 'font-family="sans-serif" font-size="13" fill="#1f2328"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {lettering}>'
    return "\n".join([opening, f'<rect {frame} rx="6" fill="#fff"/>', *parts, "</svg>\n"])


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def _row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
