"""What the held paths of earlier changes are now, for an undo that is about to write over them."""

import os
from collections.abc import Iterable, Sequence
from stat import S_ISREG

from turnback.protocol.errors import TurnbackError
from turnbackd.paths import WorkspacePath, disk_path, is_within, parent_of
from turnbackd.recording.holding.saver import Saver
from turnbackd.storage.entries import Directory, Entry, Kept, Reason, Unprotected
from turnbackd.storage.kept_files import Way
from turnbackd.storage.objects import ObjectWriter
from turnbackd.watching.capture import Capture
from turnbackd.watching.names import Spellings
from turnbackd.watching.reading import read_path
from turnbackd.watching.records import Change
from turnbackd.watching.tree import Known, entry_of


def held_now(
    capture: Capture, objects: ObjectWriter, changes: Iterable[Change], spellings: Spellings
) -> dict[WorkspacePath, Known | None]:
    """Stores each held path among `changes`, so that the undo can itself be undone."""
    entries: dict[WorkspacePath, list[Entry | None]] = {}
    for change in changes:
        if change.held:
            entries.setdefault(spellings.of(change.path), []).extend((change.before, change.after))
    saver, held = Saver(capture, objects), dict[WorkspacePath, Known | None]()
    for path in sorted(entries):
        if _is_beyond_tree(capture, path, entries[path], is_in_held_folder=parent_of(path) in held):
            # A path counts as gone if its parent is no longer a folder, even a symlink to one.
            parent = entry_of(held.get(parent_of(path), Known(Directory(0))))
            has_parent = isinstance(parent, Directory | Unprotected)
            held[path] = _as_recorded(saver, objects, path, entries[path]) if has_parent else None
    objects.flush()
    return held


def _is_beyond_tree(
    capture: Capture, path: WorkspacePath, entries: Sequence[Entry | None], *, is_in_held_folder: bool
) -> bool:
    if not (capture.is_in_tree(path) and capture.would_cover(path)):
        return True
    # The tree covers the path now, but not if a large file or ignored folder is restored there.
    is_folder = any(isinstance(entry, Directory) for entry in entries)
    return any(isinstance(entry, Kept) for entry in entries) or (
        capture.tree.get(path) is None
        and (is_in_held_folder or (is_folder and capture.coverage.is_ignored(path, True)))
    )


def _as_recorded(
    saver: Saver, objects: ObjectWriter, path: WorkspacePath, entries: Sequence[Entry | None]
) -> Known | None:
    """Stores the path as its records have it, read or kept whole, so that the two can be compared."""
    coverage, absolute, stat = saver.capture.coverage, disk_path(saver.capture.root, path), saver.stat(path)
    if stat is None or not any(entries):
        return saver.read(path)
    if S_ISREG(stat.st_mode) and coverage.is_excluded(path, is_dir=False):
        return Known(Unprotected(Reason.EXCLUDED))
    recorded = next(
        (each for each in reversed(entries) if isinstance(each, Kept) and each.describes(stat)), None
    )
    is_large = S_ISREG(stat.st_mode) and stat.st_size > coverage.max_file_size
    if recorded or (is_large and not any(isinstance(entry, Unprotected) for entry in entries)):
        # Under its recorded name, it also stands in for the file that it was moved from, or that it extends.
        entry = recorded.with_mode(stat) if recorded else objects.store.large.entry_for(stat)
        if recorded and not objects.store.large.has_same_content(recorded, absolute):
            entry = Kept.of(stat, stat.st_ctime_ns)
        try:
            return saver.keep_whole(absolute, stat, entry, *Way)
        except TurnbackError:
            return Known(Unprotected(Reason.UNSAVED))
    if is_large or (is_within(absolute, coverage.state_dir) and os.path.isabs(path)):
        return saver.read(path)
    return read_path(absolute, objects)
