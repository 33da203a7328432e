from collections.abc import Iterator

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.client import Message
from turnback.display.terminal import Lines, Styled, note, table
from turnback.display.words import ago, plural
from turnback.protocol.errors import ErrorKind, TurnbackError

_STYLES = {"passed": "green", "failed": "bold red", "stale": "yellow", "missing": "yellow"}


@command(
    Section.CHECK,
    examples={
        "turnback verify": "run the relevant checks that are not fresh",
        "turnback verify unit lint": "run these, fresh or not",
        "turnback verify --status": "run nothing",
    },
)
@click.argument("checks", metavar="[recommended|all|ID...]", nargs=-1)
@click.option("--status", is_flag=True, help="Only report how each check stands.")
@click.option("-q", "--quiet", is_flag=True, help="Do not show the checks' output.")
def verify(app: Invocation, checks: tuple[str, ...], status: bool, quiet: bool) -> None:
    """Run the project's trusted checks.

    Exits 4 unless all that were asked for have passed on the files as they are now.
    """
    shown: set[str] = set()

    def begin(params: Message) -> None:
        shown.add(params["id"])
        note(Styled(f"Running {params['id']}", "bold"))

    app.listeners["check.begin"] = begin
    app.listeners["check.output"] = lambda params: note(*params["text"].splitlines())
    shows_output = not (quiet or status or app.json)
    result = app.call(api.VERIFY, checks=checks, status=status, progress=shows_output)
    if shows_output:
        for check in result.checks:
            if check.last_run and check.state == "failed" and check.id in set(result.unmet) - shown:
                note(Styled(f"Output of {check.id}", "bold"), *check.last_run.output.splitlines())
    unmet = [] if status else result.unmet
    # With --json, a gate's error carries the result, so that only one object is printed.
    if not (app.json and unmet):
        app.emit(result, _lines)
    if unmet:
        raise TurnbackError(ErrorKind.GATE, f"not passed: {', '.join(unmet)}", *_hints(result), report=result)


def _lines(result: api.VerifyResult) -> Lines:
    yield from table(
        [[check.id, Styled(check.state, _STYLES[check.state]), _detail(check)] for check in result.checks]
    )
    if result.limitation:
        yield Styled(f"Note: {result.limitation}.", "yellow")


def _detail(check: api.CheckStatus) -> str:
    run = check.last_run
    if run is None:
        return "never run" if check.relevant else "never run; none of its files has changed"
    when = f"{ago(run.at)}, after {run.duration_ms / 1000:.1f} s"
    when += f", run by {run.run_by}" if run.run_by else ""
    when += f"; {plural(run.tests or 0, 'test')}, down from {run.tests_before}" if run.tests_before else ""
    if check.state == "passed":
        return when
    ending = "timed out" if run.timed_out else "passed" if run.passed else f"exited {run.exit_code}"
    ending = "ran no test" if run.tests == 0 == run.exit_code else ending
    said = f"{ending} {when}"
    return f"{said}; that no longer holds: {check.stale_reason}" if check.state == "stale" else said


def _hints(result: api.VerifyResult) -> Iterator[str]:
    for check in result.checks:
        run = check.last_run
        if check.id not in result.unmet or run is None:
            continue
        if check.state == "stale" and run.changed_meanwhile:
            yield (
                f"{', '.join(run.changed_meanwhile)} changed while {check.id} ran; run it again,"
                " or if it writes that itself, git-ignore it or leave it out of `files`"
            )
        elif check.state == "failed" and not check.ran:
            yield f"its files are as when it failed; `turnback verify {check.id}` runs it anyway"
        elif run.timed_out:
            yield f"a larger `timeout_s` on the check {check.id} gives it more time"
        elif run.exit_code == 127:
            yield "checks have the PATH that you had at `turnback trust`; run that again to renew it"
