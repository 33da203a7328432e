"""A plan, hunk by hunk: what each would change, and a plan for just some of them. Pure."""

import hashlib
from collections.abc import Mapping, Sequence

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.undo import PlanHunk
from turnbackd.history.net import NetChange, ReadContent
from turnbackd.paths import WorkspacePath, ancestors
from turnbackd.storage.entries import Digest, Entry, File
from turnbackd.text.diff import hunks
from turnbackd.text.lines import is_text, split_lines
from turnbackd.undo.plan.hunks import CONTEXT_LINES, hunk_at, line_of, reversed_where_possible, with_hunks
from turnbackd.undo.plan.model import Item, Outcome, Plan
from turnbackd.undo.plan.renames import Rename

LARGEST_FILE = 4 * 2**20
_LONGEST_LINE = 1000


def narrow_to_hunks(
    plan: Plan,
    nets: Sequence[NetChange],
    lines: Mapping[WorkspacePath, set[int]],
    read: ReadContent,
    renames: Sequence[Rename],
) -> None:
    """For each path in `lines`, the plan keeps only the hunks at those lines of the file as it is now."""
    originals = {rename.new: rename.original for rename in renames}
    items = {item.path: item for item in plan.items}
    if folders := lines.keys() & {above for net in nets for above in ("", *ancestors(net.path))}:
        raise _has_no_hunks(min(folders) or ".", "is a folder")
    for net in (net for net in nets if net.path in lines and net.path in items):
        item, sides = items[net.path], [side for stretch in net.stretches for side in stretch]
        if item.is_indivisible:
            message = f"{readable(net.path)} must fit the files beside it, so it has no hunks to choose"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, message, "`--path` with its folder takes back all")
        # A renamed file keeps its new name: deleting it would not bring the old one back.
        if net.before is None and isinstance(net.after, File):
            sides[0] = originals.get(net.path)
        if any(isinstance(side, File) and side.size > LARGEST_FILE for side in (item.now, *sides)):
            raise _has_no_hunks(net.path, f"is over {LARGEST_FILE // 2**20} MiB, too large to undo by hunks")
        now, *texts = (text_of(entry, plan, read) for entry in (item.now, *sides))
        if now is not None and (last := max(lines[net.path])) > len(split_lines(now)) + CONTEXT_LINES:
            raise _no_hunk(item, last)
        # A file that was added, deleted or is binary counts as one hunk. An unsure one is not narrowed.
        if now is None or not isinstance(item.now, File) or None in texts or item.outcome == Outcome.UNSURE:
            continue
        known = [text for text in texts if text is not None]
        whole = text_of(item.target, plan, read) if item.outcome == Outcome.TAKEN_BACK else None
        target = (
            whole
            if whole is not None
            else reversed_where_possible(now, [*zip(known[::2], known[1::2], strict=True)])
        )
        found, chosen = hunks(split_lines(now), split_lines(target)), set()
        for line in sorted(lines[net.path]):
            if (hunk := hunk_at(line, found)) is None:
                raise _no_hunk(item, line)
            chosen.add(hunk)
        if whole is None or len(chosen) < len(found):
            content = with_hunks(now, target, chosen)
            plan.merged[name := Digest(hashlib.sha256(content).hexdigest())] = content
            item.target, item.outcome, item.changes = (
                File(name, len(content), item.now.mode),
                Outcome.TAKEN_BACK,
                [],
            )
            item.merged, item.message = True, f"{len(chosen)} of its {len(found)} hunks"
    if untouched := lines.keys() - items.keys():
        raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"nothing is left to undo in {readable(min(untouched))}")


def hunks_of(item: Item, plan: Plan, read: ReadContent) -> list[PlanHunk] | None:
    """From what the file holds now to what it would hold. None if either is binary or too large."""
    now, target = (b"" if entry is None else text_of(entry, plan, read) for entry in (item.now, item.target))
    if now is None or target is None:
        return None
    old, new = split_lines(now), split_lines(target)
    found = hunks(old, new)
    # The lines around a hunk end where its neighbours begin.
    starts, ends = [*(hunk.old_start for hunk in found[1:]), len(old)], [0, *(hunk.old_end for hunk in found)]
    shown = []
    for hunk, previous_end, next_start in zip(found, ends, starts, strict=False):
        ahead = min(CONTEXT_LINES, hunk.old_start - previous_end)
        marked = [
            (" ", old[hunk.old_start - ahead : hunk.old_start]),
            ("-", old[hunk.old_start : hunk.old_end]),
            ("+", new[hunk.new_start : hunk.new_end]),
            (" ", old[hunk.old_end : min(hunk.old_end + CONTEXT_LINES, next_start)]),
        ]
        shown.append(
            PlanHunk(
                line=line_of(hunk),
                old_start=hunk.old_start - ahead + 1,
                new_start=hunk.new_start - ahead + 1,
                lines=[
                    mark + line.decode(errors="replace").rstrip("\n")[:_LONGEST_LINE]
                    for mark, part in marked
                    for line in part
                ],
            )
        )
    return shown


def text_of(entry: Entry | None, plan: Plan, read: ReadContent) -> bytes | None:
    if not isinstance(entry, File) or entry.size > LARGEST_FILE:
        return None
    content = plan.merged[entry.sha256] if entry.sha256 in plan.merged else read(entry.sha256)
    return content if is_text(content) else None


def _has_no_hunks(path: str, why: str) -> TurnbackError:
    return TurnbackError(ErrorKind.INVALID_PARAMS, f"{readable(path)} {why}", "`--path` takes back all of it")


def _no_hunk(item: Item, line: int) -> TurnbackError:
    since = ", or it has been edited since" if item.outcome != Outcome.TAKEN_BACK else ""
    message = f"nothing to undo at {readable(item.path)}:{line}: the turn did not change that line{since}"
    return TurnbackError(ErrorKind.NOTHING_TO_DO, message, "`turnback undo -p` offers each hunk")
