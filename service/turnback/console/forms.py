"""The settings that have a form: their fields, and how a value becomes text and back.

Nothing is judged here. What cannot be converted goes to the daemon as it was typed, which says what is wrong,
and `in_form_words` turns its answer from the file's keys into the form's labels.
"""

import re
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from turnback.protocol.audit import SEVERITIES
from turnback.protocol.errors import ErrorKind, TurnbackError

Entry = dict[str, Any]
ACTIONS = ("off", "record", "ask", "deny")


class Field(NamedTuple):
    key: str
    label: str
    kind: Literal["line", "text", "list", "number", "switch", "pattern"] = "line"
    example: str = ""
    choices: tuple[str, ...] = ()
    # The id of a `datalist` on its page.
    suggestions: str = ""

    # What is said of a wrong value, where the daemon would name a type.
    expects: str = ""

    @property
    def name(self) -> str:
        return f"“{self.label.removesuffix(', one a line')}”"

    def as_text(self, value: Any) -> str:
        if isinstance(value, bool):
            return "on" if value else "off"
        return "\n".join(value) if isinstance(value, list) else "" if value is None else str(value)

    def as_value(self, typed: str, old: Any = None) -> Any:
        """The value for typed text, or None if that is empty. Unchanged text gives exactly `old`."""
        text, shown = typed.replace("\r\n", "\n"), self.as_text(old)
        if text == (shown.replace("\n", "") if self.kind in ("line", "pattern") else shown):
            return old
        # A space at the end of a pattern is part of it.
        if self.kind == "pattern":
            return text or None
        if self.kind == "list":
            return [line.lstrip() for line in text.split("\n") if line.strip()] or None
        if not (text := text.strip()):
            return None
        if self.kind == "number":
            with suppress(ValueError):
                # JSON has no `inf` or `nan`, and no whole numbers of any length.
                if abs(number := float(text)) < 2**53:
                    return int(number) if number.is_integer() else number
        return text == "on" if self.kind == "switch" else text


class Table(NamedTuple):
    """A list of entries, such as `[[checks]]`. The form posts each one's fields and former position."""

    key: str
    noun: str
    fields: tuple[Field, ...]

    def entries(self, form: dict[str, list[str]], old: list[Entry]) -> list[Entry]:
        by_origin = {str(position): entry for position, entry in enumerate(old)}
        columns = [form.get(f"{self.key}.{name}", []) for name in ("origin", *(f.key for f in self.fields))]
        entries = []
        for origin, *texts in zip(*columns, strict=False):
            was = by_origin.get(origin, {})
            values = {
                f.key: f.as_value(text, was.get(f.key)) for f, text in zip(self.fields, texts, strict=True)
            }
            entries.append({key: value for key, value in values.items() if value is not None})
        return [entry for entry in entries if entry]


def value_at(values: Entry, key: str) -> Any:
    found: Any = values
    for step in key.split("."):
        found = (found or {}).get(step)
    return found


def rule_field(rule: str) -> Field:
    return Field(f"audit.rules.{rule}", rule, choices=ACTIONS)


_MATCHER = (
    Field("paths", "Paths, one a line", "list", "migrations/"),
    Field("command", "Program", example="kubectl"),
    Field("args", "With arguments, one a line", "list", "*prod*"),
)
GENERAL = (
    Field("audit.enabled", "Audit", "switch", choices=("on", "off")),
    Field("verification.mode", "When an agent stops unverified", choices=("off", "warn", "repair", "hold")),
    Field("audit.protected_paths", "Protected paths, one a line", "list", "vendor/"),
)
CUSTOM_RULES = Table(
    "audit.custom",
    "rule",
    (
        Field("id", "Id", example="no-prod"),
        Field("severity", "Severity", choices=SEVERITIES),
        Field("action", "Action", choices=ACTIONS),
        *_MATCHER,
        Field("added", "Added lines that match", "pattern", example=r"\bTODO\b"),
        Field("reason", "Reason"),
        Field("advice", "Advice"),
    ),
)
EXCEPTIONS = Table(
    "audit.allow",
    "exception",
    (
        Field("rule", "Rule", example="dangerous-shell", suggestions="rule-ids"),
        *_MATCHER,
        Field("reason", "Reason"),
    ),
)
CHECKS = Table(
    "checks",
    "check",
    (
        Field("id", "Id", example="unit"),
        Field("description", "Description"),
        Field("timeout_s", "Time limit in seconds", "number", "120", expects="a number from 1 to 86,400"),
        Field("command", "Command", "text", "pytest -q"),
        Field("files", "Files that it depends on, one a line", "list", "any file"),
    ),
)

_ABOUT_KEY = re.compile(
    r"`(?P<key>audit\.\w+)` (?:is wrong: )?(?P<why>.*?)(?: - at `\[(?P<at>\d+)\]\.?(?P<field>\w*).*`)?$"
)
_ABOUT_CHECK = re.compile(r"check (?P<number>\d+)(?: \(.*?\))?: (?P<why>.*?)(?: - at `(?P<field>\w+).*`)?$")
_PLAINER = {
    r"object missing required field (`\w+`)": r"\1 is missing",
    r"expected a string of length <= (\d+)": r"may have \1 characters at most",
    r"expected a list of length <= (\d+)": r"may have \1 lines at most",
    r"^(an|each) (?=`)": "",
    r" in `files`": "",
}


def in_form_words(error: TurnbackError) -> TurnbackError:
    """Rewords a settings error with the form's labels.

    In the new error's data, `field` is a control's name, and `entry` its position among the table's entries
    that are not empty.
    """
    if error.kind != ErrorKind.BAD_CONFIG:
        return error
    if found := _ABOUT_CHECK.search(error.message):
        return _about_entry(CHECKS, int(found["number"]) - 1, found["field"], found["why"])
    if not (found := _ABOUT_KEY.search(error.message)):
        return error
    for table in (CUSTOM_RULES, EXCEPTIONS):
        if table.key == found["key"]:
            return _about_entry(
                table, int(found["at"]) if found["at"] else None, found["field"], found["why"]
            )
    for field in GENERAL:
        if field.key == found["key"]:
            return TurnbackError(error.kind, f"{field.name}: {found['why']}", *error.hints, field=field.key)
    return error


def _about_entry(table: Table, position: int | None, key: str | None, why: str) -> TurnbackError:
    fields = {field.key: field for field in table.fields}
    named = next((name for name in re.findall(r"`(\w+)`", why) if name in fields), "")
    field = fields.get(key or named)
    for pattern, plainer in _PLAINER.items():
        why = re.sub(pattern, plainer, why)
    why = re.sub(r"`(\w+)`", lambda name: fields[name[1]].name if name[1] in fields else name[0], why)
    if field and field.name not in why:
        why = f"{field.name} must be {field.expects}" if field.expects else f"{field.name}: {why}"
    which = f"An {table.noun}" if position is None else f"{table.noun.capitalize()} {position + 1}"
    place = {"field": f"{table.key}.{field.key if field else 'origin'}", "entry": position or 0}
    place = {} if position is None else place
    return TurnbackError(ErrorKind.BAD_CONFIG, f"{which}: {why}", "Nothing was saved.", **place)
