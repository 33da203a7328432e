"""Open hunks as a reviewer sees them: the gravest first, each with its prompts, findings and lines."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from turnback.protocol.audit import SEVERITIES, FindingInfo
from turnback.protocol.base import WithPath, exact_fields, readable
from turnback.protocol.excerpts import DiffHunk
from turnback.protocol.review import ReviewHunk, ReviewParams
from turnbackd.audit.queries import Findings
from turnbackd.audit.sensitive import secret_kind
from turnbackd.history.attribution import attribute
from turnbackd.history.queries import History
from turnbackd.history.turn_ids import turn_id
from turnbackd.losses.finding import Project, lost_in_turn
from turnbackd.losses.model import Gravity, LostWork
from turnbackd.losses.ordinary import has_generated_name, says_it_is_generated
from turnbackd.losses.wording import in_one_line
from turnbackd.review.replay import OpenHunk
from turnbackd.storage.entries import File, Symlink
from turnbackd.text.secrets import find_secrets

_CONTEXT_LINES, _HEADER_LINES = 3, 10
_LONGEST_LINE = 1000


class Ranked(NamedTuple):
    open: OpenHunk
    lost: LostWork | None
    findings: list[FindingInfo]
    is_folded: bool


def ranked(hunks: Sequence[OpenHunk], history: History, project: Project) -> list[Ranked]:
    """Losses first, then files with findings, and last what is generated. A file's hunks stay together."""
    findings: dict[str, list[FindingInfo]] = {}
    for found in Findings(history.database).of_turns({turn for each in hunks for turn in each.turns}):
        if found.info.path and found.info.decision != "reject":
            findings.setdefault(found.info.path, []).append(found.info)
    # Finding a turn's losses reads git's objects, so it is spared where a hunk can be no loss.
    losing = {turn for each in hunks if _may_lose_work(each) for turn in each.turns}
    losses = {
        seq: lost
        for turn in losing
        for lost in lost_in_turn(project, history, history.turn(turn))
        for seq in lost.changes
    }
    entries, rank = [], dict[str, tuple[int, bool, int]]()
    for each in hunks:
        turns, path = set(map(turn_id, each.turns)), each.file.path
        lost = next((losses[past.seq] for past in each.changes if past.seq in losses), None)
        own = [found for found in findings.get(readable(path), []) if found.turn in turns]
        severity = max((SEVERITIES.index(found.severity) for found in own), default=-1)
        is_folded = not lost and severity < SEVERITIES.index("high") and _is_generated(each)
        entries.append(Ranked(each, lost, own, is_folded))
        key = (lost.gravity if lost else len(Gravity), is_folded, -severity)
        rank[path] = min(rank.get(path, key), key)
    return sorted(entries, key=lambda entry: rank[entry.open.file.path])


def hunk_info(entry: Ranked, root: str, params: ReviewParams) -> ReviewHunk:
    file, hunk = entry.open.file, entry.open.hunk
    own = file.lines[hunk.span.start : hunk.span.stop]
    removed = sum(line.is_removed for line in own)
    info = ReviewHunk(
        **exact_fields("path", file.path),
        id=entry.open.id,
        line=1 + sum(line.number >= 0 for line in file.lines[: hunk.span.start]),
        turns=[*map(turn_id, entry.open.turns)],
        kind=hunk.kind,
        additions=len(own) - removed,
        deletions=removed,
        note=_note(entry.open),
        unsure=any(attribute(past.owners, entry.open.turns) == "unsure" for past in entry.open.changes),
        lost=in_one_line([entry.lost]) if entry.lost else "",
        findings=entry.findings[:10],
        folded=entry.is_folded,
    )
    if file.former_name and hunk.kind == "renamed":
        info.renamed_from = WithPath(**exact_fields("path", file.former_name.path))
    if params.diffs and own:
        _add_diff(info, entry.open, root, params)
    return info


def _add_diff(info: ReviewHunk, open_hunk: OpenHunk, root: str, params: ReviewParams) -> None:
    lines, span = open_hunk.file.lines, open_hunk.hunk.span
    own = sorted(lines[span.start : span.stop], key=lambda line: not line.is_removed)
    above = [line for line in lines[: span.start] if not line.is_removed][-_CONTEXT_LINES:]
    below = [line for line in lines[span.stop :] if not line.is_removed][:_CONTEXT_LINES]
    marked = [
        *((" ", line) for line in above),
        *(("-" if line.is_removed else "+", line) for line in own),
        *((" ", line) for line in below),
    ]
    shown = [
        mark + line.text[: 4 * _LONGEST_LINE].decode(errors="replace").removesuffix("\n")[:_LONGEST_LINE]
        for mark, line in marked[: params.max_lines]
    ]
    if not params.reveal and secret_kind(os.path.join(root, open_hunk.file.path)):
        info.withheld = "sensitive"
    elif not params.reveal and find_secrets("\n".join(line[1:] for line in shown)):
        info.withheld = "secret"
    else:
        start = info.line - len(above)
        info.diff, info.more_lines = (
            DiffHunk(old_start=start, new_start=start, lines=shown),
            len(marked) - len(shown),
        )


def _note(open_hunk: OpenHunk) -> str:
    file, kind = open_hunk.file, open_hunk.hunk.kind
    former = file.former_entry
    if not former or kind in ("edited", "renamed"):
        return ""
    if kind == "mode" and isinstance(former.entry, File) and isinstance(file.entry, File):
        return f"mode {former.entry.mode:o} -> {file.entry.mode:o}"
    if isinstance(link := file.entry or former.entry, Symlink):
        return f"a symlink to {readable(link.target)}"
    return "" if (file.is_text if file.entry else former.is_text) else "binary or large"


def _may_lose_work(each: OpenHunk) -> bool:
    span = each.hunk.span
    return each.hunk.kind in ("deleted", "replaced") or sum(
        line.is_removed for line in each.file.lines[span.start : span.stop]
    ) > min(2, len(each.file.lines) // 2 - 1)


def _is_generated(each: OpenHunk) -> bool:
    header = b"".join(
        line.text for line in each.file.lines[:_HEADER_LINES] if not line.seq or each.hunk.kind == "added"
    )
    return has_generated_name(each.file.path) or says_it_is_generated(header)
