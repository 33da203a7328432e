from typing import Any

import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn
from turnback.cli.invocation import Invocation
from turnback.cli.plans import carry_out, git_option, plan_options


@command(
    Section.UNDO,
    examples={
        "turnback undo": "the latest turn of an agent or a run",
        "turnback undo T4 T7..T9": "just these, whatever came after",
        "turnback undo --path src/app.py": "one file only",
        "turnback undo --git": "its commits, switches and staging too",
        "turnback undo --yes --conflicts skip": "in a script",
    },
)
@click.argument("turns", metavar="[TURN]...", nargs=-1, shell_complete=complete_turn)
@git_option
@plan_options
def undo(app: Invocation, **params: Any) -> None:
    """Take back turns, and keep everyone else's work.

    Later edits survive, in the same file too. If one is in the way, nothing is written.
    """
    carry_out(app, api.UNDO, **params)
