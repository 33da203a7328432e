"""Which changes belong to the paths that the user chose. Pure."""

from collections.abc import Sequence, Set

from msgspec.structs import replace

from turnbackd.history.net import net_changes
from turnbackd.history.queries import PastChange
from turnbackd.history.tables import Standing
from turnbackd.paths import WorkspacePath, ancestors
from turnbackd.paths.names import NameRules
from turnbackd.storage.entries import Directory, Unprotected


def at_or_below(chosen: Set[WorkspacePath], changes: list[PastChange], rules: NameRules) -> list[PastChange]:
    """With nothing chosen, all of them."""
    if not chosen:
        return changes
    key, named = rules.key, rules.keys(chosen)
    paths = {key(past.change.path) for past in changes}
    wanted = {path for path in paths if not named.isdisjoint((path, *ancestors(path)))}
    # A file can come back only with the folders that went along with it.
    parents = {parent for path in wanted for parent in ancestors(path)} - wanted
    for net in net_changes(
        past._replace(change=replace(past.change, path=path))
        for past in changes
        if (path := key(past.change.path)) in parents
    ):
        if isinstance(net.before, Directory) and not isinstance(net.after, Directory):
            wanted.add(net.path)
    return [past for past in changes if key(past.change.path) in wanted]


def with_emptied_folders(chosen: list[PastChange], whole: list[PastChange]) -> list[PastChange]:
    """Adds the folders that the turns made, where the chosen changes are the last things left in them."""
    live = [
        net for net in net_changes(past for past in whole if past.standing != Standing.UNDONE) if net.after
    ]
    paths = {past.change.path for past in chosen}
    above = {parent for path in paths for parent in ancestors(path)}
    made = {net.path for net in live if net.path in above and net.before is None and net.is_directory}
    needed = {
        parent
        for net in live
        if net.path not in paths and net.path not in made
        for parent in ancestors(net.path)
    }
    paths |= made - needed
    return [past for past in whole if past.change.path in paths]


def last_deletions(top: WorkspacePath, changes: Sequence[PastChange]) -> list[PastChange]:
    """The deletion of `top` and of what it held then, among all changes there. Empty if it exists."""
    last: dict[WorkspacePath, PastChange] = {}
    for past in changes:
        earlier = last.get(past.change.path)
        # A held path is deleted twice in the journal, and only one of the records has its content.
        is_echo = earlier and not earlier.change.after and isinstance(past.change.before, Unprotected)
        if not is_echo or past.change.after:
            last[past.change.path] = past
    if top not in last or last[top].change.after:
        return []
    turns = {owner.turn for owner in last[top].owners}
    return sorted(
        past
        for past in last.values()
        if past is last[top]
        or (not past.change.after and not turns.isdisjoint(owner.turn for owner in past.owners))
    )
