"""Typed questions to history's tables, within one consistent view of the index."""

import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from turnbackd.git_state.records import GitChange
from turnbackd.history.attribution import Owner, may_not_have_written
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.tables import Standing, decode_change, decode_git_change
from turnbackd.history.turn_queries import LARGEST_NUMBER, Turn, TurnQueries, path_condition
from turnbackd.paths import WorkspacePath
from turnbackd.paths.names import NameRules
from turnbackd.storage import codec
from turnbackd.storage.entries import Directory, File, Symlink
from turnbackd.watching.records import Change

# SQLite limits the number of variables in a query.
_PATHS_AT_ONCE = 500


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


_STANDINGS = tuple(Standing)


def is_by_call(past: PastChange | PastGitChange, call: int) -> bool:
    has_owners_behind = len(past.owners) > len(past.change.open)
    return call in past.change.open or (has_owners_behind and call in past.change.behind)


class History(TurnQueries):
    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(database)
        self._owners: dict[int, Owner | None] = {}

    def require_past_of(self, turn: Turn, paths: Iterable[WorkspacePath]) -> None:
        """Raises if what `paths` held before `turn` has expired. A kept turn still has its own files."""
        if turn.seq < self.whole_after():
            changes = (past.change for past in self.changes_of([turn.number]))
            files = {change.path for change in changes if not isinstance(change.before, Directory)}
            if not files.issuperset(paths):
                self.require_whole_since(turn)

    def changes_of(self, turns: Iterable[int]) -> list[PastChange]:
        """Oldest first, as are all lists of changes here."""
        claimed = "SELECT change FROM claims WHERE turn IN (SELECT value FROM json_each(?))"
        return self._changes(f"seq IN ({claimed})", codec.encode(list(turns)).decode())

    def git_changes_of(self, turns: Iterable[int]) -> list[PastGitChange]:
        claimed = "SELECT change FROM claims WHERE turn IN (SELECT value FROM json_each(?))"
        return self._git_changes(f"seq IN ({claimed})", str(list(turns)))

    def changes_of_call(self, turn: int, call: int) -> tuple[list[PastChange], list[PastGitChange]]:
        """To files, and to git. `call` is its `seq`."""
        since = "seq IN (SELECT change FROM claims WHERE turn = ? AND change > ?)"
        return (
            [past for past in self._changes(since, turn, call) if is_by_call(past, call)],
            [past for past in self._git_changes(since, turn, call) if is_by_call(past, call)],
        )

    def claimed_from(self, turn: int) -> list[PastChange]:
        """The changes that were this turn's until the user said that they are their own."""
        return self._changes("seq IN (SELECT change FROM claimed WHERE turn = ?)", turn)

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
        for number, seq in self.database.execute(query, {"own": own, "last": LARGEST_NUMBER}):
            seqs.setdefault(number, []).append(seq)
        listed = "seq IN (SELECT value FROM json_each(?))"
        return [(self.turn(number), self._changes(listed, str(seqs[number]))) for number in sorted(seqs)]

    def changes_to(self, paths: Collection[WorkspacePath], turns: Sequence[int]) -> list[PastChange]:
        """These turns' changes to exactly these paths, oldest first."""
        listed = "SELECT value FROM json_each(?1)"
        first = f"SELECT min(seq) FROM turns WHERE number IN ({listed})"
        last = f"SELECT max(coalesce(ended_seq, {LARGEST_NUMBER})) FROM turns WHERE number IN ({listed})"
        claimed = f"SELECT 1 FROM claims WHERE change = seq AND +turn IN ({listed})"
        keys, changes = list(map(os.fsencode, set(paths))), list[PastChange]()
        for start in range(0, len(keys), _PATHS_AT_ONCE):
            some = keys[start : start + _PATHS_AT_ONCE]
            found = f"""SELECT seq FROM changes INDEXED BY changes_by_path
                        WHERE seq > ({first}) AND seq < ({last}) AND path IN ({", ".join("?" * len(some))})"""
            changes += self._changes(f"seq IN ({found}) AND EXISTS ({claimed})", str(list(turns)), *some)
        return sorted(changes, key=lambda past: past.seq)

    def versions_of(self, path: WorkspacePath) -> list[PastChange]:
        return self._changes("path = ?", os.fsencode(path))

    def deletions_of(self, turn: int) -> list[PastChange]:
        """The turn's deletions of the paths that it left deleted."""
        last = "SELECT max(seq) FROM claims CROSS JOIN changes ON seq = change WHERE turn = ? GROUP BY path"
        return self._changes(f"seq IN ({last}) AND json_type(CAST(record AS TEXT), '$.after') = 'null'", turn)

    def latest_path_of(self, turn: int) -> WorkspacePath | None:
        query = "SELECT path FROM changes WHERE seq = (SELECT max(change) FROM claims WHERE turn = ?)"
        return next(
            (WorkspacePath(os.fsdecode(path)) for (path,) in self.database.execute(query, (turn,))), None
        )

    def latest_change_to(self, path: WorkspacePath) -> PastChange | None:
        found = self._changes("seq = (SELECT max(seq) FROM changes WHERE path = ?)", os.fsencode(path))
        return next(iter(found), None)

    def deletions_along_with(self, path: WorkspacePath) -> list[PastChange]:
        """The latest change to `path`, and the deletions that were journalled in a row with it."""
        latest = self.latest_change_to(path)
        if latest is None or latest.change.after is not None:
            return []
        row = [latest]
        for step in (-1, 1):
            seq = latest.seq + step
            while (found := self._changes("seq = ?", seq)) and found[0].change.after is None:
                row += found
                seq += step
        return sorted(past for past in row if not past.change.held)

    def paths_changed_by(self, turn: int, after: int) -> set[WorkspacePath]:
        query = "SELECT path FROM claims CROSS JOIN changes ON seq = change WHERE turn = ? AND change > ?"
        query += " AND NOT in_git"
        return {WorkspacePath(os.fsdecode(path)) for (path,) in self.database.execute(query, (turn, after))}

    def changes_since(self, seq: int, paths: Sequence[WorkspacePath] = ()) -> list[PastChange]:
        """Whoever made them. `paths` narrows them to those files and folders."""
        if not paths or "" in paths:
            return self._changes("seq > ?", seq)
        found: dict[int, PastChange] = {}
        for path in paths:
            within, *bounds = path_condition(path)
            found |= {past.seq: past for past in self._changes(f"+seq > ? AND {within}", seq, *bounds)}
        return [found[seq] for seq in sorted(found)]

    def files_changed_since(self, seq: int) -> Iterator[WorkspacePath]:
        """The changed files, the latest first. Leaves out folders, held paths and git-ignored files."""
        seen = set()
        query = "SELECT path, record FROM changes WHERE seq > ? AND NOT in_git ORDER BY seq DESC"
        for path, record in self.database.execute(query, (seq,)):
            if path not in seen:
                change = decode_change(record)
                is_file = any(isinstance(entry, File | Symlink) for entry in (change.before, change.after))
                if is_file and not (change.ignored or change.held):
                    seen.add(path)
                    yield change.path

    def spellings_of(self, path: WorkspacePath, rules: NameRules, since: int = 0) -> list[WorkspacePath]:
        """The paths that mean the same as `path`, in the order of their first change after `since`."""
        if rules.is_exact:
            return [path]
        key, query = rules.key(path), "SELECT path FROM changes WHERE seq > ? GROUP BY path ORDER BY min(seq)"
        changed = (WorkspacePath(os.fsdecode(each)) for (each,) in self.database.execute(query, (since,)))
        return [each for each in changed if rules.key(each) == key]

    def first_change_since(self, seq: int, path: WorkspacePath) -> list[PastChange]:
        """The first change to exactly `path`, and its first change as a held path if that is another."""
        first = "SELECT min(seq) FROM changes WHERE path = ? AND seq > ?"
        held = f"{first} AND json_extract(CAST(record AS TEXT), '$.guest')"
        return self._changes(f"seq IN (({first}), ({held}))", *(os.fsencode(path), seq) * 2)

    def changes_between(self, after: int, before: int) -> list[PastChange]:
        return self._changes("seq > ? AND seq < ?", after, before)

    def count_changes_since(self, seq: int) -> int:
        return int(self.database.execute("SELECT count(*) FROM changes WHERE seq > ?", (seq,)).fetchone()[0])

    def last_commit_seq(self) -> int:
        """Of the latest commit that was made on a branch of the workspace. 0 if none is recorded."""
        query = "SELECT seq, record FROM changes WHERE in_git ORDER BY seq DESC"
        rows = self.database.execute(query)
        moves = ((int(seq), decode_git_change(record).how) for seq, record in rows)
        return next((seq for seq, how in moves if any(move.startswith("commit") for move in how)), 0)

    def commit_made_at(self, seq: int) -> str | None:
        """The commit's id, if the record with this `seq` is that of a commit."""
        for past in self._git_changes("seq = ?", seq):
            if past.change.after and any(move.startswith("commit") for move in past.change.how):
                return past.change.after.value
        return None

    def earliest_reversed_since(self, seq: int) -> int | None:
        """The first change before `seq` that a later one reversed, by a redo or by the same content."""
        before, after = (
            f"json_extract(CAST(record AS TEXT), '$.{side}.sha256')" for side in ("before", "after")
        )
        query = f"""
            WITH later AS (SELECT path, {after} FROM changes WHERE seq > ?1 AND NOT in_git)
            SELECT min(earlier) FROM (
                SELECT change AS earlier FROM turns AS redo
                CROSS JOIN takebacks ON by_turn = redo.number JOIN claims USING (change)
                JOIN turns AS undo ON undo.number = claims.turn
                WHERE redo.kind = 'undo' AND redo.seq > ?1 AND undo.kind = 'undo' AND change < ?1
                UNION ALL
                SELECT max(seq) FROM changes INDEXED BY changes_by_path
                WHERE path IN (SELECT path FROM later) AND seq < ?1
                AND (path, {before}) IN later GROUP BY path, {before})"""
        (earliest,) = self.database.execute(query, (seq,)).fetchone()
        return int(earliest) if earliest else None

    def redos_since(self, seq: int) -> set[int]:
        """The turns that took an undo back, whether by `redo` or by naming it."""
        query = """SELECT DISTINCT by_turn FROM turns AS redo
                   CROSS JOIN takebacks ON by_turn = redo.number JOIN claims USING (change)
                   JOIN turns AS undo ON undo.number = claims.turn
                   WHERE redo.kind = 'undo' AND redo.seq > ? AND undo.kind = 'undo'"""
        return {turn for (turn,) in self.database.execute(query, (seq,))}

    def was_taken_back(self, turn: int) -> bool:
        """Whether an undo has dealt with any change of this turn, even if that was itself undone."""
        query = "SELECT 1 FROM claims JOIN takebacks USING (change) WHERE turn = ?"
        return self.database.execute(query, (turn,)).fetchone() is not None

    def paths_shared_with(self, session: SessionKey, turns: Sequence[int], limit: int) -> list[WorkspacePath]:
        """Some of the paths that these turns changed, and that the session has changed too."""
        query = """
            SELECT DISTINCT path FROM claims CROSS JOIN changes ON seq = change
            WHERE turn IN (SELECT value FROM json_each(?)) AND NOT in_git AND EXISTS (
                SELECT 1 FROM changes AS other CROSS JOIN claims AS its ON its.change = other.seq
                CROSS JOIN turns ON number = its.turn
                WHERE other.path = changes.path AND agent = ? AND session = ?)
            LIMIT ?"""
        rows = self.database.execute(query, (str(list(turns)), *session, limit))
        return [WorkspacePath(os.fsdecode(path)) for (path,) in rows]

    def _changes(self, where: str, *arguments: object) -> list[PastChange]:
        rows = self.database.execute(
            f"SELECT seq, record, standing FROM changes WHERE NOT in_git AND {where} ORDER BY seq", arguments
        )
        changes = []
        for seq, record, standing in rows:
            change = decode_change(record)
            changes.append(PastChange(seq, change, _STANDINGS[standing], self._all_owners(change)))
        return changes

    def _git_changes(self, where: str, *arguments: object) -> list[PastGitChange]:
        query = f"SELECT seq, record, standing FROM changes WHERE in_git AND {where} ORDER BY seq"
        return [
            PastGitChange(
                seq, change := decode_git_change(record), _STANDINGS[standing], self._all_owners(change)
            )
            for seq, record, standing in self.database.execute(query, arguments).fetchall()
        ]

    def _all_owners(self, change: Change | GitChange) -> tuple[Owner, ...]:
        owners = self._owners_of(change, change.open)
        if change.behind and may_not_have_written(owner.outcome for owner in owners):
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
