"""Finding secrets in text, and taking them out."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from turnbackd.text.secret_rules import RULES, Category, Rule

MASK = "[redacted]"
DEFAULT_LIMIT = 2000

# How far past the cut to look, so that a secret which straddles it is still known for one.
_LOOKAHEAD = 8192
_REFERENCE = re.compile(
    r"\$[A-Z_][A-Z0-9_]*$|\$[{(]|\{\{|<[\w -]+>|\[redacted\]|(?i:true|false|null|none)\W*$"
)
_PLACEHOLDER = re.compile(
    r"(?i)example|placeholder|change.?me|your[_-]|dummy|xxxx|\*\*\*|\.\.\.|[\s(\[{]|://"
)
_IDENTIFIER = re.compile(r"(?:[A-Z]?[a-z]+\d{0,3}|[A-Z]+\d{0,3})(?:[_./-]+(?:[A-Za-z]+\d{0,3}|\d{1,3}))+\W?")
_TYPE_NAME = re.compile(r"[\w.]{0,80}(?:Key|Token|Credential)[A-Za-z]{0,20}\W{0,3}")
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{32,}+")
_CHARACTER_RUN = re.compile(r"[a-z]+|[A-Z]+|[0-9]+")
# By rank. The last two are for what only looks like a token, and for `KNOWN_VALUES`.
_NAMES = [
    *((rule.name, rule.category) for rule in RULES),
    ("random-word", Category.KNOWN_TOKEN_FORMAT),
    ("known-value", Category.CREDENTIAL_ASSIGNMENT),
]
_CLUES = [(clue.encode(), rank) for rank, rule in enumerate(RULES) for clue in rule.clues]
_KEY_CLUES = [clue for rule in RULES if rule.category is Category.PRIVATE_KEY for clue in rule.clues]
_SCRIPT_FLAG = re.compile(r"-[a-z]{0,4}c")
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{40}")

_MOST_KNOWN_VALUES = 1000
# Masking such a value everywhere would hide ordinary words, numbers and paths.
_COMMONPLACE = re.compile(
    r"(?i)postgres(?:ql)?|mariadb|mongodb|rabbitmq|password|secret|change.?me|example|default|development"
    r"|production|testing|localhost|(?:dis|en)abled|\d{1,8}|[.~]{0,2}/[\w./-]*"
)


class Secret(NamedTuple):
    """Where one stands in the text. It does not hold the secret itself."""

    start: int
    end: int
    rule: str
    category: Category


class Redacted(NamedTuple):
    text: str
    # By category.
    counts: dict[str, int]


class KnownValues:
    """Secrets that are masked by their value. All workspaces share them, since a prompt can cross several."""

    def __init__(self) -> None:
        # Replaced, never changed in place, so that any thread may read it.
        self._values: tuple[str, ...] = ()

    def learn(self, settings: str) -> None:
        """From lines such as `API_TOKEN=…`. A rotated value stays known until the daemon ends."""
        found = (settings[secret.start : secret.end] for secret in find_secrets(settings, doubtful=True))
        values = (value for value in found if len(value) >= 6 and not _COMMONPLACE.fullmatch(value))
        self._values = tuple(dict.fromkeys((*values, *self._values)))[:_MOST_KNOWN_VALUES]

    def spans_in(self, text: str) -> Iterator[tuple[int, int]]:
        for value in self._values:
            end = 0
            while (start := text.find(value, end)) >= 0:
                yield start, (end := start + len(value))


KNOWN_VALUES = KnownValues()


def find_secrets(text: str, *, doubtful: bool = False) -> list[Secret]:
    """In order, with no overlap. `doubtful` adds what only might be one, such as `password = hunter`."""
    # One byte for each character, so that positions in it are positions in `text`.
    lowered = text.encode("ascii", "replace").lower()
    hits = []
    for rank in {rank for clue, rank in _CLUES if clue in lowered}:
        rule = RULES[rank]
        for found in _matches(rule, text, lowered):
            start, end = found.span(found.lastindex or 0)
            if rule.by_context and _REFERENCE.match(text, start, end):
                continue
            if doubtful or _is_convincing(text[start:end], rule):
                hits.append((start, rank, end))
    if doubtful:
        words = (word for word in _LONG_WORD.finditer(text) if _looks_random(word[0]))
        hits += [(word.start(), len(RULES), word.end()) for word in words]
        hits += [(start, len(RULES) + 1, end) for start, end in KNOWN_VALUES.spans_in(text)]

    joined: list[tuple[int, int, int]] = []
    for start, rank, end in sorted(hits):
        if joined and start < joined[-1][2]:
            start, other_rank, other_end = joined.pop()
            rank, end = min(rank, other_rank), max(end, other_end)
        joined.append((start, rank, end))
    return [Secret(start, end, *_NAMES[rank]) for start, rank, end in joined]


def may_have_gained_secret(old: str, new: str) -> bool:
    """Much quicker than searching all of `new`, after a small edit. Only a private key spans lines."""
    lowered = new.lower()
    if any(clue in lowered for clue in _KEY_CLUES):
        return True
    return bool(find_secrets("\n".join(set(new.split("\n")).difference(old.split("\n")))))


def redact(text: str, limit: int | None = None) -> Redacted:
    """Masks whatever might be a secret, and cuts the result to `limit` characters, the last of them `…`."""
    shown = len(text) if limit is None else limit
    pieces = []
    counts: Counter[str] = Counter()
    at = 0
    for secret in find_secrets(text[: shown + _LOOKAHEAD], doubtful=True):
        if secret.start < shown:
            pieces += [text[at : secret.start], MASK]
            counts[secret.category.value] += 1
            at = secret.end
    masked = "".join(pieces) + text[at:shown]
    if limit is not None and (len(masked) > limit or len(text) > max(at, limit)):
        masked = masked[: max(limit - 1, 0)] + "…"
    return Redacted(masked, dict(counts))


def redact_arguments(arguments: Sequence[str], limit: int | None = DEFAULT_LIMIT) -> Redacted:
    """A command as one line that a shell would read, masked and cut short."""
    # Each argument is masked alone first, because quoting hides the shape of what is inside.
    parts = [
        redact(argument, limit) if _SCRIPT_FLAG.fullmatch(previous) else _redact_argument(argument, limit)
        for previous, argument in pairwise(["", *arguments[:limit]])
    ]
    whole = redact(" ".join(_quoted(part.text) for part in parts), limit)
    return Redacted(whole.text, dict(sum((Counter(part.counts) for part in parts), Counter(whole.counts))))


def _matches(rule: Rule, text: str, lowered: bytes) -> Iterator[re.Match[str]]:
    """Only lines that hold a clue are searched. No secret but a private key spans several."""
    lines = {line for clue in rule.clues for line in _lines_with(clue.encode(), lowered)}
    if lines and rule.category is Category.PRIVATE_KEY:
        lines = {(0, len(text))}
    for start, end in lines:
        yield from rule.pattern.finditer(text, start, end)


def _lines_with(clue: bytes, content: bytes) -> Iterator[tuple[int, int]]:
    end = 0
    while (at := content.find(clue, end)) >= 0:
        end = content.find(b"\n", at) + 1 or len(content)
        yield content.rfind(b"\n", 0, at) + 1, end


def _redact_argument(argument: str, limit: int | None) -> Redacted:
    masked = redact(argument, limit)
    # In `PASSWORD=two words`, given as one argument, no quote says where the value ends.
    name, assigned, _ = masked.text.partition(f"={MASK}")
    is_one_value = assigned and re.fullmatch(r"[\w.-]+", name)
    return masked._replace(text=name + assigned) if is_one_value else masked


def _quoted(argument: str) -> str:
    if "'" in argument and not re.search(r'["$`\\!]', argument):
        return f'"{argument}"'
    return shlex.quote(argument)


def _looks_random(word: str) -> bool:
    """Whether its case changes as often as in a random token. In identifiers it changes less often."""
    word = word.removeprefix("0x")
    if word in (word.lower(), word.upper()) or not any(map(str.isdigit, word)):
        return False
    return len(_CHARACTER_RUN.findall(word)) >= 0.45 * len(word)


def _is_convincing(value: str, rule: Rule) -> bool:
    if rule.category is Category.PRIVATE_KEY:
        return bool(_KEY_MATERIAL.search(value, 0, 400))
    if len(set(value)) < 6 or _PLACEHOLDER.search(value):
        return False
    if not rule.by_context:
        return True
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= 8 and mixed and not (_IDENTIFIER.fullmatch(value) or _TYPE_NAME.fullmatch(value))
