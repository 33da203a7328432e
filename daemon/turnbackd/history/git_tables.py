"""The index's record of how git stands now, and of the objects that it has dropped."""

import os
import sqlite3
from collections.abc import Collection

from turnbackd.git_state.pieces import WORKTREE_FILE, Pieces
from turnbackd.git_state.records import (
    GitChange,
    GitCopiesForgotten,
    GitObjects,
    GitSnapshot,
    NamedPiece,
    ObjectFile,
)
from turnbackd.history.records import Forgotten
from turnbackd.paths import WorkspacePath, is_within
from turnbackd.storage import codec
from turnbackd.storage.entries import Digest
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record

_SCHEMA = """
CREATE TABLE git_pieces (dir BLOB, name BLOB, piece BLOB NOT NULL, PRIMARY KEY (dir, name)) WITHOUT ROWID;
CREATE TABLE git_objects (dir BLOB, name TEXT, file BLOB NOT NULL, PRIMARY KEY (dir, name)) WITHOUT ROWID;
CREATE TABLE git_removals (seq INTEGER PRIMARY KEY, dir BLOB NOT NULL, files BLOB NOT NULL);
CREATE TABLE git_forgotten (name TEXT PRIMARY KEY, seq INTEGER NOT NULL)
"""
_PRESENT = ("git_pieces", "git_objects")

_decode_piece: codec.Decoder[NamedPiece] = codec.Decoder(NamedPiece)
_decode_change: codec.Decoder[GitChange] = codec.Decoder(GitChange)
_decode_file: codec.Decoder[ObjectFile] = codec.Decoder(ObjectFile)
_decode_files: codec.Decoder[list[ObjectFile]] = codec.Decoder(list[ObjectFile])


def recorded_pieces(database: sqlite3.Connection) -> dict[WorkspacePath, Pieces]:
    """The pieces of each git directory. A deleted one is listed, with none, while it still has objects."""
    rows = database.execute("SELECT DISTINCT dir FROM git_objects")
    found: dict[WorkspacePath, Pieces] = {WorkspacePath(os.fsdecode(git_dir)): {} for (git_dir,) in rows}
    for git_dir, encoded in database.execute("SELECT dir, piece FROM git_pieces"):
        named = _decode_piece(encoded)
        found.setdefault(WorkspacePath(os.fsdecode(git_dir)), {})[named.name] = named.piece
    return found


def recorded_objects(database: sqlite3.Connection, git_dir: WorkspacePath) -> list[ObjectFile]:
    rows = database.execute("SELECT file FROM git_objects WHERE dir = ?", (os.fsencode(git_dir),))
    return [_decode_file(file) for (file,) in rows]


def removed_objects(database: sqlite3.Connection, git_dir: WorkspacePath, since: int) -> list[ObjectFile]:
    """Of a file that went several times, the first version that was saved."""
    query = "SELECT files FROM git_removals WHERE seq > ? AND dir = ? ORDER BY seq"
    first: dict[str, ObjectFile] = {}
    for (files,) in database.execute(query, (since, os.fsencode(git_dir))):
        first |= {
            file.name: file
            for file in _decode_files(files)
            if file.name not in first or not first[file.name].is_saved
        }
    return list(first.values())


def forgotten_copies(database: sqlite3.Connection) -> dict[Digest, int]:
    """Each erased copy, with the `seq` before which git's records no longer hold it."""
    return dict(database.execute("SELECT * FROM git_forgotten"))


