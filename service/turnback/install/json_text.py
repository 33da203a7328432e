"""Editing JSON as text, so that all else stays as the user wrote it: comments, order, spacing, line ends."""

import json
import re
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any, NamedTuple

Address = Sequence[str | int]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*"|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_SPACE = re.compile(r"\s*")
_INDENT = re.compile(r"[ \t]*")
_FIRST_INDENT = re.compile(r'^([ \t]+)"', re.MULTILINE)
_DECODER = json.JSONDecoder()


class _Item(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


class JsonText:
    """An editable JSON document. Bad text raises json.JSONDecodeError, with the right line number."""

    def __init__(self, text: str, *, comments: bool) -> None:
        self._comments = comments
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._load(text)
        indent = _FIRST_INDENT.search(self._bare)
        self._step = indent[1] if indent else "  "

    def at(self, address: Address) -> Any:
        return reduce(getitem, address, self.value)

    def line_of(self, address: Address) -> int:
        return self.text.count("\n", 0, self._span(address)[0]) + 1

    def add(self, container: Address, value: Any, key: str | None = None) -> None:
        """Appends a member to an object or, without `key`, an element to an array."""
        opening, closing = self._span(container)
        items = self._items(opening)
        prefix = "" if key is None else f"{json.dumps(key)}: "
        # After any comment on the last item, which must stay with that item.
        position = len(self.text[: closing - 1].rstrip())
        if items and "\n" not in self.text[opening:closing]:
            addition = f" {prefix}{json.dumps(value, ensure_ascii=False)}"
        else:
            outer = self._indent_at(opening)
            indent = self._indent_at(items[-1].start) if items else outer + self._step
            addition = self._newline + indent + prefix + self._render(value, indent)
            if not items and "\n" not in self.text[position:closing]:
                addition += self._newline + outer
        text = self.text[:position] + addition + self.text[position:]
        self._load(text[: items[-1].end] + "," + text[items[-1].end :] if items else text)

    def replace(self, address: Address, value: Any) -> None:
        start, end = self._span(address)
        self._load(self.text[:start] + self._render(value, self._indent_at(start)) + self.text[end:])

    def remove(self, address: Address) -> None:
        opening, closing = self._span(address[:-1])
        items = self._items(opening)
        item = _find(items, address[-1])
        start = len(self.text[: item.start].rstrip())
        if self.text[start - 1] != self._bare[start - 1] and self._shares_line_with_next(item):
            start = item.start  # The line break ends a comment.
        cuts = [(start, item.end)]
        if len(items) > 1:
            comma = self._bare.index(",", (items[-2] if item is items[-1] else item).end)
            cuts.append((comma, comma + 1))
        elif not (self.text[opening + 1 : start] + self.text[item.end : closing - 1]).strip():
            cuts = [(opening + 1, closing - 1)]
        text = self.text
        for start, end in sorted(cuts, reverse=True):
            text = text[:start] + text[end:]
        self._load(text)

    def remove_if_empty(self, address: Address) -> None:
        """Removes an empty object or array, unless it holds a comment."""
        opening, closing = self._span(address)
        if not self.text[opening + 1 : closing - 1].strip():
            self.remove(address)

    def _load(self, text: str) -> None:
        self.text = text
        # The same text, position for position, with spaces for what is not JSON.
        bare = re.sub("^\ufeff", " ", text)
        self._bare = _STRING_OR_COMMENT.sub(_blank_comment, bare) if self._comments else bare
        if not self._bare.strip():
            gap = self._newline if text.strip("\ufeff") and not text.endswith("\n") else ""
            self._load(text + gap + "{}" + self._newline)
        self.value: Any = json.loads(self._bare)

    def _span(self, address: Address) -> tuple[int, int]:
        start, end = self._skip(0), len(self._bare.rstrip())
        for key in address:
            _, _, start, end = _find(self._items(start), key)
        return start, end

    def _items(self, opening: int) -> list[_Item]:
        items: list[_Item] = []
        position = self._skip(opening + 1)
        while self._bare[position] not in "]}":
            key: str | int = len(items)
            start = position
            if self._bare[opening] == "{":
                key, position = _DECODER.raw_decode(self._bare, position)
                position = self._skip(self._skip(position) + 1)
            _, end = _DECODER.raw_decode(self._bare, position)
            items.append(_Item(key, start, position, end))
            position = self._skip(end)
            if self._bare[position] == ",":
                position = self._skip(position + 1)
        return items

    def _skip(self, position: int) -> int:
        return _match_end(_SPACE, self._bare, position)

    def _indent_at(self, position: int) -> str:
        line = self.text.rfind("\n", 0, position) + 1
        return self.text[line : _match_end(_INDENT, self.text, line)]

    def _shares_line_with_next(self, item: _Item) -> bool:
        return bool(self.text[item.end :].partition("\n")[0].strip(" \t\r,"))

    def _render(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._step, ensure_ascii=False).replace("\n", self._newline + indent)


def _find(items: list[_Item], key: str | int) -> _Item:
    """Of a repeated key, the last counts."""
    return next(item for item in reversed(items) if item.key == key)


def _match_end(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def _blank_comment(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else re.sub(r"[^\r\n]", " ", match[0])
