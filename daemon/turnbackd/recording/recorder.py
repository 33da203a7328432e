"""Checkpoints: captures what changed, and journals each change with all who could have made it."""

import os
import time
from collections.abc import Collection, Iterable
from functools import partial

from turnback.protocol.base import TurnId
from turnbackd.audit.sensitive import secret_kind
from turnbackd.git_state.pieces import path_of
from turnbackd.git_state.records import GitChange
from turnbackd.history.activity import Activity, Candidates
from turnbackd.history.open_turns import OpenCall, OpenTurn, Run
from turnbackd.history.records import EndReason
from turnbackd.paths import WorkspacePath, parent_of
from turnbackd.recording.env_files import EnvFiles
from turnbackd.recording.holding.holds import Holds
from turnbackd.recording.observations import Observations
from turnbackd.recording.repositories import Repositories
from turnbackd.recording.tool_edits import split_edits
from turnbackd.recording.turns import Turns
from turnbackd.recording.view import WorkspaceView
from turnbackd.settings.model import Settings
from turnbackd.shell.model import WriteScope
from turnbackd.storage.entries import Directory, File, Kept, Reason, Unprotected
from turnbackd.storage.ledger import Ledger
from turnbackd.watching.capture import Capture, Captured
from turnbackd.watching.coverage import is_editors_file
from turnbackd.watching.dirty import Boundary
from turnbackd.watching.records import Change
from turnbackd.watching.scan import Observation, Unstored

_CHOSEN_REASONS = (Reason.DERIVED, Reason.EXCLUDED, Reason.OTHER_WORKSPACE, Reason.TURNBACK)

# Changed paths are remembered up to this number. Past it, a path that changes again may be counted twice.
_COUNTED_EXACTLY = 10_000


