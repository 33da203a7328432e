"""Typed questions to history's tables, within one consistent view of the index."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.history import CallOutcome, TurnKind
from turnbackd.git_state.records import GitChange
from turnbackd.history.attribution import Owner, gives_way
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.records import CallBegan, JobBegan, TurnBegan, TurnEnded
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_id, turn_number, turn_range
from turnbackd.storage import codec
from turnbackd.storage.entries import Directory, File, Symlink
from turnbackd.text.names import NameRules
from turnbackd.watching.records import Change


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


class PastChange(NamedTuple):
    seq: int
    change: Change
    standing: Standing
    owners: tuple[Owner, ...]


class PastGitChange(NamedTuple):
    seq: int
    change: GitChange
    standing: Standing
    owners: tuple[Owner, ...]


_decode_git_change: codec.Decoder[GitChange] = codec.Decoder(GitChange)
_decode_began: codec.Decoder[TurnBegan] = codec.Decoder(TurnBegan)
_decode_ended: codec.Decoder[TurnEnded] = codec.Decoder(TurnEnded)
_decode_call: codec.Decoder[CallBegan] = codec.Decoder(CallBegan)
_decode_job: codec.Decoder[JobBegan] = codec.Decoder(JobBegan)
_decode_change: codec.Decoder[Change] = codec.Decoder(Change)

_LAST = 2**63 - 1
_AFTER = "SELECT number FROM turns WHERE seq > ? UNION SELECT turn FROM claims WHERE change > ?"
_STANDINGS = tuple(Standing)


class History:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self._owners: dict[int, Owner | None] = {}

    def last_number(self) -> int:
        query = "SELECT max(coalesce((SELECT max(number) FROM turns), 0), last_turn) FROM horizon"
        return int(self.database.execute(query).fetchone()[0])

    def whole_after(self) -> int:
        """The `seq` of the last change that was dropped. Turns from before it may have gaps between them."""
        return int(self.database.execute("SELECT whole_after FROM horizon").fetchone()[0])

    def first_whole_number(self) -> int:
        """From this turn on, nothing is missing."""
        query = "SELECT coalesce(max(number), 0) + 1 FROM turns WHERE seq < ?"
        return int(self.database.execute(query, (self.whole_after(),)).fetchone()[0])

    def require_whole_since(self, turn: Turn) -> None:
        if turn.seq < self.whole_after():
            raise TurnbackError(
                ErrorKind.EXPIRED,
                f"{turn.id} itself is kept, but history that came after it has expired",
                f"`turnback undo {turn.id}` and `turnback diff {turn.id}` still work",
            )

    def require_past_of(self, turn: Turn, paths: Iterable[str]) -> None:
        """A turn that outlived its neighbours still knows what its own files held before it."""
        if turn.seq < self.whole_after():
            changes = (past.change for past in self.changes_of([turn.number]))
            files = {change.path for change in changes if not isinstance(change.before, Directory)}
            if not files.issuperset(paths):
                self.require_whole_since(turn)

    def has_damage_since(self, seq: int) -> bool:
        return (
            self.database.execute("SELECT 1 FROM damage WHERE after_seq >= ?", (seq,)).fetchone() is not None
        )

    def damaged_among(self, turns: Iterable[int]) -> list[int]:
        """Those that were open where the index met a damaged line."""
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
        before: int = _LAST,
        kinds: Sequence[TurnKind] = (),
        session: SessionKey | None = None,
        session_name: str | None = None,
        path: str | None = None,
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
            within, *bounds = _within(path)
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
        """The numbers of those that are also recorded in other workspaces."""
        query = "SELECT number FROM crossings JOIN turns ON number = turn ORDER BY number DESC"
        return [number for (number,) in self.database.execute(query)]

    def first_number_from(self, at: str) -> int:
        """Of the first turn that began at this time or later, or else of the next."""
        query = "SELECT number FROM turns WHERE began_at >= ? ORDER BY began_at, number LIMIT 1"
        return next((number for (number,) in self.database.execute(query, (at,))), self.last_number() + 1)

    def last_seq(self) -> int:
        return int(self.database.execute("SELECT seq FROM progress").fetchone()[0])

    def last_seq_of(self, turn: Turn) -> int:
        """Of its last change, since a turn may stay open long after that."""
        query = "SELECT coalesce(max(change), ?) FROM claims WHERE turn = ?"
        return int(self.database.execute(query, (turn.seq, turn.number)).fetchone()[0])

    def turns_after(self, seq: int) -> list[Turn]:
        """Those that began after it, or made a change after it."""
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
        """The undos that took back some hunks of these turns, and still stand."""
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

    def open_jobs(self, turn: int) -> list[JobBegan]:
        rows = self.database.execute("SELECT began FROM open_jobs WHERE turn = ?", (turn,))
        return [_decode_job(began) for (began,) in rows]

    def changes_of(self, turns: Iterable[int]) -> list[PastChange]:
        """Oldest first, as are all lists of changes here."""
        claimed = "SELECT change FROM claims WHERE turn IN (SELECT value FROM json_each(?))"
        return self._changes(f"seq IN ({claimed})", codec.encode(list(turns)).decode())

    def git_changes_of(self, turns: Iterable[int]) -> list[PastGitChange]:
        claimed = "SELECT change FROM claims WHERE turn IN (SELECT value FROM json_each(?))"
        return self._git_changes(f"seq IN ({claimed})", str(list(turns)))

    def git_changes_since(self, seq: int) -> list[PastGitChange]:
        return self._git_changes("seq > ?", seq)

    def changes_during(self, turns: Sequence[Turn]) -> list[tuple[Turn, list[PastChange]]]:
        """What others did while these were open, by turn. Undos and checks are left out."""
        query = """
            WITH own AS (SELECT value AS number FROM json_each(:own)), spans AS (
                SELECT seq, coalesce(ended_seq, :last) AS until FROM turns WHERE number IN own)
            SELECT DISTINCT turn, change FROM spans
            CROSS JOIN claims INDEXED BY claims_by_change ON change > spans.seq AND change < until
            CROSS JOIN turns ON turns.number = turn
            WHERE turn NOT IN own AND kind NOT IN ('undo', 'check') AND NOT EXISTS (
                SELECT 1 FROM claims AS mine WHERE mine.change = claims.change AND +mine.turn IN own)"""
        seqs: dict[int, list[int]] = {}
        own = str([turn.number for turn in turns])
        for number, seq in self.database.execute(query, {"own": own, "last": _LAST}):
            seqs.setdefault(number, []).append(seq)
        listed = "seq IN (SELECT value FROM json_each(?))"
        return [(self.turn(number), self._changes(listed, str(seqs[number]))) for number in sorted(seqs)]

    def changes_to(self, path: str, *turns: int) -> list[PastChange]:
        """These turns' changes to exactly `path`."""
        claimed = "SELECT 1 FROM claims WHERE change = seq AND +turn IN (SELECT value FROM json_each(?))"
        first = "SELECT min(seq) FROM turns WHERE number IN (SELECT value FROM json_each(?))"
        last = (
            "SELECT max(coalesce(ended_seq, ?)) FROM turns WHERE number IN (SELECT value FROM json_each(?))"
        )
        where, listed = (
            f"path = ? AND seq > ({first}) AND seq < ({last}) AND EXISTS ({claimed})",
            str(list(turns)),
        )
        return self._changes(where, os.fsencode(path), listed, _LAST, listed, listed)

    def versions_of(self, path: str, before_seq: int | None) -> list[PastChange]:
        return self._changes("path = ? AND seq < ?", os.fsencode(path), before_seq or _LAST)

    def deletions_of(self, turn: int) -> list[PastChange]:
        """Of the paths that it left deleted."""
        last = "SELECT max(seq) FROM claims CROSS JOIN changes ON seq = change WHERE turn = ? GROUP BY path"
        return self._changes(f"seq IN ({last}) AND json_type(CAST(record AS TEXT), '$.after') = 'null'", turn)

    def latest_path_of(self, turn: int) -> str | None:
        query = "SELECT path FROM changes WHERE seq = (SELECT max(change) FROM claims WHERE turn = ?)"
        return next((os.fsdecode(path) for (path,) in self.database.execute(query, (turn,))), None)

    def latest_change_to(self, path: str) -> PastChange | None:
        found = self._changes("seq = (SELECT max(seq) FROM changes WHERE path = ?)", os.fsencode(path))
        return next(iter(found), None)

    def deletions_along_with(self, path: str) -> list[PastChange]:
        """The latest change to `path`, and the deletions that were journalled in a row with it."""
        latest = self.latest_change_to(path)
        row = [latest] if latest and latest.change.after is None else []
        for step in (-1, 1) if latest and row else ():
            seq = row[0].seq + step
            while (found := self._changes("seq = ?", seq)) and found[0].change.after is None:
                row += found
                seq += step
        return sorted(past for past in row if not past.change.guest)

    def paths_changed_by(self, turn: int, after: int) -> set[str]:
        query = "SELECT path FROM claims CROSS JOIN changes ON seq = change WHERE turn = ? AND change > ?"
        query += " AND NOT in_git"
        return {os.fsdecode(path) for (path,) in self.database.execute(query, (turn, after))}

    def changes_since(self, seq: int, paths: Sequence[str] = ()) -> list[PastChange]:
        """Whoever made them. `paths` narrows them to those files and folders."""
        if not paths or "" in paths:
            return self._changes("seq > ?", seq)
        found: dict[int, PastChange] = {}
        for path in paths:
            within, *bounds = _within(path)
            found |= {past.seq: past for past in self._changes(f"+seq > ? AND {within}", seq, *bounds)}
        return [found[seq] for seq in sorted(found)]

    def files_changed_since(self, seq: int) -> Iterator[str]:
        """Each path once, the latest first, but for folders and what is git-ignored or not in the tree."""
        seen = set()
        query = "SELECT path, record FROM changes WHERE seq > ? AND NOT in_git ORDER BY seq DESC"
        for path, record in self.database.execute(query, (seq,)):
            if path not in seen:
                change = _decode_change(record)
                is_file = any(isinstance(entry, File | Symlink) for entry in (change.before, change.after))
                if is_file and not (change.ignored or change.guest):
                    seen.add(path)
                    yield change.path

    def spellings_of(self, path: str, rules: NameRules, since: int = 0) -> list[str]:
        """The paths that mean the same as `path`, in the order of their first change after `since`."""
        if rules.is_exact:
            return [path]
        key, query = rules.key(path), "SELECT path FROM changes WHERE seq > ? GROUP BY path ORDER BY min(seq)"
        changed = (os.fsdecode(each) for (each,) in self.database.execute(query, (since,)))
        return [each for each in changed if rules.key(each) == key]

    def first_change_since(self, seq: int, path: str) -> list[PastChange]:
        """The first change to exactly `path`, and the first that a call stored it for, if that is another."""
        first = "SELECT min(seq) FROM changes WHERE path = ? AND seq > ?"
        guest = f"{first} AND json_extract(CAST(record AS TEXT), '$.guest')"
        return self._changes(f"seq IN (({first}), ({guest}))", *(os.fsencode(path), seq) * 2)

    def was_taken_back(self, turn: int) -> bool:
        """Whether an undo has dealt with any change of this turn, even if that was itself undone."""
        query = "SELECT 1 FROM claims JOIN takebacks USING (change) WHERE turn = ?"
        return self.database.execute(query, (turn,)).fetchone() is not None

    def paths_shared_with(self, session: SessionKey, turns: Sequence[int], limit: int) -> list[str]:
        """Some of the paths that these turns changed, and that the session has changed too."""
        query = """
            SELECT DISTINCT path FROM claims CROSS JOIN changes ON seq = change
            WHERE turn IN (SELECT value FROM json_each(?)) AND NOT in_git AND EXISTS (
                SELECT 1 FROM changes AS other CROSS JOIN claims AS its ON its.change = other.seq
                CROSS JOIN turns ON number = its.turn
                WHERE other.path = changes.path AND agent = ? AND session = ?)
            LIMIT ?"""
        rows = self.database.execute(query, (str(list(turns)), *session, limit))
        return [os.fsdecode(path) for (path,) in rows]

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

    def _changes(self, where: str, *arguments: object) -> list[PastChange]:
        rows = self.database.execute(
            f"SELECT seq, record, standing FROM changes WHERE NOT in_git AND {where} ORDER BY seq", arguments
        )
        changes = []
        for seq, record, standing in rows:
            change = _decode_change(record)
            changes.append(PastChange(seq, change, _STANDINGS[standing], self._all_owners(change)))
        return changes

    def _git_changes(self, where: str, *arguments: object) -> list[PastGitChange]:
        query = f"SELECT seq, record, standing FROM changes WHERE in_git AND {where} ORDER BY seq"
        return [
            PastGitChange(
                seq, change := _decode_git_change(record), _STANDINGS[standing], self._all_owners(change)
            )
            for seq, record, standing in self.database.execute(query, arguments).fetchall()
        ]

    def _all_owners(self, change: Change | GitChange) -> tuple[Owner, ...]:
        owners = self._owners_of(change, change.open)
        if change.behind and gives_way(owner.outcome for owner in owners):
            owners += self._owners_of(change, change.behind)
        return owners

    def _owners_of(self, change: Change | GitChange, seqs: list[int]) -> tuple[Owner, ...]:
        return tuple(
            owner._replace(is_guess=True) if seq in change.guessed else owner
            for seq in seqs
            if (owner := self._owner(seq))
        )

    def _owner(self, seq: int) -> Owner | None:
        if seq not in self._owners:
            row = self.database.execute(
                """SELECT number, turns.kind, calls.kind, outcome, agent, coalesce(
                       json_extract(CAST(calls.began AS TEXT), '$.command'),
                       json_extract(CAST(calls.began AS TEXT), '$.tool'))
                   FROM calls JOIN turns ON number = turn WHERE calls.seq = :seq
                   UNION ALL
                   SELECT number, kind, NULL, NULL, agent, json_extract(CAST(began AS TEXT), '$.command')
                   FROM turns WHERE seq = :seq""",
                {"seq": seq},
            ).fetchone()
            self._owners[seq] = Owner(*row) if row else None
        return self._owners[seq]


def _within(path: str) -> tuple[str, bytes, bytes, bytes]:
    exact = os.fsencode(path)
    # "0" is the byte after "/".
    return "(path = ? OR (path > ? AND path < ?))", exact, exact + b"/", exact + b"0"
