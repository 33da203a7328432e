import sys
from typing import Any

import click

from turnback import api
from turnback.cli.command import Section, command, paths_option
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.cli.prompts import can_ask, yes_option
from turnback.cli.reviewing import Sitting, take_back
from turnback.display.review import list_lines
from turnback.display.terminal import is_terminal
from turnback.display.words import plural


@command(
    Section.UNDO,
    examples={
        "turnback review": "go on from where you left off",
        "turnback review --since today --agent codex": "only what Codex did today",
        "turnback review --list": "the hunks and their ids",
        "turnback review --undo H3f9a1c07be --yes": "in a script",
    },
)
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option(
    "--since", metavar="WHEN", help="A turn, label or time. Default: where you left off, or the last commit."
)
@click.option("--session", metavar="ID", help="Only the hunks that this session had a part in.")
@click.option("--agent", metavar="NAME", help="Likewise for an agent.")
@paths_option
@click.option("--list", "listing", is_flag=True, help="List the hunks, and ask nothing.")
@click.option("--keep", is_flag=True, help="Keep the hunks with these ids.")
@click.option("--undo", is_flag=True, help="Take back the hunks with these ids.")
@yes_option
def review(
    app: Invocation, ids: tuple[str, ...], listing: bool, keep: bool, undo: bool, yes: bool, **wanted: Any
) -> None:
    """Go through the agents' changes, and keep or take back each.

    What you keep is not offered again. What you take back is one turn, so `redo` reverses it.
    """
    if listing + keep + undo > 1 or bool(ids) != (keep or undo):
        raise usage_error("give one of `--list`, `--keep ID...` and `--undo ID...`, or none")
    wanted["paths"] = [*map(app.path, wanted["paths"])]
    if keep:
        result = app.call(api.REVIEW_KEEP, ids=ids, since=wanted["since"])
        app.emit(result, lambda done: [f"Kept {plural(done.kept, 'hunk')}; {done.left:,} left to review."])
    elif undo:
        take_back(app, ids, wanted["since"], yes=yes)
    elif listing:
        app.emit(_all_hunks(app, wanted), list_lines, paged=True)
    elif can_ask() and is_terminal(sys.stdout) and not app.json:
        Sitting(app, wanted, lambda: _all_hunks(app, wanted)).run(yes=yes)
    else:
        raise usage_error("a review needs a terminal", "a script has `--list`, `--keep` and `--undo`")


def _all_hunks(app: Invocation, wanted: dict[str, Any]) -> api.ReviewResult:
    result, *later = app.pages(api.REVIEW, **wanted)
    result.hunks += [hunk for page in later for hunk in page.hunks]
    result.turns = list({turn.id: turn for page in (result, *later) for turn in page.turns}.values())
    result.next_cursor = None
    return result
