"""Changes and current entries in, a plan out."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from turnback.protocol.base import readable
from turnbackd.history.attribution import NAMING_KINDS, attribute, credit, why_unsure
from turnbackd.history.net import NetChange, Stretch, net_changes
from turnbackd.history.path_patterns import is_cache_or_report
from turnbackd.history.queries import PastChange
from turnbackd.paths import WorkspacePath, ancestors, by_parent, child_path, is_within, parent_of, split_path
from turnbackd.storage.entries import LARGE, Directory, File, Kept, Reason, Unprotected, same_content
from turnbackd.undo.plan.bundles import hold_bundles_together
from turnbackd.undo.plan.model import Choices, Item, Outcome, Plan, Present, Remedy
from turnbackd.undo.plan.renames import Rename
from turnbackd.undo.plan.reversal import Conflict, Contents, Impossible, reverse, why_impossible
from turnbackd.undo.plan.spelling import unify_spellings
from turnbackd.undo.plan.structure import fit_together
from turnbackd.watching.databases import database_of

_BACK = (Outcome.TAKEN_BACK, Outcome.ALREADY)
_NO_WRITE = (Outcome.ALREADY, Outcome.NOT_BACK, Outcome.DERIVED)
_STAYS_RENAMED = "stays, since it was renamed from {}"
_NOBODYS_WORK = (Reason.DERIVED, Reason.TURNBACK)


def make_plan(
    changes: Sequence[PastChange], present: Present, choices: Choices, renames: Sequence[Rename] = ()
) -> Plan:
    """`changes` are those to take back, oldest first. Each is in exactly one item of the plan."""
    contents = Contents(present.read)
    changes, earlier_names = unify_spellings(changes, present, merges=choices.merges)
    nets = {net.path: net for net in net_changes(changes)}
    items = {path: _item_for(net, present, contents, choices) for path, net in nets.items()}
    _note_unreadable(items, nets)
    for path, name in earlier_names.items():
        _respell(items[path], name, choices)
    pairs = [
        (items[old], items[new], is_name_reused)
        for old, new, _, is_name_reused in renames
        if old in items and new in items and nets[new].after and (is_name_reused or not nets[old].after)
    ]
    halves = [(old, new) for old, new, is_name_reused in pairs if not is_name_reused]
    for old, new in halves:
        _carry_later_edits(old, new, nets[new.path], contents, choices)
    _leave_kept(items.values(), choices)
    _skip_open_files(items.values(), present, choices)
    _keep_last_copies(items, nets.values())
    for path, old_name, outcome in choices.staying:
        if path in items and items[path].outcome == Outcome.TAKEN_BACK:
            items[path].leave(outcome, _STAYS_RENAMED.format(readable(old_name)))
    hold_bundles_together(items, present, choices)
    _carry_derived(halves, items, present, choices)
    fit_together(items, present, choices)
    if _hold_halves_together(pairs):
        _leave_emptied_folders(halves, items)
        fit_together(items, present, choices)
    _join_halves(halves)
    # Check again, since `fit_together` may have added files to remove.
    _stop_for_open_files(items.values(), present)
    needed = {item.target.sha256 for item in items.values() if isinstance(item.target, File)}
    merged = {name: content for name, content in contents.merged.items() if name in needed}
    return Plan([items[path] for path in sorted(items)], merged)


def _item_for(net: NetChange, present: Present, contents: Contents, choices: Choices) -> Item:
    now = present.entry(net.path)
    attribution, words = credit((past.owners for past in net.changes), choices.turns)
    item = Item(net.path, now, now, attribution=attribution, credit=words, ignored=net.ignored)
    item.changes = [past.seq for past in net.changes]
    item.is_tool_edit = attribution == "named" and all(
        any(owner.call_kind in NAMING_KINDS for owner in past.owners) for past in net.changes
    )
    # A deletion is left out: to bring a file back takes nobody's work.
    is_source = not (net.ignored or net.is_directory or net.after is None or is_cache_or_report(net.path))
    by_calls = (past for past in net.changes if any(owner.call_kind for owner in past.owners))
    item.is_presumed = (
        is_source and attribution == "window" and any(past.change.presumed for past in by_calls)
    )
    item.doubt = (
        why_unsure([past.owners for past in net.changes], choices.turns) if attribution == "unsure" else ""
    )
    item.shared_inode = net.changes[-1].change.shared_inode
    if not net.stretches:
        item.outcome = Outcome.ALREADY
    elif isinstance(now, Unprotected) and net.before and present.holds(net.path, net.before):
        item.outcome = Outcome.ALREADY  # It has only left coverage, as by a new ignore rule.
    elif _is_derived(net):
        item.derived = True
        # What a database's side files held is stored with it, so they are not worth a word.
        item.leave(Outcome.DERIVED, "" if database_of(net.path) else Reason.DERIVED.explanation)
    elif not choices.merges:
        _set_back(item, net)
    else:
        _take_back(item, net.stretches, contents, choices)
        if attribution == "unsure" and choices.unsure != "include" and item.outcome not in _NO_WRITE:
            _keep_unsure(item, net, contents, choices)
    target = item.target
    if isinstance(target, Kept) and not same_content(target, now) and (why := present.why_gone(target)):
        item.leave(Outcome.NOT_BACK, f"its earlier copy was {why}")
    return item


def _leave_kept(items: Iterable[Item], choices: Choices) -> None:
    for item in items:
        is_kept = any(is_within(item.path, path) for path in choices.keep)
        if is_kept and item.outcome not in (Outcome.ALREADY, Outcome.DERIVED):
            item.leave(Outcome.LEFT, "")


def _is_derived(net: NetChange) -> bool:
    """Whether it was never anyone's work: a cache, build output, or a git-ignored socket."""
    reasons = (*_NOBODYS_WORK, Reason.SPECIAL) if net.ignored else _NOBODYS_WORK
    entry = net.before or net.after
    return isinstance(entry, Unprotected) and entry.reason in reasons


