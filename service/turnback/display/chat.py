"""A plan, outcome or error as an agent's chat shows it. The daemon uses this to word its reply."""

from collections.abc import Sequence

from turnback import api
from turnback.display.one_turn import turn_lines
from turnback.display.patches import hunk_patch
from turnback.display.reports import outcome_lines, plan_lines, tally, turn_names, way_back
from turnback.display.terminal import Lines, hint_line, labelled, rendered
from turnback.display.turns import shown_path, timeline
from turnback.display.words import plural

# Agents cut a hook's message off at about 10,000 characters, and its end says what to do.
_ROOM_FOR_LIST = 6000
_LONGEST_LINE = 400
LISTED_FILES = 20
_IN_A_TERMINAL = "in a terminal, `--dry-run` lists them all"


def error_text(message: str, hints: Sequence[str]) -> str:
    first, *rest = message.split("\n")
    return "\n".join(_plain(iter([labelled("turnback", "", first), *rest, *map(hint_line, hints)])))


def report_text(verb: str, report: api.Report, *, is_renewed: bool = False, has_dialog: bool = False) -> str:
    if not (report.dry_run or report.stops):
        *listed, result = _plain(outcome_lines(verb, report, listed=False))
        hints = [rendered(hint_line(f"`{way_back(verb, report)}` takes this back"))] if report.turn else []
        return "\n".join([*_fitting(listed), result, *hints])
    renewed = ["The files have changed since that plan, so nothing was done. This is the plan now.", ""]
    listed = _fitting(_plain(plan_lines(verb, report, limit=LISTED_FILES, for_all=_IN_A_TERMINAL)))
    closing = _plain(_closing_lines(verb, report, has_dialog=has_dialog))
    return "\n".join([*(renewed if is_renewed else []), *listed, "", *closing])


def log_text(log: api.LogResult) -> str:
    return "\n".join(_fitting(_plain(timeline(log.turns)))) or "No turns yet."


def show_text(shown: api.ShowResult) -> str:
    return "\n".join(_fitting(_plain(turn_lines(shown))))


def diff_text(turn: str, diffs: api.DiffHunksResult) -> str:
    return "\n".join(_fitting(_plain(_diff_lines(turn, diffs))))


def _diff_lines(turn: str, diffs: api.DiffHunksResult) -> Lines:
    yield f"{turn} changed {plural(diffs.total, 'file')}."
    for file in diffs.files:
        why = "it may hold a secret" if file.withheld in ("sensitive", "secret") else file.withheld
        yield from ("", f"{file.status} {shown_path(file)}" + (f" (not shown here: {why})" if why else ""))
        for hunk in file.hunks:
            yield from hunk_patch(hunk)
        if file.more_lines:
            yield f"  … and {plural(file.more_lines, 'more line')}"
    if left_out := diffs.total - len(diffs.files):
        yield f"… and {plural(left_out, 'more file')}; `--path` shows one"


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
