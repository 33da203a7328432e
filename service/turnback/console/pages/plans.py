"""Undo, rewind, redo, restore and applying a task: the plan, and then exactly that plan."""

from typing import Any

from starlette.responses import Response

from turnback import api
from turnback.console import ticks
from turnback.console.routing import route
from turnback.console.ticks import Unticked, has_hunks_to_tick, hunk_keys
from turnback.console.visit import Notice, Visit
from turnback.display.reports import tally, turn_names
from turnback.display.turns import shown_path
from turnback.display.words import one_line
from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError

_LISTED_FILES = 200
_SHOWN_LINES = 3000
_DESCRIBED_TURNS = 8
# What each is called once it is done.
_DONE = {
    "undo": "Undid {}",
    "rewind": "Rewound {}",
    "redo": "Took back {}",
    "restore": "Restored to before {}",
    "review": "Took back hunks of {}",
    "apply": "Applied the task",
}

Params = dict[str, Any]


@route("/plan/{verb}")
def plan(visit: Visit) -> Response:
    return _plan_page(visit)


@route("/plan/{verb}", "POST")
def carry_out(visit: Visit) -> Response:
    method, params = _request(visit)
    if not visit["plan_id"]:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "only a plan that was shown can be applied")
    params["plan_id"] = visit["plan_id"]
    unticked = _unticked(visit)
    try:
        report = visit.call(method, **_without(unticked, visit, method, params) if unticked else params)
    except TurnbackError as error:
        if error.kind not in (ErrorKind.STALE, ErrorKind.CONFLICT):
            raise
        return _plan_page(visit, was_overtaken=True)
    names = turn_names(report)
    if method != api.RESTORE and visit.path() and not unticked:
        names = f"{readable(visit.path())} in {names}"
    elif unticked or not report.complete:
        names = f"part of {names}"
    done = _DONE[visit["verb"]].format(names) if report.turn else "Nothing was changed"
    text = f"{_not_back(report)}{done}: {tally(report, 'changed' if report.turn else 'to change')}."
    notice = Notice(text, "good" if report.turn and report.complete else "warn")
    if not report.turn or report.worktree:
        return visit.done(notice, "/")
    if method == api.REVIEW_UNDO:
        return visit.done(notice, "/review", since=visit["since"])
    if method == api.TASK_APPLY:
        return visit.done(notice, f"/lineages/{visit['task']}")
    return visit.done(notice, f"/turns/{report.turn}")


def _not_back(report: api.Report) -> str:
    names = [readable(shown_path(each)) for each in report.details if each.outcome == "not_back"]
    names += [each.subject for each in report.git if each.outcome == "not_back"]
    return f"Not back: {one_line(', '.join(names), 200)}. " if names else ""


def _unticked(visit: Visit) -> Unticked:
    return Unticked(visit["unticked"], visit.form.get("offered", []), visit.form.get("ticked", []))


def _without(unticked: Unticked, visit: Visit, method: api.Method[api.Report], params: Params) -> Params:
    """The params of the rest of the plan."""
    shown = _whole_plan(visit, method, params)
    paths, hunks, left, spared = [], [], [], set()
    for detail in shown.details:
        path, keys = shown_path(detail), hunk_keys(detail)
        if unticked.has_whole(detail, by_hunk=has_hunks_to_tick(detail, shown, visit["verb"])):
            spared.add(path)
        if path in spared or detail.status != "rewound":
            left.append(path)
        elif unticked.keys.isdisjoint(keys):
            paths.append(path)
        else:
            left.append(path)
            ticked = (
                hunk for hunk, key in zip(detail.hunks or (), keys, strict=True) if key not in unticked.keys
            )
            hunks += [f"{path}:{hunk.line}" for hunk in ticked]
    # A folder's path would select everything in it, unticked files too.
    paths = [path for path in paths if not any(path == "." or each.startswith(f"{path}/") for each in left)]
    paths += sorted({detail.git_dir for detail in shown.git if detail.status == "rewound"})
    if not (paths or hunks):
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, "nothing is ticked, so nothing was changed")
    rest = params | {"paths": paths, "hunks": hunks or None, "plan_id": None}
    narrowed = _whole_plan(visit, method, rest)
    _refuse_unticked_writes(narrowed, spared)
    rest["plan_id"] = narrowed.plan_id
    # Fails as stale if the plan that the user saw has changed meanwhile.
    visit.call(method, **params, dry_run=True)
    return rest


