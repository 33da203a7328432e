import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.findings import DECISIONS, finding_lines


@command(
    Section.CHECK,
    examples={
        'turnback decide dismiss F41 -m "a test key"': "this is fine",
        "turnback decide confirm F52 F53": "these are real problems",
    },
)
@click.argument("decision", type=click.Choice([*DECISIONS, "reopen"]), metavar="confirm|dismiss|defer|reopen")
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.option("-m", "--reason", metavar="TEXT", help="Why.")
@click.option(
    "--expected-revision", metavar="N", type=int, help="Refuse if the audit's revision is no longer N."
)
def decide(
    app: Invocation, decision: str, ids: tuple[str, ...], reason: str | None, expected_revision: int | None
) -> None:
    """Record your decision on findings.

    confirm: this is a real problem, fix it. dismiss: this is fine. defer: decide later.
    reopen: take your decision back.
    A decision lapses if what was found changes. In JSON, confirm is `approve` and dismiss is `reject`.
    """
    result = app.call(
        api.DECIDE,
        decision=DECISIONS.get(decision, decision),
        ids=ids,
        reason=reason,
        expected_revision=expected_revision,
    )
    app.emit(result, lambda result: finding_lines(result.findings))
