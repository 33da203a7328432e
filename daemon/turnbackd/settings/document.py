"""One `config.toml`, read into checked values by key."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import msgspec

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.paths.small_files import read_regular
from turnbackd.settings.model import Agent, JudgeSettings, RuleId, Settings, Size, Table

Key = tuple[str, ...]
Values = dict[Key, Any]

MAX_FILE_BYTES = 1024 * 1024

_SIZE = re.compile(r"\s*(\d{1,20}(?:\.\d{1,20})?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE | re.ASCII)
_TOML_WORDS = {
    "`int`": "a whole number",
    "`float`": "a number",
    "`str`": "a string",
    "`bool`": "true or false",
}
_TOML_WORDS |= {"`array`": "a list", "`object`": "a table", "`str | null`": "a string"}
_TOML_WORDS |= {"`float | null`": "a number"}


class _BadKeyError(Exception):
    def __init__(self, key: Key, problem: str) -> None:
        super().__init__(f"`{'.'.join(key)}` {problem}")


def read_toml(file: Path) -> dict[str, Any]:
    """Empty if the file does not exist."""
    text = ""
    try:
        text = read_regular(file, limit=MAX_FILE_BYTES).decode("utf-8-sig")
        return tomllib.loads(text)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise bad_config(file, f"cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise bad_config(file, "is not UTF-8 text", "save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise bad_config(file, f"is not valid TOML: {error}{_look_alike(text, str(error))}") from error


def _look_alike(text: str, complaint: str) -> str:
    """Names the character at fault if the eye would miss it: a no-break space, a curly quote, a lone CR."""
    if not (place := re.search(r"line (\d+), column (\d+)", complaint)):
        return ""
    line = text.replace("\r\n", "\n").split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 :][:1]
    if character.isascii() and character != "\r":
        return ""
    return f"; there is a {unicodedata.name(character, 'control character').lower()} (U+{ord(character):04X})"


def values_in(document: dict[str, Any], file: Path) -> Values:
    try:
        values = dict(_checked((), document, Settings))
        _refuse_misspelt_rules(values)
        # Its keys must also agree with each other.
        _converted(("judge",), document.get("judge", {}), JudgeSettings)
    except _BadKeyError as error:
        raise bad_config(file, str(error)) from error
    return values


def bad_config(
    file: Path, problem: str, hint: str = "correct the file; it is read again when saved"
) -> TurnbackError:
    return TurnbackError(ErrorKind.BAD_CONFIG, f"{readable(str(file))}: {problem}", hint)


def settings_from(values: Values) -> Settings:
    document: dict[str, Any] = {}
    for (*tables, name), value in values.items():
        table = document
        for step in tables:
            table = table.setdefault(step, {})
        table[name] = value
    return msgspec.convert(document, Settings)


def _checked(key: Key, value: Any, expected: Any) -> Iterator[tuple[Key, Any]]:
    is_table = isinstance(expected, type) and issubclass(expected, Table)
    if not is_table and get_origin(expected) is not dict:
        yield key, _converted(key, value, expected)
    elif not isinstance(value, dict):
        raise _BadKeyError(key, f"must be a table, such as [{'.'.join(key)}]")
    elif is_table:
        yield from _checked_table(key, value, expected)
    else:
        known = list(get_args(get_args(expected)[0]))
        for name, inner in value.items():
            if known and name not in known:
                raise _BadKeyError((*key, name), f"is not a setting; {_advice(name, known)}")
            yield from _checked((*key, name), inner, get_args(expected)[1])


def _checked_table(key: Key, table: dict[str, Any], expected: type[Table]) -> Iterator[tuple[Key, Any]]:
    fields = {field.name: field for field in msgspec.structs.fields(expected)}
    for name, value in table.items():
        if name not in fields:
            raise _BadKeyError((*key, name), f"is not a setting; {_advice(name, list(fields))}")
        yield from _checked((*key, name), value, fields[name].type)
    for name, field in fields.items():
        if field.required and name not in table:
            raise _BadKeyError((*key, name), "is missing")
    if expected is Agent and not table:
        raise _BadKeyError((*key, "command"), "is missing")


def _refuse_misspelt_rules(values: Values) -> None:
    """An unknown id may be that of a rule in the other file, so only a near miss is refused."""
    known = [*get_args(RuleId), *(rule.id for rule in values.get(("audit", "custom"), ()))]
    for allowance in values.get(key := ("audit", "allow"), ()):
        if set(allowance.rule).isdisjoint("*?[") and allowance.rule not in known:
            for close in difflib.get_close_matches(allowance.rule.lower(), known, n=1, cutoff=0.85):
                raise _BadKeyError(key, f"names a rule that does not exist; did you mean `{close}`?")


def _advice(name: str, known: list[str]) -> str:
    if name in Settings.__struct_fields__:
        return "it belongs at the top, before the first [table]"
    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(known)}"


def _converted(key: Key, value: Any, expected: Any) -> Any:
    if expected == Size and not isinstance(value, int):
        value = _bytes_in(key, value)
    if get_origin(expected) is Literal and value not in get_args(expected):
        choices = ", ".join(f'"{choice}"' for choice in get_args(expected))
        raise _BadKeyError(key, f"must be one of {choices}")
    try:
        return msgspec.convert(value, expected)
    except msgspec.ValidationError as error:
        raise _BadKeyError(key, f"is wrong: {in_toml_words(error)}") from error


def in_toml_words(error: Exception) -> str:
    problem = re.sub(r"`[^`]+`", lambda name: _TOML_WORDS.get(name[0], name[0]), str(error))
    return problem[0].lower() + problem[1:].replace("`$[", "`[").replace("`$.", "`")


def _bytes_in(key: Key, value: object) -> int:
    found = _SIZE.fullmatch(value) if isinstance(value, str) else None
    if not found:
        raise _BadKeyError(key, 'must be a size, such as "100MiB" or "2GB", or a whole number of bytes')
    number, unit, is_binary = found.groups()
    power = "kmgt".index(unit.lower()) + 1 if unit else 0
    return int(Decimal(number) * (1024 if is_binary else 1000) ** power)