def _refuse_unticked_writes(rest: api.Report, unticked: set[str]) -> None:
    """Refuses if a ticked path needs an unticked one changed, as a file may need its folder back."""
    for detail in rest.details:
        if detail.status == "rewound" and shown_path(detail) in unticked:
            raise TurnbackError(
                ErrorKind.REFUSED,
                f"what is ticked cannot be done without changing {readable(shown_path(detail))},"
                " so nothing was changed",
                "tick that too, or untick what is in it",
            )


def _whole_plan(visit: Visit, method: api.Method[api.Report], params: Params) -> api.Report:
    diffs = {
        "diffs": True,
        "reveal": bool(visit["reveal"]),
        "diffed_files": None if visit["all"] else _LISTED_FILES,
    }
    report = page = visit.call(method, **params, **diffs, dry_run=True)
    while page.next_cursor:
        page = visit.call(method, **params, dry_run=True, cursor=page.next_cursor)
        report.details += page.details
    return report


def _plan_page(visit: Visit, *, was_overtaken: bool = False) -> Response:
    method, params = _request(visit)
    try:
        report = _whole_plan(visit, method, params)
    except TurnbackError as error:
        if error.kind not in (ErrorKind.NOTHING_TO_DO, ErrorKind.STALE):
            raise
        return visit.page("no_plan.html", status=409 if was_overtaken else 200, why=error.summary())
    unticked = _unticked(visit)
    visit.query["unticked"] = str(unticked)
    details = report.details if visit["all"] else report.details[:_LISTED_FILES]
    # The turns of a task or a linked worktree are not in this workspace.
    described = report.turns[:_DESCRIBED_TURNS] if method != api.TASK_APPLY and not report.worktree else []
    return visit.page(
        "plan.html",
        status=409 if was_overtaken else 200,
        report=report,
        details=details,
        cut=[] if visit["all"] else _past_the_line_limit(details),
        # `show` would count the lines of every file, so get each turn as a page of `log` instead.
        turns=[visit.call(api.LOG, limit=1, cursor=str(int(each[1:]) + 1)).turns[0] for each in described],
        names=turn_names(report),
        tally=tally(report, "to change"),
        path=visit.path(),
        was_overtaken=was_overtaken,
        unticked=unticked,
        ticks=ticks,
    )


def _past_the_line_limit(details: list[api.Detail]) -> list[int]:
    """The positions of the details whose diffs are left out, since they would make the page slow."""
    room, cut = _SHOWN_LINES, []
    for position, detail in enumerate(details):
        if (lines := sum(len(hunk.lines) for hunk in detail.hunks or ())) > room:
            cut.append(position)
        else:
            room -= lines
    return cut


def _request(visit: Visit) -> tuple[api.Method[api.Report], Params]:
    verb, turn, path = visit["verb"], visit["turn"], visit.path()
    if verb == "apply":
        return api.TASK_APPLY, {"task": visit["task"]}
    if verb == "review":
        return api.REVIEW_UNDO, {"ids": visit["take"].split(","), "since": visit["since"]}
    chosen: dict[str, Params] = {
        "undo": {"turns": turn.split() or [turn]},
        "rewind": {"turn": turn, "scope": visit["scope"]},
        "redo": {},
        "restore": {"before": turn},
    }
    if verb not in chosen:
        raise TurnbackError(ErrorKind.NOT_FOUND, "there is no such page")
    return api.Method(verb), chosen[verb] | {
        "paths": [path] if path else [],
        "conflicts": visit["conflicts"],
        "unsure": visit["unsure"],
        "ignore_head": bool(visit["ignore_head"]),
        "git": bool(visit["git"]),
    }
