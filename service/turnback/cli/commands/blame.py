import click

from turnback import api
from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, Text, table
from turnback.display.turns import shown_author
from turnback.display.words import ago, one_line

_SHOWN_PROMPT = 32


@command(Section.LOOK, examples={"turnback blame src/app.py": "which prompt wrote each line"})
@click.argument("path", type=PATH)
def blame(app: Invocation, path: str) -> None:
    """Show the turn, agent and prompt of each line.

    It follows renames. A line that an undo or git brought back keeps the turn that wrote it.
    It takes text files of up to 8 MiB.
    """
    app.emit(app.call(api.BLAME, path=app.path(path), text=True), _lines, paged=True)


def _lines(result: api.BlameResult) -> Lines:
    origins: dict[str | None, list[Text]] = {
        turn.id: [
            Styled(turn.id, "bold yellow"),
            Styled(ago(turn.began_at), "dim"),
            shown_author(turn.by),
            Styled(one_line(turn.label, _SHOWN_PROMPT), "cyan"),
        ]
        for turn in result.turns
    }
    origins[None] = ["-", "", "", Styled("before the history", "dim")]
    rows = [
        [*origins[each.turn], Styled(str(each.line), "dim"), (each.text or "").rstrip("\r").expandtabs()]
        for each in result.lines
    ]
    return table(rows, right=(0, 1, 4))
