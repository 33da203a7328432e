import os

import click

from turnback import api
from turnback.cli.command import PATH, Section, command
from turnback.cli.invocation import Invocation


@command(Section.RECORD, examples={"turnback unwatch": "stop recording this folder"})
@click.argument("directory", metavar="[DIR]", default=".", type=PATH)
def unwatch(app: Invocation, directory: str) -> None:
    """Stop watching a folder, and keep its history."""
    result = app.call(api.UNWATCH, workspace=os.path.realpath(app.path(directory)))
    app.emit(result, lambda result: [f"No longer watching {result.workspace}. Its history is kept."])
