"""Hunks that wait for review, as text."""

from collections.abc import Sequence

from turnback import api
from turnback.display.patches import hunk_patch
from turnback.display.terminal import Lines, Styled, table
from turnback.display.turns import shown_path
from turnback.display.words import plural

_SHOWN_PROMPTS = 5


def nothing_to_review(review: api.ReviewResult) -> str:
    return f"Nothing to review since {review.since}."


def list_lines(review: api.ReviewResult) -> Lines:
    if not review.hunks:
        yield nothing_to_review(review)
        return
    yield from table(
        [
            [Styled(each.id, "yellow"), _place(each), _counts([each]), " ".join(each.turns), _remarks(each)]
            for each in review.hunks
        ]
    )
    yield Styled(f"{plural(review.total, 'hunk')} to review since {review.since}.", "dim")


def hunk_lines(hunk: api.ReviewHunk, prompts: Sequence[api.TurnPrompt]) -> Lines:
    yield [Styled(_place(hunk), "bold"), f"  {what_happened(hunk)}".rstrip()]
    own = [each for each in prompts if each.id in hunk.turns]
    for prompt in own[:_SHOWN_PROMPTS]:
        yield ["  ", Styled(prompt.id, "yellow"), f" {prompt.by}: {prompt.label}"]
    if own[_SHOWN_PROMPTS:]:
        yield f"  and {plural(len(own) - _SHOWN_PROMPTS, 'earlier prompt')}"
    if hunk.lost:
        yield Styled(f"  lost: {hunk.lost}", "bold red")
    yield from (Styled(f"  {each.id} {each.severity}: {each.message}", "red") for each in hunk.findings)
    if hunk.diff:
        yield from hunk_patch(hunk.diff)
    if hunk.more_lines:
        yield Styled(f"… and {plural(hunk.more_lines, 'more line')}; `e` opens the file", "dim")


def folded_lines(in_file: Sequence[api.ReviewHunk]) -> Lines:
    yield [Styled(shown_path(in_file[0]), "bold"), f"  {plural(len(in_file), 'hunk')}, {_counts(in_file)}"]
    yield Styled("  A lock file or a generated one: your answer is for all of it. `u` unfolds it.", "dim")


def what_happened(hunk: api.ReviewHunk) -> str:
    """All that its lines do not show."""
    kind = "" if hunk.kind in ("edited", "mode") else hunk.kind
    source = f" from {shown_path(hunk.renamed_from)}" if hunk.renamed_from else ""
    return ", ".join(filter(None, [kind + source, hunk.note, "may be yours" * hunk.unsure]))


def _place(hunk: api.ReviewHunk) -> str:
    return f"{shown_path(hunk)}:{hunk.line}" if hunk.kind == "edited" else shown_path(hunk)


def _counts(hunks: Sequence[api.ReviewHunk]) -> str:
    return f"+{sum(each.additions for each in hunks):,} -{sum(each.deletions for each in hunks):,}"


def _remarks(hunk: api.ReviewHunk) -> str:
    findings = [f"{each.id} {each.rule}" for each in hunk.findings]
    return ", ".join(filter(None, [hunk.lost or what_happened(hunk), *findings, "generated" * hunk.folded]))
