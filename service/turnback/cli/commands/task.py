import os
from typing import Any

import click

from turnback import api
from turnback.cli.command import Group, Section, command
from turnback.cli.invocation import Invocation
from turnback.cli.plans import request_plan, stopped
from turnback.cli.prompts import confirm, yes_option
from turnback.display.reports import report_lines, tally
from turnback.display.tasks import list_lines, task_lines
from turnback.display.terminal import Lines, Styled, hint_line, note, out, table
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_FOLLOW_S = 30 * 24 * 3600

task = Group(
    "task",
    section=Section.CHECK,
    help="Drive an agent until the checks pass, and apply its result.\n\nTASK defaults to the latest.",
    examples={
        'turnback task run "fix the login bug" --worktree': "away from your files",
        "turnback task apply": "take its result, as one turn",
    },
)
_task_argument = click.argument("name", metavar="[TASK]", required=False)


@command(
    parent=task,
    examples={
        'turnback task run "add paging" --scope "api/**"': "changes elsewhere are findings",
        "turnback task run --findings --agent codex": "fix what you have confirmed",
    },
)
@click.argument("goal", default="")
@click.option("--agent", metavar="A", help="A preset or one of your `[agents]`. Default: auto.")
@click.option(
    "--scope", metavar="GLOB", multiple=True, help="What it should change, from the workspace's root."
)
@click.option("--worktree", is_flag=True, help="Work in a git worktree, until `task apply`.")
@click.option("--findings", is_flag=True, help="Fix the findings that you have confirmed.")
@click.option("--max-iterations", type=click.IntRange(1, 20), metavar="N", help="Rounds at most. Default: 3.")
@click.option("--timeout", "timeout_s", type=float, metavar="SECONDS", help="For each round. Default: 900.")
@click.option("-d", "--detach", is_flag=True, help="Return once it has started.")
@click.option("-q", "--quiet", is_flag=True, help="Do not show what the agent prints.")
def run(app: Invocation, detach: bool, quiet: bool, **params: Any) -> None:
    """Run an agent, check its work, and send it back with the failures.

    Ctrl-C cancels the task; closing the terminal does not. Exits 4 unless it is accepted.
    """
    started = app.call(api.TASK_RUN, environment=dict(os.environ), wait=False, progress=True, **params)
    if detach:
        app.emit(
            started, lambda started: [f"Started {started.id}. `turnback task show --follow` follows it."]
        )
        return
    note(f"Started {started.id}.", *(f"warning: {warning}" for warning in started.warnings))
    try:
        result = _followed(app, started.id, quiet=quiet)
    except KeyboardInterrupt:
        app.close()  # That connection is still waiting for the task's end.
        note("", f"Cancelled {app.call(api.TASK_CANCEL, task=started.id).id}.")
        raise
    note("")
    app.emit(result, lambda result: task_lines(result, with_output=quiet))
    if result.final_status != "accepted":
        raise click.exceptions.Exit(4)


@command(parent=task, name="list")
@click.option("-n", "limit", type=click.IntRange(1, 100), help="At most N tasks. Default: 20.")
def list_tasks(app: Invocation, limit: int | None) -> None:
    """List tasks, newest first. Those that run are always listed."""
    result = app.call(api.TASK_LIST, limit=limit)
    if result.next_cursor and not limit:
        listed = {task.id for task in result.tasks}
        result.tasks += [
            task for task in app.call(api.TASK_LIST, running=True).tasks if task.id not in listed
        ]
    app.emit(result, list_lines)
    if not (result.tasks or app.json):
        note("No tasks yet. `turnback task run GOAL` starts one.")


@command(parent=task)
@_task_argument
@click.option("-f", "--follow", is_flag=True, help="Show its progress until it ends.")
def show(app: Invocation, name: str | None, follow: bool) -> None:
    """Show a task's rounds, files, findings and verdict."""
    result = app.call(api.TASK_SHOW, task=name)
    app.emit(_followed(app, result.id, quiet=False) if follow else result, task_lines)


