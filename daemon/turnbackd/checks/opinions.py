"""What the journal and the index hold of the model judge. It is read even while the judge is off."""

import sqlite3
from collections.abc import Iterable

from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnback.protocol.judge import Opinion
from turnbackd.history.turn_ids import turn_number
from turnbackd.storage import codec
from turnbackd.storage.entries import Digest
from turnbackd.storage.index import Tables
from turnbackd.storage.records import Logged, Record, record_type


@record_type("turn.message")
class AgentSaid(Record, kw_only=True):
    """An agent's last message at a stop. It is kept only while the judge is on."""

    turn: TurnId
    # The object that holds it, masked.
    message: Digest

    def object_names(self) -> Iterable[Digest]:
        return [self.message]


@record_type("opinion", announced=True)
class OpinionGiven(Record, kw_only=True):
    # The last of the opinion's turns.
    turn: TurnId
    # A digest of all that was sent, and of where to.
    request: str
    opinion: Opinion


_SCHEMA = """
CREATE TABLE last_messages (turn INTEGER PRIMARY KEY, message TEXT NOT NULL);
CREATE TABLE opinions (
    seq INTEGER PRIMARY KEY, turn INTEGER NOT NULL, answered_request TEXT, record BLOB NOT NULL
);
CREATE INDEX opinions_by_turn ON opinions (turn, seq);
CREATE INDEX opinions_by_request ON opinions (answered_request, seq)
"""

_decode: codec.Decoder[OpinionGiven] = codec.Decoder(OpinionGiven)


def _apply(database: sqlite3.Connection, logged: Logged[Record]) -> None:
    match record := logged.record:
        case AgentSaid():
            said = (turn_number(record.turn), record.message)
            database.execute("INSERT OR REPLACE INTO last_messages VALUES (?, ?)", said)
        case OpinionGiven():
            answered = record.request if record.opinion.probabilities else None
            row = (logged.seq, turn_number(record.turn), answered, codec.encode(record))
            database.execute("INSERT INTO opinions VALUES (?, ?, ?, ?)", row)


OPINION_TABLES = Tables(_SCHEMA, _apply)


class OpinionLog:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def last_message(self, turn: int) -> Digest | None:
        row = self._database.execute("SELECT message FROM last_messages WHERE turn = ?", (turn,)).fetchone()
        return row[0] if row else None

    def latest(self, turn: int) -> Opinion | None:
        query = """SELECT record, EXISTS (SELECT 1 FROM claims WHERE turn = opinions.turn AND change > seq)
                   FROM opinions WHERE turn = ? ORDER BY seq DESC LIMIT 1"""
        row = self._database.execute(query, (turn,)).fetchone()
        return replace(_decode(row[0]).opinion, stale=bool(row[1])) if row else None

    def answer_to(self, request: str) -> Opinion | None:
        """The cached answer to the same request, if any. A failure to answer is never cached."""
        query = "SELECT record FROM opinions WHERE answered_request = ? ORDER BY seq DESC LIMIT 1"
        row = self._database.execute(query, (request,)).fetchone()
        return _decode(row[0]).opinion if row else None
