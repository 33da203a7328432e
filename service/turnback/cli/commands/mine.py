import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines
from turnback.display.turns import shown_path


@command(
    Section.UNDO,
    examples={
        "turnback mine T4 notes.md": "you wrote it while T4's command ran",
        "turnback mine T4 notes.md --not": "it was the agent's after all",
    },
)
@click.argument("turn", metavar="T", shell_complete=complete_turn)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--not", "reverse", is_flag=True, help="Give the changes back to the turn.")
def mine(app: Invocation, turn: str, paths: tuple[str, ...], reverse: bool) -> None:
    """Say that a change in a turn was yours.

    An undo of the turn then leaves it alone, and `blame` and evidence name you. No file is written.
    """
    app.emit(app.call(api.MINE, turn=turn, paths=[*map(app.path, paths)], reverse=reverse), _lines)


def _lines(result: api.MineResult) -> Lines:
    if result.now_in == result.turn:
        yield f"Credited to {result.turn} again:"
    else:
        yield f"Credited to you, as {result.now_in}. An undo of {result.turn} leaves these alone:"
    yield from (["  ", shown_path(each)] for each in result.paths)
