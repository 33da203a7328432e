"""The report of an undo, rewind, redo or restore, before and after it is applied."""

import shlex

from turnback import api
from turnback.display.terminal import Lines, Styled, Text, and_more, hint_line, table
from turnback.display.turns import shown_author, shown_path
from turnback.display.words import ago, one_line, plural

# The limit applies only to routine files. Conflicts, overwrites and what is not back are always listed.
LISTED_FILES = 40
_DRY_RUN = "`--dry-run` lists them all"
_ACTION_STYLES = {
    "delete": "red",
    "recreate": "green",
    "create": "green",
    "overwrite": "bold red",
    "merge": "cyan",
    "rename": "cyan",
}
_STATUS_WORDS = {
    "conflict": Styled("conflict", "bold red"),
    "left": Styled("left", "yellow"),
    "derived": Styled("stays", "dim"),
    "already": Styled("as it was", "dim"),
}
# What is about to happen, and what has.
_WORDS = {
    "undo": ("Undo {}", "Undid {}"),
    "rewind": ("Rewind {}", "Rewound {}"),
    "redo": ("Take back the undo {}", "Took back the undo {}"),
    "review.undo": ("Take back hunks of {}", "Took back hunks of {}"),
    "restore": ("Restore to before {}", "Restored to before {}"),
}


def plan_lines(
    method: str, plan: api.Report, *, limit: int | None = LISTED_FILES, for_all: str = _DRY_RUN
) -> Lines:
    yield Styled(_WORDS[method][0].format(turn_names(plan)), "bold")
    yield from prompt_lines(plan)
    yield ""
    yield from not_back_lines(plan)
    yield from report_lines(plan, limit=limit, for_all=for_all)


def outcome_lines(method: str, report: api.Report, *, listed: bool) -> Lines:
    """`listed` is for a user who has not seen the plan."""
    yield from not_back_lines(report)
    if listed:
        yield from prompt_lines(report)
        yield from report_lines(report)
    if report.turn:
        done = _WORDS[method][1].format(("" if report.complete else "part of ") + turn_names(report))
        style = "bold green" if report.complete else "bold yellow"
        yield [Styled(done, style), f": {tally(report, 'changed')} (recorded as {report.turn})."]
    elif method == "restore" and not report.details:
        yield f"Nothing was changed: the record shows no difference there from before {turn_names(report)}."
    else:
        yield f"Nothing was changed: {tally(report, 'to change')}."


def way_back(method: str, report: api.Report) -> str:
    """The command that takes this one back."""
    if method != "redo":
        return "turnback redo"
    return shlex.join(
        ["turnback", *(["-C", report.worktree] if report.worktree else []), "undo", report.turn or ""]
    )


def not_back_lines(report: api.Report) -> Lines:
    """What a report leads with, if it is incomplete."""
    if not report.not_back:
        return
    yield Styled("This will not come back:" if report.dry_run or report.stops else "Not back:", "bold red")
    rows: list[list[Text]] = [
        [shown_path(each), each.message] for each in report.details if _is_not_back(each)
    ]
    rows += [[f"git: {each.subject}", each.message] for each in report.git if _is_not_back(each)]
    yield from table(rows, indent="  ")
    yield from map(hint_line, report.hints)
    yield ""


def report_lines(report: api.Report, *, limit: int | None = LISTED_FILES, for_all: str = _DRY_RUN) -> Lines:
    """All but what `not_back_lines` has. `for_all` says how to see the files that are past the `limit`."""
    caches = [detail for detail in report.details if detail.derived]
    details = [detail for detail in report.details if not (detail.derived or _is_not_back(detail))]
    routine, rest = [each for each in details if _is_routine(each)], f"; {for_all}" if report.dry_run else ""
    yield from _by_credit([each for each in routine if not each.presumed], limit, rest)
    if presumed := [each for each in routine if each.presumed]:
        is_plan = report.dry_run or report.stops
        way = "`--keep PATH` leaves one as it is" if is_plan else "`turnback redo` brings them back"
        yield Styled(f"  No command named these. If you changed one yourself, {way}:", "yellow")
        yield from _by_credit(presumed, limit, rest)
    yield from table(_rows([each for each in details if not _is_routine(each)]), indent="  ")
    if caches:
        names = ", ".join(dict.fromkeys(shown_path(each).rpartition("/")[2] for each in caches))
        yield Styled(f"  caches and build output are left as they are: {one_line(names, 80)}", "dim")
    yield from table(
        [
            [_verb(each), f"git: {each.subject}", _credit(each), Styled(each.message, "dim")]
            for each in report.git
            if not _is_not_back(each)
        ],
        indent="  ",
    )
    if report.manual:
        yield Styled("Files cannot reverse these:", "bold yellow")
        rows: list[list[Text]] = [
            [effect.turn, effect.message, Styled(one_line(effect.command or "", 100), "dim")]
            for effect in report.manual
        ]
        yield from table(rows, indent="  ")
    for remark in report.notes:
        yield [Styled("note: ", "cyan"), remark]


