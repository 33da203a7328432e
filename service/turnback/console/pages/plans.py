"""Undo, rewind, redo, restore and applying a task: the plan, and then exactly that plan."""

from typing import Any

from starlette.responses import Response

from turnback import api
from turnback.console.routing import route
from turnback.console.visit import Visit
from turnback.display.reports import tally, turn_names
from turnback.protocol.errors import ErrorKind, TurnbackError

_LISTED_FILES = 200
_DESCRIBED_TURNS = 8
# What each is called once it is done.
_DONE = {
    "undo": "Undid {}",
    "rewind": "Rewound {}",
    "redo": "Took back {}",
    "restore": "Restored to before {}",
    "apply": "Applied the task",
}


@route("/plan/{verb}")
def plan(visit: Visit) -> Response:
    return _plan_page(visit)


@route("/plan/{verb}", "POST")
def carry_out(visit: Visit) -> Response:
    method, params = _request(visit)
    if not visit["plan_id"]:
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "only a plan that was shown can be applied")
    try:
        report = visit.call(method, **params, plan_id=visit["plan_id"])
    except TurnbackError as error:
        if error.kind not in (ErrorKind.STALE, ErrorKind.CONFLICT):
            raise
        return _plan_page(visit, was_overtaken=True)
    if not report.turn:
        return visit.done(f"Nothing was changed: {tally(report, 'to change')}.", "/")
    notice = f"{_DONE[visit['verb']].format(turn_names(report))}: {tally(report, 'changed')}."
    return visit.done(notice, f"/turns/{report.turn}")


def _plan_page(visit: Visit, *, was_overtaken: bool = False) -> Response:
    method, params = _request(visit)
    report = page = visit.call(method, **params, dry_run=True)
    while visit["all"] and page.next_cursor:
        page = visit.call(method, **params, dry_run=True, cursor=page.next_cursor)
        report.details += page.details
    details = report.details if visit["all"] else report.details[:_LISTED_FILES]
    total = report.rewound + report.skipped + report.failed + report.conflicts
    # A task's turns are its worktree's.
    described = report.turns[:_DESCRIBED_TURNS] if method != api.TASK_APPLY else []
    return visit.page(
        "plan.html",
        status=409 if was_overtaken else 200,
        report=report,
        details=details,
        unlisted=max(total - len(details), 0),
        # `show` would count the lines of every file. This is the newest turn below the next number.
        turns=[visit.call(api.LOG, limit=1, cursor=str(int(each[1:]) + 1)).turns[0] for each in described],
        names=turn_names(report),
        tally=tally(report, "to change"),
        path=visit.path(),
        was_overtaken=was_overtaken,
    )


def _request(visit: Visit) -> tuple[api.Method[api.Report], dict[str, Any]]:
    verb, turn, path = visit["verb"], visit["turn"], visit.path()
    if verb == "apply":
        return api.TASK_APPLY, {"task": visit["task"]}
    chosen: dict[str, dict[str, Any]] = {
        "undo": {"turns": [turn]},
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
    }
