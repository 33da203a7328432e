"""What `undo`, `rewind`, `redo` and `restore` share: show the plan, ask, and apply exactly what was shown."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar, cast

import click

from turnback import api
from turnback.cli.command import paths_option
from turnback.cli.errors import INCOMPLETE
from turnback.cli.hunks import diff_lines
from turnback.cli.invocation import Invocation
from turnback.cli.prompts import can_ask, choose, confirm, untick, yes_option
from turnback.display.reports import (
    not_back_lines,
    outcome_lines,
    plan_lines,
    report_lines,
    tally,
    turn_names,
    way_back,
)
from turnback.display.terminal import Lines, Styled, hint_line, is_terminal, note, out
from turnback.display.turns import shown_path
from turnback.protocol.errors import ErrorKind, TurnbackError

Function = TypeVar("Function", bound=Callable[..., None])
Plan = TypeVar("Plan", bound=api.Report)
PlanMethod = api.Method[api.Report]

_PLAN_OPTIONS = [
    yes_option,
    click.option("-n", "--dry-run", is_flag=True, help="Show the plan and its id, and change nothing."),
    paths_option,
    click.option("--keep", metavar="PATH", multiple=True, help="Leave this file or folder as it is."),
    click.option(
        "--conflicts",
        type=click.Choice(["stop", "skip", "overwrite"]),
        help="What to do with a file whose later edits are in the way. Default: stop; a terminal asks.",
    ),
    click.option(
        "--unsure",
        type=click.Choice(["stop", "include", "skip"]),
        help="What to do with a change that someone else may have made. Default: stop; a terminal asks.",
    ),
    click.option("--ignore-head", is_flag=True, help="Go ahead even though git's HEAD has moved."),
    click.option("--plan-id", metavar="ID", help="Apply exactly the plan of an earlier dry run, or refuse."),
]
git_option = click.option(
    "--git",
    is_flag=True,
    help="Also take back commits, resets, switches, merges and staging. Default: no; a terminal asks.",
)
# For each kind of stop: the param that gets past it, and that param's values as the menu explains them.
_PAST_A_STOP = {
    "conflict": ("conflicts", {"skip": "those files", "overwrite": "the later edits"}),
    "unsure": ("unsure", {"skip": "those changes", "include": "them"}),
    "open": ("conflicts", {"skip": "the open files"}),
    "damaged": ("conflicts", {"skip": "what cannot be read"}),
}


def plan_options(function: Function) -> Function:
    """The options whose values `carry_out` takes."""
    for option in reversed(_PLAN_OPTIONS):
        function = option(function)
    return function


def carry_out(app: Invocation, method: PlanMethod, *, yes: bool, dry_run: bool, **params: Any) -> None:
    params |= {
        "paths": [app.path(path) for path in params["paths"]],
        "keep": [app.path(path) for path in params["keep"]],
        "progress": is_terminal(sys.stderr) and not app.json,
    }
    if dry_run:
        plan = request_plan(app, method, params | {"dry_run": True})
        _refuse_if_stopped(app, method, plan)
        app.emit(plan, lambda plan: _dry_run_lines(method, plan), paged=True)
        return
    if not yes:
        params = _agreed(app, method, params)
    apply_plan(app, method, params, listed=yes)


def apply_plan(app: Invocation, method: PlanMethod, params: dict[str, Any], *, listed: bool) -> None:
    """`listed` is for a user who has not seen the plan."""
    report = request_plan(app, method, params)
    app.emit(report, lambda report: outcome_lines(method, report, listed=listed))
    if report.turn and not app.json:
        note(hint_line(f"`{way_back(method, report)}` takes this back"))
        _mention_replaced_directory(app)
    if not report.complete:
        raise click.exceptions.Exit(INCOMPLETE)


def _agreed(app: Invocation, method: PlanMethod, params: dict[str, Any]) -> dict[str, Any]:
    """The params of the plan that the user has seen and accepted."""
    may_offer_git = can_ask() and params.get("git") is False and not params["plan_id"]
    while True:
        plan = request_plan(app, method, params | {"dry_run": True})
        if may_offer_git and plan.git_left:
            may_offer_git = False
            note(f"In git, {turn_names(plan)} also did this:", *(f"  {each}" for each in plan.git_left))
            if (answer := choose("Do you want to", {"leave": "git as it is", "undo": "that too"})) is None:
                raise TurnbackError(ErrorKind.REFUSED, "cancelled; nothing was changed")
            params = params | {"git": answer == "undo"}
            note("")
            continue
        if not plan.stops:
            break
        stop = plan.stops[0]
        if not can_ask() or any(
            each.kind not in _PAST_A_STOP or params[_PAST_A_STOP[each.kind][0]] for each in plan.stops
        ):
            _refuse_if_stopped(app, method, plan)
        note(*plan_lines(method, plan), "", stop.message)
        param, choices = _PAST_A_STOP[stop.kind]
        if (choice := choose("Do you want to", choices)) is None:
            raise stopped(method, plan)
        params = params | {param: choice}
        note("")
    note(*plan_lines(method, plan))
    with_diffs = params | {"dry_run": True, "diffs": True, "reveal": True, "plan_id": plan.plan_id}
    presumed = [shown_path(each) for each in plan.details if each.presumed and not params["plan_id"]]
    is_agreed = confirm(
        f"{tally(plan, 'to change')}. Go ahead?",
        show_diff=lambda: note(*diff_lines(request_plan(app, method, with_diffs))),
        offers_keeping=bool(presumed),
    )
    if not is_agreed:
        root = plan.worktree or app.call(api.LOG, limit=1).workspace
        kept = [os.path.join(root, path) for path in untick(presumed)]
        return _agreed(app, method, params | {"keep": [*params["keep"], *kept]})
    return params | {"plan_id": params["plan_id"] or plan.plan_id}


def request_plan(app: Invocation, method: api.Method[Plan], params: dict[str, Any]) -> Plan:
    try:
        return app.collect(method, lambda page: page.details, **params)
    except TurnbackError as error:
        if "report" in error.data:
            report: api.Report = api.typed(error.data["report"])
            error.data["report"] = report
            if cursor := report.next_cursor:
                report.details += request_plan(app, method, params | {"cursor": cursor}).details
                report.next_cursor = None
            if not app.json:
                out(chain(not_back_lines(report), report_lines(report)))
            if error.kind == ErrorKind.CONFLICT:
                raise stopped(method, report) from error
        raise


def _refuse_if_stopped(app: Invocation, method: PlanMethod, plan: api.Report) -> None:
    if plan.stops:
        if not app.json:
            out(plan_lines(method, plan, limit=None))
        raise stopped(method, plan)


def stopped(method: str, plan: api.Report) -> TurnbackError:
    causes = "; ".join(stop.message for stop in plan.stops)
    hints = [hint for stop in plan.stops for hint in stop.hints]
    action = (
        f"apply {cast(api.ApplyReport, plan).id}"
        if method == api.TASK_APPLY
        else f"{method.rpartition('.')[2]} {turn_names(plan)}"
    )
    message = f"cannot {action}: {causes}\nNothing was changed."
    return TurnbackError(ErrorKind.CONFLICT, message, *hints, report=plan)


def _dry_run_lines(method: PlanMethod, plan: api.Report) -> Lines:
    yield from plan_lines(method, plan, limit=None)
    yield ""
    yield f"{tally(plan, 'to change')}. Nothing was changed."
    yield Styled(f"`--plan-id {plan.plan_id}` applies exactly this plan.", "dim")


def _mention_replaced_directory(app: Invocation) -> None:
    """A shell stays in the deleted directory, even once another of the same name is back."""
    with suppress(OSError):
        if os.stat(".").st_nlink == 0 and not app.directory_steps and os.path.isdir(app.directory):
            note(hint_line('this folder was made anew: enter it again with `cd "$PWD"`'))
