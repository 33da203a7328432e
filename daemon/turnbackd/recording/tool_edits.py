"""Divides a change to a file that an edit tool names into the tool's part and a person's."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from turnback.protocol.errors import TurnbackError
from turnbackd.history.activity import Activity
from turnbackd.history.open_turns import OpenCall
from turnbackd.history.tool_edits import before_the_tool
from turnbackd.storage.entries import File
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.text.words import adds_writing
from turnbackd.watching.scan import Observation

_LARGEST_FILE = 2**20


def split_edits(
    observations: Sequence[Observation], activity: Activity, objects: ObjectWriter, store: ObjectStore
) -> Iterator[tuple[Observation, bool]]:
    """Each change, or its two parts, with whether it is known to be a person's."""
    edits = activity.edits_by_path() if observations else {}
    for seen in observations:
        try:
            parts = _parts(seen, edits[seen.path], objects, store) if seen.path in edits else None
        except TurnbackError:
            parts = None  # The store is full or damaged. The change itself must still be recorded.
        yield from parts or [(seen, False)]


def _parts(
    seen: Observation, call: OpenCall, objects: ObjectWriter, store: ObjectStore
) -> list[tuple[Observation, bool]] | None:
    before, after = seen.before, seen.after
    if not (seen.now and isinstance(before, File) and isinstance(after, File)):
        return None
    if max(before.size, after.size) > _LARGEST_FILE or before.sha256 == after.sha256:
        return None
    objects.flush()
    old, new = store.read(before.sha256), store.read(after.sha256)
    if not call.replacements or call.keeps_paths_until:
        # The tool is done. Only a formatter's change is still the call's.
        return [(seen, adds_writing(old, new))]
    start = before_the_tool(old, new, call.replacements, was_waiting=call.was_asked_about)
    if start == new:
        return [(seen, True)]
    call.replacements = ()
    if start == old:
        return None
    between = File(objects.put(start, before.sha256), len(start), before.mode)
    return [
        (seen._replace(now=replace(seen.now, entry=between)), True),
        (seen._replace(before=between), False),
    ]
