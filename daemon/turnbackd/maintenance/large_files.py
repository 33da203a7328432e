"""Which kept large files go when room is short, and in what order."""

from collections.abc import Iterable
from typing import NamedTuple

from turnbackd.history.retention import pinned_turns
from turnbackd.maintenance.policy import SPARED_S
from turnbackd.maintenance.references import sound_references, turns_of
from turnbackd.maintenance.stored_workspace import StoredWorkspace
from turnbackd.paths import WorkspacePath, disk_path
from turnbackd.shell.places import Places
from turnbackd.storage.entries import Digest
from turnbackd.storage.kept_files import KeptKind, KeptState
from turnbackd.storage.records import parse_time


class LargeFile(NamedTuple):
    """They sort in the order in which they go."""

    # It is recent or pinned, and the user was not asked before its original went.
    is_promised: bool
    # False if its path looks like build output.
    is_precious: bool
    recorded_at: float
    name: Digest


def large_files_of(stored: StoredWorkspace, now: float) -> list[LargeFile]:
    found, places = [], Places(stored.name, str(stored.shared.home))
    large = [each for each in sound_references(stored) if each.kept and each.kept.kind == KeptKind.LARGE]
    with stored.index.reading() as database:
        pinned = pinned_turns(database)
        for each in large:
            at = parse_time(each.by.at)
            is_precious = not places.is_derived(disk_path(stored.name, WorkspacePath(each.path or "")))
            is_pinned = bool(pinned) and not pinned.isdisjoint(turns_of(each.by, database))
            found.append(LargeFile(is_pinned or at >= now - SPARED_S, is_precious, at, each.name))
    return found


def turns_with_recent_copies(stored: StoredWorkspace, now: float) -> set[int]:
    """Cutting one of these turns for room would take a promised copy along."""
    state = stored.shared.store.kept.state
    recent = [
        each.by
        for each in sound_references(stored)
        if each.kept and each.kept.kind == KeptKind.LARGE and parse_time(each.by.at) >= now - SPARED_S
        if state(each.kept) == KeptState.INTACT
    ]
    with stored.index.reading() as database:
        return {turn for logged in recent for turn in turns_of(logged, database)}


def in_order_of_dropping(by_workspace: Iterable[list[LargeFile]]) -> tuple[list[Digest], list[Digest]]:
    """Those that may go, and those that were promised. A file with several records goes by its strongest."""
    strongest = {file.name: file for file in sorted(file for files in by_workspace for file in files)}
    ordered = sorted(strongest.values())
    return (
        [file.name for file in ordered if not file.is_promised],
        [file.name for file in ordered if file.is_promised],
    )
