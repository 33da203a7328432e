"""Finds the renames among changes, which the journal records as a deletion and an arrival. Pure."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from posixpath import basename
from typing import NamedTuple

from turnbackd.history.net import NetChange, ReadContent, net_changes
from turnbackd.history.queries import PastChange
from turnbackd.history.renames import find_renames
from turnbackd.paths import WorkspacePath, ancestors, parent_of
from turnbackd.storage.entries import Directory, Entry, File, Kept, Symlink

_Nets = Mapping[WorkspacePath, NetChange]
# Past this many pairs of a changed file and a new one, only exact content shows that one was displaced.
_MAX_DISPLACED_PAIRS = 2500


class Rename(NamedTuple):
    old: WorkspacePath
    new: WorkspacePath
    # What the old name held before the changes.
    original: Entry
    # The old name holds something else by the end, as after a swap.
    is_name_reused: bool = False


def renames_among(changes: Sequence[PastChange], read: ReadContent) -> list[Rename]:
    """Of files, symlinks and folders, also with edits before or after. `changes` come oldest first."""
    if not _may_hold_a_rename(changes):
        return []
    nets = {net.path: net for net in net_changes(changes)}
    gone = {path: net for path, net in nets.items() if net.before and net.after is None}
    made = {path: net for path, net in nets.items() if net.before is None and net.after}
    pairs = dict(_by_content(gone, nets, changes))
    pairs |= _by_inode(_without(gone, pairs), _without(made, set(pairs.values())))
    pairs |= _by_similarity(_without(gone, pairs), _without(made, set(pairs.values())), read)
    # Within a renamed folder the name decides, since many files may be alike, or changed beyond recognition.
    by_name = dict(_within_folders(_renamed_folders(pairs, gone, made), gone, made))
    taken = set(by_name.values())
    pairs = {old: new for old, new in pairs.items() if new not in taken} | by_name
    displaced = _displaced(nets, set(pairs.values()), read)
    return [
        Rename(old, new, original, old in displaced)
        for old, new in (pairs | displaced).items()
        if (original := nets[old].before)
    ]


def other_halves(paths: Collection[WorkspacePath], renames: Sequence[Rename]) -> set[WorkspacePath]:
    """The other names of each rename, or chain of renames, that has one name at or below `paths`."""

    def is_chosen(path: WorkspacePath) -> bool:
        return any(each in paths for each in (path, *ancestors(path)))

    old_of = {rename.new: rename.old for rename in renames}
    # A file that was rewritten where it is may only have been copied first, so it leaves that copy alone.
    new_of = {each.old: each.new for each in renames if not each.is_name_reused or each.old in old_of}
    chosen = set(filter(is_chosen, old_of.keys() | new_of.keys()))
    reached, waiting = set(chosen), list(chosen)
    while waiting:
        path = waiting.pop()
        others = {names[path] for names in (old_of, new_of) if path in names} - reached
        reached |= others
        waiting += others
    return {path for path in reached - chosen if not is_chosen(path)}


def _may_hold_a_rename(changes: Sequence[PastChange]) -> bool:
    """A quick test that spares a large turn of plain edits, additions or deletions the search."""
    left = {_content(past.change.before) for past in changes}
    arrived = {_content(past.change.after) for past in changes}
    return left != {None} and arrived != {None} and (None in left | arrived or not left.isdisjoint(arrived))


def _displaced(
    nets: _Nets, taken: set[WorkspacePath], read: ReadContent
) -> dict[WorkspacePath, WorkspacePath]:
    """Where each file went whose name was then used again. The journal may show that name as only edited."""
    replaced = {
        path: net
        for path, net in nets.items()
        if _content(net.before) and net.after and _content(net.after) != _content(net.before)
        if not (isinstance(net.before, File) and not net.before.size)
    }
    if not replaced:
        return {}
    free = {path: net for path, net in nets.items() if net.after and path not in taken}
    arrivals: dict[Hashable, list[WorkspacePath]] = {}
    for path, net in free.items():
        for content in {_content(past.change.after) for past in net.changes} - {_content(net.before)}:
            arrivals.setdefault(content, []).append(path)
    old_of = {
        found.pop(): old for old, net in replaced.items() if (found := arrivals.get(_content(net.before)))
    }
    pairs = {old: new for new, old in old_of.items()}
    made = {path: net for path, net in free.items() if net.before is None and path not in old_of}
    if len(replaced) * len(made) <= _MAX_DISPLACED_PAIRS:
        pairs |= _by_similarity(_without(replaced, pairs), made, read)

    def was_only_edited(path: WorkspacePath) -> bool:
        itself = {path: nets[path]}
        return path not in taken and path not in old_of and bool(_by_similarity(itself, itself, read))

    return {old: new for old, new in pairs.items() if not was_only_edited(old)}


def _by_content(
    gone: _Nets, nets: _Nets, changes: Sequence[PastChange]
) -> Iterator[tuple[WorkspacePath, WorkspacePath]]:
    """Follows the content that each name had when it went, through any number of moves."""
    # For each content, where it turned up, by file name.
    arrivals: dict[Hashable, dict[str, list[WorkspacePath]]] = {}
    for past in changes:
        path, content = past.change.path, _content(past.change.after)
        if content and content != _content(past.change.before):
            arrivals.setdefault(content, {}).setdefault(basename(path), []).append(path)

    def next_name(path: WorkspacePath, seen: set[WorkspacePath]) -> WorkspacePath | None:
        last = next(filter(_content, (past.change.before for past in reversed(nets[path].changes))), None)
        by_name = arrivals.get(_content(last), {})
        # All empty files are alike, so only its name can show that one was moved.
        is_empty = isinstance(last, File) and not last.size
        for name in (basename(path), *([] if is_empty else list(by_name)[:3])):
            if found := next((each for each in by_name.get(name, ()) if each not in seen), None):
                by_name[name].remove(found)
                if not by_name[name]:
                    del by_name[name]
                return found
        return None

    taken = set()
    for old in gone:
        new, seen = next_name(old, {old}), {old}
        while new and nets[new].after is None:
            seen.add(new)
            new = next_name(new, seen)
        if new and new not in taken:
            taken.add(new)
            yield old, new


def _content(entry: Entry | None) -> Hashable:
    if isinstance(entry, File):
        return entry.sha256
    if isinstance(entry, Kept):
        return entry.version
    return entry if isinstance(entry, Symlink) else None


def _by_inode(gone: _Nets, made: _Nets) -> dict[WorkspacePath, WorkspacePath]:
    """A large file is not compared, so only its inode shows that it was moved and also edited."""
    arrivals = {net.after.inode: path for path, net in made.items() if isinstance(net.after, Kept)}
    return {
        path: arrivals.pop(net.before.inode)
        for path, net in gone.items()
        if isinstance(net.before, Kept) and net.before.inode and net.before.inode in arrivals
    }


def _by_similarity(gone: _Nets, made: _Nets, read: ReadContent) -> dict[WorkspacePath, WorkspacePath]:
    deleted = {
        path: net.before for path, net in gone.items() if isinstance(net.before, File) and net.before.size
    }
    added = {path: net.after for path, net in made.items() if isinstance(net.after, File)}
    return {old: new for new, old in find_renames(deleted, added, read).items()}


def _renamed_folders(
    pairs: Mapping[WorkspacePath, WorkspacePath], gone: _Nets, made: _Nets
) -> dict[WorkspacePath, WorkspacePath]:
    """Each folder that went, with the new folder that most of its files went to under their own names."""
    votes = Counter[tuple[WorkspacePath, WorkspacePath]]()
    for old, new in pairs.items():
        while basename(old) == basename(new) and parent_of(old) in gone and parent_of(new) in made:
            old, new = parent_of(old), parent_of(new)
            votes[old, new] += 1
    folders: dict[WorkspacePath, WorkspacePath] = {}
    taken = set()
    for (old, new), _ in votes.most_common():
        if old not in folders and new not in taken:
            folders[old] = new
            taken.add(new)
    return folders


def _within_folders(
    folders: Mapping[WorkspacePath, WorkspacePath], gone: _Nets, made: _Nets
) -> Iterator[tuple[WorkspacePath, WorkspacePath]]:
    taken = set()
    for old, net in gone.items():
        if top := next((each for each in (old, *ancestors(old)) if each in folders), None):
            new = WorkspacePath(folders[top] + old[len(top) :])
            if (
                new in made
                and new not in taken
                and made[new].is_directory == isinstance(net.before, Directory)
            ):
                taken.add(new)
                yield old, new


def _without(nets: _Nets, paths: Collection[WorkspacePath]) -> _Nets:
    return {path: net for path, net in nets.items() if path not in paths}
