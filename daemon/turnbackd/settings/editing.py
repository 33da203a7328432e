"""Changing values in a TOML text that someone wrote by hand. Its comments and layout stay. Pure."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array, InlineTable

Entry = dict[str, Any]


def edited(text: str, values: Mapping[str, Any]) -> str:
    """`values` are by dotted key, and None removes one."""
    mark, ending = "\ufeff" if text.startswith("\ufeff") else "", "\r\n" if "\r\n" in text else "\n"
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    text += "\n" if text and not text.endswith("\n") else ""
    for key, value in values.items():
        # Read anew each time: tomlkit loses track of a table that is written in several places.
        document, removal_mark = tomlkit.parse(text), secrets.token_hex(8)
        if _needs_header(document, key.split("."), value):
            # tomlkit would put the header among dotted keys, where it captures those that follow.
            text += "\n" * bool(text) + tomlkit.dumps(_nested(key.split("."), value))
        else:
            _set(document, key.split("."), value, removal_mark)
            text = re.sub(rf"(?m)^.*{removal_mark}.*\n?", "", tomlkit.dumps(document))
    return mark + text.replace("\n", ending)


def _needs_header(table: Any, key: list[str], value: Any) -> bool:
    """Whether `value` starts a `[table]`, or the first `[[tables]]` of its name."""
    for depth, name in enumerate(key, 1):
        if isinstance(table, InlineTable) or not isinstance(table, dict):
            return False
        if (table := table.get(name)) is None:
            is_tables = isinstance(value, list) and any(isinstance(each, dict) for each in value)
            return is_tables or (value is not None and depth < len(key))
    return False


def _nested(key: list[str], value: Any) -> Any:
    return {key[0]: _nested(key[1:], value)} if key else value


def _set(table: Any, key: list[str], value: Any, removal_mark: str) -> None:
    name, *inner = key
    old = table.get(name)
    if inner and old is not None:
        _set(old, inner, value, removal_mark)
    elif isinstance(old, AoT):
        _set_entries(old, value or [], removal_mark)
    elif value is None:
        table.pop(name, None)
    elif inner:
        table[name] = _nested(inner, value)
    elif isinstance(old, Array) and isinstance(value, list) and old:
        _set_items(old, value)
    elif old != value or isinstance(old, bool) != isinstance(value, bool):
        table[name] = value


def _set_items(array: Array, wanted: list[Any]) -> None:
    """Items that stay keep the comments beside them."""
    for position in reversed(range(len(array))):
        if array[position] not in wanted:
            del array[position]
    for position, item in enumerate(wanted):
        if position == len(array) or array[position] != item:
            array.insert(position, _inline(item))
    while len(array) > len(wanted):
        array.pop()


def _inline(item: Any) -> Any:
    if not isinstance(item, dict):
        return item
    table = tomlkit.inline_table()
    table.update(item)
    return table


def _set_entries(tables: AoT, wanted: list[Entry], removal_mark: str) -> None:
    places = _places(tables.unwrap(), wanted)
    for position, table in enumerate(list(tables)):
        entry = wanted[places.index(position)] if position in places else {}
        for name in dict.fromkeys([*table, *entry]):
            _set(table, [name], entry.get(name), removal_mark)
        if position not in places:
            # tomlkit counts the next table's comment as part of this one, so mark only the header for
            # removal.
            table.comment(removal_mark)
    for entry in wanted[len(places) :]:
        tables.append(tomlkit.item(entry))


def _places(old: list[Entry], wanted: list[Entry]) -> list[int]:
    """The table that each wanted entry is written into, in rising order. Those left over are appended."""
    places: list[int] = []
    for entry in wanted:
        free = range(places[-1] + 1 if places else 0, len(old))
        if not free:
            break
        # It is no likeness if a later entry has the table's id.
        taken = {each["id"] for each in wanted[len(places) + 1 :] if "id" in each}
        end = next((at for at in free if old[at].get("id") in taken), free.stop)
        alike = [
            (_likeness(old[at], entry), -at)
            for at in free
            if at < end or old[at].get("id") == entry.get("id")
        ]
        places.append(-max(alike)[1] if alike else free[0])
    return places


def _likeness(old: Entry, new: Entry) -> tuple[bool, int]:
    """An entry that was renamed is known by its other values."""
    return "id" in new and old.get("id") == new["id"], sum(
        old.get(name) == value for name, value in new.items()
    )
