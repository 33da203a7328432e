"""What a repository lost when object files went, and which of the store's copies make up for it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.errors import TurnbackError
from turnbackd.git.object_files import LOOSE, OF_A_TOOL, ids_in_index, is_sound
from turnbackd.git.scratch import Formats, Scratch, scratch_beside
from turnbackd.git.staging import SHARED_INDEX
from turnbackd.git_state.pieces import Pieces, tips_of
from turnbackd.git_state.records import GitObjects, ObjectFile
from turnbackd.paths import AbsolutePath
from turnbackd.storage.kept_files import KeptState
from turnbackd.storage.objects import ObjectStore

# By default, `git gc` drops no reflog entry that is younger than this.
_ROUTINE_EXPIRY_S = 30 * 24 * 60 * 60
_ENTRY_TIME = re.compile(rb"> (\d+) [-+]\d+")
# After a repack of more than about 500,000 objects, looking each one up would hold the agent up too long.
_SEARCHED_INDEX_BYTES = 14 * 1024 * 1024
_HEADS_LOG = "logs/HEAD"


class Lost(NamedTuple):
    """The removed files that a repository needs."""

    restorable: list[ObjectFile]
    # The store had no room for these, or its copy is damaged too.
    for_good: list[ObjectFile]
    # The ids of the objects that it lacks.
    ids: set[str]


def what_was_lost(
    change: GitObjects, directory: AbsolutePath, pieces: Pieces, store: ObjectStore, now: float
) -> tuple[str, str] | None:
    """In words, and the file that shows it. None if the change was only housekeeping, such as a repack."""
    replaced = {file.name: file for file in change.added}
    gone = [file for file in change.removed if file.name not in replaced]
    for file in gone:
        if os.path.lexists(f"{directory}/{file.name}"):
            return "the object files that were damaged", file.name
        if OF_A_TOOL.fullmatch(file.name) and not file.name.startswith("logs/"):
            return f"the files in {file.name.partition('/')[0]}/objects", file.name
    if objects := [file for file in gone if file.name.startswith("objects/")]:
        try:
            if words := _lost_objects(objects, directory, pieces, store):
                return words, objects[0].name
        except TurnbackError:
            return "the objects that git may have dropped", objects[0].name
    for file in change.removed:
        if file.name == _HEADS_LOG:
            left = content_of(replaced[file.name], store) if file.name in replaced else b""
            dropped = set(content_of(file, store).splitlines()).difference(left.splitlines())
            times = (int(found[1]) for found in map(_ENTRY_TIME.search, dropped) if found)
            if any(now - time < _ROUTINE_EXPIRY_S or not left for time in times):
                return "entries of the reflog", file.name
    return None


def _lost_objects(gone: list[ObjectFile], directory: AbsolutePath, pieces: Pieces, store: ObjectStore) -> str:
    formats, tips = Formats.of(Path(directory, "config")), set(tips_of(pieces).values())
    with scratch_beside(Path(directory), formats) as scratch:
        missing_tips = scratch.missing(tips)
        is_huge = sum(file.size for file in gone if file.name.endswith(".idx")) > _SEARCHED_INDEX_BYTES
        if is_huge and not missing_tips and any(Path(directory, "objects/pack").glob("*.pack")):
            return ""
        lost = lost_among(gone, directory, store, scratch, formats)
        if lost.for_good or missing_tips & lost.ids:
            return "the objects that its refs need"
        if not lost.ids:
            return ""
        if "commit" in scratch.lines("cat-file", "--batch-check=%(objecttype)", feed=lost.ids):
            return "the commits that were pruned"
        named = scratch.lines(
            "rev-list", "--objects", "--missing=allow-any", "--stdin", feed=tips - missing_tips
        )
        is_needed = not lost.ids.isdisjoint(line.partition(" ")[0] for line in named)
        return "the objects that its refs need" if is_needed else ""


def lost_among(
    removed: list[ObjectFile], directory: AbsolutePath, store: ObjectStore, scratch: Scratch, formats: Formats
) -> Lost:
    """The files that are damaged, or hold objects that the repository lacks. `scratch` borrows each."""
    files = {file.name: file for file in removed if not file.name.startswith("logs/")}
    absent = {name for name in files if not os.path.lexists(f"{directory}/{name}")}
    needed = {name for name in files.keys() - absent if is_sound(name, f"{directory}/{name}") is False}
    needed |= {name for name in absent if not name.startswith("objects/")}
    stems = {_stem(name) for name in absent - needed}
    held = {stem: _ids_held_by(stem, files, directory, store, formats) for stem in stems}
    missing = scratch.missing({each for ids in held.values() for each in ids or ()})
    # With no index to tell what a pack held, only a repack would explain its absence.
    has_packs = any(Path(directory, "objects/pack").glob("*.pack"))
    wanted = {stem for stem, ids in held.items() if (not has_packs if ids is None else missing & ids)}
    needed |= {name for name in absent if _stem(name) in wanted}
    lost = Lost([], [], missing)
    for file in (files[name] for name in sorted(needed)):
        (lost.restorable if has_sound_copy(file, store) else lost.for_good).append(file)
    # Git can use a pack only along with its index, in the same folder.
    spoilt = {_stem(file.name) for file in lost.for_good if file.name.startswith("objects/pack/")}
    lost.restorable[:] = [file for file in lost.restorable if _stem(file.name) not in spoilt]
    for file in lost.restorable:
        if not OF_A_TOOL.fullmatch(file.name):
            lend(file, directory, store, scratch)
    return lost


def reflogs_to_restore(
    removed: list[ObjectFile], directory: AbsolutePath, store: ObjectStore
) -> dict[str, bytes]:
    """By ref: the reflog that it had, followed by the entries made since, if it has lost any."""
    logs = {}
    for file in removed:
        if file.name.startswith("logs/"):
            path, earlier = Path(directory, file.name), content_of(file, store)
            now = path.read_bytes() if path.is_file() else b""
            if not now.startswith(earlier):
                known = set(earlier.splitlines(keepends=True))
                later = (line for line in now.splitlines(keepends=True) if line not in known)
                logs[file.name.removeprefix("logs/")] = earlier + b"".join(later)
    return logs


def content_of(file: ObjectFile, store: ObjectStore) -> bytes:
    if file.kept and store.kept.state(file.kept) == KeptState.INTACT:
        return store.kept.path(file.kept).read_bytes()
    return store.read(file.stored.sha256) if file.stored else b""


def _stem(name: str) -> str:
    """What the files of one pack share."""
    return name.partition(".")[0]


def _ids_held_by(
    stem: str, files: Mapping[str, ObjectFile], directory: AbsolutePath, store: ObjectStore, formats: Formats
) -> set[str] | None:
    """None if that is not known."""
    if loose := LOOSE.fullmatch(stem):
        return {loose[1] + loose[2]}
    index = f"{stem}.idx"
    if index in files:
        content = content_of(files[index], store)
    else:
        content = Path(directory, index).read_bytes() if Path(directory, index).is_file() else b""
    return set(ids_in_index(content, formats.id_bytes)) if content else None


def has_sound_copy(file: ObjectFile, store: ObjectStore) -> bool:
    if file.kept and store.kept.state(file.kept) == KeptState.INTACT:
        # A link that a write in place has damaged may still have its size.
        return is_sound(file.name, store.kept.path(file.kept)) is not False
    return file.stored is not None


def lend(file: ObjectFile, directory: AbsolutePath, store: ObjectStore, scratch: Scratch) -> None:
    (lent := scratch.directory / file.name).parent.mkdir(parents=True, exist_ok=True)
    lent.unlink(missing_ok=True)
    if file.kept and not file.name.startswith(SHARED_INDEX):
        lent.symlink_to(store.kept.path(file.kept))
    else:
        lent.write_bytes(content_of(file, store))
    if lent.suffix in (".pack", ".idx"):
        other = f"{_stem(file.name)}.{'idx' if lent.suffix == '.pack' else 'pack'}"
        if not os.path.lexists(scratch.directory / other):
            (scratch.directory / other).symlink_to(f"{directory}/{other}")
