"""Settings that are well formed, and yet cannot do what was meant. The rest of their file still applies."""

from collections.abc import Iterator, Sequence

from turnbackd.git.typed_patterns import ignore_lines
from turnbackd.settings.document import Values

_PATTERN_LISTS = (("include",), ("exclude",), ("audit", "protected_paths"))
# Lists of tables, and the field of each that holds patterns.
_PATTERN_FIELDS = {("audit", "custom"): "paths", ("audit", "allow"): "paths", ("tasks", "routes"): "scope"}


def warnings_about(values: Values) -> Iterator[str]:
    """A message for each such setting, worded like the file's other errors."""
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


def _useless(patterns: Sequence[str]) -> Iterator[str]:
    for pattern in filter(str.strip, patterns):
        try:
            ignore_lines(pattern)
        except ValueError as error:
            yield str(error)
