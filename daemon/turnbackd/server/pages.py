"""Paging. A cursor is a position in a list, or the key of an answer that is held for its next page."""

import secrets
from collections import OrderedDict
from typing import Any, TypeVar

from turnback.protocol.errors import ErrorKind, TurnbackError

T = TypeVar("T")

# A path can take 4 KiB, and more once it is escaped, so this many items fit in a message.
PAGE_ITEMS = 1000
PAGE_BYTES = 1024 * 1024
_HELD_ANSWERS = 8


def position_of(cursor: str | None) -> int:
    if cursor is None:
        return 0
    if not (cursor.isascii() and cursor.isdecimal() and len(cursor) < 19):
        raise TurnbackError(ErrorKind.INVALID_PARAMS, "that cursor did not come from this method")
    return int(cursor)


def page_of(items: list[T], cursor: str | None) -> tuple[list[T], str | None]:
    """One page of `items`, and the cursor of the next."""
    start = position_of(cursor)
    end = start + PAGE_ITEMS
    return items[start:end], str(end) if end < len(items) else None


class HeldPages:
    """The latest answers that have pages still to be fetched. Used only on the event loop."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, Any] = OrderedDict()

    def hold(self, rest: object) -> str:
        cursor = secrets.token_hex(8)
        self._held[cursor] = rest
        if len(self._held) > _HELD_ANSWERS:
            self._held.popitem(last=False)
        return cursor

    def take(self, cursor: str, kind: type[T]) -> T:
        if not isinstance(self._held.get(cursor), kind):
            raise TurnbackError(ErrorKind.EXPIRED, "that cursor has been used, or has expired")
        rest: T = self._held.pop(cursor)
        return rest
