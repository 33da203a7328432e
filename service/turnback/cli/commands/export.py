import os

import click

from turnback import api
from turnback.cli.command import PATH, Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, Text, hint_line, table
from turnback.display.words import one_line


@command(
    Section.CHECK,
    examples={
        "turnback export": "the latest session or wrapped command",
        "turnback export T3..T7 --out pack": "these turns, into ./pack",
        "turnback export task-41": "a task, with its rounds",
        "turnback export --list": "what can be exported, and what has been",
    },
)
@click.argument("target", metavar="[TURN[..TURN]|TASK]", required=False, shell_complete=complete_turn)
@click.option("--session", metavar="S", help="A session's turns. The start of its id will do.")
@click.option("--out", metavar="DIR", type=PATH, help="A new or empty folder.")
@click.option("--max-items", type=click.IntRange(1, 50), help="Per list in evidence.json. Default: 12.")
@click.option("--list", "listing", is_flag=True, help="List lineages instead.")
@click.option("-n", "limit", type=click.IntRange(1, 200), help="How many to list. Default: 20.")
def export(
    app: Invocation,
    target: str | None,
    session: str | None,
    out: str | None,
    max_items: int | None,
    listing: bool,
    limit: int | None,
) -> None:
    """Write a signed evidence pack for a reviewer.

    It says what changed and what was verified, and holds no diff, output or secret.
    """
    if listing and (target or session or out):
        raise usage_error("`--list` takes no turn, session or folder")
    if listing:
        app.emit(app.call(api.EXPORT_LIST, limit=limit), _listing)
        return
    folder = None if out is None else os.path.realpath(app.path(out))
    app.emit(app.call(api.EXPORT, target=target, session=session, out=folder, max_items=max_items), _exported)


def _verdict(lineage: api.LineageSummary) -> Text:
    return Styled(lineage.final_status, "green" if lineage.final_status == "accepted" else "yellow")


def _exported(result: api.ExportResult) -> Lines:
    yield f"Wrote {result.path}"
    yield [_verdict(result), f" ({result.stop_reason}); checks: {result.verification.latest_status}"]
    if result.final_status != "accepted":
        yield hint_line(result.next_action)


def _listing(result: api.ExportListResult) -> Lines:
    rows: list[list[Text]] = [
        [
            Styled(each.lineage_id, "dim"),
            each.target or f"--session {(each.session or '')[:13]}",
            _verdict(each),
            each.export_status,
            one_line(each.goal, 40),
        ]
        for each in result.lineages
    ]
    yield from table(rows) if rows else ["No session or wrapped command has been recorded yet."]
