"""Makes the planned entries of single paths fit together as a tree. Pure."""

from turnback.protocol.base import readable
from turnbackd.paths import WorkspacePath, ancestors, parent_of
from turnbackd.storage.entries import Directory, Entry, File, Unprotected
from turnbackd.undo.plan.model import Choices, Item, Outcome, Present, all_below
from turnbackd.watching.databases import database_of

_NEW_DIRECTORY = Directory(0o755)
_NOT_EMPTY = "stays, since it is not empty"


def fit_together(items: dict[WorkspacePath, Item], present: Present, choices: Choices) -> None:
    """Adjusts the items so that each written path has a parent, and no removed directory has content."""
    for path in sorted(items):
        if items[path].target is not None and items[path].now is None:
            _give_parents(items[path], items, present, choices)
    gaining = {parent_of(path) for path in items if path and _remains(path, items, present)}
    for path in sorted(items, reverse=True):
        item = items[path]
        if isinstance(item.now, Directory) and not isinstance(item.target, Directory):
            remains = any(_remains(child, items, present) for child in present.children(path))
            if remains or path in gaining:
                _keep_or_clear(item, items, present, choices)


def _final(path: WorkspacePath, items: dict[WorkspacePath, Item], present: Present) -> Entry | None:
    return items[path].target if path in items else present.entry(path)


def _remains(path: WorkspacePath, items: dict[WorkspacePath, Item], present: Present) -> bool:
    final, database = _final(path, items, present), items.get(database_of(path) or path)
    # The writer removes a database's side files along with it.
    goes_along = database and database.path != path and isinstance(database.now, File) and not database.target
    return final is not None and not (goes_along and isinstance(final, Unprotected))


def _give_parents(item: Item, items: dict[WorkspacePath, Item], present: Present, choices: Choices) -> None:
    if (has_parent := present.held_has_parent(item.path)) is not None:
        folder = items.get(parent_of(item.path))
        if folder and isinstance(folder.target, Directory):
            return
        if folder and folder.outcome in (Outcome.UNSURE, Outcome.LEFT) and not has_parent:
            item.leave(folder.outcome, f"its folder is not restored: {folder.message}")
        elif not has_parent:
            item.meet_conflict("cannot come back, since its folder was deleted afterwards", choices)
        return
    missing = []
    for parent in ancestors(item.path):
        if isinstance(_final(parent, items, present), Directory):
            break
        missing.append(parent)
    for parent in missing:
        now = present.entry(parent)
        is_in_the_way = _final(parent, items, present) is not None
        may_write = choices.conflicts == "overwrite" or not (choices.merges or is_in_the_way)
        if not isinstance(now, Directory) and (not may_write or isinstance(now, Unprotected)):
            if parent in items and items[parent].outcome in (Outcome.UNSURE, Outcome.LEFT):
                item.leave(items[parent].outcome, f"its folder is not restored: {items[parent].message}")
            else:
                folder_name = f"its folder {readable(parent)}" if parent else "the workspace's folder"
                how = "replaced" if is_in_the_way else "deleted"
                item.meet_conflict(f"cannot come back, since {folder_name} was {how} afterwards", choices)
            return
    for parent in missing:
        now = present.entry(parent)
        made = items.setdefault(parent, Item(parent, now, now))
        if isinstance(now, Directory):
            made.leave(Outcome.DERIVED, _NOT_EMPTY)
        else:
            made.target, made.outcome = _NEW_DIRECTORY, Outcome.TAKEN_BACK


def _keep_or_clear(item: Item, items: dict[WorkspacePath, Item], present: Present, choices: Choices) -> None:
    if item.target is None:
        item.leave(Outcome.DERIVED, _NOT_EMPTY)
        return
    inside = list(all_below(item.path, present))
    if choices.conflicts == "overwrite" and not any(
        isinstance(present.entry(path), Unprotected) for path in inside
    ):
        for path in inside:
            cleared = items.setdefault(path, Item(path, present.entry(path), None, overwrites=True))
            cleared.leave(Outcome.TAKEN_BACK, "it is in the way")
            cleared.target = None
        for path, other in items.items():
            if other.now is None and item.path in ancestors(path):
                other.leave(Outcome.ALREADY, "")
    else:
        item.meet_conflict("is now a folder with other files in it", choices)
