"""Takes back an edit of git's configuration key by key, so that keys set since stay. Pure."""

import re

_SECTION = re.compile(rb'\s*\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\]')
_NAME = re.compile(rb"\s*([A-Za-z][\w-]*)")
# A value goes on past a backslash at the end of its line.
_LINE = re.compile(rb"(?:[^\\\n]|\\[\s\S]?)*\n")

# A section's header and a name, or a whole comment.
_Key = tuple[bytes, bytes]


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
    result: list[tuple[bytes, list[bytes]]] = []
    pending = {key: wanted.get(key, []) for key in changed}
    for header, lines in _sections(now):
        kept = [each for key, line in lines for each in (pending.pop(key, []) if key in changed else [line])]
        if kept or not lines:
            result.append((header, kept))
    for (header, _), restored in pending.items():
        if section := next((lines for each, lines in reversed(result) if each == header), None):
            section += restored
        elif restored:
            result.append((header, restored.copy()))
    return b"".join((header and header + b"\n") + b"".join(lines) for header, lines in result)


def _sections(content: bytes) -> list[tuple[bytes, list[tuple[_Key, bytes]]]]:
    sections: list[tuple[bytes, list[tuple[_Key, bytes]]]] = [(b"", [])]
    for line in _LINE.findall(content.removeprefix(b"\xef\xbb\xbf") + b"\n"):
        if found := _SECTION.match(line):
            sections.append((found[0].strip(), []))
            line = line[found.end() :]
        if line.strip():
            header, lines = sections[-1]
            name = _NAME.match(line)
            lines.append(((header, name[1].lower() if name else line.strip()), line))
    return sections


def _by_key(content: bytes) -> dict[_Key, list[bytes]]:
    keyed: dict[_Key, list[bytes]] = {}
    for _, lines in _sections(content):
        for key, line in lines:
            keyed.setdefault(key, []).append(line)
    return keyed
