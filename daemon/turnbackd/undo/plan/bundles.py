"""Files that are valid only together go back together or not at all, and never under a live server. Pure.

A bundle is a server's data directory, a folder that a live process keeps writing, or a database with the
logs that could not be merged into it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from posixpath import basename
from typing import NamedTuple

from turnback.protocol.base import readable
from turnbackd.history.net import NetChange, net_changes
from turnbackd.paths import WorkspacePath, ancestors, child_path, is_within, split_path
from turnbackd.storage.entries import Directory, Entry, File, Kept, Reason, Unprotected
from turnbackd.undo.plan.model import Choices, Item, Outcome, Present, Remedy, all_below
from turnbackd.watching.data_directories import Server, is_runtime_file, server_of
from turnbackd.watching.databases import LOGS, database_of, may_be_database

# SQLite's logs, and DuckDB's.
_LOG_SUFFIXES = (*LOGS, ".wal")
# Settings and source code stand alone, wherever they lie.
_WRITTEN_BY_PEOPLE = re.compile(
    r"\.(?:conf|cnf|ini|toml|ya?ml|env|gitignore|md|py|[cm]?[jt]sx?|css|html|sh|rb|go|rs|java|c|h|cpp|php)$"
)
_IDLE = (Outcome.ALREADY, Outcome.DERIVED, Outcome.LEFT)

_Items = Mapping[WorkspacePath, Item]


class _Bundle(NamedTuple):
    # The folder, or the database.
    path: WorkspacePath
    # Such as "PostgreSQL's data".
    what: str
    items: list[Item]
    logs: Sequence[WorkspacePath] = ()
    server: Server | None = None
    # The live processes that use it.
    users: Sequence[str] = ()


class _Obstacle(NamedTuple):
    why: str
    remedy: Remedy | None


def hold_bundles_together(items: _Items, present: Present, choices: Choices) -> None:
    """Leaves all of each bundle as it is, unless the plan would make all of it as it once was."""
    last_seq = max((item.changes[-1] for item in items.values() if item.changes), default=0)
    data = [item for item in items.values() if not _stands_alone(item.path, item)]
    for bundle in (*_folders(data, present, last_seq), *_databases(data, items, present)):
        if all(item.outcome in _IDLE or item.bundle is not None for item in bundle.items):
            continue
        for item in bundle.items:
            item.is_indivisible = True
        if obstacle := _obstacle(bundle, items, present, choices):
            is_chosen = any(item.outcome == Outcome.LEFT for item in bundle.items)
            for item in _all_in(bundle, items):
                message = f"{bundle.what} goes back whole or not at all, and {obstacle.why}"
                item.leave(Outcome.LEFT if is_chosen else Outcome.NOT_BACK, message, obstacle.remedy)
                item.bundle = bundle.path


def _all_in(bundle: _Bundle, items: _Items) -> list[Item]:
    """A server's settings stand alone, unless the data directory itself would come or go."""
    folder = items.get(bundle.path)
    if bundle.server and folder and not (folder.now and folder.target):
        return [item for path, item in items.items() if is_within(path, bundle.path)]
    return bundle.items


def _stands_alone(path: WorkspacePath, item: Item | None) -> bool:
    return bool((item and item.is_tool_edit) or _WRITTEN_BY_PEOPLE.search(path))


def _folders(data: Sequence[Item], present: Present, last_seq: int) -> Iterator[_Bundle]:
    planned: dict[WorkspacePath, set[str]] = {}
    by_parent: dict[WorkspacePath, list[Item]] = {}
    for item in data:
        parent, name = split_path(item.path)
        planned.setdefault(parent, set()).add(name)
        is_folder = Directory in (type(item.now), type(item.target))
        by_parent.setdefault(item.path if is_folder else parent, []).append(item)

    @cache
    def bundle_at(folder: WorkspacePath) -> _Bundle | None:
        if server := server_of(planned.get(folder, set()).union(present.names_in(folder))):
            return _Bundle(folder, f"{server.name}'s data", [], server=server, users=present.users_of(folder))
        return None

    @cache
    def live_bundle_at(folder: WorkspacePath) -> _Bundle | None:
        writers = present.keeps_being_written(folder, last_seq)
        return _Bundle(folder, "a running program's folder", [], users=writers) if writers else None

    bundles: dict[WorkspacePath, _Bundle] = {}
    for folder, members in by_parent.items():
        outermost_first = [folder, *ancestors(folder)][::-1]
        bundle = next(filter(None, map(bundle_at, outermost_first)), None)
        # Of any other folder, only one that git has nothing of is taken for a program's own.
        if not (bundle or folder.startswith("/")):
            top = next(filter(present.is_untracked, outermost_first[1:]), None)
            bundle = live_bundle_at(top) if top else None
        if bundle:
            bundles.setdefault(bundle.path, bundle).items.extend(members)
    yield from bundles.values()


