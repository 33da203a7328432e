"""Settings that are well formed, and yet cannot do what was meant. The rest of their file still applies."""

import fnmatch
import re
from collections.abc import Collection, Iterator, Sequence
from typing import get_args

from turnbackd.git.typed_patterns import ignore_lines
from turnbackd.settings.document import Values
from turnbackd.settings.model import Allowance, CustomRule, RuleId

_PATTERN_LISTS = (("include",), ("exclude",), ("audit", "protected_paths"))
# Lists of tables, and the field of each that holds patterns.
_PATTERN_FIELDS = {("audit", "custom"): "paths", ("audit", "allow"): "paths", ("tasks", "routes"): "scope"}


def warnings_about(values: Values, custom_rules: Collection[str] = ()) -> Iterator[str]:
    """A message for each such setting, worded like the file's other errors.

    `custom_rules` are the ids that an allowance may name besides the built-in ones and those in `values`.
    """
    for key in _PATTERN_LISTS:
        yield from (f"`{'.'.join(key)}` is wrong: {why}" for why in _useless(values.get(key, ())))
    for key, field in _PATTERN_FIELDS.items():
        for position, entry in enumerate(values.get(key, ())):
            for why in _useless(getattr(entry, field)):
                yield f"`{'.'.join(key)}` is wrong: {why} - at `[{position}].{field}`"
    if any(key[0] == "judge" for key in values) and ("judge", "backend") not in values:
        yield '`judge.backend` is missing, so the judge is off; it is "jev", "openai" or "off"'
    ids = [rule.id for rule in values.get(("audit", "custom"), ())]
    for position, name in enumerate(ids):
        if name in ids[:position]:
            yield f"`audit.custom` is wrong: an earlier rule has the id {name} too - at `[{position}].id`"
    for key in (("audit", "custom"), ("audit", "allow")):
        for position, entry in enumerate(values.get(key, ())):
            for field, why in _never_matching(entry, [*get_args(RuleId), *ids, *custom_rules]):
                yield f"`{'.'.join(key)}` is wrong: {why} - at `[{position}].{field}`"


def _never_matching(entry: CustomRule | Allowance, rules: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each field that keeps the entry from doing anything, and why."""
    for field, word in (("command", entry.command or ""), *(("args", word) for word in entry.args)):
        if word != word.strip():
            yield field, f"{word!r} begins or ends with a space, so it matches nothing"
        elif isinstance(entry, CustomRule) and len(word.split()) > 1 and not {*"*?"} & {*word}:
            yield (
                field,
                f"{word!r} is read as one argument; give each by itself, or write `?` for a space in one",
            )
    if entry.command and entry.command != "." and re.search(r"[,;]|\.$", entry.command):
        yield "command", f"{entry.command!r} is no program's name; give one, with no punctuation"
    if isinstance(entry, Allowance):
        if not fnmatch.filter(rules, entry.rule):
            yield "rule", f"there is no rule {entry.rule!r}"
    elif entry.added and entry.action in ("ask", "deny"):
        yield (
            "action",
            f"added lines are seen only afterwards, so it can record them, but cannot {entry.action}",
        )


def _useless(patterns: Sequence[str]) -> Iterator[str]:
    for pattern in filter(str.strip, patterns):
        if re.search(r"[,;]\s|[\s,;]\*\.\w", re.sub(r"\{.*?\}|\\.", "", pattern)):
            yield f"{pattern!r} is read as one pattern; give each by itself, or escape the space"
        try:
            ignore_lines(pattern)
        except ValueError as error:
            yield str(error)
