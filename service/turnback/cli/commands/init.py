import os

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, hint_line, note, table
from turnback.display.words import plural


@command(Section.CHECK, examples={"turnback init --dry-run": "print the proposal, and write nothing"})
@click.option("-n", "--dry-run", is_flag=True, help="Only print what would be written.")
def init(app: Invocation, dry_run: bool) -> None:
    """Propose checks for this project.

    Looks for pytest, ruff, mypy, npm scripts, cargo, go and make targets, and writes .turnback/checks.toml.
    What is not installed is left out. Nothing runs until `turnback trust`.
    """
    result = app.call(api.INIT, dry_run=dry_run, search_path=os.environ.get("PATH"))
    app.emit(result, _lines)
    if result.written and not app.json:
        first = "edit it if need be" if result.checks else "no known tool can run here: add your commands"
        note(hint_line(f"{first}, then run `turnback trust`"))


def _lines(result: api.InitResult) -> Lines:
    if not result.written:
        yield from result.content.splitlines()
        return
    yield f"Wrote {result.path} with {plural(len(result.checks), 'check')}."
    yield from table([[Styled(each.id, "bold"), each.command] for each in result.checks], indent="  ")
    yield from (Styled(f"Left out {name}: {why}.", "dim") for name, why in result.left_out.items())
