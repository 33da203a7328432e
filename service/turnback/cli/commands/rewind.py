from typing import Any

import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.cli.plans import carry_out, git_option, plan_options


@command(
    Section.UNDO,
    examples={
        "turnback rewind T5": "T5 and its session's later turns",
        "turnback rewind 1h --scope agents": "what agents did in the last hour",
        "turnback rewind --all": "the whole of the latest session",
        "turnback rewind T5 --scope everyone": "every file as it was before T5",
    },
)
@click.argument("turn", metavar="[WHEN]", required=False, shell_complete=complete_turn)
@click.option("--all", is_flag=True, help="From the first turn in scope.")
@click.option(
    "--scope",
    type=click.Choice(["session", "agents", "everyone"]),
    default="session",
    help="Whose later turns go too. Default: session. `everyone` includes your own edits.",
)
@git_option
@plan_options
def rewind(app: Invocation, **params: Any) -> None:
    """Take back a turn and those after it."""
    if bool(params["turn"]) == params["all"]:
        raise usage_error("name one turn to rewind from, or give `--all`", "`turnback log` lists the turns")
    carry_out(app, api.REWIND, **params)
