import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn
from turnback.cli.invocation import Invocation
from turnback.display.one_turn import turn_lines


@command(Section.LOOK, examples={"turnback show": "the latest turn", "turnback show T12": "another"})
@click.argument("turn", metavar="[TURN]", required=False, shell_complete=complete_turn)
def show(app: Invocation, turn: str | None) -> None:
    """Show one turn: the files that it changed, and its calls."""
    app.emit(app.collect(api.SHOW, lambda page: page.changes, turn=turn), turn_lines, paged=True)
