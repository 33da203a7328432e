from functools import partial
from typing import Any

import click

from turnback import api
from turnback.cli.command import PATH, Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation, warn_of
from turnback.client import Message
from turnback.display.findings import DECISIONS, SEVERITIES, finding_lines
from turnback.display.terminal import note, out, print_json, warn
from turnback.display.words import plural
from turnback.protocol.errors import ErrorKind, TurnbackError


@command(
    Section.CHECK,
    examples={
        "turnback audit --severity medium": "what deserves a look",
        "turnback audit --fail-on high": "exit 4 unless all high findings are dismissed",
        "turnback audit --format sarif > a.sarif": "for a code scanning service",
    },
)
@click.argument("turns", metavar="[TURN[..TURN]]", required=False, shell_complete=complete_turn)
@click.option("--turn", metavar="T", help="The same as naming the turn.", shell_complete=complete_turn)
@click.option("--session", metavar="S", help="Only this session's findings.")
@click.option("--rule", "rules", metavar="ID", multiple=True, help="Only this rule's. May be repeated.")
@click.option("--path", metavar="P", type=PATH, help="Only those in this file or folder.")
@click.option("--severity", type=click.Choice(SEVERITIES), help="Only those at least this grave.")
@click.option("--decision", type=click.Choice([*DECISIONS, "none"]), help="Only those decided so.")
@click.option(
    "--fail-on", type=click.Choice(SEVERITIES), help="Exit 4 if one at least this grave is not dismissed."
)
@click.option(
    "--format", "form", type=click.Choice(["text", "sarif", "jsonl"]), default="text", help="Default: text."
)
@click.option("-f", "--follow", is_flag=True, help="Go on printing findings as they come.")
@click.option("-v", "--verbose", is_flag=True, help="Also each finding's command, advice and decision.")
def audit(
    app: Invocation,
    turns: str | None,
    turn: str | None,
    path: str | None,
    form: str,
    follow: bool,
    verbose: bool,
    **filters: Any,
) -> None:
    """List findings, once pending scans are done."""
    if follow and form == "sarif":
        raise usage_error("SARIF is one document, so it cannot be followed", "use `--format jsonl`")
    if app.json and form != "text":
        raise usage_error("give either --json or --format")
    filters |= {
        "turns": turns or turn,
        "decision": DECISIONS.get(filters["decision"], filters["decision"]),
        "path": path and app.path(path),
        "format": None if form == "text" else form,
    }
    show = partial(_show, app, form, verbose)
    if follow:
        app.call(api.SUBSCRIBE)
    result = _fetch(app, filters)
    if not result.enabled:
        warn("the audit is off (`audit.enabled = false`), so nothing new is found")
    if not (app.json or result.findings or form != "text" or follow):
        note("No findings.")
    _finish(app, result, show, filters["fail_on"], paged=not follow)
    if follow:
        for event in app.client.events():
            if event["type"] in ("finding", "decision") and event["seq"] > result.revision:
                result = _fetch(app, filters | {"since": result.revision})
                if result.findings:
                    _finish(app, result, show, filters["fail_on"], paged=False)


def _fetch(app: Invocation, params: Message) -> api.AuditResult:
    result, *later = app.pages(api.AUDIT, **params)
    for page in later:
        result.findings += page.findings
        if params["format"] == "jsonl" and page.lines:
            result.lines = (result.lines or []) + page.lines
        if params["format"] == "sarif" and result.sarif and page.sarif:
            result.sarif["runs"][0]["results"] += page.sarif["runs"][0]["results"]
    result.next_cursor = None
    return result


def _finish(
    app: Invocation, result: api.AuditResult, show: "partial[None]", fail_on: str | None, *, paged: bool
) -> None:
    # With --json, a gate's error carries the result, so that only one object is printed.
    if not (app.json and result.failing):
        show(result, paged)
    warn_of(result.problems)
    if result.failing:
        raise TurnbackError(
            ErrorKind.GATE,
            f"{plural(result.failing, 'finding')} of severity {fail_on} or above, not dismissed",
            "if one is fine, say so with `turnback decide dismiss ID --reason TEXT`",
            report=result,
        )


def _show(app: Invocation, form: str, verbose: bool, result: api.AuditResult, paged: bool) -> None:
    if app.json or form == "sarif":
        print_json(result if app.json else result.sarif)
    elif form == "jsonl":
        for line in result.lines or ():
            print_json(line, one_line=True)
    else:
        out(finding_lines(result.findings, verbose=verbose), paged=paged)
