import json
import os
from pathlib import Path
from typing import Any

import click

from turnback import api
from turnback.cli.command import PATH, Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, Text, hint_line, print_json, table
from turnback.display.words import one_line

_SOURCES = {"user": "you", "unseen": "not seen"}


@command(
    Section.CHECK,
    examples={
        "turnback export": "the latest session or wrapped command",
        "turnback export main..HEAD --title 'Fix login'": "the commits of a pull request",
        "turnback export T3..T7 --out pack": "these turns, into ./pack",
        "turnback export task-41": "a task, with its rounds",
        "turnback export main..HEAD --format agent-trace": "who wrote each line, for other tools",
        "turnback export --list": "what can be exported, and what has been",
    },
)
@click.argument(
    "target", metavar="[REV..REV|TURN[..TURN]|TASK]", required=False, shell_complete=complete_turn
)
@click.option("--session", metavar="S", help="A session's turns. The start of its id will do.")
@click.option("--out", metavar="DIR", type=PATH, help="A new or empty folder.")
@click.option("--title", metavar="TEXT", help="The heading of EVIDENCE.md.")
@click.option(
    "--format", "form", type=click.Choice(["pack", "agent-trace"]), default="pack", help="Default: pack."
)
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
    title: str | None,
    form: str,
) -> None:
    """Write a signed evidence pack for a reviewer.

    It says what changed and what was verified, and holds no diff, output or secret.
    """
    if listing and (target or session or out or title or form != "pack"):
        raise usage_error("`--list` takes no turn, session, folder, title or format")
    if listing:
        app.emit(app.call(api.EXPORT_LIST, limit=limit), _listing)
        return
    folder = None if out is None else os.path.realpath(app.path(out))
    if form == "agent-trace":
        _put_trace(app, app.call(api.EXPORT_TRACE, target=target, session=session).record, folder)
        return
    result = app.call(
        api.EXPORT, target=target, session=session, out=folder, title=title, max_items=max_items
    )
    app.emit(result, _exported)


def _put_trace(app: Invocation, record: dict[str, Any], out: str | None) -> None:
    if out is None:
        print_json(record)
        return
    file = Path(out) if out.endswith((".json", ".jsonl")) else Path(out, "agent-trace.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(record) + "\n")
    app.emit({"path": str(file)}, lambda _: [f"Wrote {file}"])


def _verdict(lineage: api.LineageSummary) -> Text:
    return Styled(lineage.final_status, "green" if lineage.final_status == "accepted" else "yellow")


def _exported(result: api.ExportResult) -> Lines:
    yield f"Wrote {result.path}"
    yield [_verdict(result), f" ({result.stop_reason}); checks: {result.verification.latest_status}"]
    rows: list[list[Text]] = [
        [_SOURCES.get(each.kind, each.name), f"+{each.additions:,} -{each.deletions:,}"]
        for each in result.shares
        if each.files
    ]
    yield from table(rows, indent="  ")
    if result.final_status != "accepted":
        yield hint_line(result.next_action)


def _listing(result: api.ExportListResult) -> Lines:
    rows: list[list[Text]] = [
        [
            Styled(each.lineage_id, "dim"),
            each.target or f"--session {(each.session or '')[:13]}",
            _verdict(each),
            "out of date"
            if each.export_status == "pending" and each.evidence_md_exists
            else each.export_status,
            one_line(each.title or each.goal, 40),
        ]
        for each in result.lineages
    ]
    yield from table(rows) if rows else ["No session or wrapped command has been recorded yet."]
