"""Looking into a store, and damaging it, without any of Turnback's code."""

import hashlib
import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path


def noise(seed, size=300):
    """Content that does not compress, so that the store holds its very bytes."""
    return random.Random(seed).randbytes(size)


def contents_below(directory):
    """By path. A running daemon may remove a file meanwhile, such as the log of an index that it closes."""
    found = {}
    for path in filter(Path.is_file, directory.rglob("*")):
        with suppress(FileNotFoundError):
            found[path] = path.read_bytes()
    assert found
    return found


def files_holding(directory, content):
    """Whether whole or in part: a row may be split across pages."""
    pieces = [
        content[start : start + 24] for start in range(0, len(content) - 24, max(24, len(content) // 8))
    ]
    files = {path.name: data for path, data in contents_below(directory).items()}
    return sorted(name for name, data in files.items() if any(piece in data for piece in pieces))


def run_sql(path, statement, *arguments):
    with closing(sqlite3.connect(path)) as database, database:
        return database.execute(statement, arguments).fetchall()


def is_stored(locations, content):
    query = "SELECT 1 FROM objects WHERE sha256 = ?"
    return bool(run_sql(locations.objects_file, query, hashlib.sha256(content).digest()))


def spoil(locations, content):
    statement = "UPDATE objects SET data = x'00' WHERE sha256 = ? RETURNING 1"
    assert run_sql(locations.objects_file, statement, hashlib.sha256(content).digest())


def alter_journal(directory, old, new):
    (segment,) = [path for path in directory.rglob("*.*json*") if old in path.read_bytes()]
    segment.write_bytes(segment.read_bytes().replace(old, new, 1))


def lose_a_change(box):
    """T1 changes the files `lost` and `kept` from "old" to "new". The journal's line for `lost` is ruined."""
    box.watch({"lost": "old", "kept": "old"})
    with box.turn():
        box.write({"lost": "new", "kept": "new"})
    directory = box.journal_dir().parent
    box.user.stop()
    alter_journal(directory, b'"path":"lost"', b"\0")
    (directory / "index.db").unlink()
    box.user.start()
