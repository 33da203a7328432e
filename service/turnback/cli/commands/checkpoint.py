import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines
from turnback.display.words import plural


@command(Section.RECORD, examples={'turnback checkpoint --label "tests pass"': "name the edits made so far"})
@click.option(
    "-m", "--label", metavar="TEXT", help="A name for this moment, and for the turn that it closes."
)
def checkpoint(app: Invocation, label: str | None) -> None:
    """Record now, and close the open outside turn."""
    app.emit(app.call(api.CHECKPOINT, label=label), _lines)


def _lines(result: api.CheckpointResult) -> Lines:
    if result.changes:
        yield f"Recorded {plural(result.changes, 'change')}" + (f" as {result.turn}." if result.turn else ".")
    else:
        yield "Nothing new to record."
