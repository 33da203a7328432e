"""A git-ignored database and its sidecar files are one unit, which a running server may own. Pure."""

from collections.abc import Sequence

from turnbackd.history.attribution import attribute
from turnbackd.history.net import NetChange
from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import File, Unprotected
from turnbackd.undo.plan.model import Choices, Present
from turnbackd.watching.databases import HEADER, SIDE_FILES, SUFFIXES, database_of

_SUFFIXES = (*SUFFIXES, ".duckdb", ".mdb", ".rdb")
_SIDECARS = (*SIDE_FILES, ".wal")
_HEADER_BYTES = 100
# Two counters in SQLite's header. Outside WAL mode, each transaction raises the first.
_TRANSACTIONS, _SCHEMA_VERSION = slice(24, 28), slice(40, 44)


def is_side_file(net: NetChange) -> bool:
    """Whether this is a database's log or journal, whose content is stored with the database."""
    return bool(database_of(net.path)) and all(
        isinstance(each, Unprotected | None) for each in (net.before, net.after)
    )


def live_database_paths(nets: Sequence[NetChange], present: Present, choices: Choices) -> set[WorkspacePath]:
    """The files that an undo leaves alone: those of ignored databases that a server may have written to.

    A database that a call named, deleted or replaced is not among them.
    """
    units: dict[WorkspacePath, list[NetChange]] = {}
    for net in nets:
        if net.stretches and not net.is_directory:
            main = next((net.path.removesuffix(end) for end in _SIDECARS if net.path.endswith(end)), net.path)
            units.setdefault(WorkspacePath(main), []).append(net)
    return {
        net.path for main, unit in units.items() if _is_live(main, unit, present, choices) for net in unit
    }


def _is_live(main: WorkspacePath, unit: list[NetChange], present: Present, choices: Choices) -> bool:
    own = next((net for net in unit if net.path == main), None)
    if not (own.ignored if own else present.is_ignored(main)):
        return False
    now = present.entry(main)
    was_deleted = own and own.before and any(past.change.after is None for past in own.changes)
    attributions = {attribute(past.owners, choices.turns) for net in unit for past in net.changes}
    if now is None or was_deleted or attributions.isdisjoint(("window", "unsure")):
        return False
    if own and (any(past.change.targeted for past in own.changes) or _was_made_anew(own, present)):
        return False
    return main.endswith(_SUFFIXES) or (isinstance(now, File) and present.read(now.sha256).startswith(HEADER))


def _was_made_anew(net: NetChange, present: Present) -> bool:
    """Whether the database was replaced. Changing rows keeps the schema, and never lowers the counter."""
    if not (isinstance(net.before, File) and isinstance(net.after, File)):
        return False
    before, after = (present.read(entry.sha256)[:_HEADER_BYTES] for entry in (net.before, net.after))
    if not before.startswith(HEADER) or len(before) < _HEADER_BYTES:
        return False
    is_wal = before[18:19] == b"\2"
    counts_on = after[_TRANSACTIONS] > before[_TRANSACTIONS] or (
        is_wal and after[_TRANSACTIONS] == before[_TRANSACTIONS]
    )
    return not counts_on or after[_SCHEMA_VERSION] != before[_SCHEMA_VERSION]
