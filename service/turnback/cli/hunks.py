"""A plan's diff on a terminal, and choosing among its hunks."""

import os
from typing import Any

from turnback import api
from turnback.cli.prompts import choose
from turnback.display.patches import patch_lines
from turnback.display.terminal import Lines, Styled, note
from turnback.display.turns import shown_path
from turnback.protocol.errors import ErrorKind, TurnbackError

_ANSWERS = {"yes": "", "no": "", "all": "the rest", "done": "choosing"}


def diff_lines(plan: api.Report) -> Lines:
    for detail in plan.details:
        if detail.status == "rewound":
            yield _heading(detail)
            for hunk in detail.hunks or ():
                yield from _hunk_lines(hunk)


def chosen_hunks(plan: api.Report, root: str) -> dict[str, Any]:
    """The params that narrow the plan to what the user agrees to."""
    paths: list[str] = []
    hunks: list[str] = []
    answer = None
    for detail in (each for each in plan.details if each.status == "rewound"):
        path = os.path.join(root, shown_path(detail))
        is_edit = detail.action in ("restore", "merge") and detail.hunks
        for hunk in (detail.hunks or []) if is_edit else [None]:
            if answer not in ("all", "done"):
                note(
                    _heading(detail),
                    *(
                        line
                        for each in ([hunk] if hunk else detail.hunks or ())
                        for line in _hunk_lines(each)
                    ),
                )
                if (answer := choose("Take this back?", _ANSWERS)) is None:
                    raise TurnbackError(ErrorKind.REFUSED, "cancelled; nothing was changed")
            if answer in ("yes", "all"):
                hunks.append(f"{path}:{hunk.line}") if hunk else paths.append(path)
    if not (paths or hunks):
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, "nothing was chosen, so nothing was changed")
    note("")
    return {"turns": plan.turns, "paths": paths, "hunks": hunks}


def _heading(detail: api.Detail) -> Styled:
    return Styled(
        f"{detail.action} {shown_path(detail)}" + (" (binary or large)" if detail.withheld else ""), "bold"
    )


def _hunk_lines(hunk: api.PlanHunk) -> Lines:
    return patch_lines(
        "".join(f"{line}\n" for line in (f"@@ -{hunk.old_start} +{hunk.new_start} @@", *hunk.lines)).encode()
    )