def _databases(data: Sequence[Item], items: _Items, present: Present) -> Iterator[_Bundle]:
    def is_file(path: WorkspacePath) -> bool:
        entries = (present.entry(path), items[path].target if path in items else None)
        return any(each and not isinstance(each, Directory) and not _is_derived(each) for each in entries)

    mains: set[str] = set()
    for item in data:
        if item.path.endswith(_LOG_SUFFIXES):
            mains.update(item.path.removesuffix(end) for end in _LOG_SUFFIXES if item.path.endswith(end))
        elif isinstance(entry := item.target or item.now, File | Kept) and may_be_database(entry.size):
            mains.add(item.path)
    for main in map(WorkspacePath, sorted(mains)):
        logs = [WorkspacePath(main + end) for end in _LOG_SUFFIXES]
        members = [items[path] for path in (main, *logs) if path in items]
        has_log = any(not items[log].derived if log in items else is_file(log) for log in logs)
        if has_log and (is_file(main) or main in items):
            yield _Bundle(main, "a database with its log", members, logs, users=present.writers(main))


def _obstacle(bundle: _Bundle, items: _Items, present: Present, choices: Choices) -> _Obstacle | None:
    since = net_changes(present.changes_since(choices.since_seq, [bundle.path, *bundle.logs]))

    def is_data(path: WorkspacePath) -> bool:
        # What the side files of SQLite hold is stored with their database, or is a bundle of its own.
        is_side_file = database_of(path) is not None and path not in bundle.logs
        return not (is_side_file or is_runtime_file(basename(path)) or _stands_alone(path, items.get(path)))

    nets = [net for net in since if is_data(net.path)]
    is_deleted = present.entry(bundle.path) is None
    marker = bundle.server and bundle.server.while_running
    running_file = child_path(bundle.path, marker) if marker else None
    was_running = any(
        net.path == running_file and _has_content(net.changes[0].change.before) for net in since
    )
    if running_file and not bundle.users and _has_content(present.entry(running_file)):
        return _Obstacle(f"its server is running or did not shut down: {marker} is there", Remedy.EXTRACT)
    if bundle.users:
        has_moved_on = bundle.server is not None or any(_differing(nets, items, present))
        remedy = Remedy.EXTRACT if has_moved_on else Remedy.RETRY
        return _Obstacle(f"it is in use by {', '.join(bundle.users[:3])}", remedy)
    # Its files were stored one by one, so they may not fit together. That is still better than none at all.
    if was_running and not is_deleted:
        return _Obstacle("its server was running when it was stored", Remedy.EXTRACT)
    inside = [] if bundle.logs else all_below(bundle.path, present)
    unstored = [
        *(net.path for net in nets if net.stretches and isinstance(net.before, Unprotected)),
        *(path for path in inside if isinstance(present.entry(path), Unprotected)),
        *(item.path for item in bundle.items if item.outcome == Outcome.NOT_BACK and not item.remedy),
    ]
    if lost := next(filter(is_data, unstored), None):
        return _Obstacle(f"there is no earlier copy of {readable(lost)}", Remedy.EXTRACT)
    for path in _differing(nets, items, present):
        if path in items and items[path].outcome == Outcome.UNSURE:
            return None  # That stops the plan, and the user's answer decides for all.
        if path in items and items[path].remedy == Remedy.INCLUDE:
            return _Obstacle(f"it is not sure who changed {readable(path)}", Remedy.INCLUDE)
        return _Obstacle(f"{readable(path)} has changes that this would not take back", Remedy.SET_BACK)
    return None


def _differing(nets: Iterable[NetChange], items: _Items, present: Present) -> Iterator[WorkspacePath]:
    """The paths that the plan would not leave as they were before the turns."""
    for net in nets:
        final = items[net.path].target if net.path in items else present.entry(net.path)
        if net.stretches and final != net.before:
            yield net.path


def _has_content(entry: Entry | None) -> bool:
    return entry is not None and not (isinstance(entry, File) and not entry.size)


def _is_derived(entry: Entry) -> bool:
    return entry == Unprotected(Reason.DERIVED)
