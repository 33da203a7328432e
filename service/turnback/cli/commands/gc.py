from collections.abc import Iterator

from turnback import api
from turnback.cli.command import Section, command
from turnback.cli.invocation import Invocation
from turnback.display.words import byte_size, plural


@command(Section.MAINTAIN, examples={"turnback gc": "do now what the daemon does every few hours"})
def gc(app: Invocation) -> None:
    """Drop expired history, and give its space back.

    History expires after retention.days, and sooner when the store nears retention.max_size. Room comes from
    the workspace that uses most. Pinned turns, and each workspace's latest turns and present state, stay.
    """
    app.emit(app.call(api.GC, workspace=None), _lines)


def _lines(result: api.GcResult) -> Iterator[str]:
    if result.turns or result.objects:
        yield f"Dropped {plural(result.turns, 'turn')}, and freed {byte_size(result.freed_bytes)}."
    else:
        yield "Nothing has expired."
    yield f"The store takes {byte_size(result.disk_bytes)} of its {byte_size(result.max_size)}."
    if result.large_file_bytes:
        held = byte_size(result.large_file_bytes)
        yield f"Earlier versions of large files hold {held}. `turnback forget --path FILE` frees one."