def shown_names(detail: api.Detail) -> str:
    """Its path, and for a rename the name that it gets."""
    return f"{shown_path(detail)} -> {shown_path(detail.to)}" if detail.to else shown_path(detail)


def _by_credit(details: list[api.Detail], limit: int | None, for_the_rest: str) -> Lines:
    """Files that one command or tool changed share a heading."""
    groups: dict[str, list[api.Detail]] = {}
    for detail in details:
        groups.setdefault(detail.credit, []).append(detail)
    alone = [each for credit, group in groups.items() if len(group) == 1 or not credit for each in group]
    sections = [("", _rows(alone))]
    sections += [
        (credit, _rows(group, credited=False)) for credit, group in groups.items() if credit and group[1:]
    ]
    room, left_out = limit, 0
    for credit, rows in sections:
        shown = rows[:room]
        if credit and shown:
            yield Styled(f"  {credit}:", "dim")
        yield from table(shown, indent="    " if credit else "  ")
        room, left_out = None if room is None else room - len(shown), left_out + len(rows) - len(shown)
    yield from and_more(left_out, for_the_rest)


def _rows(details: list[api.Detail], *, credited: bool = True) -> list[list[Text]]:
    """One for each, but that the files which only move with their folder share one."""
    groups: dict[str, list[api.Detail]] = {}
    for detail in details:
        groups.setdefault(_moved_folder(detail) or shown_names(detail), []).append(detail)
    return [
        [
            _verb(first),
            names if others else shown_names(first) + _line_counts(first),
            *([_credit(first)] if credited else []),
            Styled(plural(len(others) + 1, "file") if others else first.message, "dim"),
        ]
        for names, (first, *others) in groups.items()
    ]


def _line_counts(detail: api.Detail) -> str:
    """Only a plan with diffs has them."""
    marks = [line[0] for hunk in detail.hunks or () for line in hunk.lines]
    return "".join(f" {mark}{marks.count(mark):,}" for mark in "+-" if mark in marks)


def _moved_folder(detail: api.Detail) -> str | None:
    if detail.message or not detail.to:
        return None
    now, then = (shown_path(each).split("/") for each in (detail, detail.to))
    if now[-1] != then[-1]:
        return None
    # "./ -> /home/me/" would read as if the whole workspace moved.
    fewest = 1 if "" in (now[0], then[0]) else 0
    now, then = now[:-1], then[:-1]
    while min(len(now), len(then)) > fewest and now[-1] == then[-1]:
        now, then = now[:-1], then[:-1]
    return f"{'/'.join(now) or '.'}/ -> {'/'.join(then) or '.'}/"


def prompt_lines(report: api.Report) -> Lines:
    """Which prompts it takes back: their words, agent and age."""
    rows: list[list[Text]] = [
        [
            Styled(each.id, "bold yellow"),
            Styled(ago(each.began_at), "dim"),
            shown_author(each.by),
            one_line(each.label, 80),
        ]
        for each in report.prompts
    ]
    return table(rows if len(rows) == len(report.turns) else [], indent="  ")


def turn_names(report: api.Report) -> str:
    turns = report.turns[::-1]
    return ", ".join(turns) if len(turns) <= 4 else f"{len(turns):,} turns from {turns[0]} to {turns[-1]}"


def tally(report: api.Report, verb: str) -> str:
    parts = [f"{plural(report.rewound, 'file')} {verb}"]
    if in_git := sum(each.status == "rewound" for each in report.git):
        parts = [f"{plural(report.rewound, 'file')} and {plural(in_git, 'thing')} in git {verb}"]
    parts += [
        f"{n:,} {word}"
        for n, word in ((report.not_back, "not back"), (report.left, "left as you asked"))
        if n
    ]
    unsure = sum(map(_is_unsure, report.details))
    parts += [plural(report.conflicts - unsure, "conflict")] if report.conflicts > unsure else []
    parts += [f"{unsure:,} unsure"] if unsure else []
    return ", ".join(parts)


def _is_not_back(detail: api.Detail | api.GitDetail) -> bool:
    return detail.outcome == "not_back" and detail.status != "conflict"


def _is_routine(detail: api.Detail) -> bool:
    return detail.status == "rewound" and detail.action != "overwrite"


def _is_unsure(detail: api.Detail | api.GitDetail) -> bool:
    """Whether it stops the plan only because someone else may have made the change."""
    return detail.status == "conflict" and detail.unsure


def _credit(detail: api.Detail | api.GitDetail) -> Text:
    if _is_unsure(detail):
        return ""
    return Styled(
        detail.credit and f"({detail.credit})", "yellow" if detail.attribution == "unsure" else "dim"
    )


def _verb(detail: api.Detail | api.GitDetail) -> Text:
    if _is_unsure(detail):
        return Styled("unsure", "bold yellow")
    word = _STATUS_WORDS.get(detail.status) or _STATUS_WORDS.get(detail.outcome)
    return word or Styled(detail.action, _ACTION_STYLES.get(detail.action, ""))
