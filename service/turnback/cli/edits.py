"""Showing edits to the user's own files, before they are made."""

from collections.abc import Iterable

from turnback.display.patches import patch_lines
from turnback.display.terminal import note
from turnback.system.edits import Edit


def show_edits(edits: Iterable[Edit]) -> None:
    for edit in edits:
        note(*patch_lines(f"{edit.preview()}\n".encode(errors="surrogateescape")), "")
