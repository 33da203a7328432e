from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from turnback.cli.command import Group, command
from turnback.cli.edits import show_edits
from turnback.cli.errors import combined
from turnback.cli.invocation import Invocation
from turnback.cli.prompts import confirm, yes_option
from turnback.cli.rights import refuse_an_agent
from turnback.display.terminal import Lines, Styled, Text, note, table
from turnback.display.words import ago, plural
from turnback.install.agents import AGENTS
from turnback.install.hooks import (
    Plan,
    Status,
    carry_out,
    plan_install,
    plan_uninstall,
    project_root,
    statuses,
)
from turnback.paths import Locations
from turnback.system.hook_program import write_program
from turnback.upgrade import retire_older_daemon

_STATE_STYLES = {"installed": "green", "outdated": "yellow", "unreadable": "bold red", "not installed": "dim"}

hooks = Group(
    "hooks",
    help=f"Connect coding agents, so that each prompt becomes a turn.\n\nThe agents: {', '.join(AGENTS)}.",
    examples={
        "turnback hooks install": "for every agent on this machine",
        "turnback hooks install codex --project": "for one agent, in this project only",
        "turnback hooks install claude --shared": "for everyone who clones it",
        "turnback hooks status": "are they working?",
    },
)
_agents_argument = click.argument(
    "agents", metavar="[AGENT]...", nargs=-1, type=click.Choice(list(AGENTS), case_sensitive=False)
)
_project_option = click.option("--project", is_flag=True, help="In this project's settings, not the user's.")
_shared_option = click.option(
    "--shared", is_flag=True, help="In the settings that this project commits, for all."
)
_dry_run_option = click.option("-n", "--dry-run", is_flag=True, help="Only show the edit.")


@dataclass
class _Outcome:
    agent: str
    file: str
    changed: bool
    diff: str
    notes: list[str]


@command(parent=hooks)
@_agents_argument
@_project_option
@_shared_option
@_dry_run_option
@yes_option
def install(
    app: Invocation, agents: Sequence[str], project: bool, shared: bool, dry_run: bool, yes: bool
) -> None:
    """Add the hooks to agents' settings. With no agent named, to those present."""
    locations = Locations.from_environment()
    plans = plan_install(agents, _project(app) if project or shared else None, locations, shared=shared)
    if _agreed(plans, "Install", dry_run=dry_run, yes=yes):
        # An older daemon may not know these agents, and a hook never replaces one.
        retire_older_daemon(locations)
        write_program(locations)
        carry_out(plans, locations)
    _report(app, plans, "installed", dry_run=dry_run)


@command(parent=hooks)
@_agents_argument
@_project_option
@_shared_option
@_dry_run_option
@yes_option
def uninstall(
    app: Invocation, agents: Sequence[str], project: bool, shared: bool, dry_run: bool, yes: bool
) -> None:
    """Take the hooks out again. History stays, and folders stay watched."""
    refuse_an_agent("uninstall the hooks")
    locations = Locations.from_environment()
    plans = plan_uninstall(agents, _project(app) if project or shared else None, locations, shared=shared)
    plans = [plan for plan in plans if agents or plan.edits or plan.error]
    if _agreed(plans, "Uninstall", dry_run=dry_run, yes=yes):
        carry_out(plans, locations)
    _report(app, plans, "uninstalled", dry_run=dry_run)


@command(parent=hooks)
@_agents_argument
@click.option("--project", is_flag=True, help="Look only at this project's settings.")
def status(app: Invocation, agents: Sequence[str], project: bool) -> None:
    """Show which agents are connected, and when each was last heard from."""
    scopes = [_project(app)] if project else [None, _project(app)]
    found = statuses(agents, scopes, Locations.from_environment())
    app.emit({"agents": found}, lambda _: _status_lines(found))


def _project(app: Invocation) -> Path:
    return project_root(Path(app.directory))


def _agreed(plans: list[Plan], verb: str, *, dry_run: bool, yes: bool) -> bool:
    edits = [edit for plan in plans for edit in plan.edits]
    if dry_run:
        show_edits(edits)
    elif edits and not yes:
        note(*table([[edit.verb, str(edit.path)] for edit in edits], indent="  "))
        note(Styled("Only Turnback's own entries change. `--dry-run` shows the edit.", "dim"))
        confirm(f"{verb}, changing {plural(len(edits), 'file')}?", show_diff=lambda: show_edits(edits))
    return not dry_run


def _report(app: Invocation, plans: list[Plan], done: str, *, dry_run: bool) -> None:
    """What worked is reported even if something else did not."""
    wants_notes = done == "installed" and not dry_run
    agents = [
        _Outcome(
            agent=plan.agent.name,
            file=str(plan.file),
            changed=bool(plan.edits),
            diff="\n".join(edit.diff() for edit in plan.edits),
            notes=[obstacle] if wants_notes and (obstacle := plan.obstacle()) else [],
        )
        for plan in plans
        if not plan.error
    ]
    result = {"dry_run": dry_run, "agents": agents}
    errors = [plan.error for plan in plans if plan.error]
    if not errors or (agents and not app.json):
        app.emit(result, lambda _: _result_lines(agents, done, dry_run=dry_run))
    if errors:
        raise combined(errors, report=result)


def _result_lines(agents: list[_Outcome], done: str, *, dry_run: bool) -> Lines:
    changed = f"would be {done}" if dry_run else done
    unchanged = "already installed" if done == "installed" else "not installed"
    rows: list[list[Text]] = [
        [Styled(each.agent, "bold"), changed if each.changed else unchanged, Styled(each.file, "dim")]
        for each in agents
    ]
    yield from (
        table(rows)
        if rows
        else ["No hooks are installed in these settings; `turnback hooks status` lists any others."]
    )
    yield from _notes(agents)


def _status_lines(agents: list[Status]) -> Lines:
    yield from table(
        [
            [
                Styled(each.agent, "bold"),
                Styled(each.state, _STATE_STYLES[each.state]),
                _last_heard(each),
                Styled(", ".join(each.files), "dim"),
            ]
            for each in agents
        ]
    )
    yield from _notes(agents)


def _last_heard(agent: Status) -> str:
    if agent.last_heard:
        return f"last heard {ago(agent.last_heard)}"
    return "not heard from yet" if agent.installed else "found on this machine" if agent.present else ""


def _notes(agents: Sequence[_Outcome | Status]) -> Lines:
    return ([Styled("note: ", "cyan"), remark] for each in agents for remark in each.notes)
