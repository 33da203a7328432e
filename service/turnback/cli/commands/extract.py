import click

from turnback import api
from turnback.cli.command import PATH, Section, command, point_options
from turnback.cli.invocation import Invocation
from turnback.display.terminal import Lines, Styled, and_more, table
from turnback.display.turns import shown_path
from turnback.display.words import plural

_LISTED = 10


@command(
    Section.LOOK,
    examples={
        "turnback extract --before 12:00 ../morning": "the project as it was before lunch",
        "turnback extract --after T7 /tmp/t7 src": "just src/, as T7 left it",
    },
)
@point_options
@click.argument("directory", metavar="DIR", type=PATH)
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=PATH)
def extract(app: Invocation, directory: str, paths: tuple[str, ...], **point: str | None) -> None:
    """Write an earlier tree into a new or empty folder."""
    app.emit(
        app.call(api.EXTRACT, directory=app.path(directory), paths=[*map(app.path, paths)], **point), _lines
    )


def _lines(result: api.ExtractResult) -> Lines:
    for remark in result.notes:
        yield [Styled("note: ", "cyan"), remark]
    yield f"Wrote {plural(result.files, 'file')}, as they were {result.at}, into {result.directory}."
    if result.left_out:
        yield "Left out:"
        yield from table(
            [[shown_path(each), Styled(each.reason, "dim")] for each in result.left_out[:_LISTED]],
            indent="  ",
        )
        yield from and_more(len(result.left_out) - _LISTED)
