"""What may be sent. Text is masked whole and only then cut, so that no half of a secret gets through."""

import re
from typing import Any

from turnbackd.audit.sensitive import secret_kind
from turnbackd.checks.output import TERMINAL_CODE
from turnbackd.text.secrets import MASK, find_secrets, redact

# Local servers take any word for a key. Masking such a word everywhere would only garble the text.
_SHORTEST_KEY = 8
_SHORTEST_KEY_START = 4
_SHORTEST_SECRET_NUMBER = 100_000
# Also ends at the marks in `git show HEAD:.env` and `curl -d @.env`.
_WORD = re.compile(r"""[^\s"'`=<>|;&(),:@{}]+""")


class Masker:
    def __init__(self, key: str | None) -> None:
        """The judge's own key is masked whatever it looks like."""
        self._key = key if key and len(key) >= _SHORTEST_KEY else None

    def text(self, text: str) -> str:
        text = TERMINAL_CODE.sub("", text.encode(errors="replace").decode())
        return redact(_without_key(text, self._key) if self._key else text).text

    def value(self, value: Any, *, by_name: bool, name: str = "") -> Any:
        """Any JSON value. With `by_name`, a field's name counts as context, as in `{"password": "abc"}`."""
        match value:
            case _ if name and secret_kind(name):
                return MASK  # A file of credentials, under its path.
            case dict():
                return {
                    self.text(field): self.value(each, by_name=by_name, name=field if by_name else "")
                    for field, each in value.items()
                }
            case list() if by_name and _holds_private_key(value):
                return self.text("\n".join(value)).split("\n")
            case list():
                return [self.value(each, by_name=by_name, name=name) for each in value]
            case str():
                return MASK if _is_secret_by_name(name, value) else self.text(value)
            case int() if value >= _SHORTEST_SECRET_NUMBER and _is_secret_by_name(name, str(value)):
                return MASK
        return value


def credentials_in(command: str) -> list[str]:
    """The files of credentials that it names. It may hold or print their content, in any shape."""
    return list(filter(secret_kind, _WORD.findall(command)))


def shortened(masked: str, limit: int) -> str:
    """Its start and its end, in at most `limit` characters."""
    mark = "\n[… cut for room …]\n"
    if len(masked) <= limit:
        return masked
    half = (limit - len(mark)) // 2
    return f"{masked[:half]}{mark}{masked[-half:]}" if half > 0 else ""


def is_cut_short(journalled: str) -> bool:
    """The journal ends a long prompt or command with this mark."""
    return journalled.endswith("…")


def _without_key(text: str, key: str) -> str:
    text = text.replace(key, MASK)
    # The journal does not know the key, and may have cut the text in the middle of it.
    if is_cut_short(text):
        for length in range(len(key) - 1, _SHORTEST_KEY_START - 1, -1):
            if text.endswith(f"{key[:length]}…"):
                return f"{text[: -length - 1]}{MASK}…"
    return text


def _is_secret_by_name(name: str, value: str) -> bool:
    if not name:
        return False
    start = value[:200]
    in_context = find_secrets(f'"{name}": "{start}"', doubtful=True)
    return len(in_context) > len(find_secrets(start, doubtful=True))


def _holds_private_key(lines: list[Any]) -> bool:
    """No other secret spans several lines."""
    return all(isinstance(line, str) for line in lines) and any("PRIVATE KEY" in line for line in lines)