def _note_unreadable(items: Mapping[WorkspacePath, Item], nets: Mapping[WorkspacePath, NetChange]) -> None:
    """What a folder's mode hides returns with that mode. Whether it is unchanged can be seen only then."""
    for path, item in items.items():
        if item.now == Unprotected(Reason.UNREADABLE) and item.outcome == Outcome.NOT_BACK:
            item.unreadable_was = was = nets[path].before
            above = [items[each] for each in ancestors(path) if each in items]
            if was and any(each.target != each.now and isinstance(each.now, Directory) for each in above):
                item.leave(Outcome.ALREADY, "")
            elif isinstance(was, File | Directory) and not any(each.unreadable_was for each in above):
                item.remedy = Remedy.UNLOCK


def _set_back(item: Item, net: NetChange) -> None:
    if impossible := why_impossible(net.before, item.now):
        item.leave(Outcome.NOT_BACK, impossible.why)
    elif net.before == item.now:
        item.outcome = Outcome.ALREADY
    else:
        item.target = net.before


def _take_back(item: Item, stretches: Sequence[Stretch], contents: Contents, choices: Choices) -> None:
    target = item.now
    for stretch in reversed(stretches):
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


def _carry_later_edits(old: Item, new: Item, net: NetChange, contents: Contents, choices: Choices) -> None:
    """What was done to a renamed file afterwards goes back to the old name with it."""
    is_edited = isinstance(new.now, File) and new.now != net.after and net.before is None
    is_sure = new.attribution != "unsure" or choices.unsure == "include"
    if not (choices.merges and is_edited and is_sure and old.outcome == Outcome.TAKEN_BACK and not old.now):
        return
    as_one_file = Item(new.path, new.now, new.now)
    stretches = [Stretch(old.target, net.stretches[0].after), *net.stretches[1:]]
    _take_back(as_one_file, stretches, contents, choices._replace(conflicts="stop"))
    if as_one_file.outcome in _BACK:
        old.target, old.merged = as_one_file.target, True
        new.leave(Outcome.TAKEN_BACK, "")
        new.target, new.overwrites = None, False


def _carry_derived(
    halves: Sequence[tuple[Item, Item]], items: dict[WorkspacePath, Item], present: Present, choices: Choices
) -> None:
    """Dependencies and build output go back with a renamed folder. They have no copy, so they are moved."""
    derived = Unprotected(Reason.DERIVED)
    moves = [
        (path, child_path(old.path, split_path(path)[1]))
        for old, new in halves
        if isinstance(new.now, Directory) and not (old.now or new.target) and old.target
        for path in present.children(new.path)
        if present.entry(path) == derived
    ]
    if not moves:
        return
    # A folder goes back whole only if nothing in it stays or is in doubt.
    unsettled = (item.path for item in items.values() if item.outcome not in (*_BACK, Outcome.DERIVED))
    split = {each for path in (*unsettled, *choices.keep) for each in (path, *ancestors(path))}
    # What has items of its own, for itself or its files, comes back from copies.
    has_items = {
        each for path, item in items.items() if not item.derived for each in (path, *ancestors(path))
    }
    for source, path in moves:
        # A database that comes back from a copy has its logs in it, and the writer removes them.
        if database_of(source) in has_items:
            continue
        if has_items.isdisjoint((source, path)) and split.isdisjoint(map(parent_of, (source, path))):
            going = items.setdefault(source, Item(source, derived, derived))
            coming = items.setdefault(path, Item(path, None, None))
            going.target, going.moves_to, coming.target, coming.moves_from = None, path, derived, source
            for item in (going, coming):
                item.outcome, item.message, item.derived = Outcome.TAKEN_BACK, "", False


