from typing import Any

import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.hunks import chosen_hunks
from turnback.cli.invocation import Invocation
from turnback.cli.plans import carry_out, git_option, plan_options, request_plan
from turnback.cli.prompts import can_ask


@command(
    Section.UNDO,
    examples={
        "turnback undo": "the latest turn of an agent or a run",
        "turnback undo T4 T7..T9": "just these, whatever came after",
        "turnback undo --path src/app.py": "one file only",
        "turnback undo --keep notes.md": "all but that file",
        "turnback undo --call T4.2": "one call of T4",
        "turnback undo --git": "its commits, switches and staging too",
        "turnback undo T4 --hunk src/app.py:120": "keep T4, but for the change at that line",
        "turnback undo --yes --conflicts skip": "in a script",
    },
)
@click.argument("turns", metavar="[TURN]...", nargs=-1, shell_complete=complete_turn)
@click.option("--call", metavar="ID", help="Only this call: the id that a notice gave, or as in `show`.")
@git_option
@click.option(
    "--hunk",
    "hunks",
    metavar="PATH:LINE",
    multiple=True,
    help="Only the change at this line of the file as it is now.",
)
@click.option("-p", "--patch", is_flag=True, help="Choose the hunks on the terminal.")
@plan_options
def undo(app: Invocation, hunks: tuple[str, ...], patch: bool, **params: Any) -> None:
    """Take back turns, and keep everyone else's work.

    Later edits survive, in the same file too. If one is in the way, nothing is written.
    """
    params["hunks"] = [_located(app, hunk) for hunk in hunks]
    if patch:
        if not can_ask():
            raise usage_error("`-p` needs a terminal", "name the hunks with `--hunk PATH:LINE`")
        asked = {name: value for name, value in params.items() if name != "yes"}
        asked["keep"] = [*map(app.path, params["keep"])]
        asked |= {"paths": [*map(app.path, params["paths"])], "dry_run": True, "diffs": True, "reveal": True}
        params |= chosen_hunks(request_plan(app, api.UNDO, asked), app.call(api.LOG, limit=1).workspace)
    carry_out(app, api.UNDO, **params)


def _located(app: Invocation, hunk: str) -> str:
    path, _, line = hunk.rpartition(":")
    if not (path and line.isascii() and line.isdecimal() and len(line) < 10):
        raise usage_error(f"{hunk!r} is not PATH:LINE", "such as `--hunk src/app.py:120`")
    return f"{app.path(path)}:{line}"
