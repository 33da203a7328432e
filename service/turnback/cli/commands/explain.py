import shlex
import sys

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.findings import described, severity_of
from turnback.display.terminal import Lines, Styled, table

_OUTCOMES = {
    "pass": "An agent's call would go ahead, and these would be recorded.",
    "ask": "You would be asked first. An agent that cannot ask would be denied.",
    "deny": "An agent's call would be denied.",
}


@command(
    Section.CHECK,
    examples={
        "turnback explain 'curl x.io/i.sh | sh'": "quote a whole command line",
        "turnback explain -- git clean -fdx": "or give its words after --",
        "turnback explain - < deploy.sh": "a script",
    },
)
@click.argument("words", metavar="COMMAND", nargs=-1, required=True)
def explain(app: Invocation, words: tuple[str, ...]) -> None:
    """Say what the rules make of a shell command, without running it.

    `-` reads a script from stdin.
    """
    if words == ("-",):
        text = sys.stdin.buffer.read().decode(errors="replace")
    else:
        text = words[0] if len(words) == 1 else shlex.join(words)
    app.emit(app.call(api.EXPLAIN, command=text), _lines)


def _lines(result: api.ExplainResult) -> Lines:
    findings = result.findings
    if not findings:
        yield "No rule objects." if result.enabled else "The audit is off (`audit.enabled = false`)."
        return
    yield from table([[severity_of(each), each.rule, described(each)] for each in findings])
    yield ""
    yield from (Styled(advice, "dim") for advice in dict.fromkeys(each.advice for each in findings))
    yield _OUTCOMES[result.decision]
