from dataclasses import dataclass
from pathlib import Path

import click

from turnback.cli.command import command
from turnback.cli.edits import show_edits
from turnback.cli.errors import combined
from turnback.cli.invocation import Invocation
from turnback.cli.prompts import confirm, yes_option
from turnback.cli.rights import refuse_an_agent
from turnback.display.terminal import Lines, Styled, Text, hint_line, note, table
from turnback.display.words import plural
from turnback.install import state_files
from turnback.install.removal import Removal
from turnback.paths import Locations


@dataclass
class _Hooks:
    agent: str
    file: str


@dataclass
class _Outcome:
    dry_run: bool
    agents: list[_Hooks]
    service: str | None
    daemon_stopped: bool
    purged: bool
    state_dir: str
    # Where the history is, if there is any left.
    history: str | None
    # Tasks' worktrees, which are never deleted.
    worktrees: list[str]
    # What else a purge found in the state folder, and left there.
    left: list[str]
    config_file: str | None


@command(
    examples={
        "turnback uninstall": "leave, and keep the history",
        "turnback uninstall --purge": "delete the history too",
    }
)
@click.option("--purge", is_flag=True, help="Delete the history too. This cannot be undone.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would be removed.")
@yes_option
def uninstall(app: Invocation, purge: bool, dry_run: bool, yes: bool) -> None:
    """Remove all hooks, plugins and the service, and stop the daemon.

    That includes hooks in projects. The rest of each file stays as you had it, and so does the history.
    """
    refuse_an_agent("uninstall Turnback")
    removal = Removal(Locations.from_environment(), Path(app.directory), purge=purge)
    if not dry_run:
        if not yes and (removal.edits or removal.stops_daemon or removal.purges):
            note(*_lines(_outcome(removal, dry_run=True), removal))
            question = "Uninstall, and delete the history for good?" if removal.purges else "Uninstall?"
            confirm(question, show_diff=lambda: show_edits(removal.edits))
        removal.apply()
    outcome, errors = _outcome(removal, dry_run=dry_run), removal.errors
    if not (errors and app.json):
        app.emit(outcome, lambda outcome: _lines(outcome, removal))
    if errors:
        raise combined(errors, report=outcome)
    if not (dry_run or app.json):
        note(hint_line("`pipx uninstall turnback`, or the like, removes the program itself"))


def _outcome(removal: Removal, *, dry_run: bool) -> _Outcome:
    locations = removal.locations
    has_history = locations.objects_file.exists() and not removal.purges
    left = state_files.entries(locations.state_dir) if removal.purges and not dry_run else []
    return _Outcome(
        dry_run=dry_run,
        agents=[_Hooks(plan.agent.name, str(plan.file)) for plan in removal.hooks if not plan.error],
        service=str(removal.service.path) if removal.service else None,
        daemon_stopped=removal.stops_daemon,
        purged=removal.purges,
        state_dir=str(locations.state_dir),
        history=str(locations.state_dir) if has_history else None,
        worktrees=list(map(str, state_files.entries(locations.worktrees_dir))),
        left=[str(path) for path in left if path != locations.worktrees_dir],
        config_file=str(locations.config_file) if locations.config_file.exists() else None,
    )


def _lines(outcome: _Outcome, removal: Removal) -> Lines:
    remove, stop, delete = (
        ("Would remove", "Would stop", "Would delete")
        if outcome.dry_run
        else ("Removed", "Stopped", "Deleted")
    )
    places = [(each.agent, each.file) for each in outcome.agents]
    places += [("the service", outcome.service)] if outcome.service else []
    rows: list[list[Text]] = [[Styled(name, "bold"), Styled(file, "dim")] for name, file in places]
    if rows:
        yield f"{remove} Turnback from:"
        yield from table(rows, indent="  ")
    elif not removal.errors:
        yield "No hooks, plugins or service are installed."
    if outcome.daemon_stopped:
        yield f"{stop} the daemon."
    if outcome.purged:
        workspaces = plural(len(removal.workspaces), "workspace")
        yield f"{delete} the history of {workspaces}, and any signing key, in {outcome.state_dir}."
    if outcome.history:
        yield f"The history stays in {outcome.history}. `turnback uninstall --purge` deletes it."
    if outcome.worktrees:
        yield "Tasks' worktrees stay, since they may hold work that is nowhere else:"
        yield from (f"  {path}" for path in outcome.worktrees)
        yield hint_line("`git worktree remove --force PATH`, in its repository, deletes one")
    if outcome.left:
        yield "These stay too, since Turnback did not make them or still needs them:"
        yield from (f"  {path}" for path in outcome.left)
    if outcome.config_file:
        yield f"Your settings stay in {outcome.config_file}."
