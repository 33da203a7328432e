"""Taking content out of the store: what nothing refers to, and what is damaged."""

import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage.database import YIELD_S, remove_database
from turnbackd.storage.disk import Disk, trying_to
from turnbackd.storage.objects import DIGEST_BYTES, ObjectStore

_ROWS_PER_READ = 10_000
# A transaction ends at either, so that neither a hook's wait nor the write-ahead log grows large.
_ROWS_PER_DELETE = 200
_BYTES_PER_DELETE = 1024 * 1024


def chunks_by_object(store: ObjectStore) -> dict[bytes, list[bytes]]:
    """For each object that is stored in chunks."""
    query = "SELECT sha256, data FROM objects INDEXED BY chunked_objects WHERE chunked"
    with trying_to("read the store"), store.database.reading() as database:
        return {digest: _split(data) for digest, data in database.execute(query)}


def stored_bytes(store: ObjectStore, digests: Iterable[bytes]) -> int:
    query = "SELECT length(data) FROM objects WHERE sha256 = ?"
    with trying_to("read the store"), store.database.reading() as database:
        return sum(size for digest in digests for (size,) in database.execute(query, (digest,)))


def delete_unless(store: ObjectStore, live: set[bytes], is_reserved: Callable[[bytes], bool]) -> int:
    """Deletes all else, and returns how many rows that was. The chunks of what is `live` are added to it."""
    for digest, chunks in chunks_by_object(store).items():
        if digest in live:
            live.update(chunks)
    deleted = 0
    for page in _digests(store):
        doomed = [digest for digest in page if digest not in live]
        while doomed:
            deleted += _delete_some(store, doomed, is_reserved)
            time.sleep(YIELD_S)
    return deleted


def is_sound(store: ObjectStore, name: str) -> bool:
    try:
        store.verify(name)
    except TurnbackError as error:
        if error.kind != ErrorKind.DAMAGED:
            raise
        return False
    return True


def discard_damaged(store: ObjectStore, names: Collection[str]) -> None:
    """While a damaged row is there, no writer would store that content again."""
    chunks = chunks_by_object(store)
    parts = {part for name in names for part in chunks.get(bytes.fromhex(name), ())}
    doomed = [*map(bytes.fromhex, names), *(part for part in parts if not is_sound(store, part.hex()))]
    with trying_to("repair the store"), store.database.writing() as database:
        database.executemany("DELETE FROM objects WHERE sha256 = ?", [(digest,) for digest in doomed])


def salvage(store: ObjectStore, disk: Disk) -> None:
    """Builds the database's file anew from each row that can still be read. Writers wait meanwhile."""
    path = store.database.path.with_name("objects.new.db")
    with trying_to("repair the store"), store.database.lock:
        remove_database(path, disk)
        try:
            with closing(ObjectStore(path, disk)) as fresh:
                with store.database.reading() as damaged:
                    fresh.insert(_readable_rows(damaged))
                store.database.overwrite_with(fresh.database)
        finally:
            remove_database(path, disk)
        store.database.empty_log()


def _readable_rows(database: sqlite3.Connection) -> Iterator[tuple[bytes, bool, bytes]]:
    # The table and its index each know the rows, and the damage is seldom in both.
    numbers: set[int] = set()
    for source in ("NOT INDEXED ORDER BY rowid", "ORDER BY sha256"):
        for direction in ("ASC", "DESC"):
            with suppress(sqlite3.DatabaseError):
                for (number,) in database.execute(f"SELECT rowid FROM objects {source} {direction}"):
                    numbers.add(number)
    for number in sorted(numbers):
        with suppress(sqlite3.DatabaseError):
            yield from database.execute("SELECT * FROM objects WHERE rowid = ?", (number,)).fetchall()


def _digests(store: ObjectStore) -> Iterator[list[bytes]]:
    """In pages, since a long read would keep the write-ahead log from being emptied."""
    query, last = "SELECT sha256 FROM objects WHERE sha256 > ? ORDER BY sha256 LIMIT ?", b""
    while True:
        with trying_to("read the store"), store.database.reading() as database:
            page = [digest for (digest,) in database.execute(query, (last, _ROWS_PER_READ))]
        if not page:
            return
        yield page
        last = page[-1]


def _delete_some(store: ObjectStore, doomed: list[bytes], is_reserved: Callable[[bytes], bool]) -> int:
    query = "DELETE FROM objects WHERE sha256 = ? RETURNING length(data)"
    sizes: list[int] = []
    with trying_to("delete old content"), store.database.writing_in_little_room() as database:
        while doomed and len(sizes) < _ROWS_PER_DELETE and sum(sizes) < _BYTES_PER_DELETE:
            # A writer that reserves it after this look will wait for the lock, find it gone, and store it.
            if not is_reserved(digest := doomed.pop()):
                sizes += [size for (size,) in database.execute(query, (digest,))]
    return len(sizes)


def _split(digests: bytes) -> list[bytes]:
    return [digests[start : start + DIGEST_BYTES] for start in range(0, len(digests), DIGEST_BYTES)]
