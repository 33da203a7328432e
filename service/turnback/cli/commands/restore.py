from typing import Any

import click

from turnback import api
from turnback.cli.command import PATH, WHEN_HELP, Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.cli.plans import carry_out, plan_options


@command(
    Section.UNDO,
    examples={
        "turnback restore draft.md": "a deleted file, as it last was",
        "turnback restore .env --before T12": "one file",
        "turnback restore src tests --before T3": "whole folders",
    },
)
@click.argument("named", metavar="PATH...", nargs=-1, type=PATH)
@click.option("--before", metavar="WHEN", shell_complete=complete_turn, help=WHEN_HELP)
@plan_options
def restore(app: Invocation, named: tuple[str, ...], paths: tuple[str, ...], **params: Any) -> None:
    """Bring back deleted paths, or set paths to what they held before a turn.

    It does not merge: later edits to them go too, until `turnback redo`.
    """
    if not named + paths:
        raise usage_error("name the files or folders to restore", "`.` is the whole of this folder")
    carry_out(app, api.RESTORE, paths=named + paths, **params)