def _hold_halves_together(pairs: Sequence[tuple[Item, Item, bool]]) -> bool:
    """Sees that no file ends up under neither name, also in a chain of renames. True if an item changed."""
    waiting = [pair for pair in pairs if not isinstance(pair[1].now, Directory)]
    by_name: dict[WorkspacePath, list[tuple[Item, Item, bool]]] = {}
    for pair in waiting:
        for item in pair[:2]:
            by_name.setdefault(item.path, []).append(pair)
    has_changed = False
    while waiting:
        old, new, is_name_reused = waiting.pop()
        if new.outcome == Outcome.TAKEN_BACK and old.outcome not in (*_BACK, Outcome.DERIVED):
            # The old name's own item stops the plan, if anything does.
            outcome = Outcome.LEFT if old.outcome in (Outcome.CONFLICT, Outcome.UNSURE) else old.outcome
            new.leave(outcome, _STAYS_RENAMED.format(readable(old.path)), old.remedy)
            waiting += by_name[new.path]
            has_changed = True
        elif new.bundle is not None and old.outcome == Outcome.TAKEN_BACK and not is_name_reused:
            old.leave(new.outcome, new.message, new.remedy)
            old.bundle, has_changed = new.bundle, True
        elif new.outcome == Outcome.LEFT and old.outcome == Outcome.TAKEN_BACK and not is_name_reused:
            old.leave(Outcome.LEFT, f"was renamed to {readable(new.path)}, which stays")
            has_changed = True
    return has_changed


def _join_halves(halves: Sequence[tuple[Item, Item]]) -> None:
    """Makes one step of each rename that is taken back."""
    for old, new in halves:
        is_move = not (new.target or old.now or isinstance(new.now, Directory))
        if is_move and new.outcome == old.outcome == Outcome.TAKEN_BACK:
            new.moves_to, old.moves_from = old.path, new.path


def _leave_emptied_folders(halves: Sequence[tuple[Item, Item]], items: Mapping[WorkspacePath, Item]) -> None:
    """A renamed folder whose files all stay does not come back empty."""
    inside = by_parent(items)
    old_names = {each for old, _ in halves for each in (old.path, *ancestors(old.path))}
    for old in (items[path] for path in sorted(old_names & inside.keys() & items.keys(), reverse=True)):
        is_empty = not any(items[path].target for path in inside[old.path])
        if is_empty and old.outcome == Outcome.TAKEN_BACK and not old.now:
            old.leave(Outcome.DERIVED, "")


def _keep_last_copies(items: Mapping[WorkspacePath, Item], nets: Collection[NetChange]) -> None:
    """A large file is not compared, so any new one may be a lost one that was moved there, and changed."""

    def is_lost(net: NetChange) -> bool:
        was_large = isinstance(net.before, Kept) or (
            isinstance(net.before, Unprotected) and net.before.reason in (*LARGE, Reason.UNSAVED)
        )
        return was_large and items[net.path].now is None and items[net.path].outcome != Outcome.TAKEN_BACK

    if lost := next(filter(is_lost, nets), None):
        outcome = Outcome.LEFT if items[lost.path].outcome == Outcome.LEFT else Outcome.NOT_BACK
        for item in items.values():
            if item.target is None and isinstance(item.now, Kept):
                item.leave(outcome, f"stays, since it may be all that is left of {readable(lost.path)}")


def _respell(item: Item, name: str, choices: Choices) -> None:
    if item.outcome not in _BACK or item.target is None:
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
        if item.loses_content and (writers := present.writers(item.path)):
            yield item, f"is open for writing in {', '.join(writers)}"


def _skip_open_files(items: Iterable[Item], present: Present, choices: Choices) -> None:
    for item, why in _open_files(items, present):
        if choices.conflicts == "skip":
            item.leave(Outcome.LEFT, why)
        elif item.ignored and choices.merges:
            item.leave(Outcome.NOT_BACK, why, Remedy.RETRY)


def _stop_for_open_files(items: Iterable[Item], present: Present) -> None:
    for item, why in _open_files(items, present):
        item.leave(Outcome.OPEN, why)


def spare_open_files(plan: Plan, present: Present, choices: Choices) -> None:
    """For a plan that was changed after it was made."""
    _skip_open_files(plan.items, present, choices)
    _stop_for_open_files(plan.items, present)


def _leave_unsure(item: Item, choices: Choices) -> None:
    if choices.unsure == "skip":
        item.leave(Outcome.LEFT, item.doubt)
    elif item.ignored:
        item.leave(Outcome.NOT_BACK, item.doubt, Remedy.INCLUDE)
    else:
        item.leave(Outcome.UNSURE, item.doubt)


def _keep_unsure(item: Item, net: NetChange, contents: Contents, choices: Choices) -> None:
    """Leaves the unsure changes. With `--unsure skip`, it still takes back the path's sure ones."""
    _leave_unsure(item, choices)
    if choices.unsure == "stop":
        return
    sure = [past for past in net.changes if attribute(past.owners, choices.turns) != "unsure"]
    for rest in net_changes(sure):
        item.changes = [past.seq for past in sure]
        _take_back(item, rest.stretches, contents, choices)
        if item.outcome in _BACK:
            item.message = "its unsure changes are kept"
