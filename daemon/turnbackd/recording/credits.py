"""Corrects who a change is credited to, where that is known only after it was journalled."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.history.open_turns import OpenCall, OpenTurn
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.records import CreditCause, Credited, as_ranges
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_number
from turnbackd.losses.model import LostWork
from turnbackd.paths import WorkspacePath, ancestors, disk_path, is_within
from turnbackd.recording.recorder import Recorder
from turnbackd.storage.entries import Directory
from turnbackd.watching.dirty import Boundary

# A call's end is reported a moment late, so it may have begun this much earlier than its duration says.
# The margin is wider where no question to the user explains a wait.
_MARGIN_S, _MARGIN_UNASKED_S = 1.0, 2.0
# Changes this close to each other are taken for one program's.
_BURST_S = 2.0

_Past = PastChange | PastGitChange


class Credits:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._ledger = recorder.ledger

    def release_wait(self, turn: OpenTurn, call: OpenCall, began_running: float | None) -> None:
        """What changed while a call waited for permission is not its work. None: it never ran."""
        margin = _MARGIN_S if call.was_asked_about else _MARGIN_UNASKED_S
        until = float("inf") if began_running is None else began_running - margin
        if not call.recorded_at or until <= call.announced_at:
            return
        with self.current() as history:
            changes, in_git = history.changes_of_call(turn_number(turn.began.turn), call.seq)
        early: list[_Past] = [past for past in changes if self._made_by(past, call) < until]
        early += [past for past in in_git if call.recorded_at.get(past.seq, until) < until]
        by_others: dict[tuple[tuple[int, ...], tuple[int, ...]], list[int]] = {}
        for past in early:
            others = [seq for seq in past.change.open if seq != call.seq] or past.change.behind
            guessed = tuple(seq for seq in past.change.guessed if seq in others)
            by_others.setdefault((tuple(others), guessed), []).append(past.seq)
        for (owners, guessed), seqs in by_others.items():
            self._credit(turn.began.turn, seqs, owners or [self._outside_turn().seq], "waiting", guessed)

    def confirm_destroyer(self, turn: OpenTurn, call: OpenCall, losses: Sequence[LostWork]) -> bool:
        """Tests and linters are only guessed to write. But one that destroys files, alone at work, did that.

        So did it whatever else changed at that moment. Returns whether any credit has changed.
        """
        # To overwrite a file is no such evidence, since a person's edit of a short one looks the same.
        evidence = [loss for loss in losses if loss.is_unsure and loss.fate != "overwrote"]
        lost = {seq for loss in evidence for seq in loss.changes}
        if not lost or self._recorder.activity.editors.has_saved_since(call.announced_at):
            return False
        with self.current() as history:
            changes, in_git = history.changes_of_call(turn_number(turn.began.turn), call.seq)
        both: list[_Past] = [*changes, *in_git]
        alone = [past.seq for past in both if past.change.open == past.change.guessed == [call.seq]]
        times = {call.recorded_at[seq] for seq in lost.intersection(alone, call.recorded_at)}
        bursts = {
            at for at in set(call.recorded_at.values()) if any(abs(at - each) <= _BURST_S for each in times)
        }
        if seqs := [seq for seq in alone if call.recorded_at.get(seq) in bursts]:
            self._credit(turn.began.turn, seqs, [call.seq], "destroyed")
        return bool(seqs)

    def claim(self, named: str, paths: Sequence[WorkspacePath]) -> tuple[TurnId, list[WorkspacePath], TurnId]:
        """Credits a turn's changes to the user. Returns that turn, the paths, and their new turn."""
        self._recorder.checkpoint(Boundary.TURN)
        with self.current() as history:
            turn = history.turn(named)
            changes = history.changes_of([turn.number])
        if turn.kind in ("outside", "undo"):
            whose = "is not credited to an agent" if turn.kind == "outside" else "is an undo"
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, f"{turn.id} {whose}, so there is nothing to claim")
        chosen = _at_or_below(paths, changes, f"{turn.id} did not change", turn.id)
        if undone := next((past for past in chosen if past.standing == Standing.UNDONE), None):
            raise TurnbackError(
                ErrorKind.REFUSED,
                f"the change to {readable(undone.change.path)} in {turn.id} has been undone",
                "`turnback redo` brings it back; then claim it",
            )
        # A folder that was made for the user's file is theirs too.
        above = {folder for past in chosen if past.change.after for folder in ancestors(past.change.path)}
        folders = [
            past
            for past in changes
            if past.change.path in above
            and past.change.before is None
            and isinstance(past.change.after, Directory)
        ]
        self._recorder.end_outside("done")
        own = self._outside_turn()
        self._credit(turn.id, {past.seq for past in (*chosen, *folders)}, [own.seq], "claimed")
        self._recorder.end_outside("done", f"claimed from {turn.id}")
        self._ledger.flush()
        return turn.id, sorted({past.change.path for past in chosen}), own.began.turn

    def give_back(self, named: str, paths: Sequence[WorkspacePath]) -> tuple[TurnId, list[WorkspacePath]]:
        """Reverses `claim`."""
        with self.current() as history:
            turn = history.turn(named)
            claimed = history.claimed_from(turn.number)
        chosen = _at_or_below(paths, claimed, f"you have not claimed from {turn.id}:", turn.id)
        staying = {past.change.path for past in claimed} - {past.change.path for past in chosen}
        above = {folder for past in chosen for folder in ancestors(past.change.path)}
        still_needed = {folder for path in staying - above for folder in ancestors(path)}
        folders = [past for past in claimed if past.change.path in above - still_needed]
        self._credit(turn.id, {past.seq for past in (*chosen, *folders)}, [], "returned")
        self._ledger.flush()
        return turn.id, sorted({past.change.path for past in chosen})

    def _made_by(self, past: PastChange, call: OpenCall) -> float:
        """The latest time at which the change can have been made. A scan may have found it long after."""
        times, path = [call.recorded_at.get(past.seq, float("inf"))], past.change.path
        # A name's removal shows in the time of the nearest folder that is left.
        for each in (path, *ancestors(path)):
            with suppress(OSError):
                times.append(os.lstat(disk_path(self._recorder.view.root, each)).st_ctime)
                break
        return min(times)

    def _outside_turn(self) -> OpenTurn:
        activity = self._recorder.activity
        activity.outside = activity.outside or self._recorder.turns.begin("outside", "work")
        return activity.outside

    def _credit(
        self,
        turn: TurnId,
        changes: Collection[int],
        owners: Sequence[int],
        cause: CreditCause,
        guessed: Sequence[int] = (),
    ) -> None:
        ranges = as_ranges(changes)
        self._ledger.add(
            Credited(turn=turn, changes=ranges, open=list(owners), guessed=list(guessed), cause=cause)
        )

    @contextmanager
    def current(self) -> Iterator[History]:
        self._ledger.flush()
        self._ledger.index.catch_up()
        with self._ledger.index.reading() as database:
            yield History(database)


def _at_or_below(
    paths: Sequence[WorkspacePath], changes: Sequence[PastChange], lacking: str, turn: TurnId
) -> list[PastChange]:
    for path in paths:
        if not any(is_within(past.change.path, path) for past in changes):
            message = f"{lacking} {readable(path or '.')}"
            raise TurnbackError(ErrorKind.NOT_FOUND, message, f"see `turnback show {turn}`")
    return [past for past in changes if any(is_within(past.change.path, path) for path in paths)]
