import sys

import click

from turnback import api
from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation
from turnback.display.patches import patch_lines
from turnback.display.terminal import Lines, hint_line, is_terminal, note
from turnback.display.turns import change_lines, timeline
from turnback.display.words import plural

_PAGE_TURNS = 1000


@command(
    Section.LOOK,
    examples={
        "turnback log -n 5": "the last five turns",
        "turnback log --since 2h --grep login": "recent prompts and commands about the login",
        "turnback log -S MAX_RETRIES -p": "who added or removed this text, with the diffs",
        "turnback log --path src/app.py": "who changed this file",
    },
)
@click.option(
    "-n", "--limit", metavar="N", type=click.IntRange(min=1), default=50, help="At most N turns. Default: 50."
)
@click.option("-a", "--all", "everything", is_flag=True, help="Every turn.")
@click.option("--session", metavar="S", help="Only this session's turns. The start of its id will do.")
@click.option("--path", metavar="P", type=PATH, help="Only turns that changed this file or folder.")
@click.option(
    "--ignored", is_flag=True, help="Also turns not by an agent that changed only git-ignored files."
)
@click.option("--worktrees", is_flag=True, help="Also the turns of this repository's other worktrees.")
@click.option(
    "--since", metavar="TIME", help="Only turns that began then or later, such as 2h, 14:30 or yesterday."
)
@click.option("--until", metavar="TIME", help="Only turns that began by then.")
@click.option(
    "--grep", metavar="TEXT", help="Only turns with this in their prompt or a command, in any case."
)
@click.option(
    "-S", "pickaxe", metavar="TEXT", help="Only turns that added this text to a file, or removed it."
)
@click.option("--agent", metavar="NAME", help="Only this agent's turns.")
@click.option("--stat", is_flag=True, help="Also list each turn's files.")
@click.option("-p", "--patch", is_flag=True, help="Also show each turn's diff.")
def log(
    app: Invocation,
    limit: int,
    everything: bool,
    session: str | None,
    path: str | None,
    ignored: bool,
    worktrees: bool,
    stat: bool,
    patch: bool,
    **search: str | None,
) -> None:
    """List turns, newest first."""
    wanted = sys.maxsize if everything else limit
    is_search = bool(path or session or any(search.values()))
    filters = {
        **search,
        "session": session,
        "path": None if path is None else app.path(path),
        "worktrees": worktrees,
        "fold_ignored": not (ignored or everything or is_search or app.json),
    }
    result = app.call(api.LOG, limit=min(wanted, _PAGE_TURNS), **filters)
    while result.next_cursor and (missing := wanted - len(result.turns)) > 0:
        page = app.call(api.LOG, limit=min(missing, _PAGE_TURNS), cursor=result.next_cursor, **filters)
        result.turns, result.next_cursor = result.turns + page.turns, page.next_cursor
        result.folded += page.folded
    if app.json and (stat or patch):
        for turn in result.turns:
            changes, text = _changes_of(app, turn, path, with_patch=patch)
            api.plain(turn).update({"changes": changes, **({"patch": text} if patch else {})})
    app.emit(result, lambda result: _lines(app, result.turns, path, stat=stat, patch=patch), paged=True)
    if app.json:
        return
    if result.folded:
        folded = plural(result.folded, "turn")
        note(f"{folded} not by an agent changed only git-ignored files; `--ignored` shows such turns.")
    if not (result.turns or result.folded):
        note(
            "No turn matches." if is_search else "No turns yet: nothing has changed since the first snapshot."
        )
    elif result.next_cursor and is_terminal(sys.stdout):
        note(hint_line("there are older turns; `--all` lists them"))


def _lines(app: Invocation, turns: list[api.TurnInfo], path: str | None, *, stat: bool, patch: bool) -> Lines:
    for turn, line in zip(turns, timeline(turns), strict=True):
        yield line
        if stat or patch:
            changes, text = _changes_of(app, turn, path, with_patch=patch)
            yield from change_lines(changes) if stat else ()
            yield from patch_lines(text.encode())
            yield ""


def _changes_of(
    app: Invocation, turn: api.TurnInfo, path: str | None, *, with_patch: bool
) -> tuple[list[api.ChangeInfo], str]:
    where = {"workspace": turn.workspace} if turn.workspace else {}
    pages = list(
        app.pages(api.DIFF, turns=turn.id, paths=[app.path(path)] if path else [], binary=False, **where)
    )
    return [change for page in pages for change in page.changes], "".join(
        page.patch for page in pages if with_patch
    )
