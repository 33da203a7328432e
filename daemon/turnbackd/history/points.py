"""Points in history, named by a turn, a checkpoint's label or a time."""

from typing import NamedTuple

from turnback.protocol.base import readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.queries import History
from turnbackd.history.turn_ids import is_turn_id
from turnbackd.history.turn_queries import Turn
from turnbackd.storage.records import format_time, parse_time
from turnbackd.text.times import FORMS, local_zone, parse_past_time, show_time


class Point(NamedTuple):
    # The changes up to this `seq` had happened.
    seq: int
    # The first turn that did not end before this point. None if nothing has happened since.
    turn: Turn | None
    # The point in words, as in "did not exist before T3".
    words: str
    # Where a time or a label lies among the turns. Empty if a turn was named.
    note: str = ""


class Points:
    def __init__(self, history: History, now: float, timezone: str | None = None) -> None:
        """`timezone` is the caller's `TZ`."""
        self._history = history
        self._database = history.database
        self._now = now
        self._timezone = timezone

    def before(self, named: str) -> Point:
        if is_turn_id(named):
            turn = self._history.turn(named)
            return Point(turn.seq, turn, f"before {turn.id}")
        if seq := self._seq_of_label(named):
            return self._at(seq, f"the checkpoint {named.strip()!r}")
        seconds = self.time(named, or_else="a turn, a checkpoint's label or ")
        shown = self._show(seconds)
        if seconds < (start := self._start()):
            message = f"{shown} is before this workspace's history, which begins at {self._show(start)}"
            raise TurnbackError(ErrorKind.EXPIRED, message, "`turnback log --all` lists what there is")
        query = """SELECT min(seq) - 1 FROM (
            SELECT * FROM (
                SELECT seq FROM turns WHERE began_at > :at AND seq > :joined ORDER BY began_at, seq LIMIT 1)
            UNION ALL SELECT * FROM (
                SELECT seq FROM calls WHERE began_at > :at AND seq > :joined ORDER BY seq LIMIT 1))"""
        at = format_time(seconds)
        joined = self._history.last_join_by(at)
        (seq,) = self._database.execute(query, {"at": at, "joined": joined}).fetchone()
        return self._at(seq or self._history.last_seq(), shown)

    def since(self, named: str) -> Point:
        """Like `before`, but a time from before the workspace was watched means all of its history."""
        try:
            return self.before(named)
        except TurnbackError as error:
            if error.kind != ErrorKind.EXPIRED or self._history.whole_after():
                raise
            return Point(0, self._history.first_turn_after(0), "at the start of the history")

    def after(self, named: str) -> Point:
        """The point after a turn. For a time or a label, it is the same as `before`."""
        if not is_turn_id(named):
            return self.before(named)
        turn = self._history.turn(named)
        return Point(self._history.last_seq_of(turn), turn, f"after {turn.id}")

    def turns_in(self, named: str) -> tuple[list[Turn], list[str]]:
        """The turns of `T3`, of `A..B` between any two points, or since a point; and those points' notes."""
        first, dots, last = (named, "", "") if self._seq_of_label(named) else named.partition("..")
        if is_turn_id(first) and (not dots or is_turn_id(last)):
            return self._history.turns_in(named), []
        start, end = self.since(first), self.after(last) if last else None
        turns = self._history.turns_after(start.seq - 1 if is_turn_id(first) else start.seq)
        if start.turn:
            self._history.require_whole_since(start.turn)
        notes = [point.note for point in (start, end) if point and point.note]
        return [turn for turn in turns if end is None or turn.seq <= end.seq], notes

    def time(self, text: str, or_else: str = "") -> float:
        seconds = parse_past_time(text, self._now, local_zone(self._timezone))
        if seconds is None:
            raise TurnbackError(ErrorKind.INVALID_PARAMS, f"{text[:80]!r} is not {or_else}a time", FORMS)
        if or_else and seconds > self._now + 1:
            raise TurnbackError(ErrorKind.INVALID_PARAMS, f"{self._show(seconds)} is in the future", FORMS)
        return seconds

    def _seq_of_label(self, label: str) -> int | None:
        query = "SELECT max(seq) FROM labels WHERE label = ?"
        seq: int | None = self._database.execute(query, (readable(label.strip()),)).fetchone()[0]
        return seq

    def _at(self, seq: int, words: str) -> Point:
        turn = self._history.first_turn_after(seq)
        if turn is None:
            where = "is after the latest turn"
        else:
            where = f"is {'just before' if turn.seq > seq else 'in the middle of'} {turn.id}"
        return Point(seq, turn, f"at {words}", f"{words} {where}")

    def _start(self) -> float:
        """The time from which the history is complete."""
        if self._history.whole_after():
            first = self._history.first_turn_after(self._history.whole_after())
            return parse_time(first.began_at) if first else self._now
        (at,) = self._database.execute("SELECT min(at) FROM labels").fetchone()
        # Times are typed in whole seconds.
        return int(parse_time(at)) if at else self._now

    def _show(self, seconds: float) -> str:
        return show_time(seconds, local_zone(self._timezone))
