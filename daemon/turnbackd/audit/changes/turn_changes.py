"""All the rules on what one turn changed."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from turnbackd.audit.changes import deletions, dependencies, secret_added, special_paths, tests_weakened
from turnbackd.audit.changes.disarming import rule as disarming
from turnbackd.audit.edits import Edit, ReadTexts, Texts, join_moves
from turnbackd.audit.policy import Policy
from turnbackd.audit.rule import Hit, guarded
from turnbackd.text.amounts import counted

MAX_HITS_PER_RULE = 100


class Examined(NamedTuple):
    hits: list[Hit]
    tallies: tests_weakened.Tallies | None
    disarming: disarming.Measured | None


def hits_in_changes(
    edits: Sequence[Edit],
    read: ReadTexts,
    policy: Policy,
    known: dict[Edit, Examined] | None = None,
    pause: Callable[[], None] = lambda: None,
    list_files: disarming.ListFiles = tuple,
) -> list[Hit]:
    """`known` keeps what was learnt of each file, so that an open turn's next scan reads only what is new."""
    known = {} if known is None else known
    edits = join_moves(edits)
    for edit in edits:
        if edit not in known:
            pause()
            known[edit] = _examine(edit, read, policy)
    tallies = {edit: found for edit in edits if (found := known[edit].tallies)}
    measured = {edit: changed for edit in edits if (changed := known[edit].disarming)}
    hits = [
        *(hit for edit in edits for hit in known[edit].hits),
        *guarded(tests_weakened.RULE, tests_weakened.check, tallies),
        *guarded(disarming.RULE, disarming.check, edits, measured, list_files),
        *guarded(deletions.RULE, deletions.check, edits),
    ]
    return list(_capped([hit for hit in hits if policy.wants(hit)]))


def _examine(edit: Edit, read: ReadTexts, policy: Policy) -> Examined:
    texts, tallies, measured = Texts("", ""), None, None

    def read_and_measure() -> list[Hit]:
        nonlocal texts, tallies, measured
        texts = read(edit)
        tallies = tests_weakened.measure(edit, texts)
        measured = disarming.measure(edit, texts)
        return []

    hits = [hit._replace(path=edit.path) for hit in guarded(secret_added.RULE, read_and_measure)]
    hits += guarded(secret_added.RULE, secret_added.check, edit, texts)
    hits += guarded(dependencies.RULE, dependencies.check, edit, texts)
    hits += guarded(special_paths.SENSITIVE, special_paths.check, edit)
    for own in policy.own_rules:
        hits += guarded(own.rule, own.check_edit, edit, texts)
    return Examined(hits, tallies, measured)


def _capped(hits: list[Hit]) -> Iterator[Hit]:
    by_rule: dict[str, list[Hit]] = {}
    for hit in hits:
        by_rule.setdefault(hit.rule.id, []).append(hit)
    for alike in by_rule.values():
        alike.sort(key=lambda hit: -hit.rank)
        yield from alike[:MAX_HITS_PER_RULE]
        if rest := alike[MAX_HITS_PER_RULE:]:
            content = "\0".join(f"{hit.path}\0{hit.content}" for hit in rest)
            yield rest[0].rule.hit(
                f"and so do {counted(len(rest), 'more file')}", rest[0].severity, content=content
            )
