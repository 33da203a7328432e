import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation


@command(Section.MAINTAIN, examples={"turnback unpin T12": "let T12 expire like any other"})
@click.argument("turn", metavar="T")
def unpin(app: Invocation, turn: str) -> None:
    """Let a pinned turn expire."""
    result = app.call(api.UNPIN, turn=turn)
    state = "is no longer pinned" if result.changed else "was not pinned"
    app.emit(result, lambda result: [f"{result.turn} {state}."])
