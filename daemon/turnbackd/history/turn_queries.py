"""Typed questions about turns and their calls. `History` adds those about changes."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import CallOutcome, TurnKind
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.records import CallBegan, CallHeld, JobBegan, Observed, TurnBegan, TurnEnded
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_id, turn_number, turn_range
from turnbackd.paths import WorkspacePath
from turnbackd.storage import codec


class Turn(NamedTuple):
    number: int
    seq: int
    began_at: str
    began: TurnBegan
    ended_at: str | None
    ended: TurnEnded | None
    revision: int

    @property
    def id(self) -> TurnId:
        return self.began.turn

    @property
    def kind(self) -> TurnKind:
        return self.began.kind

    @property
    def label(self) -> str:
        return (self.ended and self.ended.label) or self.began.label

    @property
    def session_key(self) -> SessionKey | None:
        agent, session = self.began.agent, self.began.session
        return SessionKey(agent, session) if agent and session else None


class Call(NamedTuple):
    seq: int
    began_at: str
    began: CallBegan
    outcome: CallOutcome | None


_decode_began: codec.Decoder[TurnBegan] = codec.Decoder(TurnBegan)
_decode_ended: codec.Decoder[TurnEnded] = codec.Decoder(TurnEnded)
_decode_call: codec.Decoder[CallBegan] = codec.Decoder(CallBegan)
_decode_held: codec.Decoder[CallHeld] = codec.Decoder(CallHeld)
_decode_observed: codec.Decoder[Observed] = codec.Decoder(Observed)
_decode_job: codec.Decoder[JobBegan] = codec.Decoder(JobBegan)

LARGEST_NUMBER = 2**63 - 1
_AFTER = "SELECT number FROM turns WHERE seq > ? UNION SELECT turn FROM claims WHERE change > ?"


class TurnQueries:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    def last_number(self) -> int:
        query = "SELECT max(coalesce((SELECT max(number) FROM turns), 0), last_turn) FROM horizon"
        return int(self.database.execute(query).fetchone()[0])

    def whole_after(self) -> int:
        """The `seq` after which history is complete. Before it, there may be gaps between the kept turns."""
        return int(self.database.execute("SELECT whole_after FROM horizon").fetchone()[0])

    def first_whole_number(self) -> int:
        """The number of the first turn from which history is complete."""
        query = "SELECT coalesce(max(number), 0) + 1 FROM turns WHERE seq < ?"
        return int(self.database.execute(query, (self.whole_after(),)).fetchone()[0])

    def require_whole_since(self, turn: Turn) -> None:
        if turn.seq < self.whole_after():
            raise TurnbackError(
                ErrorKind.EXPIRED,
                f"{turn.id} itself is kept, but history that came after it has expired",
                f"`turnback undo {turn.id}` and `turnback diff {turn.id}` still work",
            )

    def has_damage_since(self, seq: int) -> bool:
        return (
            self.database.execute("SELECT 1 FROM damage WHERE after_seq >= ?", (seq,)).fetchone() is not None
        )

    def damaged_among(self, turns: Iterable[int]) -> list[int]:
        """Those of `turns` that were open at a damaged line of the journal."""
        query = """SELECT DISTINCT number FROM turns JOIN damage
                   ON after_seq >= seq AND (ended_seq IS NULL OR after_seq < ended_seq)
                   WHERE number IN (SELECT value FROM json_each(?)) ORDER BY number DESC"""
        return [number for (number,) in self.database.execute(query, (str(list(turns)),))]

    def is_pinned(self, turn: int) -> bool:
        return self.database.execute("SELECT 1 FROM pins WHERE turn = ?", (turn,)).fetchone() is not None

    def turn(self, named: str | int) -> Turn:
        number = turn_number(named) if isinstance(named, str) else named
        for turn in self._turns("number = ?", number):
            return turn
        last = self.last_number()
        if 0 < number <= last and self.database.execute("SELECT last_turn FROM horizon").fetchone()[0]:
            raise TurnbackError(
                ErrorKind.EXPIRED,
                f"{turn_id(number)} has expired: retention or `turnback forget` dropped it",
                "`turnback pin` keeps a turn, and `retention.days` says how long the others stay",
            )
        known = (
            f"the latest is {turn_id(last)}; see `turnback log`" if last else "no turn has been recorded yet"
        )
        raise TurnbackError(
            ErrorKind.NOT_FOUND, f"there is no turn {turn_id(number)} in this workspace", known
        )

    def turns_in(self, named: str) -> list[Turn]:
        """`named` is a turn or a range of them. Newest first, as are all lists of turns here."""
        first, last = (self.turn(end) for end in turn_range(named))
        turns = list(self._turns("number BETWEEN ? AND ?", first.number, last.number))
        if len(turns) <= last.number - first.number:
            self.require_whole_since(first)
        return turns

    def turns(
        self,
        *,
        since: int = 0,
        before: int = LARGEST_NUMBER,
        kinds: Sequence[TurnKind] = (),
        session: SessionKey | None = None,
        session_name: str | None = None,
        path: WorkspacePath | None = None,
        with_live_changes: bool = False,
        agent: str | None = None,
        matching: Iterable[tuple[Any, ...]] = (),
    ) -> Iterator[Turn]:
        """`session_name` is a session's id or the start of one, or `run` or `outside`.

        `matching` is from `search.conditions`.
        """
        conditions: list[tuple[Any, ...]] = [("number >= ? AND number < ?", since, before)]
        if kinds:
            # The unary plus keeps SQLite from sorting all turns of several kinds just to find the latest.
            column = "kind" if len(kinds) == 1 else "+kind"
            conditions.append((f"{column} IN ({', '.join('?' * len(kinds))})", *kinds))
        if session:
            conditions.append(("agent = ? AND session = ?", *session))
        if session_name is not None:
            conditions.append(self._session_named(session_name))
        if path:
            within, *bounds = path_condition(path)
            touching = f"SELECT turn FROM changes JOIN claims ON change = seq WHERE {within}"
            conditions.append((f"number IN ({touching})", *bounds))
        if agent is not None:
            conditions.append(("agent = ? COLLATE NOCASE", agent))
        conditions += matching
        if with_live_changes:
            live = "SELECT 1 FROM claims JOIN changes ON seq = change WHERE turn = number AND standing = ?"
            conditions.append((f"EXISTS ({live})", Standing.LIVE))
        where = " AND ".join(condition[0] for condition in conditions)
        return self._turns(where, *(argument for condition in conditions for argument in condition[1:]))

    def crossing_turns(self) -> list[int]:
        """The numbers of the turns that are also recorded in other workspaces."""
        query = "SELECT number FROM crossings JOIN turns ON number = turn ORDER BY number DESC"
        return [number for (number,) in self.database.execute(query)]

    def first_number_from(self, at: str) -> int:
        """The number of the first turn that began at this time or later, or else of the next turn to come."""
        query = "SELECT number FROM turns WHERE began_at >= ? AND seq >= ? ORDER BY began_at, number LIMIT 1"
        rows = self.database.execute(query, (at, self.last_join_by(at)))
        return next((number for (number,) in rows), self.last_number() + 1)

    def last_join_by(self, at: str) -> int:
        """The `seq` at which the history of the place where the project was at this time begins, or 0.

        An earlier place's turns come before it, even if they were made later.
        """
        query = """SELECT coalesce(max(seq), 0) FROM turns INDEXED BY moves
                   WHERE began_at <= ? AND json_extract(CAST(ended AS TEXT), '$.reason') = 'moved'"""
        return int(self.database.execute(query, (at,)).fetchone()[0])

    def last_seq(self) -> int:
        return int(self.database.execute("SELECT seq FROM progress").fetchone()[0])

    def last_seq_of(self, turn: Turn) -> int:
        """The `seq` of the turn's last change. Its end may come long after that."""
        query = "SELECT coalesce(max(change), ?) FROM claims WHERE turn = ?"
        return int(self.database.execute(query, (turn.seq, turn.number)).fetchone()[0])

    def turns_after(self, seq: int) -> list[Turn]:
        """The turns that began after `seq`, or made a change after it."""
        return list(self._turns(f"number IN ({_AFTER})", seq, seq))

    def first_turn_after(self, seq: int) -> Turn | None:
        return next(self._turns(f"number = (SELECT min(number) FROM ({_AFTER}))", seq, seq), None)

    def last_changes(self, after: int, through: int) -> list[tuple[int, Turn]]:
        """Each turn's last change in that stretch, oldest first."""
        query = """SELECT max(change), turn FROM claims WHERE change > ? AND change <= ?
                   GROUP BY turn ORDER BY 1, 2"""
        last = dict(self.database.execute(query, (after, through)).fetchall())
        return [(seq, self.turn(number)) for seq, number in last.items()]

    def hunk_undos(self, turns: Iterable[int]) -> list[int]:
        """The undos that took back some hunks of these turns, and have not been undone themselves."""
        query = """SELECT undo FROM parts WHERE turn IN (SELECT value FROM json_each(?)) AND EXISTS (
                   SELECT 1 FROM claims JOIN changes ON seq = change
                   WHERE claims.turn = undo AND standing = ?)"""
        return [undo for (undo,) in self.database.execute(query, (str(list(turns)), Standing.LIVE))]

    def open_turns(self) -> list[Turn]:
        return list(self._turns("ended IS NULL"))

    def calls(self, turn: int) -> list[Call]:
        rows = self.database.execute(
            "SELECT seq, began_at, began, outcome FROM calls WHERE turn = ? ORDER BY seq", (turn,)
        )
        return [Call(seq, at, _decode_call(began), outcome) for seq, at, began, outcome in rows]

    def calls_with_id(self, call: str) -> list[Call]:
        """Newest first. Some models give every call the same id."""
        query = "SELECT seq, began_at, began, outcome FROM calls WHERE id = ? ORDER BY seq DESC"
        rows = self.database.execute(query, (call,))
        return [Call(seq, at, _decode_call(began), outcome) for seq, at, began, outcome in rows]

    def held_during(self, call: int) -> dict[int, CallHeld]:
        """By `seq`."""
        rows = self.database.execute("SELECT seq, record FROM holds WHERE call = ?", (call,))
        return {seq: _decode_held(record) for seq, record in rows}

    def observations(self, turn: int) -> dict[int | None, Observed]:
        """By the `seq` of the call. That of a wrapped command is under None."""
        rows = self.database.execute("SELECT record FROM observations WHERE turn = ?", (turn,))
        return {each.begin: each for each in (_decode_observed(record) for (record,) in rows)}

    def latest_observation(self) -> Observed | None:
        rows = self.database.execute("SELECT record FROM observations ORDER BY rowid DESC LIMIT 1")
        return next((_decode_observed(record) for (record,) in rows), None)

    def was_hindered(self, command_digest: str) -> bool:
        query = "SELECT 1 FROM observations WHERE hindered = ?"
        return self.database.execute(query, (command_digest,)).fetchone() is not None

    def open_jobs(self, turn: int) -> list[JobBegan]:
        rows = self.database.execute("SELECT began FROM open_jobs WHERE turn = ?", (turn,))
        return [_decode_job(began) for (began,) in rows]

    def _session_named(self, name: str) -> tuple[str, *tuple[str, ...]]:
        if self.database.execute("SELECT 1 FROM turns WHERE session = ?", (name,)).fetchone():
            return "session = ?", name
        if name in ("run", "outside"):
            return "kind = ?", name
        query = "SELECT DISTINCT session FROM turns WHERE session >= ? AND session < ? ORDER BY session"
        fitting = [session for (session,) in self.database.execute(query, (name, name + "\U0010ffff"))]
        if len(fitting) > 1:
            message = f"{len(fitting)} sessions start with {name[:64]!r}"
            hint = f"give more of its id: {', '.join(fitting[:3])}{', ...' if fitting[3:] else ''}"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, message, hint)
        return "session = ?", fitting[0] if fitting else name

    def _turns(self, where: str, *arguments: object) -> Iterator[Turn]:
        columns = "number, seq, began_at, began, ended_at, ended, revision"
        rows = self.database.execute(
            f"SELECT {columns} FROM turns WHERE {where} ORDER BY number DESC", arguments
        )
        for number, seq, began_at, began, ended_at, ended, revision in rows:
            yield Turn(
                number,
                seq,
                began_at,
                _decode_began(began),
                ended_at,
                ended and _decode_ended(ended),
                revision,
            )


def path_condition(path: WorkspacePath) -> tuple[str, bytes, bytes, bytes]:
    exact = os.fsencode(path)
    # "0" is the byte after "/".
    return "(path = ? OR (path > ? AND path < ?))", exact, exact + b"/", exact + b"0"
