"""Agents' calls, which begin and end or go on in the background, and editors' saves."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from turnback.protocol.history import CallKind, CallOutcome
from turnbackd.agents.events import Replacement
from turnbackd.audit import unsaved
from turnbackd.audit.calls.manual import beyond_undo
from turnbackd.history.activity import TOUCH_UP_S
from turnbackd.history.attribution import NAMING_KINDS
from turnbackd.history.open_turns import Job, OpenCall, OpenTurn, SessionKey
from turnbackd.history.queries import History
from turnbackd.history.records import COMMAND_LENGTH, CallBegan, CallHeld, Crossing, NamedPath
from turnbackd.history.turn_life import State
from turnbackd.history.turn_queries import Call
from turnbackd.paths import AbsolutePath, WorkspacePath
from turnbackd.recording.credits import Credits
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.processes import running_command
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.sessions import Sender, Sessions
from turnbackd.recording.turns import count_redactions
from turnbackd.recording.unsaved_git import unsaved_among
from turnbackd.shell.effects import CommandEffects
from turnbackd.shell.model import Target, WriteScope
from turnbackd.shell.targets import Targets
from turnbackd.text.secrets import redact
from turnbackd.watching.dirty import Boundary


class Calls:
    def __init__(self, recorder: Recorder, sessions: Sessions, credits: Credits) -> None:
        self._credits = credits
        self._recorder = recorder
        self._ledger = recorder.ledger
        self._activity = recorder.activity
        self._sessions = sessions

    def begin(
        self,
        sender: Sender,
        call_id: str,
        tool: str,
        kind: CallKind,
        paths: Sequence[str] = (),
        command: str | None = None,
        deadline: float | None = None,
        effects: CommandEffects | None = None,
        crossing: Crossing | None = None,
        replacements: Sequence[Replacement] = (),
    ) -> tuple[OpenTurn, OpenCall]:
        """`paths` are absolute, or relative to the root. After `deadline`, the agent has stopped waiting."""
        self._sessions.take_over_from_runs(sender)
        script, reach, targets = effects or CommandEffects()
        named = self._recorder.view.locate_on_disk(paths, follow=kind != "delete")
        relative = self._recorder.capture.names.relative
        call = OpenCall(
            0, call_id, tool, kind, frozenset(named), command, reach.scope, subagent=sender.subagent
        )
        call.writes, call.outputs = (
            frozenset(relative(AbsolutePath(path)) for path in reach.writes),
            frozenset(relative(AbsolutePath(path)) for path in reach.outputs),
        )
        call.detaches, call.replacements = reach.detaches, replacements or None
        call.announced_at = self._ledger.clock()
        if reach.known:
            call.known_writes = frozenset(relative(AbsolutePath(path)) for path in reach.known.patterns)
            call.may_destroy = reach.known.may_destroy
        # Set before the targets are saved, so that the checkpoint below looks at them too.
        call.saved = {relative(target.path) for target in targets.paths}
        if call.can_write:
            self._checkpoint_for(call)
        holds, hold = self._recorder.holds, Hold()
        if call.can_write and kind != "write":
            hold.losses += self._recorder.repositories.save_worktrees(f"{tool} {command or ''}", deadline)
        if kind in NAMING_KINDS:
            self._activity.end_saves(named)
        turn = self._sessions.turn_for(sender)
        turn.last_active = self._ledger.clock()
        if earlier := turn.calls.get(call_id):
            if (earlier.kind, earlier.paths, earlier.command) == (kind, call.paths, command):
                return turn, earlier
            self._recorder.turns.end_call(turn, earlier, "lost")  # Some models give every call the same id.
        stored = self._hold_named(hold, call, named, deadline)
        if call.write_scope is not WriteScope.NAMED:
            holds.large.prepare(holds.saving_time(deadline) / 2)
        if kind not in NAMING_KINDS:
            holds.add_targets(hold, targets, deadline, may_link=call.write_scope is WriteScope.NAMED)
            hold.losses += unsaved_among(
                self._recorder.capture.root, self._recorder.repositories, targets.paths
            )
        call.saved = set(hold.tops)
        places = self._recorder.view.auditing.places
        manual = beyond_undo(script, places, saves_targets=True) if script else []
        lost = [redact(unsaved.of_files(loss, places).message).text for loss in hold.losses]
        self._add(turn, call, stored, [*manual, *lost], hold, crossing)
        return turn, call

    def hold_before_change(
        self,
        turn: OpenTurn,
        owner: int,
        target: Target,
        deadline: float | None = None,
        likely_next: Sequence[Target] = (),
    ) -> list[unsaved.Loss]:
        """Holds one more path for a call or run that is under way, durably. Returns what could not be saved.

        `owner` is its `seq`. The paths in `likely_next` are held too, if that can be done.
        """
        holds = self._recorder.holds
        hold = holds.of(owner)
        earlier = len(hold.losses)
        # A link would show on what is only moved, and on a neighbour that stays.
        added = holds.add_targets(hold, Targets((target,)), deadline, may_link=not target.deep)
        losses = hold.losses[earlier:]
        if likely_next and not losses:
            added += holds.add_targets(hold, Targets(tuple(likely_next)), deadline, may_link=False)
        if added:
            holds.keep(owner, hold)
            self._ledger.add(CallHeld(turn=turn.began.turn, begin=owner, saved=added))
            self._ledger.flush()
        return losses

    def note_question(self, key: SessionKey, tool: str, command: str | None) -> None:
        """The user is being asked whether the latest call of this kind may run."""
        calls = [call for turn in self._activity.sessions.of(key) for call in turn.calls.values()]
        alike = [call for call in calls if call.tool == tool and not call.was_asked_about]
        if asked := [call for call in alike if call.command == command] or alike:
            asked[-1].was_asked_about = True

    def end(
        self,
        key: SessionKey,
        call_id: str,
        outcome: CallOutcome,
        job: str = "",
        began_running: float | None = None,
    ) -> int:
        """Returns the number of changes found. With `job`, the call goes on as a job with that id.

        `began_running` is the time at which any wait for permission was over, if the agent tells.
        """
        turn = self._activity.sessions.with_call(key, call_id)
        call = turn.calls.get(call_id) if turn else None
        was_refused = outcome == "denied" and call is not None and call.was_asked_about
        must_look = (outcome != "denied" or was_refused) and (call is None or call.can_write)
        try:
            changes = self._checkpoint_for(call) if must_look else 0
            if turn and call and (was_refused or began_running):
                self._credits.release_wait(turn, call, None if was_refused else began_running)
        finally:
            if turn and call:
                self._end(turn, call, outcome, job)
        if call is None:
            # The call may have become a background job when the agent stopped.
            self._sessions.end_jobs(key, [call_id])
        if turn:
            self._sessions.end_if_over(turn)
        self._recorder.observations.finish_ended()
        if must_look:
            self._ledger.flush()
        self._recorder.release_holds()
        return changes

    def leave_running(self, key: SessionKey) -> None:
        """Turns open shell calls into jobs, for an agent that stops without saying which still run."""
        turn = self._activity.sessions.current(key)
        calls = (
            [call for call in turn.calls.values() if call.kind == "shell" and call.can_write] if turn else []
        )
        if turn and calls:
            self._recorder.checkpoint(Boundary.CALL)
            for call in (call for call in calls if not call.subagent):
                # A command with no process was probably denied, so changes to its paths are `unsure`.
                process = running_command(turn.process, call.command or "")
                self._recorder.turns.end_call(turn, call, "ok" if process else "lost")
                if process or call.writes:
                    self._sessions.begin_job(turn, Job(call.id, call, process=process))

    @contextmanager
    def keeping_open(self, key: SessionKey | None) -> Iterator[None]:
        """Moves the calls that are open to a new turn, if the agent undoes its own turn during a call."""
        turn = self._activity.sessions.current(key) if key else None
        calls = list(turn.calls.values()) if turn else []
        try:
            yield
        finally:
            if turn and turn.state == State.UNDONE:
                label = None if turn.began.by_gap else turn.began.label
                for call in calls:
                    sender = Sender(turn.key, turn.process, label=label, subagent=call.subagent)
                    hold = self._recorder.holds.of(call.seq)
                    stored = self._hold_named(hold, call, sorted(call.paths), None)
                    self._add(self._sessions.turn_for(sender), replace(call), stored, [], hold)

    def announce_save(self, path: str) -> None:
        """An editor is about to save: records earlier changes now, so that only the next is the user's."""
        named = self._recorder.view.locate_on_disk([path], follow=True)
        self._recorder.checkpoint(Boundary.CALL, named)
        for each in named:
            self._activity.announce_save(each, self._ledger.clock())
        self._ledger.flush()

    def resume(self, turn: OpenTurn, history: History, number: int) -> bool:
        """Reopens a turn that was open when the daemon stopped. False if its session is over."""
        calls = {call.seq: call for call in history.calls(number)}
        unfinished = [call for call in calls.values() if call.outcome is None]
        turn.calls = {call.began.call: _reopened(call) for call in unfinished}
        for job in history.open_jobs(number):
            call = _reopened(calls[job.call]) if job.call in calls else None
            turn.jobs[job.job] = Job(job.job, call, job.reported, job.process)
        if turn.began.kind != "agent" or not all(turn.key) or self._sessions.why_abandoned(turn):
            return False
        # Whether the agent had stopped is not recorded. If it had not, its next call says so.
        if turn.jobs and all(call.subagent for call in turn.calls.values()):
            turn.state = State.BACKGROUND
        self._activity.session_turns.append(turn)
        for call in (*turn.calls.values(), *turn.background_calls):
            call.saved = set(self._recorder.holds.resume(call.seq, calls[call.seq].began, history).tops)
        return True

    def _checkpoint_for(self, call: OpenCall | None) -> int:
        """With the scan watcher, looks only at the call's own paths if it can change no others.

        That is safe: a change that is found later is not credited to this call, and any call that could have
        made it begins with a full scan.
        """
        capture, named = self._recorder.capture, call.paths if call else ()
        paths = call.only_paths(capture.names.rules) if call else None
        if (
            paths is None
            or not (capture.has_tree and capture.needs_polling)
            or capture.names.is_cached_by_spelling
        ):
            return self._recorder.checkpoint(Boundary.CALL, named, of=call)
        capture.mark_changed_below(paths)
        return self._recorder.checkpoint(Boundary.CALL, named, sweep=False, of=call)

    def _add(
        self,
        turn: OpenTurn,
        call: OpenCall,
        paths: list[NamedPath],
        manual: list[str],
        hold: Hold,
        crossing: Crossing | None = None,
    ) -> None:
        line = redact(call.command or "", COMMAND_LENGTH)
        began = CallBegan(
            turn=turn.began.turn,
            call=call.id,
            tool=call.tool,
            kind=call.kind,
            paths=paths,
            command=line.text or None,
            manual=manual,
            others=call.command_scope,
            writes=sorted(WorkspacePath(redact(path).text) for path in call.writes),
            saved=hold.saved,
            crossing=crossing,
            subagent=call.subagent,
            redactions=count_redactions(line),
        )
        call.seq = self._ledger.add(began).seq
        turn.calls[call.id] = call
        if call.can_write or hold.losses:
            self._recorder.holds.keep(call.seq, hold)
            self._ledger.flush()

    def _end(self, turn: OpenTurn, call: OpenCall, outcome: CallOutcome, job: str) -> None:
        turn.last_active = self._ledger.clock()
        self._recorder.turns.end_call(turn, call, outcome)
        if call.write_scope is not WriteScope.NAMED:
            # As a background job, it claims only the paths that its command plainly writes.
            call.saved = set()
        if job:
            self._sessions.begin_job(turn, Job(job, call if call.kind == "shell" else None, is_reported=True))
        elif (trail := self._recorder.observations.trail_of(call)) and (
            trail.has_ended or trail.left_running
        ):
            if not trail.has_ended:
                # What it left running is still observed, and claims only what it is seen to write.
                call.command_scope, call.writes = WriteScope.NAMED, call.outputs
                self._sessions.begin_job(turn, Job(call.id, call, process=trail.left_running))
                turn.left_running.append(call)
        elif call.detaches and call.can_write and outcome in ("ok", "failed"):
            self._sessions.begin_job(turn, Job(call.id, call))
        elif call.kind in NAMING_KINDS and outcome == "ok":
            call.keeps_paths_until = turn.last_active + TOUCH_UP_S
            turn.ended_calls.append(call)

    def _hold_named(
        self, hold: Hold, call: OpenCall, paths: list[WorkspacePath], deadline: float | None
    ) -> list[NamedPath]:
        if call.kind not in NAMING_KINDS:
            return list(map(NamedPath, paths))
        return self._recorder.holds.add_named(hold, paths, deadline, deletes=call.kind == "delete")


def _reopened(call: Call) -> OpenCall:
    began = call.began
    paths, writes = frozenset(named.path for named in began.paths), frozenset(began.writes)
    return OpenCall(
        call.seq,
        began.call,
        began.tool,
        began.kind,
        paths,
        began.command,
        began.others,
        writes,
        subagent=began.subagent,
    )