@command(parent=task)
@_task_argument
def cancel(app: Invocation, name: str | None) -> None:
    """End a task, and its agent. What it has written stays."""
    app.emit(app.call(api.TASK_CANCEL, task=name), task_lines)


@command(parent=task)
@_task_argument
@yes_option
@click.option("-n", "--dry-run", is_flag=True, help="Show the plan and its id, and change nothing.")
@click.option("--plan-id", metavar="ID", help="Apply exactly the plan of an earlier dry run, or refuse.")
def apply(app: Invocation, name: str | None, yes: bool, dry_run: bool, plan_id: str | None) -> None:
    """Merge a task's work from its worktree, as one turn.

    The checks then run here, and if one fails, it is rolled back.
    """
    if dry_run or not yes:
        plan = request_plan(app, api.TASK_APPLY, {"task": name, "plan_id": plan_id, "dry_run": True})
        if plan.stops:
            out(() if app.json else report_lines(plan))
            raise stopped(api.TASK_APPLY, plan)
        if dry_run:
            app.emit(
                plan,
                lambda plan: [*report_lines(plan, limit=None), f"Plan {plan.plan_id}; nothing was changed."],
            )
            return
        note(Styled(f"Apply {plan.id} ({plan.final_status})", "bold"), *report_lines(plan))
        confirm(f"{tally(plan, 'to change')}. Go ahead?")
        name, plan_id = plan.id, plan.plan_id
    app.listeners["check.begin"] = lambda params: note(Styled(f"Running {params['id']}", "bold"))
    app.listeners["check.output"] = lambda params: note(*params["text"].splitlines())
    report = request_plan(app, api.TASK_APPLY, {"task": name, "plan_id": plan_id, "progress": not app.json})
    app.emit(report, lambda report: _applied(report, listed=yes))
    if not app.json:
        note(hint_line(f"`turnback undo` takes this back; `turnback task discard {report.id}` tidies up"))


@command(parent=task)
@_task_argument
@yes_option
def discard(app: Invocation, name: str | None, yes: bool) -> None:
    """Remove a task's worktree."""
    shown = app.call(api.TASK_SHOW, task=name)
    if not (worktree := shown.worktree):
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"{shown.id} has no worktree")
    fates = {"in_workspace": "has been applied", "partly_undone": "has been applied, and partly undone"}
    fate = fates.get(shown.state, "has NOT been applied")
    # A task that was interrupted has not counted its files.
    extent = f" on {plural(shown.files_count, 'file')}" if shown.files_count else ""
    note(f"Remove {worktree.path}. Its work{extent} {fate}.")
    confirm("Go ahead?", yes=yes)
    app.emit(app.call(api.TASK_DISCARD, task=shown.id), lambda result: [f"Discarded {result.id}."])


@command(parent=task)
def agents(app: Invocation) -> None:
    """List the agents that a task can drive."""

    def lines(result: api.AgentsResult) -> Lines:
        states = {True: Styled("installed", "green"), False: Styled("not installed", "dim")}
        yield from table(
            [[each.name, states[each.installed], " ".join(each.command)] for each in result.agents]
        )

    app.emit(app.call(api.TASK_AGENTS, environment={"PATH": os.environ.get("PATH", "")}), lines)


def _followed(app: Invocation, name: str, *, quiet: bool) -> api.TaskResult:
    app.listeners["task.progress"] = lambda params: note(Styled(params["message"], "bold"))
    if not quiet:
        app.listeners["task.output"] = lambda params: note(
            *(Styled(line, "dim") for line in params["text"].splitlines())
        )
    while True:
        result = app.call(api.TASK_SHOW, task=name, wait_s=_FOLLOW_S, progress=True)
        if result.final_status:
            return result


def _applied(report: api.ApplyReport, *, listed: bool) -> Lines:
    yield from report_lines(report) if listed else ()
    passed = f" Passed here: {', '.join(report.checks)}." if report.checks else ""
    done = Styled(f"Applied {report.id}", "bold green")
    yield [done, f": {tally(report, 'changed')} (recorded as {report.turn}).{passed}"]
