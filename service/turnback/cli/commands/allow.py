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
    },
)
@click.argument("words", metavar="COMMAND", nargs=-1, required=True)
def allow(app: Invocation, words: tuple[str, ...]) -> None:
    """Stop asking about a command in this project.

    Only what it would be asked about now is allowed. If its scripts come to destroy more, you are asked.
    """
    app.emit(app.call(api.ALLOW, command=words[0] if len(words) == 1 else shlex.join(words)), _lines)


def _lines(result: api.AllowResult) -> Lines:
    yield f"Allowed in {result.path}:"
    for each in result.allowances:
        where = f", in `{each['script']}`" if "script" in each else ""
        yield f"  {shlex.join([each['command'], *each.get('args', ())])}{where} ({each['rule']})"
