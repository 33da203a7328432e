import os
import shlex

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines


@command(
    Section.CHECK,
    examples={
        "turnback allow 'npm test'": "what its scripts destroy today is fine",
        "turnback allow mcp__flows__delete_workflow": "so is this tool",
        "turnback allow --lose ~/films": "these may go, though there is no room for a copy",
    },
)
@click.argument("words", metavar="COMMAND", nargs=-1)
@click.option(
    "--lose", metavar="PATH", multiple=True, help="Let PATH be destroyed though it cannot be saved."
)
def allow(app: Invocation, words: tuple[str, ...], lose: tuple[str, ...]) -> None:
    """Stop asking about a command in this project.

    Only what it would be asked about now is allowed. If its scripts come to destroy more, you are asked.
    COMMAND may also be the name of a tool.
    """
    if not (words or lose):
        raise click.UsageError("give a COMMAND, or --lose PATH")
    line = words[0] if len(words) == 1 else shlex.join(words)
    paths = [os.path.abspath(os.path.join(app.directory, path)) for path in lose]
    app.emit(app.call(api.ALLOW, command=line, lose=paths), _lines)


def _lines(result: api.AllowResult) -> Lines:
    yield f"Allowed in {result.path}:"
    for each in result.allowances:
        where = f", in `{each['script']}`" if "script" in each else ""
        what = each.get("paths") or [each["command"], *each.get("args", ())]
        yield f"  {shlex.join(what)}{where} ({each['rule']})"
