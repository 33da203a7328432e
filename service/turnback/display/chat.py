"""A plan, outcome or error as an agent's chat shows it. The daemon runs this: JSON in, plain text out."""

import sys
from typing import Any

from turnback import api, json_bytes
from turnback.display.reports import outcome_lines, plan_lines, tally, turn_names, way_back
from turnback.display.terminal import Lines, hint_line, labelled, rendered
from turnback.display.words import plural

# Agents cut a hook's message off at about 10,000 characters, and its end says what to do.
_ROOM_FOR_LIST = 6000
_LONGEST_LINE = 400
_LISTED_FILES = 20


def main() -> None:
    print("\n".join(answer(api.typed(json_bytes.loads(sys.stdin.buffer.read())))))


def answer(given: Any) -> list[str]:
    if "error" in given:
        first, *rest = given.error.split("\n")
        return _plain(iter([labelled("turnback", "", first), *rest, *map(hint_line, given.hints)]))
    verb, report = given.verb, given.report
    if not (report.dry_run or report.stops):
        *listed, result = _plain(outcome_lines(verb, report, listed=bool(report.failed)))
        hints = [rendered(hint_line(f"`{way_back(verb, report)}` takes this back"))] if report.turn else []
        return [*_fitting(listed), result, *hints]
    renewed = ["The files have changed since that plan, so nothing was done. This is the plan now.", ""]
    listed = _fitting(_plain(plan_lines(verb, report, limit=_LISTED_FILES)))
    # A chat has no room for a whole list, even with that flag.
    listed = [line.replace("; `--dry-run` lists", "; in a terminal, `--dry-run` lists") for line in listed]
    closing = _plain(_closing_lines(verb, report, has_dialog=given.has_dialog))
    return [*(renewed if given.is_renewed else []), *listed, "", *closing]


def _closing_lines(verb: str, plan: api.Report, *, has_dialog: bool) -> Lines:
    if plan.stops:
        yield f"Cannot {verb} {turn_names(plan)}, and nothing was changed:"
        yield from (f"  {stop.message}" for stop in plan.stops)
        yield from (hint_line(hint) for stop in plan.stops for hint in stop.hints)
    elif has_dialog:
        yield f"{tally(plan, 'to change')}. Go ahead?"
    else:
        yield f"{tally(plan, 'to change')}. Type `turnback yes` to go ahead; anything else cancels."


def _plain(lines: Lines) -> list[str]:
    return [
        line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in map(rendered, lines)
    ]


def _fitting(lines: list[str]) -> list[str]:
    """Leaves out the middle, since the end has the notes and what cannot be reversed."""
    shown = len(lines)
    while sum(map(len, lines[: shown // 2] + lines[len(lines) - shown // 2 :])) > _ROOM_FOR_LIST:
        shown = shown * 3 // 4
    if shown == len(lines):
        return lines
    gap = f"  … and {plural(len(lines) - shown // 2 * 2, 'more line')}, which a terminal shows"
    return [*lines[: shown // 2], gap, *lines[len(lines) - shown // 2 :]]


if __name__ == "__main__":
    main()
