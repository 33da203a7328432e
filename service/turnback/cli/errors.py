"""The one place where a failure becomes text and an exit code."""

from collections.abc import Sequence

import click

from turnback.display.terminal import Styled, hint_line, note, print_json
from turnback.protocol.errors import ErrorKind, TurnbackError

_EXIT_CODES: dict[str, int] = {
    ErrorKind.INVALID_PARAMS: 2,
    ErrorKind.CONFLICT: 3,
    ErrorKind.STALE: 3,
    ErrorKind.GATE: 4,
}
# An undo did what it could, and something that was asked for is not back.
INCOMPLETE = 5


def usage_error(message: str, *hints: str) -> TurnbackError:
    return TurnbackError(ErrorKind.INVALID_PARAMS, message, *hints)


def combined(errors: Sequence[TurnbackError], *, report: object) -> TurnbackError:
    """One error for all that a command met and went past. `report` is what it did get done."""
    hints = dict.fromkeys(hint for error in errors for hint in error.hints)
    return TurnbackError(errors[0].kind, "\n".join(error.message for error in errors), *hints, report=report)


def as_turnback_error(error: Exception) -> TurnbackError:
    if isinstance(error, TurnbackError):
        return error
    if isinstance(error, click.UsageError):
        message = error.format_message().removesuffix(".")
        path = error.ctx.command_path if error.ctx else "turnback"
        return usage_error(message[:1].lower() + message[1:], f"see `{path} --help`")
    if isinstance(error, click.ClickException):
        return TurnbackError(ErrorKind.FAILED, error.format_message())
    if isinstance(error, OSError):
        cause = error.strerror or str(error)
        return TurnbackError(ErrorKind.IO_ERROR, f"{error.filename}: {cause}" if error.filename else cause)
    message = f"a bug in Turnback: {type(error).__name__}: {error}"
    return TurnbackError(ErrorKind.INTERNAL, message, "run it again with TURNBACK_DEBUG=1 to see where")


def report_error(error: TurnbackError, *, as_json: bool) -> int:
    """Returns the exit code. In JSON, the error stands beside the fields of any `report` it carries."""
    first, *rest = error.message.split("\n")
    note([Styled("error: ", "bold red"), first], *rest, *map(hint_line, error.hints))
    if as_json:
        details = {name: value for name, value in error.data.items() if name != "report"}
        print_json({**error.data.get("report", {}), "error": details | error.summary()})
    return _EXIT_CODES.get(error.kind, 1)
