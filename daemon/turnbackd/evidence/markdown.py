"""EVIDENCE.md, for a pull request. Whatever a user or an agent wrote stands in a code span. Pure."""

import re
from collections.abc import Iterator, Sequence

from turnbackd.evidence.documents import Diffstat, Evidence
from turnbackd.evidence.lineage import Lineage
from turnbackd.evidence.summary import described, model_opinions, shares_of
from turnbackd.text.amounts import counted

# With these limits, the page fits in the 65,536 characters of a pull request's description.
_ROWS = 25
_CELL_LENGTH = 240
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_VERDICTS = {"accepted": "Accepted", "needs_fix": "Needs a fix", "blocked": "Blocked", "failed": "Failed"}
_STATES = {
    "passed": "passed, on these very files",
    "failed": "**failed**, on these very files",
    "stale": "**stale**: no result is for these files",
    "missing": "**missing**: it never ran",
}
_SOURCES = {"agent": "{}", "command": "The command {}", "user": "The user", "unseen": "Not seen by Turnback"}
_DECISIONS = {"approve": "confirmed as a problem", "reject": "dismissed as fine", "defer": "deferred"}


def as_markdown(lineage: Lineage, evidence: Evidence, diffstat: Diffstat) -> str:
    """`lineage` is scrubbed, and has its findings in the order in which to list them."""
    totals = diffstat.totals
    largest = sorted(diffstat.files, key=lambda file: -file.additions - file.deletions)
    files = [
        f"{_literal(file.path)}: {file.status}, "
        + ("binary" if file.binary else f"+{file.additions:,} -{file.deletions:,}")
        for file in largest
    ]
    checks = [
        f"{_literal(check.id)} ({_literal(check.command)}): {_STATES[check.state]}"
        + (f" (run by {_literal(check.run_by)} in its own shell)" if check.run_by else "")
        for check in sorted(lineage.checks, key=lambda check: check.state == "passed")
    ]
    rounds = [
        f"Round {each.iteration} ({each.role}): "
        + (
            f"checks {each.verification_status}, audit {each.audit_verdict}"
            if each.status == "done"
            else each.status
        )
        for each in lineage.rounds
    ]
    agents = list(map(_literal, lineage.agents[:_ROWS]))
    lines = [
        f"# Evidence: {_literal(lineage.title) if lineage.title else _VERDICTS[lineage.final_status]}",
        "",
        f"- Verdict: `{lineage.final_status}` (`{lineage.stop_reason}`)",
        *_commit(lineage),
        *([f"- Agent{'s' * (len(agents) > 1)}: {', '.join(agents)}"] if agents else []),
        *([] if lineage.base else [f"- Goal: {_literal(lineage.goal)}"]),
        f"- Verification: {lineage.verification}",
        f"- Changed files: {diffstat.count:,} (+{totals.additions:,} -{totals.deletions:,})",
        *_review(lineage),
        f"- Next: {_literal(lineage.next_action.replace('`', ''))}",
        *_section("Where the diff came from", list(_shares(lineage))),
        *_section("Checks", checks, "No check covers this change, so nothing is verified."),
        *_section("Rounds", rounds),
        *_section("A model's opinion, which proves nothing", list(_opinions(lineage))),
        *_section("Files changed", files, "None.", diffstat.count),
        *_section("Findings and decisions", list(_findings(lineage)), "None."),
        *_section("Warnings", list(map(_literal, lineage.errors + lineage.warnings))),
        *_section("Not seen", list(map(_literal, lineage.unseen)), "No gap is known."),
        *_section("Omitted", evidence.omitted),
        "",
        f"Written by Turnback at {evidence.generated_at} for `{lineage.id}`."
        " `turnback verify-pack DIR --key FILE --against REV` shows whether the pack is unchanged,"
        " and is about that commit.",
    ]
    return "\n".join(lines) + "\n"


def _commit(lineage: Lineage) -> Iterator[str]:
    if lineage.base:
        count = counted(lineage.commit_count, "commit")
        yield f"- Commit: `{lineage.commit}` ({count} after `{lineage.base[:12]}`)"
    elif lineage.content and lineage.content.commit:
        yield f"- Commit: `{lineage.content.commit}`"
    elif lineage.commit:
        yield f"- Commit: none named; HEAD was `{lineage.commit}` when the work ended"


def _shares(lineage: Lineage) -> Iterator[str]:
    shares = shares_of(lineage)
    total = sum(each.additions + each.deletions for each in shares)
    for each in shares:
        who = _SOURCES[each.kind].format(_literal(each.name))
        part = (each.additions + each.deletions) / (total or 1)
        percent = "under 1%" if 0 < part < 0.01 else "over 99%" if 0.99 < part < 1 else f"{part:.0%}"
        counts = f"+{each.additions:,} -{each.deletions:,} in {counted(each.files, 'file')}"
        yield f"{who}: {percent} ({counts})" if each.files else f"{who}: none"


def _review(lineage: Lineage) -> Iterator[str]:
    if total := lineage.kept_lines + lineage.unreviewed_lines:
        yield f"- Reviewed by its author: {lineage.kept_lines:,} of the {total:,} lines that agents changed"


def _opinions(lineage: Lineage) -> Iterator[str]:
    for each in model_opinions(lineage):
        turns = "..".join(dict.fromkeys([each.turns[0], each.turns[-1]]))
        notes = [f"{name.replace('_', ' ')} {yes:.2f}" for name, yes in each.probabilities.items()]
        notes += ["it saw only part of the work"] * each.partial + ["the work has changed since"] * each.stale
        verdict = each.verdict if each.verdict == "pass" else f"**{each.verdict}**"
        yield f"{turns}, by {_literal(each.model)}: {verdict} ({', '.join(notes) or 'no answer'})"


def _findings(lineage: Lineage) -> Iterator[str]:
    for found in lineage.findings:
        finding, decided = found.finding, found.decided
        decision = _DECISIONS[decided.decision] if decided else "undecided"
        reason = f": {_literal(decided.reason)}" if decided and decided.reason else ""
        what = f"{_literal(finding.rule)}: {_literal(described(found))}"
        yield f"{finding.severity}, {what} ({decision}{reason})"


def _section(title: str, items: Sequence[str], if_none: str = "", count: int = 0) -> list[str]:
    left_out = max(count, len(items)) - _ROWS
    body = [f"- {item}" for item in items[:_ROWS]] + ([f"- and {left_out:,} more"] if left_out > 0 else [])
    return ["", f"## {title}", "", *(body or [if_none])] if body or if_none else []


def _literal(text: str) -> str:
    """The text as a code span. Escaping alone would leave bare links, @mentions and #references active."""
    line = _INVISIBLE.sub(" ", text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - 1] + "…")
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"
