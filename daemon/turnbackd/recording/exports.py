"""The journal record of an export, and its part of the index."""

import sqlite3

from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnbackd.storage import codec
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record, record_type


@record_type("export", announced=True)
class Exported(Record, kw_only=True):
    lineage: str
    # What `export` was asked for: turns or a task (`target`), or a session. One of the two is set.
    target: str | None = None
    session: str | None = None
    last_turn: TurnId
    # The pack's folder.
    path: str
    ok: bool
    title: str | None = None
    # A digest of what the pack said. If the lineage now has another, the pack is out of date.
    state: str | None = None
    # Set only in the index: a later export failed, so this pack is still the latest one.
    failed_since: bool = False

    def subject(self) -> str:
        return self.last_turn


_SCHEMA = "CREATE TABLE exports (lineage TEXT PRIMARY KEY, seq INTEGER, at TEXT, record BLOB NOT NULL)"
_decode: codec.Decoder[Exported] = codec.Decoder(Exported)


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    seq, at, record = logged
    if isinstance(record, Exported):
        earlier = None if record.ok else latest_exports(database).get(record.lineage)
        if earlier and earlier.record.ok:
            seq, at, record = earlier.seq, earlier.at, replace(earlier.record, failed_since=True)
        row = (record.lineage, seq, at, codec.encode(record))
        database.execute("INSERT OR REPLACE INTO exports VALUES (?, ?, ?, ?)", row)


EXPORT_TABLES = Tables(_SCHEMA, _apply)


def latest_exports(database: sqlite3.Connection) -> dict[str, Logged[Exported]]:
    """The latest export of each lineage."""
    rows = database.execute("SELECT lineage, seq, at, record FROM exports")
    return {lineage: Logged(seq, at, _decode(record)) for lineage, seq, at, record in rows}
