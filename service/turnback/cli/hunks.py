"""A plan's diff on a terminal, and choosing among its hunks."""

import os
from collections.abc import Iterator
from typing import Any

from turnback import api
from turnback.cli.prompts import choose
from turnback.display.patches import hunk_patch
from turnback.display.reports import shown_names
from turnback.display.terminal import Lines, Styled, note
from turnback.display.turns import shown_path
from turnback.protocol.errors import ErrorKind, TurnbackError

_ANSWERS = {"yes": "", "no": "", "all": "the rest", "done": "choosing"}


def diff_lines(plan: api.Report) -> Lines:
    for detail in plan.details:
        if detail.status == "rewound":
            yield _heading(detail)
            for hunk in detail.hunks or ():
                yield from hunk_patch(hunk)


def chosen_hunks(plan: api.Report, root: str) -> dict[str, Any]:
    """The params that narrow the plan to what the user agrees to."""
    paths: list[str] = []
    hunks: list[str] = []
    answer = None
    for detail, hunk in _choices(plan):
        if answer not in ("all", "done"):
            shown = [hunk] if hunk else detail.hunks or []
            note(_heading(detail), *(line for each in shown for line in hunk_patch(each)))
            question = "Take this rename back?" if detail.to else "Take this back?"
            if (answer := choose(question, _ANSWERS)) is None:
                raise TurnbackError(ErrorKind.REFUSED, "cancelled; nothing was changed")
        if answer in ("yes", "all"):
            chosen = os.path.join(root, shown_path(detail))
            if hunk:
                hunks.append(f"{chosen}:{hunk.line}")
            else:
                paths.append(chosen)
    if not (paths or hunks):
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, "nothing was chosen, so nothing was changed")
    note("")
    in_worktree = {"workspace": plan.worktree} if plan.worktree else {}
    return {"turns": plan.turns, "paths": paths, "hunks": hunks, **in_worktree}


def _choices(plan: api.Report) -> Iterator[tuple[api.Detail, api.PlanHunk | None]]:
    """Each hunk of an edited file. Anything else is offered whole."""
    for detail in plan.details:
        if detail.action in ("restore", "merge") and detail.hunks:
            yield from ((detail, hunk) for hunk in detail.hunks)
        elif detail.status == "rewound":
            yield detail, None


def _heading(detail: api.Detail) -> Styled:
    return Styled(
        f"{detail.action} {shown_names(detail)}" + (" (binary or large)" if detail.withheld else ""), "bold"
    )
