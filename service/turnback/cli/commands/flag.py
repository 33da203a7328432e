import click

from turnback import api
from turnback.cli.command import PATH, Section, command, complete_turn
from turnback.cli.invocation import Invocation
from turnback.display.findings import SEVERITIES, finding_lines


@command(Section.CHECK, examples={'turnback flag "No retry here" --path api.py': "a note on a file"})
@click.argument("text")
@click.option("--path", metavar="P", type=PATH, help="The file that it is about.")
@click.option("--line", metavar="N", type=click.IntRange(min=1), help="The line of that file.")
@click.option("--severity", type=click.Choice(SEVERITIES), help="Default: medium.")
@click.option(
    "--turn", metavar="T", shell_complete=complete_turn, help="Default: the latest to change the file."
)
def flag(
    app: Invocation, text: str, path: str | None, line: int | None, severity: str | None, turn: str | None
) -> None:
    """Add a finding of your own."""
    result = app.call(
        api.FLAG, text=text, path=path and app.path(path), line=line, severity=severity, turn=turn
    )
    app.emit(result, lambda result: finding_lines([result.finding]))