class Recorder:
    """Adds records to the ledger. They are durable only once the caller has flushed it."""

    def __init__(self, view: WorkspaceView, ledger: Ledger, capture: Capture) -> None:
        self.view = view
        self.ledger = ledger
        self.capture = capture
        self.activity = Activity(lambda: capture.names.rules)
        self.turns = Turns(ledger, view, self.activity)
        self.holds = Holds(capture, ledger, view.auditing.places)
        self.repositories = Repositories(ledger, capture, self.holds)
        self.observations = Observations(ledger, capture, self.activity, self.holds)
        self._env_files = EnvFiles(capture)
        self._changed_since_mark: set[WorkspacePath] = set()
        self._count_since_mark = 0

    def settings(self) -> Settings:
        # The settings must not change under the first snapshot, which reads them on another thread.
        if self.capture.has_tree:
            self.view.settings.refresh()
            self.capture.configure(self.view.settings.current)
        return self.view.settings.current

    @property
    def gap_s(self) -> float:
        return self.settings().turn_gap_ms / 1000

    def checkpoint(
        self,
        boundary: Boundary,
        also: Iterable[WorkspacePath] = (),
        *,
        sweep: bool = True,
        of: OpenCall | None = None,
    ) -> int:
        """Returns the number of changes. The paths in `also` are looked at even if no event named them.

        `of` is the call that begins or ends here.
        If a file finds no room in the store it raises, but only once the other changes are durable.
        """
        count, unstored = self.record_what_fits(boundary, also, sweep=sweep, of=of)
        if unstored.refusal:
            # A file that waits for room must not keep the `outside` turn open.
            if self.activity.outside and (boundary == Boundary.TURN or self.is_quiet(self.activity.outside)):
                self.end_outside("quiet")
            self.ledger.flush()
            raise unstored.refusal
        return count

    def record_what_fits(
        self,
        boundary: Boundary,
        also: Iterable[WorkspacePath] = (),
        *,
        sweep: bool = True,
        of: OpenCall | None = None,
    ) -> tuple[int, Unstored]:
        now, gap_s = self.ledger.clock(), self.gap_s
        captured = Captured([], set(), Unstored())
        if self.capture.has_tree:
            # Claimed paths are captured even if they are still being written, since the claim may end now.
            named = [path for path in (*also, *self.activity.claimed_paths()) if not os.path.isabs(path)]
            is_claimed = partial(self._claims_burst, of)
            captured = self.capture.look(
                self.ledger.objects, boundary, named, sweep=sweep, is_claimed=is_claimed
            )
        self.observations.read_trails()
        changed = [change.path for change in captured.changes]
        self._env_files.read(changed)
        self.activity.editors.saw(
            [*captured.touched, *changed],
            now,
            lasts=lambda path: path in changed or self.capture.tree.get(path) is not None,
        )
        self.release_holds()
        count = self._record(captured.changes, captured.continuous, held=False)
        held = self.holds.changes(captured.changes, at_boundary=boundary != Boundary.NONE)
        if held:
            self.observations.read_trails()
        count += self._record(held, set(), held=True)
        self.record_git(thorough=boundary == Boundary.TURN)
        self.activity.expire_claims(now)
        self.observations.end_claims()
        self.release_holds()
        if gap_s == 0 and boundary != Boundary.TURN:
            self.end_quiet_turns()
        return count, captured.unstored

    def _claims_burst(self, call: OpenCall | None, path: WorkspacePath, for_s: float) -> bool:
        """Whether the call names the file, or may be its writer, since the writing began while it ran."""
        if call is None:
            return False
        began_in_call = self.ledger.clock() - for_s >= call.announced_at
        may_write = call.write_scope is not WriteScope.NAMED and not call.is_exactly_observed
        return (began_in_call and may_write) or call.names(path, self.capture.names.rules, is_directory=False)

    def release_holds(self) -> None:
        self.observations.finish_ended()
        ended = {call.seq for turn in self.activity.session_turns for call in turn.ended_calls}
        self.holds.keep_only(self.activity.calls_at_work(), ended)

    def record_git(self, *, thorough: bool = False) -> None:
        if not self.capture.has_tree or self.capture.is_offline:
            return
        seen, records = self.repositories.look(thorough=thorough)
        now = self.ledger.clock()
        if seen:
            self.observations.read_trails()
        # Notable changes come first, so that one can open an `outside` turn for the others to join.
        # What a removed worktree's repository goes on to do is worth no turn here.
        may_open_turn = self.capture.tree.root or self.activity.outside
        for each in seen:
            if may_open_turn and each.is_notable and not each.is_elsewhere:
                self._credit(each.change, each.cause, is_work=True)
        for change, is_elsewhere, cause in seen:
            if not is_elsewhere:
                self._credit(change, cause, is_work=False)
            seq = self.ledger.add(change).seq
            for call in self.activity.calls_among(change.open):
                call.note_change(seq, now, may_destroy=True)
        for record in records:
            self.ledger.add(record)

    def _credit(self, change: GitChange, cause: WorkspacePath | None, *, is_work: bool) -> None:
        path = cause or path_of(change.path, change.name)
        calls, runs, behind, guessed, _ = self.activity.candidates(
            path, is_directory=False, is_destroyed=change.after is None
        )
        # A check's small changes to git do not open a turn for it.
        turns = [self.turn_of(run) for run in runs if is_work or run.turn or run.kind != "check"]
        if not calls and not runs and (is_work or self.activity.outside):
            self.activity.outside = self.activity.outside or self.turns.begin("outside", "work")
            turns = [self.activity.outside]
        for turn in turns:
            turn.last_active = self.ledger.clock()
        change.open = [*(call.seq for call in calls), *(turn.seq for turn in turns)]
        change.behind, change.guessed = list(behind), list(guessed)

    def mark_boundary(self, label: str | None = None) -> tuple[int, TurnId | None]:
        """A checkpoint that also ends the `outside` turn.

        Returns how many paths have changed since the previous boundary, and the turn that it ended.
        """
        self.checkpoint(Boundary.TURN)
        return self._take_count(), self.end_outside("done", label)

    def end_outside(self, reason: EndReason, label: str | None = None) -> TurnId | None:
        if turn := self.activity.outside:
            self.turns.handle(turn, reason, label=label)
        return turn.began.turn if turn else None

    def end_quiet_turns(self) -> None:
        """Ends the `outside` turn and runs' turns if they are quiet, and no change awaits capture."""
        waiting = self.capture.dirty.waiting(time.monotonic())
        if not (self.gap_s and waiting.paths - waiting.continuous):
            for turn in (self.activity.outside, *(run.turn for run in self.activity.runs.values())):
                if turn and self.is_quiet(turn):
                    self.turns.handle(turn, "quiet")

    def end_turns(self, reason: EndReason, only: Collection[TurnId] | None = None) -> None:
        for turn in self.activity.open_turns():
            if only is None or turn.began.turn in only:
                self.turns.handle(turn, reason)

    def is_quiet(self, turn: OpenTurn) -> bool:
        return abs(self.ledger.clock() - turn.last_active) >= self.gap_s

    def turn_of(self, run: Run) -> OpenTurn:
        if run.turn is None:
            run.turn = self.turns.begin(
                run.kind,
                "work" if run.split else "begin",
                agent=run.agent,
                session=run.session,
                label=run.label,
                command=run.command,
                redactions=run.redactions,
                process=run.process,
                run=run.id,
            )
            run.turns.append(run.turn.began.turn)
        return run.turn

    def _record(self, observations: list[Observation], continuous: set[WorkspacePath], *, held: bool) -> int:
        now = self.ledger.clock()
        # A write through one of a file's hard links changes all its names alike.
        written_as = {
            (seen.now.inode, seen.before): seen.path
            for seen in observations
            if seen.now and seen.now.has_hard_links and seen.before and self.activity.is_named(seen.path)
        }
        for observation, is_a_persons in split_edits(
            observations, self.activity, self.ledger.objects, self.ledger.store
        ):
            path, before, after = observation.path, observation.before, observation.after
            is_directory = isinstance(after or before, Directory)
            is_work = _is_work(observation)
            cause = (
                written_as.get((observation.now.inode, before), path) if observation.now and before else path
            )
            found = self.activity.candidates(
                cause,
                is_directory=is_directory,
                was_written=not _only_changes_coverage(observation),
                is_destroyed=_looks_destroyed(observation),
            )
            if held and self.observations.is_own_state(path, before, after):
                found, is_work = Candidates([], []), False
            elif is_a_persons:
                found = Candidates([], [])
            calls, runs, behind, guessed, is_presumed = found
            if is_work and not (calls or runs) and self.activity.editors.has_saved(path):
                self.activity.editors.note_save(now)
            self.activity.saw_change(path, now)
            turns = [self.turn_of(run) for run in runs if is_work or run.turn]
            if not calls and not runs and (is_work or (self.activity.outside and _is_notable(observation))):
                self.activity.outside = self.activity.outside or self.turns.begin("outside", "work")
                turns = [self.activity.outside]
            if is_work:
                self._changed_since_mark.add(path)
                if path not in continuous:
                    for turn in turns:
                        turn.last_active = now
            owners = [*(call.seq for call in calls), *(turn.seq for turn in turns)]
            ignored = self.capture.has_tree and self.capture.coverage.is_ignored(path, is_directory)
            logged = self.ledger.add(
                Change(
                    path=path,
                    open=owners,
                    behind=list(behind),
                    guessed=list(guessed),
                    before=before,
                    after=after,
                    presumed=is_presumed,
                    ignored=ignored,
                    held=held,
                    shared_inode=observation.shared_inode,
                )
            )
            for call in calls:
                call.note_change(logged.seq, now, may_destroy=before is not None)
        if len(self._changed_since_mark) > _COUNTED_EXACTLY:
            self._count_since_mark = self._take_count()
        return len(observations)

    def _take_count(self) -> int:
        changed, self._changed_since_mark = self._changed_since_mark, set()
        earlier, self._count_since_mark = self._count_since_mark, 0
        return earlier + len(changed - {parent_of(path) for path in changed if path})


def _is_work(observation: Observation) -> bool:
    """Whether a change is worth a turn of its own. A path that only enters or leaves coverage is not."""
    before, after = observation.before, observation.after
    if isinstance(before, Unprotected):
        return False
    return not isinstance(after, Unprotected) or (before is not None and after.reason not in _CHOSEN_REASONS)


def _only_changes_coverage(observation: Observation) -> bool:
    before, after = observation.before, observation.after
    return bool(before and after) and isinstance(before, Unprotected) != isinstance(after, Unprotected)


def _is_notable(observation: Observation) -> bool:
    """False for swap files and caches, which come and go all the time."""
    return Unprotected(Reason.DERIVED) not in (observation.before, observation.after)


def _looks_destroyed(observation: Observation) -> bool:
    """A first guess, from sizes. It decides only who may be credited; `losses/` decides what was lost."""
    before, after = observation.before, observation.after
    if not (isinstance(before, File | Kept) and isinstance(after, File | Kept)):
        return (
            before is not None and after is None and not is_editors_file(os.path.basename(observation.path))
        )
    return 2 * after.size < before.size or secret_kind(f"/{observation.path}") is not None
