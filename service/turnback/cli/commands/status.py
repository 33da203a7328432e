import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, Text, and_more, table
from turnback.display.turns import shown_path, timeline
from turnback.display.words import ago, byte_size, plural

_LISTED_PATHS = 10
_STATES = {
    "watching": Styled("watching", "green"),
    "starting": Styled("starting", "yellow"),
    "sleeping": Styled("sleeping until it is next used", "dim"),
    "deleted": Styled("deleted; `turnback undo` can bring it back", "red"),
    "offline": Styled("offline: its volume is not mounted", "yellow"),
    "failed": Styled("failed", "bold red"),
    "unwatched": Styled("not watched; its history is kept", "yellow"),
}


@command(
    Section.LOOK,
    examples={
        "turnback status": "is this folder protected?",
        "turnback status --all": "with all that is left out",
    },
)
@click.option("-a", "--all", "everything", is_flag=True, help="List every workspace and unprotected path.")
def status(app: Invocation, everything: bool) -> None:
    """Show health, coverage, open turns and disk use."""
    app.emit(app.call(api.STATUS), lambda result: _lines(result, app.directory, everything))


def _lines(result: api.StatusResult, directory: str, everything: bool) -> Lines:
    workspace, daemon = result.workspace, result.daemon
    if workspace:
        yield from _workspace_lines(workspace, None if everything else _LISTED_PATHS)
    else:
        yield [
            Styled(directory, "bold"),
            " is ",
            Styled("not watched", "yellow"),
            ". `turnback watch` protects it.",
        ]
    if result.workspaces and (everything or not workspace):
        yield from ("", Styled("Workspaces", "bold"))
        rows = [[each.root, plural(each.files, "file"), _state(each)] for each in result.workspaces]
        yield from table(rows, right=(1,), indent="  ")
    yield ""
    yield Styled(
        f"Daemon {daemon.version}, pid {daemon.pid}, started {ago(daemon.started_at)}."
        f" {byte_size(daemon.disk_bytes)} on disk for {plural(len(result.workspaces), 'workspace')}.",
        "dim",
    )
    if daemon.large_file_bytes:
        held = byte_size(daemon.large_file_bytes)
        yield Styled(
            f"Saved large files hold {held} of that. `turnback forget --path FILE` frees one.", "dim"
        )
    if daemon.spare_copy_bytes:
        spare = byte_size(daemon.spare_copy_bytes)
        yield Styled(
            f"Spare copies of ignored data take {spare} more, and give way when room is short.", "dim"
        )
    if telemetry := result.telemetry:
        where = f"goes to {telemetry.endpoint}" if telemetry.endpoint else "is on"
        sent = f", last sent {ago(telemetry.last_sent_at)}" if telemetry.last_sent_at else ""
        yield Styled(f"Telemetry {where}{sent}. Backlog: {plural(telemetry.backlog, 'record')}.", "dim")


def _workspace_lines(workspace: api.WorkspaceStatus, limit: int | None) -> Lines:
    yield [Styled(workspace.root, "bold"), ": ", _state(workspace), Styled(f" ({workspace.watcher})", "dim")]
    yield f"{plural(workspace.files, 'file')} protected, {plural(workspace.turns, 'turn')} recorded."
    if workspace.unreviewed != 0:
        count = plural(workspace.unreviewed, "hunk") if workspace.unreviewed else "Many changes"
        yield f"{count} to go through with `turnback review`."
    if workspace.open_turns:
        yield from ("", Styled("Open turns", "bold"))
        yield from timeline(workspace.open_turns, indent="  ")
    if listed := workspace.unprotected[:limit]:
        yield from ("", Styled("Not protected", "bold"))
        yield from table([[shown_path(each), Styled(each.reason, "dim")] for each in listed], indent="  ")
        yield from and_more(
            workspace.unprotected_count - len(listed), "; `--all` lists them" if limit else ""
        )


def _state(workspace: api.WorkspaceSummary) -> Text:
    return _STATES.get(workspace.state) or workspace.state
