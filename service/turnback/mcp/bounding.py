"""Cuts a result down to a size. Pure."""

from collections.abc import Iterator
from typing import Any

from turnback import json_bytes
from turnback.client import Message

_SHORTEST_CUT = 60
# Keys that are dropped last, since a caller needs them in order to go on.
_KEPT_LONGEST = ("error", "id", "lineage_id", "final_status", "stop_reason", "plan_id", "truncated")


def as_text(result: Message) -> str:
    return json_bytes.dumps(result).decode()


def bounded(result: Message, max_bytes: int) -> Message:
    """Halves its largest list or text until it fits. `omitted` says how many items each list has lost."""
    cut: Message = json_bytes.loads(json_bytes.dumps(result)) | {"truncated": False}
    omitted: dict[str, int] = {}
    while _size(cut) > max_bytes:
        cut["truncated"] = True
        if largest := max(_cuttable(cut), key=lambda place: _size(place[0][place[1]]), default=None):
            holder, key = largest
            value, half = holder[key], len(holder[key]) // 2
            holder[key] = value[:half] if isinstance(value, list) else value[:half] + "…"
            if isinstance(value, list):
                omitted[key] = omitted.get(key, 0) + len(value) - half
                cut["omitted"] = omitted
        else:
            del cut[max(cut, key=lambda key: (key not in _KEPT_LONGEST, _size(cut[key])))]
    return cut


def _cuttable(holder: Message) -> Iterator[tuple[Message, str]]:
    for key, value in holder.items():
        if isinstance(value, dict):
            yield from _cuttable(value)
        elif (isinstance(value, list) and value) or (isinstance(value, str) and len(value) > _SHORTEST_CUT):
            yield holder, key


def _size(value: Any) -> int:
    return len(json_bytes.dumps(value))
