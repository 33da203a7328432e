"""What an agent's last message says has passed, and whether the record agrees. English only. Pure."""

import re
from collections.abc import Iterator, Sequence

from turnbackd.checks.manifest import Check
from turnbackd.checks.status import AssessedCheck

_SUBJECTS = {
    "tests": r"tests?|specs|(?:test )?suite|pytest|unittest|jest|vitest|mocha|rspec|ctest|nextest|unit|e2e",
    "types": r"types|type(?= passed)|type[ -]?check(?:s|er|ing)?|mypy|pyright|tsc",
    "lint": r"lint(?:s|er|ers|ing)?|ruff|eslint|flake8|pylint|clippy|biome|vet",
    "checks": r"(?<!type )(?<!type-)checks",
}
_NAMED = {kind: re.compile(rf"(?<![a-z])(?:{words})(?![a-z])") for kind, words in _SUBJECTS.items()}
_SUCCESS = re.compile(
    r"\b(?:pass(?:es|ed|ing)?|green|clean(?:ly)?|succe(?:eds?|eded|ssful)|r[au]ns? successfully)\b"
    r"(?! (?:up|the|a|an|it|to|in a)\b)|[✅✓✔]"
)
_NO_FAULTS = re.compile(
    r"\b(?:no|0|zero|without)(?: any)?((?: [\w-]+)?) (?:errors?|fail\w+|issues|warnings)\b"
)
_HEDGE = re.compile(
    r"\b(?:not|no|none|never|cannot|unable|fail\w*|except|should|would|will|might|may|could|if|once|until|unless"
    r"|whether|before|previously|need|needs|please|make sure|ensure|to (?:make|get|confirm|verify|see))\b"
    r"|n['\u2019]t\b|\?"
)
_CLAUSE_END = re.compile(
    r"(?<=[.!?])\s|[;\n]|\b(?:but|however|although|though)\b|, (?:and|so) (?=all|the|now|no\b)"
)
_READ_CHARACTERS = 20_000


def said_to_pass(message: str) -> list[str]:
    """The kinds of check that are said to pass. Clauses with a doubt, condition or failure do not count."""
    clauses = _CLAUSE_END.split(message[-_READ_CHARACTERS:].lower())
    plain = [_NO_FAULTS.sub(r"\1 passed,", clause) for clause in clauses]
    stating = [clause for clause in plain if _SUCCESS.search(clause) and not _HEDGE.search(clause)]
    return [kind for kind, named in _NAMED.items() if any(map(named.search, stating))]


def unsupported_statements(message: str, checks: Sequence[AssessedCheck]) -> Iterator[str]:
    """A sentence for each statement in the message that these checks refute or do not verify."""
    for kind in said_to_pass(message):
        about = [each for each in checks if kind == "checks" or _NAMED[kind].search(_words(each.check))]
        # A check of no known kind, such as `make ci`, may cover it.
        about = about or [each for each in checks if not _has_a_kind(each.check)]
        said = f"The agent claims that {kind} {'passes' if kind == 'lint' else 'pass'}"
        if failed := [f"{each.check.id} failed" for each in about if each.state == "failed"]:
            yield f"{said}, but the record says otherwise: {', '.join(failed)}."
        elif unknown := [f"{each.check.id} is {each.state}" for each in about if not each.is_fresh]:
            yield f"{said}, which is not verified: {', '.join(unknown)}."


def _words(check: Check) -> str:
    # Leave out paths: `ruff check tests/` is not a test.
    command = re.sub(r"\S*/(?!\S*(?:pytest|mypy|ruff|lint))\S*", "", check.command)
    return f"{check.id} {check.description} {command}".lower()


def _has_a_kind(check: Check) -> bool:
    return any(_NAMED[kind].search(_words(check)) for kind in ("tests", "types", "lint"))
