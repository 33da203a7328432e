"""Changes and current entries in, a plan out. Pure: it reads only through `Present`, and writes nothing."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from turnback.protocol.base import readable
from turnbackd.history.attribution import attribute, credit
from turnbackd.history.net import NetChange, net_changes
from turnbackd.history.queries import PastChange
from turnbackd.storage.entries import LARGE, File, Kept, Reason, Unprotected, same_content
from turnbackd.undo.plan.databases import is_side_file, live_database_paths
from turnbackd.undo.plan.model import Choices, Item, Outcome, Plan, Present
from turnbackd.undo.plan.reversal import Conflict, Contents, Impossible, reverse, why_impossible
from turnbackd.undo.plan.spelling import unify_spellings
from turnbackd.undo.plan.structure import fit_together


def make_plan(changes: Sequence[PastChange], present: Present, choices: Choices) -> Plan:
    """`changes` are those to take back, oldest first."""
    contents = Contents(present.read)
    changes, earlier_names = unify_spellings(changes, present, merges=choices.merges)
    nets = net_changes(changes)
    databases = live_database_paths(nets, present, choices) if choices.merges else set()
    items = {}
    for net in nets:
        now = present.entry(net.path)
        attribution, words = credit((past.owners for past in net.changes), choices.turns)
        item = Item(net.path, now, now, attribution=attribution, credit=words, ignored=net.ignored)
        item.derived = Unprotected(Reason.DERIVED) in (net.before, net.after)
        item.changes = [past.seq for past in net.changes]
        if not net.stretches or is_side_file(net):
            item.outcome = Outcome.ALREADY
        elif not choices.merges:
            _set_back(item, net)
        elif net.path in databases:
            writers = ", ".join(present.writers(net.path))
            owner = f"is open in {writers}" if writers else "a server may own"
            when = " once that has ended" if writers else ""
            item.leave(
                Outcome.NOT_BACK,
                f"a git-ignored database, which {owner}; `turnback restore` sets it back{when}",
            )
        else:
            _take_back(item, net, contents, choices)
            if attribution == "unsure" and choices.unsure != "include" and item.outcome not in _NO_WRITE:
                _keep_unsure(item, net, contents, choices)
        needs_copy = not same_content(item.target, item.now)
        if isinstance(item.target, Kept) and needs_copy and (why := present.why_gone(item.target)):
            item.leave(Outcome.NOT_BACK, f"its earlier copy was {why}")
        if name := earlier_names.get(net.path):
            _rename(item, name, choices)
        items[net.path] = item
    _skip_open_files(items.values(), present, choices)
    _keep_last_copies(items.values(), nets)
    fit_together(items, present, choices)
    # Check again, since `fit_together` may have added files to remove.
    for item, why in _open_files(items.values(), present):
        item.leave(Outcome.OPEN, why)
    needed = {item.target.sha256 for item in items.values() if isinstance(item.target, File)}
    merged = {name: content for name, content in contents.merged.items() if name in needed}
    return Plan([items[path] for path in sorted(items)], merged)


_NO_WRITE = (Outcome.ALREADY, Outcome.NOT_BACK)
_UNSURE = "it is not sure who changed it"


def _keep_last_copies(items: Collection[Item], nets: Sequence[NetChange]) -> None:
    """A file that was moved stays where it is, unless it can be put back where it was."""
    passed = {item.path for item in items if item.outcome != Outcome.TAKEN_BACK and item.now is None}
    lost = [net.before for net in nets if net.path in passed]
    versions = {entry.version for entry in lost if isinstance(entry, Kept)}
    has_unknown = any(
        isinstance(entry, Unprotected) and entry.reason in (*LARGE, Reason.UNSAVED) for entry in lost
    )
    for item in items:
        if (
            item.target is None
            and isinstance(item.now, Kept)
            and (has_unknown or item.now.version in versions)
        ):
            item.leave(
                Outcome.NOT_BACK, "kept, because it may be the only copy of a file that was moved here"
            )


def _set_back(item: Item, net: NetChange) -> None:
    if net.before == item.now and not why_impossible(net.before, item.now):
        item.outcome = Outcome.ALREADY
    elif impossible := why_impossible(net.before, item.now):
        item.leave(Outcome.NOT_BACK, impossible.why)
    else:
        item.target = net.before


def _take_back(item: Item, net: NetChange, contents: Contents, choices: Choices) -> None:
    target = item.now
    for stretch in reversed(net.stretches):
        result = reverse(stretch, target, contents)
        if isinstance(result, Impossible):
            item.leave(Outcome.NOT_BACK, result.why)
            return
        if isinstance(result, Conflict):
            if choices.conflicts != "overwrite":
                item.meet_conflict(result.why, choices)
                return
            item.overwrites, item.message = True, f"{result.why}; that is overwritten"
            result = stretch.before
        target = result
    item.target = target
    item.merged = isinstance(target, File) and target.sha256 in contents.merged
    if target == item.now:
        item.leave(Outcome.ALREADY, "already as it was")
    else:
        item.outcome = Outcome.TAKEN_BACK


def _rename(item: Item, name: str, choices: Choices) -> None:
    if item.outcome not in (Outcome.TAKEN_BACK, Outcome.ALREADY) or item.target is None:
        return
    if choices.merges and item.attribution == "unsure" and choices.unsure != "include":
        if item.outcome == Outcome.ALREADY:
            _leave_unsure(item, choices)
        return
    earlier_message = [item.message] if item.outcome == Outcome.TAKEN_BACK and item.message else []
    item.message = "; ".join([*earlier_message, f"renamed to {readable(name)}"])
    item.new_name, item.outcome = name, Outcome.TAKEN_BACK


def _open_files(items: Iterable[Item], present: Present) -> Iterator[tuple[Item, str]]:
    """The files to be replaced that a process is writing. All that it wrote afterwards would be lost."""
    for item in items:
        if item.step.unlinks_file and (writers := present.writers(item.path)):
            yield item, f"is open for writing in {', '.join(writers)}"


def _skip_open_files(items: Iterable[Item], present: Present, choices: Choices) -> None:
    for item, why in _open_files(items, present):
        if item.ignored and choices.merges:
            item.leave(Outcome.NOT_BACK, f"git-ignored, and {why}")
        elif choices.conflicts == "skip":
            item.leave(Outcome.LEFT, why)


def _leave_unsure(item: Item, choices: Choices) -> None:
    if choices.unsure == "skip":
        item.leave(Outcome.LEFT, _UNSURE)
    elif item.ignored:
        item.leave(Outcome.NOT_BACK, f"git-ignored, and {_UNSURE}")
    else:
        item.leave(Outcome.UNSURE, _UNSURE)


def _keep_unsure(item: Item, net: NetChange, contents: Contents, choices: Choices) -> None:
    """Leaves the unsure changes. With `--unsure skip`, it still takes back the path's sure ones."""
    _leave_unsure(item, choices)
    if choices.unsure == "stop":
        return
    sure = [past for past in net.changes if attribute(past.owners, choices.turns) != "unsure"]
    for rest in net_changes(sure):
        item.changes = [past.seq for past in sure]
        _take_back(item, rest, contents, choices)
        if item.outcome in (Outcome.TAKEN_BACK, Outcome.ALREADY):
            item.message = "its unsure changes are kept"
