import sys

import click

from turnback import api
from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import hint_line, is_terminal, note
from turnback.display.turns import timeline
from turnback.display.words import plural

_PAGE_TURNS = 1000


@command(
    Section.LOOK,
    examples={
        "turnback log -n 5": "the last five turns",
        "turnback log --path src/app.py": "who changed this file",
    },
)
@click.option(
    "-n", "--limit", metavar="N", type=click.IntRange(min=1), default=50, help="At most N turns. Default: 50."
)
@click.option("-a", "--all", "everything", is_flag=True, help="Every turn.")
@click.option("--session", metavar="S", help="Only this session's turns. The start of its id will do.")
@click.option("--path", metavar="P", type=PATH, help="Only turns that changed this file or folder.")
@click.option("--ignored", is_flag=True, help="Also `outside` turns that changed only git-ignored files.")
@click.option("--worktrees", is_flag=True, help="Also the turns of this repository's other worktrees.")
def log(
    app: Invocation,
    limit: int,
    everything: bool,
    session: str | None,
    path: str | None,
    ignored: bool,
    worktrees: bool,
) -> None:
    """List turns, newest first."""
    wanted = sys.maxsize if everything else limit
    filters = {
        "session": session,
        "path": None if path is None else app.path(path),
        "worktrees": worktrees,
        "fold_ignored": not (ignored or everything or path or session or app.json),
    }
    result = app.call(api.LOG, limit=min(wanted, _PAGE_TURNS), **filters)
    while result.next_cursor and (missing := wanted - len(result.turns)) > 0:
        page = app.call(api.LOG, limit=min(missing, _PAGE_TURNS), cursor=result.next_cursor, **filters)
        result.turns, result.next_cursor = result.turns + page.turns, page.next_cursor
        result.folded += page.folded
    app.emit(result, lambda result: timeline(result.turns), paged=True)
    if app.json:
        return
    if result.folded:
        folded = plural(result.folded, "outside turn")
        note(f"{folded} changed only git-ignored files; `--ignored` shows such turns.")
    if not (result.turns or result.folded):
        note(
            "No turn matches."
            if session or path
            else "No turns yet: nothing has changed since the first snapshot."
        )
    elif result.next_cursor and is_terminal(sys.stdout):
        note(hint_line("there are older turns; `--all` lists them"))