def git_snapshots(database: sqlite3.Connection, *, keep: bool) -> list[Record]:
    """Records of git's present state, which let retention drop the earlier ones."""
    records: list[Record] = []
    for git_dir, pieces in recorded_pieces(database).items():
        records.append(GitSnapshot(path=git_dir, pieces=[NamedPiece(*each) for each in pieces.items()]))
        records.append(GitObjects(path=git_dir, added=recorded_objects(database, git_dir)))
    if records or database.execute("SELECT 1 FROM changes WHERE in_git").fetchone():
        return [GitSnapshot(path=None), *(records if keep else [])]
    return []


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    match logged.record:
        case GitChange(path=path, name=name, after=None):
            key = (os.fsencode(path), os.fsencode(name))
            database.execute("DELETE FROM git_pieces WHERE dir = ? AND name = ?", key)
        case GitChange(path=path, name=name, after=after) if after and not name.startswith(WORKTREE_FILE):
            _put_pieces(database, path, [NamedPiece(name, after)])
        case GitSnapshot(path=None):
            for table in _PRESENT:
                database.execute(f"DELETE FROM {table}")
        case GitSnapshot(path=str(path), pieces=pieces):
            for table in _PRESENT:
                database.execute(f"DELETE FROM {table} WHERE dir = ?", (os.fsencode(path),))
            _put_pieces(database, path, pieces)
        case GitObjects(path=path, added=added, removed=removed):
            git_dir = os.fsencode(path)
            gone = [(git_dir, file.name) for file in removed]
            database.executemany("DELETE FROM git_objects WHERE dir = ? AND name = ?", gone)
            rows = [(git_dir, file.name, codec.encode(file)) for file in added]
            database.executemany("REPLACE INTO git_objects VALUES (?, ?, ?)", rows)
            if removed:
                removal = (logged.seq, git_dir, codec.encode(removed))
                database.execute("INSERT INTO git_removals VALUES (?, ?, ?)", removal)
        case Forgotten(path=str(path)):
            _forget(database, path)
        case GitCopiesForgotten(names=names):
            database.executemany(
                "REPLACE INTO git_forgotten VALUES (?, ?)", [(name, logged.seq) for name in names]
            )
            _forget_copies(database, set(names))


def _put_pieces(database: sqlite3.Connection, git_dir: WorkspacePath, pieces: list[NamedPiece]) -> None:
    rows = [(os.fsencode(git_dir), os.fsencode(named.name), codec.encode(named)) for named in pieces]
    database.executemany("REPLACE INTO git_pieces VALUES (?, ?, ?)", rows)


def _forget(database: sqlite3.Connection, path: WorkspacePath) -> None:
    for table in (*_PRESENT, "git_removals"):
        for (git_dir,) in database.execute(f"SELECT DISTINCT dir FROM {table}").fetchall():
            if is_within(WorkspacePath(os.fsdecode(git_dir)), path):
                database.execute(f"DELETE FROM {table} WHERE dir = ?", (git_dir,))
    for seq, key in database.execute("SELECT seq, path FROM changes WHERE in_git").fetchall():
        if is_within(os.fsdecode(key.split(b"\0")[1]), path):
            _drop_change(database, seq)


def _forget_copies(database: sqlite3.Connection, names: set[Digest]) -> None:
    for git_dir, name, encoded in database.execute("SELECT * FROM git_objects").fetchall():
        if (file := _decode_file(encoded)).copy_name in names:
            row = (git_dir, name, codec.encode(file.without_copy_in(names)))
            database.execute("REPLACE INTO git_objects VALUES (?, ?, ?)", row)
    for seq, encoded in database.execute("SELECT seq, files FROM git_removals").fetchall():
        files = [file.without_copy_in(names) for file in _decode_files(encoded)]
        database.execute("UPDATE git_removals SET files = ? WHERE seq = ?", (codec.encode(files), seq))
    for seq, encoded in database.execute("SELECT seq, record FROM changes WHERE in_git").fetchall():
        change = _decode_change(encoded)
        if change.name.startswith(WORKTREE_FILE) and not names.isdisjoint(change.object_names()):
            _drop_change(database, seq)


def _drop_change(database: sqlite3.Connection, seq: int) -> None:
    query = (
        "UPDATE turns SET revision = revision + 1 WHERE number IN (SELECT turn FROM claims WHERE change = ?)"
    )
    database.execute(query, (seq,))
    database.execute("DELETE FROM claims WHERE change = ?", (seq,))
    database.execute("DELETE FROM changes WHERE seq = ?", (seq,))


def _keep(database: sqlite3.Connection, turns: Collection[int]) -> list[int]:
    """The removals to keep. Undoing a turn that changed git may need any object dropped since."""
    query = """SELECT seq FROM git_removals WHERE seq > (
                   SELECT min(turns.seq) FROM turns JOIN claims ON turn = number
                   JOIN changes ON changes.seq = change
                   WHERE in_git AND number IN (SELECT value FROM json_each(?)))"""
    return [seq for (seq,) in database.execute(query, (str(list(turns)),))]


GIT_TABLES = Tables(_SCHEMA, _apply, _keep)
