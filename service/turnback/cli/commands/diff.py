import base64
import os
import sys
from collections import deque
from collections.abc import Iterator
from itertools import chain

import click

from turnback import api
from turnback.cli.command import Section, command, complete_turn, paths_option
from turnback.cli.invocation import Invocation
from turnback.display.patches import patch_lines
from turnback.display.terminal import is_terminal, note, out, print_json
from turnback.display.turns import change_lines


@command(
    Section.LOOK,
    examples={
        "turnback diff": "the latest turn that changed something",
        "turnback diff T3..T7 --path src": "these five turns together, in src/ only",
        "turnback diff 14:30": "all that has changed since then",
        "turnback diff T3 try:T1": "from what T3 left to what T1 left in the worktree `try`",
        "turnback diff today --agent codex": "all that Codex has changed today",
        "turnback diff T4 > change.patch": "a patch for `git apply`",
    },
)
@click.argument("turns", metavar="[TURN[..TURN]]", required=False, shell_complete=complete_turn)
@click.argument("against", metavar="[TURN]", required=False, shell_complete=complete_turn)
@click.option("--session", metavar="ID", help="Only this session's turns.")
@click.option("--agent", metavar="NAME", help="Only this agent's turns.")
@paths_option
@click.option("--stat", is_flag=True, help="List the files with their line counts instead.")
def diff(app: Invocation, paths: tuple[str, ...], stat: bool, **wanted: str | None) -> None:
    """Show what turns changed, or how two attempts differ, as a patch.

    On a terminal it is coloured and paged. Elsewhere it is exact, binary files included, for `git apply`.
    What a patch cannot express, such as an empty folder, is named on stderr. Two turns compare the trees
    that they left; `try:T3` is a turn in the sibling worktree `try`.
    """
    for_reading = is_terminal(sys.stdout) and not app.json
    pages = app.pages(
        api.DIFF, paths=[app.path(path) for path in paths], binary=not (for_reading or stat), **wanted
    )
    result = next(pages)

    def pieces() -> Iterator[bytes]:
        """The patch may be huge, so it is passed on as it comes. The changes gather in `result`."""
        for page in chain([result], pages):
            if page is not result:
                result.changes += page.changes
            yield base64.b64decode(page.patch_b64) if page.patch_b64 else page.patch.encode()

    if app.json:
        patch = b"".join(pieces())
        result.patch, result.next_cursor = patch.decode(errors="replace"), None
        result.patch_b64 = None if result.patch.encode() == patch else base64.b64encode(patch).decode()
        print_json(result)
        return
    for remark in result.notes:
        note(remark)
    if stat:
        deque(pieces(), maxlen=0)
        out(change_lines(result.changes), paged=True)
    elif for_reading:
        out(patch_lines(b"".join(pieces())), paged=True)
    else:
        sys.stdout.buffer.writelines(pieces())
        sys.stdout.flush()
    if not result.changes:
        note("No changes.")
    elif not stat and (left_out := [change for change in result.changes if _is_beyond_a_patch(change)]):
        note("A patch cannot express these:", *change_lines(left_out))


def _is_beyond_a_patch(change: api.ChangeInfo) -> bool:
    return change.kind in ("dir", "unprotected") or os.path.isabs(change.path)
