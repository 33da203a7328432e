import os
import shutil
from contextlib import suppress
from typing import NoReturn

import click

from turnback import api
from turnback.cli.child import exit_as, run_child, shell_status, signals_held
from turnback.cli.command import Section, command
from turnback.cli.errors import report_error, usage_error
from turnback.cli.invocation import Invocation, warn_of
from turnback.display.terminal import Styled, Text, note, print_json, warn
from turnback.display.turns import changed_files
from turnback.paths import Locations
from turnback.protocol.errors import ErrorKind, TurnbackError

# The exit codes that a shell uses.
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126


@command(
    Section.RECORD,
    context_settings={"allow_interspersed_args": False},
    examples={
        "turnback run -- npx prettier --write .": "one command, one turn",
        "turnback run -- sh -c 'make && make clean'": "a line of shell",
        "turnback run --split -- aider": "an interactive agent that has no hooks",
    },
)
@click.option("-m", "--label", metavar="TEXT", help="A name for the turn. Default: the command.")
@click.option("--split", is_flag=True, help="Make a turn of each burst of changes.")
@click.option("-q", "--quiet", is_flag=True, help="Do not say what was recorded.")
@click.argument("arguments", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def run(app: Invocation, label: str | None, split: bool, quiet: bool, arguments: tuple[str, ...]) -> None:
    """Run any command as one turn.

    The terminal, signals and exit status pass through. The folder is watched first, if it is not yet.
    """
    if not arguments or not arguments[0]:
        raise usage_error("name the command to run", "such as `turnback run -- make test`")
    os.chdir(app.directory)
    if app.directory_steps:
        os.environ["PWD"] = app.directory
    if not shutil.which(arguments[0]):
        exists = "/" in arguments[0] and os.path.exists(arguments[0])
        _refuse(app, arguments[0], "it is not an executable file" if exists else None)

    try:
        began = app.call(api.RUN_BEGIN, command=arguments, label=label, split=split, progress=True)
    except TurnbackError as error:
        message = f"{error.message}\nThe command was not run."
        raise TurnbackError(error.kind, message, *error.hints, **error.data) from error
    warn_of(began.problems)
    with signals_held():
        try:
            observer = Locations.from_environment().observer_command(began.run) if began.observe else []
            status = run_child([*observer, *arguments])
        except OSError as error:
            _refuse(app, arguments[0], error.strerror)
    # The terminal may have hung up, or a pipe closed. The exit status still counts.
    with suppress(OSError):
        result = _end(app, began, shell_status(status))
        warn_of(result.problems)
        if app.json:
            print_json(api.plain(result) | {"exit_code": shell_status(status)})
        elif not quiet:
            note(*map(_summary, result.turns))
    exit_as(status)


def _end(app: Invocation, began: api.RunBeginResult, exit_code: int) -> api.RunEndResult:
    """Ends the run. A failure is only a warning, since the command's exit status must get through."""
    params = {"workspace": began.workspace, "run": began.run, "exit_code": exit_code}
    try:
        try:
            return app.call(api.RUN_END, **params)
        except TurnbackError as error:
            if error.kind != ErrorKind.UNREACHABLE:
                raise
        # The next daemon takes up a run whose wrapper is still alive.
        app.close()
        result = app.call(api.RUN_END, **params)
        warn("the daemon was down for part of this run", "`turnback log` shows which turns hold its changes")
    except TurnbackError as error:
        warn(f"not all of this run was recorded: {error.message}", *error.hints)
        result = api.typed({"turns": [], "problems": []})
    return result


def _refuse(app: Invocation, program: str, cause: str | None) -> NoReturn:
    hints = ["for a line of shell, use `turnback run -- sh -c '…'`"] if " " in program else []
    message = f"cannot run {program}: {cause or 'command not found'}"
    report_error(TurnbackError(ErrorKind.FAILED, message, *hints), as_json=app.json)
    raise click.exceptions.Exit(_NOT_EXECUTABLE if cause else _NOT_FOUND)


def _summary(turn: api.TurnInfo) -> Text:
    prefix = [Styled("turnback: ", "dim"), Styled(turn.id, "bold yellow")]
    if not (turn.files or turn.lost):
        return [prefix, " changed no files"]
    return [
        prefix,
        [" ", Styled(turn.lost, "bold red"), "; it"] if turn.lost else "",
        " changed ",
        changed_files(turn),
        Styled(f"; `turnback undo {turn.id}` takes it back", "dim"),
    ]
