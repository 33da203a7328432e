from dataclasses import asdict

import click

from turnback.cli.command import Group, command
from turnback.cli.edits import show_edits
from turnback.cli.invocation import Invocation
from turnback.cli.prompts import confirm, yes_option
from turnback.cli.rights import refuse_an_agent
from turnback.display.terminal import Lines, Styled, hint_line
from turnback.install.service import Service, ServiceStatus
from turnback.paths import Locations
from turnback.system.edits import Edit
from turnback.system.managers import this_manager

service = Group(
    "service",
    help="Have systemd or launchd run the daemon, from login on.",
    examples={
        "turnback service install": "watch after every reboot",
        "turnback service status": "is it running?",
    },
)


@command(parent=service)
@click.option("--no-start", is_flag=True, help="Only write the files.")
@yes_option
def install(app: Invocation, no_start: bool, yes: bool) -> None:
    """Write the service's file, and start it. A daemon that is running hands over."""
    refuse_an_agent("install the service")
    managed = _service()
    edit = managed.plan_install()
    _agree(edit, "Install the service?", yes=yes)
    managed.install(edit, start=not no_start)
    _report(app, managed, changed=edit.before != edit.after)


@command(parent=service)
@yes_option
def uninstall(app: Invocation, yes: bool) -> None:
    """Take the service out again. History stays, and the daemon starts on demand."""
    refuse_an_agent("uninstall the service")
    managed = _service()
    edit = managed.plan_uninstall()
    _agree(edit, "Uninstall the service?", yes=yes)
    managed.uninstall(edit)
    _report(app, managed, changed=edit.before != edit.after)


@command(parent=service)
def status(app: Invocation) -> None:
    """Show whether the service is installed, and running."""
    _report(app, _service())


def _service() -> Service:
    return Service(this_manager(), Locations.from_environment())


def _agree(edit: Edit, question: str, *, yes: bool) -> None:
    if edit.before != edit.after and not yes:
        show_edits([edit])
        confirm(question)


def _report(app: Invocation, managed: Service, **more: bool) -> None:
    status = managed.status()
    app.emit(asdict(status) | more, lambda _: _lines(status))


def _lines(result: ServiceStatus) -> Lines:
    if not result.installed:
        yield "The service is not installed: after a reboot, the first command or hook starts the daemon."
        return
    state = (
        Styled(f"running (pid {result.pid})", "green") if result.running else Styled("not running", "yellow")
    )
    yield [f"The {result.manager} service is installed, and ", state, "."]
    yield Styled(result.file, "dim")
    if result.error:
        yield Styled(result.error, "dim")
    if not result.current:
        yield "Its file does not name this installation of Turnback, or this store."
    if not (result.running and result.current):
        yield hint_line("`turnback service install` starts it from here, now and at every login")
