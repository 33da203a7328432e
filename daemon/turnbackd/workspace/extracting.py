"""Writes a past tree into a folder of its own."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from turnback.protocol.base import exact_fields, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.questions import ExtractParams, ExtractResult, LeftOut
from turnbackd.history.points import Point
from turnbackd.paths import WorkspacePath, ancestors, is_within
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.disk import trying_to
from turnbackd.storage.entries import Directory, Entry, Kept, Symlink, Unprotected
from turnbackd.storage.kept_files import kept_file

_LISTED = 1000


def extract(
    view: WorkspaceView, entries: Mapping[WorkspacePath, Entry], point: Point, params: ExtractParams
) -> ExtractResult:
    if wanted := view.locate_on_disk(params.paths):
        if absent := [path for path in wanted if path not in entries]:
            raise TurnbackError(ErrorKind.NOT_FOUND, f"{readable(absent[0])} did not exist {point.words}")
        parents = {above for path in wanted for above in ancestors(path)}
        entries = {
            path: entry
            for path, entry in entries.items()
            if path in parents or any(is_within(path, top) for top in wanted)
        }
    folder = Path(params.directory)
    with trying_to(f"write into {readable(params.directory)}"):
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            message = f"{readable(params.directory)} is not an empty folder; nothing was written"
            raise TurnbackError(ErrorKind.REFUSED, message, "name a new one")
        folder.mkdir(parents=True, exist_ok=True)
        left_out = write_tree(view, entries, folder)
    return ExtractResult(
        directory=readable(params.directory),
        at=point.words,
        files=sum(not isinstance(entry, Directory) for entry in entries.values()) - len(left_out),
        left_out=[LeftOut(**exact_fields("path", path), reason=why) for path, why in left_out.items()][
            :_LISTED
        ],
        notes=[point.note] if point.note else [],
    )


def write_tree(
    view: WorkspaceView,
    entries: Mapping[WorkspacePath, Entry],
    folder: Path,
    relocated: Callable[[str], str] = str,
) -> dict[WorkspacePath, str]:
    """`relocated` gives each symlink its target. Returns the paths that it left out, with the reason."""
    disk, left_out = view.shared.disk, {}
    ordered = sorted(item for item in entries.items() if item[0])
    for path, entry in ordered:
        if isinstance(entry, Unprotected):
            left_out[path] = entry.reason.explanation
        elif isinstance(entry, Directory):
            (folder / path).mkdir(0o700, exist_ok=True)
        elif isinstance(entry, Symlink):
            disk.symlink(folder / path, relocated(view.store.target_of(entry)))
        else:
            try:
                if isinstance(entry, Kept):
                    view.store.kept.write_out(kept_file(entry), str(folder / path), entry.mode)
                else:
                    disk.create(folder / path, view.store.chunks(entry.sha256), entry.mode)
            except TurnbackError as error:
                if error.kind not in (ErrorKind.DAMAGED, ErrorKind.EXPIRED, ErrorKind.NOT_FOUND):
                    raise
                (folder / path).unlink(missing_ok=True)
                left_out[path] = error.message
    for path, entry in reversed(ordered):
        if isinstance(entry, Directory):
            disk.chmod(folder / path, entry.mode)
    return left_out
