"""The clients' JSON. It is orjson's, except for the values that orjson would refuse or change."""

import json
import math
import os
from dataclasses import asdict, is_dataclass
from typing import Any

import orjson

# orjson reads an integer past 64 bits as a float. Such an integer has at least 19 digits.
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19


def dumps(value: object, *, indent: bool = False) -> bytes:
    try:
        encoded = orjson.dumps(value, default=os.fspath, option=orjson.OPT_INDENT_2 if indent else 0)
        if not (b"null" in encoded and _has_nan_or_infinity(value)):  # orjson writes those as null.
            return encoded
    except orjson.JSONEncodeError:
        pass  # A name that is not UTF-8, a huge integer, or a key that is not text.
    layout: dict[str, Any] = {"indent": 2} if indent else {"separators": (",", ":")}
    return json.dumps(value, default=_as_builtin, **layout).encode()


def loads(encoded: bytes | bytearray) -> Any:
    try:
        return (json if _LONG_NUMBER in encoded.translate(_DIGITS_AS_ZEROS) else orjson).loads(encoded)
    except orjson.JSONDecodeError:  # As at a lone surrogate, which is a byte of a name that is not UTF-8.
        return json.loads(encoded)


def _has_nan_or_infinity(value: object) -> bool:
    if isinstance(value, dict | list | tuple):
        return any(map(_has_nan_or_infinity, dict.values(value) if isinstance(value, dict) else value))
    return isinstance(value, float) and not math.isfinite(value)


def _as_builtin(value: Any) -> object:
    return asdict(value) if is_dataclass(type(value)) else os.fspath(value)
