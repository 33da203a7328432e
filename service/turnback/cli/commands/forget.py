import click

from turnback import api
from turnback.cli.command import PATH, Section, command
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.cli.prompts import confirm, yes_option
from turnback.display.forgetting import git_lines
from turnback.display.terminal import Lines, Styled, Text, and_more, hint_line, note, table
from turnback.display.turns import shown_path
from turnback.display.words import plural

_LISTED = 10


@command(
    Section.MAINTAIN,
    examples={
        "turnback forget --path .env": "erase a file's old versions",
        "turnback forget --before T40": "erase T1 to T39",
        "turnback forget --all": "erase this workspace's history",
    },
)
@click.option("--path", "paths", metavar="P", multiple=True, type=PATH, help="A file or folder.")
@click.option("--before", metavar="T", help="Every turn before this one.")
@click.option("--all", "everything", is_flag=True, help="Every turn; if it is unwatched, its last state too.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would be erased.")
@yes_option
def forget(
    app: Invocation, paths: tuple[str, ...], before: str | None, everything: bool, dry_run: bool, yes: bool
) -> None:
    """Erase history for good, pinned turns too.

    Your files are not touched. Content that a present file or another path still has stays, and is named.
    """
    if len(paths) + (before is not None) + everything != 1:
        raise usage_error(
            "give exactly one of `--path P`, `--before T` and `--all`", "see `turnback forget --help`"
        )
    wanted = {"path": app.path(paths[0]) if paths else None, "before": before, "all": everything}
    if not (yes or dry_run):
        note(*_lines(app.call(api.FORGET, **wanted, dry_run=True), of_path=bool(paths)))
        confirm("Erase it? This cannot be undone.")
    app.emit(
        app.call(api.FORGET, **wanted, dry_run=dry_run), lambda result: _lines(result, of_path=bool(paths))
    )


def _lines(result: api.ForgetResult, *, of_path: bool) -> Lines:
    verb = "Would erase" if result.dry_run else "Erased"
    turns, versions = plural(result.turns, "turn"), plural(result.versions, "stored version")
    if of_path:
        yield f"{verb} {versions}, from {turns} of {result.workspace}."
    else:
        yield f"{verb} {turns} of {result.workspace}, and {versions} of files."
    if result.pinned:
        yield f"Among them are pinned turns: {', '.join(result.pinned)}."
    if result.kept:
        yield f"Kept, since later turns or an open task need them: {', '.join(result.kept)}."
    if listed := result.still_held[:_LISTED]:
        yield Styled("The same content is still held for:", "yellow")
        yield from table([_holder(each, result.workspace) for each in listed], indent="  ")
        yield from and_more(result.still_held_count - len(listed))
        yield hint_line(
            "to erase that too: change, delete or `exclude` a live file, then forget each of these"
        )
    for each in result.git:
        yield from (Styled(line, "yellow") for line in git_lines(each))
    if result.prompts_in:
        yield Styled("These prompts also reached other workspaces, which keep their text:", "yellow")
        yield from (f"  {root}" for root in result.prompts_in)
        yield hint_line("to erase that too, run `turnback forget` in each of them")
    if of_path:
        yield hint_line(
            "a prompt, a command or a check's output may quote it; `forget --before` erases those"
        )


def _holder(held: api.StillHeld, own_root: str) -> list[Text]:
    where = "" if held.workspace == own_root else f" in {held.workspace}"
    return [shown_path(held), Styled(("a live file" if held.live else "its history") + where, "dim")]
