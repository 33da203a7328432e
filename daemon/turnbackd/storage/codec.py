"""JSON that keeps file names exact. A string that is not UTF-8 gets a `<field>_b64` beside it.

A list item or a key can have no such field, so there the invalid bytes are only escaped.
"""

from typing import Any, Generic, TypeVar

import msgspec

from turnback.protocol.base import exact_fields, exact_text, readable

T = TypeVar("T")

_MARK = b'_b64":'


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(as_json(value))


def as_json(value: object) -> Any:
    return _spell_out(msgspec.to_builtins(value))


class Decoder(Generic[T]):
    """Raises ValueError on anything that is not a `T`."""

    def __init__(self, shape: Any) -> None:
        self._shape = shape
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(shape)

    def __call__(self, data: bytes) -> T:
        try:
            if _MARK not in data:
                return self._decoder.decode(data)
            decoded: T = msgspec.convert(_restore(msgspec.json.decode(data)), self._shape)
        except (msgspec.DecodeError, RecursionError, TypeError, KeyError) as error:
            raise ValueError(str(error)) from error
        return decoded


def _spell_out(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_spell_out(item) for item in value]
    if not isinstance(value, dict):
        return readable(value) if isinstance(value, str) else value
    fields: dict[str, Any] = {}
    for name, item in value.items():
        field = _spell_out(name)
        fields |= exact_fields(field, item) if isinstance(item, str) else {field: _spell_out(item)}
    return fields


def _restore(value: Any) -> Any:
    if isinstance(value, list):
        return [_restore(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        field: exact_text(item, value.get(f"{field}_b64")) if isinstance(item, str) else _restore(item)
        for field, item in value.items()
    }
