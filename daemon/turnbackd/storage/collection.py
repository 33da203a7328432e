"""Taking content out of the store: what nothing refers to, and what is damaged."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.storage import packing
from turnbackd.storage.database import YIELD_S, remove_database
from turnbackd.storage.disk import Disk, trying_to
from turnbackd.storage.entries import Digest
from turnbackd.storage.objects import ObjectStore, Row
from turnbackd.storage.packing import CHUNK_LIST, DELTA, HEADER_BYTES, WHOLE, ChunkList, DeltaHeader

_ROWS_PER_READ = 10_000
# A transaction ends at either limit, so that neither a hook's wait nor the write-ahead log grows large.
_ROWS_PER_DELETE = 200
_BYTES_PER_DELETE = 1024 * 1024


def chunks_by_object(store: ObjectStore) -> dict[bytes, list[bytes]]:
    """The chunks of each object that has more than one."""
    return {digest: ChunkList.of(data).digests for digest, data in _rows_of_form(store, CHUNK_LIST, "data")}


def headers_by_delta(store: ObjectStore) -> dict[bytes, DeltaHeader]:
    rows = _rows_of_form(store, DELTA, f"substr(data, 1, {HEADER_BYTES})")
    return {digest: DeltaHeader.of(data) for digest, data in rows}


def bases_of(digest: bytes, headers: Mapping[bytes, DeltaHeader]) -> list[bytes]:
    """Its base, that one's base, and so on. Damage may have made a circle of them."""
    bases: list[bytes] = []
    while digest in headers and (digest := headers[digest].base) not in bases:
        bases.append(digest)
    return bases


def stored_sizes(store: ObjectStore, digests: Iterable[bytes]) -> list[tuple[bytes, int]]:
    query = "SELECT length(data) FROM objects WHERE sha256 = ?"
    with trying_to("read the store"), store.database.reading() as database:
        return [(digest, size) for digest in digests for (size,) in database.execute(query, (digest,))]


def delete_unless(store: ObjectStore, live: set[bytes], is_reserved: Callable[[bytes], bool]) -> int:
    """Deletes all else, and returns how many rows and kept files that was. `live` gains its objects' chunks.

    A live delta whose base is not live is stored anew, so nothing of that base stays. A delta always goes
    before its base, so whatever a crash leaves, or a writer finds meanwhile, can still be read.
    """
    for digest, chunks in chunks_by_object(store).items():
        if digest in live:
            live.update(chunks)
    headers = headers_by_delta(store)
    orphans = [digest for digest, header in headers.items() if digest in live and header.base not in live]
    needed_for_now = {base for digest in orphans for base in bases_of(digest, headers)} - live
    under_reserved: set[bytes] = set()

    def must_stay(digest: bytes) -> bool:
        if is_reserved(digest):
            under_reserved.update(bases_of(digest, headers))
            return True
        return digest in under_reserved

    def delete(digests: Iterable[bytes]) -> int:
        unwanted, count = sorted(digests, key=lambda digest: len(bases_of(digest, headers))), 0
        while unwanted:
            count += _delete_some(store, unwanted, must_stay)
            time.sleep(YIELD_S)
        return count

    deleted = sum(
        holder.delete_unless(lambda digest: digest in live or is_reserved(digest)) for holder in store.holders
    )
    deleted += delete(headers.keys() - live - needed_for_now)
    deleted += sum(delete(set(page) - live - needed_for_now) for page in _digests(store))
    # This comes last, since it needs space before it frees any.
    _give_new_bases(store, orphans, headers)
    return deleted + delete(needed_for_now)


def is_sound(store: ObjectStore, name: Digest) -> bool:
    try:
        store.verify(name)
    except TurnbackError as error:
        if error.kind != ErrorKind.DAMAGED:
            raise
        return False
    return True


def discard_damaged(store: ObjectStore, names: Collection[Digest]) -> None:
    """Deletes the damaged rows of these objects, since a writer stores nothing that already has a row."""
    rows = {
        row for digest in map(bytes.fromhex, names) for row in (digest, *store.chunk_list(digest).digests)
    }
    unwanted = [(digest,) for digest in rows if not is_sound(store, Digest(digest.hex()))]
    with trying_to("repair the store"), store.database.writing() as database:
        database.executemany("DELETE FROM objects WHERE sha256 = ?", unwanted)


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


def _readable_rows(database: sqlite3.Connection) -> Iterator[Row]:
    # Both the table and its index list the rows, and the damage is seldom in both.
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


def _delete_some(store: ObjectStore, unwanted: list[bytes], must_stay: Callable[[bytes], bool]) -> int:
    """Deletes one transaction's worth from the end of `unwanted`, and returns how many rows that was."""
    query = "DELETE FROM objects WHERE sha256 = ? RETURNING length(data)"
    sizes: list[int] = []
    with trying_to("delete old content"), store.database.writing_in_little_room() as database:
        while unwanted and len(sizes) < _ROWS_PER_DELETE and sum(sizes) < _BYTES_PER_DELETE:
            # A writer that reserves it after this look will wait for the lock, find it gone, and store it.
            if not must_stay(digest := unwanted.pop()):
                sizes += [size for (size,) in database.execute(query, (digest,))]
    return len(sizes)


def _give_new_bases(store: ObjectStore, orphans: list[bytes], headers: Mapping[bytes, DeltaHeader]) -> None:
    """In each group of deltas that share a whole row, the earliest becomes whole and the others' base."""
    families = defaultdict(list)
    for digest in sorted(orphans, key=lambda digest: headers[digest].number):
        if is_sound(store, Digest(digest.hex())):
            families[bases_of(digest, headers)[-1]].append(digest)
    for first, *others in families.values():
        base = store.unpack(first)
        _replace(store, (first, WHOLE, packing.pack_whole(base)))
        for digest in others:
            header = DeltaHeader(first, headers[digest].number)
            _replace(store, (digest, DELTA, packing.pack_delta(store.unpack(digest), header, base)))


def _replace(store: ObjectStore, row: Row) -> None:
    with trying_to("delete old content"), store.database.writing_in_little_room() as database:
        database.execute("REPLACE INTO objects VALUES (?, ?, ?)", row)


def _rows_of_form(store: ObjectStore, form: int, column: str) -> Iterator[tuple[bytes, bytes]]:
    query = f"SELECT sha256, {column} FROM objects INDEXED BY chunked_objects WHERE chunked AND chunked = ?"
    with trying_to("read the store"), store.database.reading() as database:
        yield from database.execute(query, (form,))
