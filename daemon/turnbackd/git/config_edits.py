"""Takes back an edit of git's configuration key by key, so that keys set since stay. Pure."""

import os

from turnbackd.git.config import Line, lines_in

# A section and subsection, and then a setting's name or a whole comment.
_Key = tuple[str, str, str]


def loses_settings(before: bytes, after: bytes) -> bool:
    later = _by_key(after)
    return any(not set(lines) <= set(later.get(key, ())) for key, lines in _by_key(before).items())


def reverse_config(before: bytes, after: bytes, now: bytes, *, keep_added: bool) -> bytes | None:
    """None if a key that the edit changed has been changed again."""
    old, new, present = _by_key(before), _by_key(after), _by_key(now)
    changed = [key for key in old | new if old.get(key) != new.get(key) and (key in old or not keep_added)]
    if any(present.get(key) not in (old.get(key), new.get(key)) for key in changed):
        return None
    wanted = {
        key: lines for key, lines in (present | {key: old.get(key, []) for key in changed}).items() if lines
    }
    if wanted == old:
        return before
    # Sections are edited where they stand, since a later value or include overrides an earlier one.
    result: list[tuple[Line | None, list[str]]] = []
    pending = {key: wanted.get(key, []) for key in changed}
    for header, lines in _sections(now):
        kept = [text for key, line in lines for text in (pending.pop(key, []) if key in changed else [line])]
        if kept or not lines or header is None:
            result.append((header, kept))
    headers = {header[:2]: header for header, _ in _sections(before) if header}
    for key, restored in pending.items():
        alike = [texts for header, texts in result if (header[:2] if header else ("", "")) == key[:2]]
        if alike:
            alike[-1] += restored
        elif restored:
            result.append((headers[key[:2]], restored.copy()))
    return os.fsencode(
        "".join((f"{header.text.strip()}\n" if header else "") + "".join(texts) for header, texts in result)
    )


def _sections(content: bytes) -> list[tuple[Line | None, list[tuple[_Key, str]]]]:
    """Each header with its lines, as they are written. What comes before the first has no header."""
    sections: list[tuple[Line | None, list[tuple[_Key, str]]]] = [(None, [])]
    for line in lines_in(content):
        if line.is_header:
            sections.append((line, []))
        elif text := line.text.strip():
            sections[-1][1].append(((line.section, line.subsection, line.name or text), line.text))
    return sections


def _by_key(content: bytes) -> dict[_Key, list[str]]:
    keyed: dict[_Key, list[str]] = {}
    for _, lines in _sections(content):
        for key, text in lines:
            keyed.setdefault(key, []).append(text)
    return keyed
