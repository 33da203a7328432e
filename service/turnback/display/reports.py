"""The report of an undo, rewind, redo or restore, before and after it is applied."""

from turnback import api
from turnback.display.terminal import Lines, Styled, Text, and_more, table
from turnback.display.turns import shown_author, shown_path
from turnback.display.words import ago, one_line, plural

# The limit applies only to routine files. Conflicts, skips and overwrites are always listed.
LISTED_FILES = 40
_DRY_RUN = "`--dry-run` lists them all"
_ACTION_STYLES = {
    "delete": "red",
    "recreate": "green",
    "create": "green",
    "overwrite": "bold red",
    "merge": "cyan",
}
_STATUS_WORDS = {
    "conflict": Styled("conflict", "bold red"),
    "failed": Styled("failed", "bold red"),
    "skipped": Styled("skip", "yellow"),
}
# What is about to happen, and what has.
_WORDS = {
    "undo": ("Undo {}", "Undid {}"),
    "rewind": ("Rewind {}", "Rewound {}"),
    "redo": ("Take back the undo {}", "Took back the undo {}"),
    "restore": ("Restore to before {}", "Restored to before {}"),
}


def plan_lines(
    method: str, plan: api.Report, *, limit: int | None = LISTED_FILES, for_all: str = _DRY_RUN
) -> Lines:
    yield Styled(_WORDS[method][0].format(turn_names(plan)), "bold")
    yield from prompt_lines(plan)
    yield ""
    yield from report_lines(plan, limit=limit, for_all=for_all)


def outcome_lines(method: str, report: api.Report, *, listed: bool) -> Lines:
    if listed:
        yield from prompt_lines(report)
        yield from report_lines(report)
    if report.turn:
        done = _WORDS[method][1].format(turn_names(report))
        yield [Styled(done, "bold green"), f": {tally(report, 'changed')} (recorded as {report.turn})."]
    elif method == "restore" and not report.details:
        yield f"Nothing was changed: the record shows no difference there from before {turn_names(report)}."
    else:
        yield f"Nothing was changed: {tally(report, 'to change')}."


def way_back(method: str, report: api.Report) -> str:
    """The command that takes this one back."""
    return f"turnback undo {report.turn}" if method == "redo" else "turnback redo"


def report_lines(report: api.Report, *, limit: int | None = LISTED_FILES, for_all: str = _DRY_RUN) -> Lines:
    """`for_all` says how to see the files of a plan that are past the `limit`."""
    caches = [detail for detail in report.details if _is_cache(detail)]
    details = [detail for detail in report.details if not _is_cache(detail)]
    routine = [detail for detail in details if _is_routine(detail)]
    listed = routine[:limit] + [detail for detail in details if not _is_routine(detail)]
    yield from table(
        [[_verb(each), shown_path(each), _credit(each), Styled(each.message, "dim")] for each in listed],
        indent="  ",
    )
    yield from and_more(len(details) - len(listed), f"; {for_all}" if report.dry_run else "")
    if caches:
        names = ", ".join(dict.fromkeys(shown_path(each).rpartition("/")[2] for each in caches))
        yield Styled(f"  caches and build output are left as they are: {one_line(names, 80)}", "dim")
    yield from table(
        [
            [_verb(each), f"git: {each.subject}", _credit(each), Styled(each.message, "dim")]
            for each in report.git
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
    parts += [f"{n:,} {word}" for n, word in ((report.skipped, "skipped"), (report.failed, "failed")) if n]
    parts += [plural(report.conflicts, "conflict")] if report.conflicts else []
    return ", ".join(parts)


def _is_cache(detail: api.Detail) -> bool:
    return detail.derived and detail.status == "skipped"


def _is_routine(detail: api.Detail) -> bool:
    return detail.status == "rewound" and detail.action != "overwrite"


def _credit(detail: api.Detail | api.GitDetail) -> Text:
    return Styled(
        detail.credit and f"({detail.credit})", "yellow" if detail.attribution == "unsure" else "dim"
    )


def _verb(detail: api.Detail | api.GitDetail) -> Text:
    return _STATUS_WORDS.get(detail.status) or Styled(detail.action, _ACTION_STYLES.get(detail.action, ""))
