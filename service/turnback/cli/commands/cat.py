import base64
import sys
from itertools import chain

import click

from turnback import api
from turnback.cli.command import PATH, Section, command, point_options
from turnback.cli.invocation import Invocation
from turnback.display.terminal import is_terminal, note, out, print_json
from turnback.display.turns import shown_path
from turnback.display.words import byte_size
from turnback.protocol.errors import ErrorKind, TurnbackError


@command(Section.LOOK, examples={"turnback cat .env --before T12": "what it held when T12 began"})
@click.argument("path", type=PATH)
@point_options
def cat(app: Invocation, path: str, **point: str | None) -> None:
    """Print what a file held before or after a turn, or at a time."""
    pages = app.pages(api.CAT, path=app.path(path), **point)
    first = next(pages)
    pieces = (base64.b64decode(page.content_b64) for page in chain([first], pages))
    if app.json:
        first.content_b64, first.next_cursor = base64.b64encode(b"".join(pieces)).decode(), None
        print_json(first)
        return
    if first.kind == "symlink":
        note(f"{shown_path(first)} was a symlink, to:")
    if not is_terminal(sys.stdout):
        sys.stdout.buffer.writelines(pieces)
    elif b"\0" in (content := b"".join(pieces)):
        message = f"{shown_path(first)} is binary ({byte_size(first.size)}), and would garble the terminal"
        raise TurnbackError(ErrorKind.REFUSED, message, "send it to a file with `> FILE`")
    elif content:
        text = content.decode(errors="surrogateescape").replace("\r\n", "\n")
        out(text.removesuffix("\n").split("\n"), paged=True)
