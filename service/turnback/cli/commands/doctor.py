from pathlib import Path

import click

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, hint_line
from turnback.display.words import plural
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError

_HEADINGS = {
    "agents": "Agents and hooks",
    "checks": "Checks",
    "settings": "Settings",
    "environment": "Environment",
    "run": "A real run",
}
_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


@command(
    Section.MAINTAIN,
    examples={
        "turnback doctor": "is everything set up?",
        "turnback doctor --self-test": "and do the hook and undo work here?",
    },
)
@click.option("--run", "trial", is_flag=True, help="Also watch, edit and undo in a temporary folder.")
@click.option(
    "--self-test", is_flag=True, help="Prove that the installed hook records and that undo restores."
)
def doctor(app: Invocation, trial: bool, self_test: bool) -> None:
    """Look for faults in the setup, and give each one's remedy.

    Exits 4 if something does not work. Warnings alone exit 0.
    """
    found = _diagnoses(app, trial=trial, self_test=self_test)
    problems = sum(each.status == "problem" for each in found)
    result = {"ok": not problems, "diagnoses": found}
    if not (problems and app.json):
        app.emit(result, lambda _: _lines(found))
    if problems:
        raise TurnbackError(ErrorKind.GATE, f"{plural(problems, 'problem')} found", report=result)


def _diagnoses(app: Invocation, *, trial: bool, self_test: bool) -> list[api.Diagnosis]:
    # `--help` loads every command, and must not wait for these.
    from msgspec import to_builtins

    from turnback.install import doctor as look
    from turnback.install.self_test import self_test as play

    locations = Locations.from_environment()
    found = [*look.of_agents(Path(app.directory), locations)]
    try:
        found += [look.of_daemon(api.ask(app.client, api.HELLO).version), *app.call(api.DOCTOR).diagnoses]
        found += play(app.client, Path(app.directory), locations) if self_test else []
    except TurnbackError as error:
        found.append(look.of_failure("environment", error))
    found += [look.of_service(locations), *([look.of_trial()] if trial else [])]
    return sorted(api.typed(to_builtins(found)), key=lambda each: _place(each.part))


def _place(part: str) -> int:
    """The position of a part's heading. Parts that only a newer daemon knows come last."""
    return [*_HEADINGS, part].index(part)


def _lines(found: list[api.Diagnosis]) -> Lines:
    part = None
    for each in found:
        if each.part != part:
            yield from [""] if part else []
            yield Styled(_HEADINGS.get(part := each.part, part), "bold")
        yield ["  ", Styled(each.status.ljust(7), _STYLES.get(each.status, "dim")), "  ", each.message]
        yield from ([" " * 11, hint_line(hint)] for hint in each.hint.splitlines())
