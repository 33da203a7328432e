import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation


@command(Section.MAINTAIN, examples={"turnback pin T12": "be able to undo T12 for good"})
@click.argument("turn", metavar="T")
def pin(app: Invocation, turn: str) -> None:
    """Keep a turn from expiring."""
    result = app.call(api.PIN, turn=turn)
    already = "" if result.changed else " already"
    app.emit(result, lambda result: [f"{result.turn} is{already} pinned, and will not expire."])
