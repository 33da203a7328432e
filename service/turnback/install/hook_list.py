"""Our entries among the `[[hooks]]` of an agent's TOML settings, edited as text.

They are known by their command, since the agent drops all comments when it saves the file.
"""

import json
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnback.install.hook_settings import TIMEOUT_S
from turnback.install.receipts import Originals
from turnback.protocol.agents import HookList
from turnback.system.edits import Edit, left_alone, read_text
from turnback.system.hook_program import hook_command, is_hook_command, reply_if_missing

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_FIELD = rf"""["']?(?:event|command|matcher|timeout)["']?[ \t]*=[ \t]*(?:{_STRING}|[\d_]+)"""
_GAP = r"(?:\s|#[^\n]*+)++"
_HEADER = r"[ \t]*\[\[[ \t]*hooks[ \t]*\]\]"
# An entry in either of TOML's forms, with the line breaks that we put before it.
_TABLE = re.compile(rf"(?:(?:\r?\n){{1,2}}|\A|(?<=\ufeff)){_HEADER}(?:{_GAP}{_FIELD})+")
_INLINE = re.compile(rf"(?:\r?\n)?[ \t]*\{{(?:\s*{_FIELD}\s*+,?)+\s*\}}[ \t]*,?")
_INLINE_LIST = re.compile(r"""^\ufeff?[ \t]*["']?hooks["']?[ \t]*=[ \t]*\[""", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class ListedHooks(HookList):
    agent: str

    def path(self, folder: Path, *, project: bool) -> Path:
        return folder / self.file

    def install(self, path: Path, program: Path, *, project: bool) -> list[Edit]:
        before = read_text(path)
        ours = [
            {
                "event": event,
                "command": hook_command(
                    program, self.agent, if_missing=reply_if_missing(self.if_missing, event)
                ),
                "timeout": self.longest_timeout_s if event == "Stop" else TIMEOUT_S,
            }
            for event in self.events.split()
        ]
        if _our_entries(path, before or "") == ours:
            return []
        rest = _without_ours(path, before or "")
        after = _with_entries(rest, ours, "\r\n" if "\r\n" in (before or "") else "\n")
        return [Edit(path, before, _checked(path, after, rest, ours))]

    def uninstall(self, path: Path, originals: Originals) -> list[Edit]:
        before = read_text(path)
        if not (before and _our_entries(path, before)):
            return []
        after = _without_ours(path, before)
        is_used_up = not after.removeprefix("\ufeff").strip() and originals.get(str(path)) is None
        return [Edit(path, before, None if is_used_up else after)]


def _with_entries(text: str, entries: list[dict[str, Any]], newline: str) -> str:
    """Adds the entries as tables at the end, or into `hooks = [...]` if the file has that form."""
    fields = [
        [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in entry.items()]
        for entry in entries
    ]
    inline = _INLINE_LIST.search(text)
    if inline and not re.search(r"^\s*\[", text[: inline.start()], re.MULTILINE):
        added = "".join(f"{newline}  {{ {', '.join(each)} }}," for each in fields)
        return text[: inline.end()] + added + text[inline.end() :]
    body = text.rstrip("\r\n")
    tables = "".join(newline.join(["", "", "[[hooks]]", *each]) for each in fields)
    return body + tables + text[len(body) :] if body else tables.lstrip() + newline


def _without_ours(path: Path, text: str) -> str:
    edited = _TABLE.sub(lambda table: "" if _is_ours(table[0]) else table[0], text)
    edited = _INLINE.sub(lambda item: "" if _is_ours(f"hooks = [{item[0]}]") else item[0], edited)
    return _checked(path, edited, text, [])


def _is_ours(entry: str) -> bool:
    try:
        return bool(_split(tomllib.loads(entry))[0])
    except tomllib.TOMLDecodeError:
        return False


def _checked(path: Path, edited: str, original: str, ours: list[dict[str, Any]]) -> str:
    """`edited`, if it has these entries of ours and otherwise means just what `original` does."""
    expected = _split(_parse(path, original))[1]
    try:
        if _split(tomllib.loads(edited.removeprefix("\ufeff"))) == (ours, expected):
            return edited
    except tomllib.TOMLDecodeError:
        pass
    raise left_alone(
        f"{path}: its hooks cannot be edited in this form; write each as a `[[hooks]]` table, with no keys "
        "but `event`, `command`, `matcher` and `timeout`"
    )


def _our_entries(path: Path, text: str) -> list[dict[str, Any]]:
    return _split(_parse(path, text))[0]


def _split(settings: dict[str, Any]) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Our entries, and the settings without them."""
    entries = settings.get("hooks", [])
    ours = [entry for entry in entries if isinstance(entry, dict) and is_hook_command(entry.get("command"))]
    return ours, settings | {"hooks": [entry for entry in entries if entry not in ours]}


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        settings = tomllib.loads(text.removeprefix("\ufeff"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise left_alone(f"{path}: not valid TOML: {error}") from error
    if not isinstance(settings.get("hooks", []), list):
        raise left_alone(f"{path}: `hooks` must be a list, written as `[[hooks]]`")
    return settings
