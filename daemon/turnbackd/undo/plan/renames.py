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


class Rename(NamedTuple):
    old: WorkspacePath
    new: WorkspacePath
    # What the old name held before the changes.
    original: Entry


def renames_among(changes: Sequence[PastChange], read: ReadContent) -> list[Rename]:
    """Of files, symlinks and folders, also with edits before or after. `changes` come oldest first."""
    if all(past.change.after for past in changes) or not any(past.change.after for past in changes):
        return []
    nets = {net.path: net for net in net_changes(changes)}
    gone = {path: net for path, net in nets.items() if net.before and net.after is None}
    made = {path: net for path, net in nets.items() if net.before is None and net.after}
    pairs = dict(_by_content(gone, nets, changes))
    pairs |= _by_similarity(_without(gone, pairs), _without(made, set(pairs.values())), read)
    # Within a renamed folder the name decides, since many files may be alike, or changed beyond recognition.
    by_name = dict(_within_folders(_renamed_folders(pairs, gone, made), gone, made))
    taken = set(by_name.values())
    pairs = {old: new for old, new in pairs.items() if new not in taken} | by_name
    return [Rename(old, new, original) for old, new in pairs.items() if (original := gone[old].before)]


def other_halves(paths: Collection[WorkspacePath], renames: Sequence[Rename]) -> set[WorkspacePath]:
    """The other name of each rename that has one name at or below `paths`."""

    def is_chosen(path: WorkspacePath) -> bool:
        return any(each in paths for each in (path, *ancestors(path)))

    return {
        other
        for old, new, _ in renames
        for one, other in ((old, new), (new, old))
        if is_chosen(one) and not is_chosen(other)
    }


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
