import os

import click

from turnback import api
from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled
from turnback.display.words import plural


@command(
    Section.RECORD,
    examples={"turnback watch": "protect this folder", "turnback watch ~/code/app": "or another"},
)
@click.argument("directory", metavar="[DIR]", default=".", type=PATH)
@click.option(
    "--from",
    "old",
    metavar="OLD",
    type=PATH,
    help="Bring along the history of OLD, where this project was before.",
)
def watch(app: Invocation, directory: str, old: str | None) -> None:
    """Start protecting a folder.

    Returns once the first snapshot is safely on disk. Every later change is recorded, whoever makes it.
    """
    root = os.path.realpath(app.path(directory))
    app.emit(app.call(api.WATCH, workspace=root, moved_from=old and app.path(old), progress=True), _lines)


def _lines(result: api.WatchResult) -> Lines:
    verb = "Already watching " if result.already_watched else "Watching "
    yield [verb, Styled(result.workspace, "bold"), f": {plural(result.files, 'file')} protected."]
    if count := result.unprotected_count:
        yield Styled(f"{plural(count, 'path')} left out; `turnback status` says which, and why.", "dim")
