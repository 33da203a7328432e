"""Which content a journal still needs."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.git_state.pieces import WORKTREE_FILE
from turnbackd.git_state.records import GitChange, GitObjects
from turnbackd.history.git_tables import forgotten_copies
from turnbackd.history.records import CallBegan, CallHeld
from turnbackd.history.retention import forgotten_paths, known_damage
from turnbackd.history.turn_ids import turn_number
from turnbackd.maintenance.stored_workspace import StoredWorkspace
from turnbackd.paths import AbsolutePath, WorkspacePath, is_within
from turnbackd.storage.entries import Digest, File, object_names
from turnbackd.storage.journal import JournalReader
from turnbackd.storage.kept_files import KeptFile
from turnbackd.storage.objects import ObjectStore
from turnbackd.storage.records import DECODERS, Logged, Record
from turnbackd.watching.manifest import read_manifest
from turnbackd.watching.reading import ContentSink, read_path
from turnbackd.watching.records import Snapshot

REPAIR_HINT = "`turnback fsck --all` names the damage; after `turnback fsck --all --repair` this works again"


class Reference(NamedTuple):
    name: Digest
    # None for what is not a file's content, such as a manifest.
    path: str | None
    by: Logged[Record]
    # Set if the content is a kept file, and not an object.
    kept: KeptFile | None = None


class Erasures(NamedTuple):
    """What `forget` has erased, each with the `seq` before which records no longer hold it."""

    paths: Mapping[WorkspacePath, int]
    git_copies: Mapping[Digest, int]

    @classmethod
    def recorded_in(cls, database: sqlite3.Connection) -> "Erasures":
        return cls(forgotten_paths(database), forgotten_copies(database))

    def covers(self, reference: Reference) -> bool:
        path, seq = reference.path, reference.by.seq
        if seq < self.git_copies.get(reference.name, 0) and is_git_copy(reference):
            return True
        return path is not None and any(seq < end and is_within(path, top) for top, end in self.paths.items())


def is_git_copy(reference: Reference) -> bool:
    """Whether it is to an object file, or to a file of a removed worktree."""
    record = reference.by.record
    return isinstance(record, GitObjects) or (
        isinstance(record, GitChange) and record.name.startswith(WORKTREE_FILE)
    )


def references(
    records: Iterable[Logged[Record]], store: ObjectStore, forgotten: Erasures
) -> Iterator[Reference]:
    """Raises, at the very end, if the latest snapshot cannot be read.

    Earlier snapshots are never read again: what they list is in the latest, or is a change's "before".
    """
    snapshot: Logged[Snapshot] | None = None

    for logged in records:
        if isinstance(logged.record, Snapshot):
            snapshot = Logged(logged.seq, logged.at, logged.record)
            continue
        held = [Reference(name, path, logged) for name, path in _held_by(logged.record)]
        held += [Reference(kept.name, path, logged, kept) for path, kept in logged.record.kept_files()]
        yield from (each for each in held if not forgotten.covers(each))
    if snapshot:
        yield Reference(snapshot.record.manifest, None, snapshot)
        for listed in read_manifest(snapshot.record.manifest, store):
            for name in object_names(listed.entry):
                if not forgotten.covers(reference := Reference(name, listed.path, snapshot)):
                    yield reference


def sound_references(stored: StoredWorkspace) -> Iterator[Reference]:
    """All of a workspace's references. Raises at the end if damage may have hidden some."""
    stored.write(lambda _: None)
    with stored.index.reading() as database:
        forgotten, accepted = Erasures.recorded_in(database), known_damage(database)
    unknown: set[str] = set()
    try:
        yield from references(_records(stored.journal, unknown), stored.shared.store, forgotten)
    except TurnbackError as error:
        if error.kind != ErrorKind.DAMAGED:
            raise
        raise _refusal(f"the snapshot of {stored.name} cannot be read") from error
    if damage := [each for each in stored.journal.damage.copy() if each.after_seq not in accepted]:
        raise _refusal(f"the journal of {stored.name} is damaged ({min(damage)})")
    if unknown and not accepted:
        raise TurnbackError(
            ErrorKind.NEWER_FORMAT,
            f"nothing is deleted, since the journal of {stored.name} has records that only a newer Turnback"
            f" knows ({min(unknown)[:40]!r})",
            "upgrade Turnback",
        )


def holds_content(path: AbsolutePath, name: Digest, sink: ContentSink) -> bool:
    """Whether the file has this content. It is read into `sink`."""
    known = read_path(path, sink)
    return known is not None and isinstance(known.entry, File) and known.entry.sha256 == name


def turns_of(logged: Logged[Record], database: sqlite3.Connection) -> set[int]:
    claims = database.execute("SELECT turn FROM claims WHERE change = ?", (logged.seq,))
    return turn_of(logged.record) | {turn for (turn,) in claims}


def turn_of(record: Record) -> set[int]:
    """The number of the record's turn, as a set. Empty if it has none, or that cannot be read."""
    try:
        return {turn_number(record.subject() or "")}
    except TurnbackError:
        return set()


def _records(journal: JournalReader, unknown_types: set[str]) -> Iterator[Logged[Record]]:
    for line in journal.lines():
        if line.header.type not in DECODERS:
            unknown_types.add(line.header.type)
        elif logged := journal.decode(line):
            yield logged


def _held_by(record: Record) -> list[tuple[Digest, str | None]]:
    if isinstance(record, CallBegan | CallHeld):
        paths = record.saved + (record.paths if isinstance(record, CallBegan) else [])
        return [(name, named.path) for named in paths for name in object_names(named.entry or None)]
    return [(name, getattr(record, "path", None)) for name in record.object_names()]


def _refusal(cause: str) -> TurnbackError:
    return TurnbackError(ErrorKind.DAMAGED, f"nothing is deleted from a damaged store: {cause}", REPAIR_HINT)
