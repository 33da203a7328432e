import os

import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, hint_line, note
from turnback.display.turns import change_lines, timeline
from turnback.display.words import plural


@command(
    Section.LOOK,
    context_settings={"allow_interspersed_args": False},
    examples={
        "turnback bisect -- pytest tests/test_cart.py": "which prompt broke this test",
        "turnback bisect --good 2h -- npm test": "it still passed two hours ago",
    },
)
@click.option(
    "--good",
    metavar="WHEN",
    shell_complete=complete_turn,
    help="It passed after this turn, or at this time. Default: at the start.",
)
@click.option(
    "--bad", metavar="WHEN", shell_complete=complete_turn, help="It fails after this. Default: now."
)
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def bisect(app: Invocation, good: str | None, bad: str | None, arguments: tuple[str, ...]) -> None:
    """Find the first turn after which a command fails.

    It runs in a scratch copy, with a copy of the installed dependencies. Exit 125 skips a turn.
    """
    if not arguments or not arguments[0]:
        raise usage_error("name the command to run", "such as `turnback bisect -- make test`")
    app.listeners["bisect.progress"] = lambda params: note(Styled(params["message"], "dim"))
    result = app.call(
        api.BISECT, command=arguments, good=good, bad=bad, environment=dict(os.environ), progress=True
    )
    app.emit(result, _lines)
    if not result.first_bad:
        raise click.exceptions.Exit(1)


def _lines(result: api.BisectResult) -> Lines:
    runs = plural(len(result.runs), "run")
    if result.turn is None:
        yield f"Skipped runs hide the first bad turn ({runs}). The suspects: {', '.join(result.suspects)}."
        return
    yield [Styled(f"{result.turn.id} is the first turn after which the command fails", "bold"), f" ({runs}):"]
    yield from timeline([result.turn])
    yield from change_lines(result.changes)
    yield hint_line(
        f"`turnback diff {result.turn.id}` shows it, and `turnback undo {result.turn.id}` takes it back"
    )
