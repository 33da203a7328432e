"""Reading JSON whose shape another program decides, and may change. What is missing or mistyped is empty."""

import json
import re
from collections.abc import Mapping
from datetime import datetime

from turnback.protocol.errors import ErrorKind, TurnbackError

_SURROGATE = re.compile("[\ud800-\udfff]")


class Payload:
    def __init__(self, value: object) -> None:
        self._value = value

    @classmethod
    def parse(cls, data: bytes) -> "Payload":
        # Agents cut strings in the middle of a surrogate pair, which the faster parsers refuse.
        try:
            value = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
        except (ValueError, RecursionError) as error:
            raise TurnbackError(ErrorKind.INVALID_PARAMS, f"the payload is not JSON: {error}") from error
        if not isinstance(value, dict):
            raise TurnbackError(ErrorKind.INVALID_PARAMS, "the payload is not a JSON object")
        return cls(value)

    def __getitem__(self, key: str) -> "Payload":
        return Payload(self._value.get(key) if isinstance(self._value, dict) else None)

    def __bool__(self) -> bool:
        return bool(self._value)

    @property
    def is_list(self) -> bool:
        return isinstance(self._value, list)

    @property
    def is_false(self) -> bool:
        return self._value is False

    def text(self, *keys: str) -> str:
        """The first of these fields that holds some text."""
        for key in keys:
            if isinstance(value := self[key]._value, str) and value:
                return _well_formed(value)
        return ""

    def number(self, key: str) -> int | None:
        value = self[key]._value
        return value if type(value) is int else None

    def time(self, key: str) -> float:
        """In seconds since the epoch, from milliseconds or ISO 8601; 0 if it is neither."""
        text = str(self.number(key) or self.text(key))
        try:
            return int(text) / 1000 if text.isdigit() else round(datetime.fromisoformat(text).timestamp(), 3)
        except (ValueError, OverflowError):
            return 0

    def items(self) -> list["Payload"]:
        return [Payload(item) for item in self._value] if isinstance(self._value, list) else []

    def strings(self) -> list[str]:
        """Every string in here, at any depth, in order."""
        found, pending = [], [self._value]
        while pending:
            value = pending.pop()
            if isinstance(value, str) and value:
                found.append(_well_formed(value))
            elif isinstance(value, dict):
                pending.extend(reversed(value.values()))
            elif isinstance(value, list):
                pending.extend(reversed(value))
        return found

    def all_text(self) -> str:
        return "\n".join(self.strings())

    def text_of_parts(self) -> str:
        """The text of a list of `{"text": ...}` blocks."""
        return "\n".join(filter(None, (part.text("text") for part in self.items())))

    def unpacked(self) -> "Payload":
        """The object or list that this string holds as JSON, else this itself."""
        if isinstance(self._value, str) and self._value.startswith(("{", "[")):
            try:
                return Payload(json.loads(self._value))
            except (ValueError, RecursionError):
                pass
        return self

    def renamed(self, names: Mapping[str, str]) -> "Payload":
        fields = self._value if isinstance(self._value, dict) else {}
        return Payload({names.get(name, name): value for name, value in fields.items()})

    def updated(self, **fields: str) -> "Payload":
        return Payload((self._value if isinstance(self._value, dict) else {}) | fields)


def _well_formed(text: str) -> str:
    """Half a surrogate pair becomes U+FFFD, as it does when JavaScript uses it in a file's name."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
