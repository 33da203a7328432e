"""Agents' turns and jobs: which turn an event belongs to, and when each ends."""

import json
from collections.abc import Collection
from typing import NamedTuple

from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import TurnbackError
from turnbackd.history.net import net_changes, worth_listing
from turnbackd.history.open_turns import Job, OpenTurn, SessionKey
from turnbackd.history.queries import History
from turnbackd.history.records import PROMPT_LENGTH, EndReason, JobBegan, JobEnded, Process
from turnbackd.history.turn_life import Event, State
from turnbackd.recording.processes import is_alive
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.runs import Runs
from turnbackd.recording.turns import count_redactions, redact_label
from turnbackd.text.secrets import redact
from turnbackd.watching.dirty import Boundary

_LISTED_FILES = 40
_EXAMINED_FILES = 120


class Sender(NamedTuple):
    """The session that an event comes from."""

    key: SessionKey
    # The agent's process. The turn ends if that does.
    process: Process | None = None
    # The pids that the event's sender descends from.
    ancestor_pids: Collection[int] = ()
    # The prompt that it is working on, for a call that finds no turn open.
    label: str | None = None
    # That prompt's turn in this workspace, if it has one.
    turn: TurnId | None = None
    # The id of the subagent that sent the event, if one did.
    subagent: str = ""
    # Only a job is working on that prompt; the agent itself has stopped or moved on.
    in_background: bool = False


class Sessions:
    def __init__(self, recorder: Recorder, runs: Runs) -> None:
        self._recorder = recorder
        self._ledger = recorder.ledger
        self._turns = recorder.turns
        self._runs = runs
        self._activity = recorder.activity

    def begin_turn(self, sender: Sender, label: str | None) -> tuple[TurnId, str | None]:
        """Returns the turn, and what the agent should be told of undos since its last prompt."""
        self.take_over_from_runs(sender)
        self._recorder.mark_boundary()
        for earlier in self._activity.sessions.of(sender.key):
            self._turns.handle(earlier, "next-prompt")
        self._activity.expire_claims(self._ledger.clock())
        with self._recorder.view.reading() as timeline:
            notice = _undo_notice(timeline.history, sender.key)
        turn = self._open_turn(sender, "begin", label or "")
        self._ledger.flush()
        return turn.began.turn, notice

    def end_turn(
        self,
        key: SessionKey,
        reason: EndReason,
        label: str | None = None,
        running: Collection[str] | None = None,
    ) -> TurnId | None:
        """`running` is the ids of the session's jobs that are still running, if the agent lists them."""
        turns, current = self._activity.sessions.of(key), self._activity.sessions.current(key)
        if not turns:
            return None
        try:
            self._recorder.mark_boundary()
        finally:
            for turn in turns:
                if running is not None:
                    self._keep_listed_jobs(turn, running)
                # An interrupt ends the current turn, and not the jobs of earlier prompts.
                if turn is current or reason != "interrupted":
                    self._turns.handle(turn, reason, label=label if turn is current else None)
        # End the claims now, or the next checkpoint could credit the user's next edit to the agent.
        self._activity.expire_claims(self._ledger.clock())
        self._ledger.flush()
        self._release_holds()
        return current.began.turn if current else None

    def wake(self, sender: Sender, jobs: Collection[str]) -> OpenTurn | None:
        """A notification woke the agent: reopens the turn that started these jobs, or else its latest."""
        turn = self._activity.sessions.current(sender.key) or self._with_job(sender.key, jobs)
        if turn is None and sender.turn is None and sender.label is None:
            with self._recorder.view.reading() as timeline:
                latest = next(timeline.history.turns(kinds=["agent"], session=sender.key), None)
            sender = sender._replace(turn=latest.id if latest else None)
        self._recorder.mark_boundary()
        if turn := turn or self._known_turn(sender):
            self._take_up(turn, sender)
        self._ledger.flush()
        return turn

    def turn_for(self, sender: Sender) -> OpenTurn:
        """The turn of a call, opened if need be."""
        current = self._activity.sessions.current(sender.key)
        if current and sender.process not in (None, current.process):
            # The session was taken up by a new process. The old one's calls will never report.
            if current.process and not is_alive(current.process):
                self._turns.handle(current, "gone")
            current.process = sender.process
        current = self._activity.sessions.current(sender.key)
        turn = self._with_job(sender.key, [sender.subagent])
        if turn and turn is not current:
            sender = sender._replace(in_background=True)
        if not (turn or (sender.in_background and sender.label is not None)):
            turn = current
        if turn := turn or self._known_turn(sender):
            self._take_up(turn, sender)
        elif sender.label is None:
            turn = self._open_turn(sender, "work", "")
        else:
            turn = self._open_turn(
                sender, "job-work" if sender.in_background else "begin", sender.label, continued=True
            )
        if sender.subagent:
            self.begin_job(turn, Job(sender.subagent))
        return turn

    def begin_job(self, turn: OpenTurn, job: Job) -> None:
        known = turn.jobs.get(job.id)
        if known is None or (job.is_reported and not known.is_reported):
            turn.jobs[job.id] = job
            call = job.call.seq if job.call else None
            self._ledger.add(
                JobBegan(
                    turn=turn.began.turn, job=job.id, call=call, reported=job.is_reported, process=job.process
                )
            )

    def end_jobs(self, key: SessionKey, jobs: Collection[str]) -> None:
        if self._with_job(key, jobs) is None:
            return
        turns = self._activity.sessions.of(key)
        calls = [job.call for turn in turns for name, job in turn.jobs.items() if name in jobs and job.call]
        try:
            for call in calls or (None,):
                self._recorder.checkpoint(Boundary.CALL, of=call)
        finally:
            for turn in self._activity.sessions.of(key):
                for job in turn.jobs.keys() & jobs:
                    self._end_job(turn, job)
                self.end_if_over(turn)
        self._ledger.flush()

    def end_if_over(self, turn: OpenTurn) -> None:
        """Ends a turn whose last job is over, or that has gone quiet. Call it straight after a checkpoint."""
        if turn.state == State.BACKGROUND and not turn.jobs:
            self._turns.handle(turn, "done")
        elif self._has_gone_quiet(turn):
            self._turns.handle(turn, "quiet")

    def end_abandoned(self) -> None:
        for turn in self._activity.session_turns:
            self.end_jobs(
                turn.key, [job.id for job in turn.jobs.values() if job.process and not is_alive(job.process)]
            )
            if reason := self.why_abandoned(turn):
                try:
                    self._recorder.mark_boundary()
                finally:
                    self._turns.handle(turn, reason)
                    turn.last_active = self._ledger.clock()
            elif self._has_gone_quiet(turn):
                self._recorder.checkpoint(Boundary.CALL)
                self._turns.handle(turn, "quiet")
        self._release_holds()

    def why_abandoned(self, turn: OpenTurn) -> EndReason | None:
        if turn.process and not is_alive(turn.process):
            return "gone"
        idle_s = self._ledger.clock() - turn.last_active
        return "idle" if idle_s > self._recorder.settings().idle_turn_minutes * 60 else None

    def take_over_from_runs(self, sender: Sender) -> None:
        """A run that started this agent gives up its claims, since the agent's hooks are more exact."""
        for run in self._runs.above(sender.ancestor_pids):
            if not run.sessions:
                self._recorder.checkpoint(Boundary.CALL)
            run.sessions.add(sender.key)

    def _release_holds(self) -> None:
        if not (self._activity.session_turns or self._activity.calls_at_work()):
            self._ledger.flush()
            self._recorder.release_holds()
            self._recorder.holds.release()

    def _keep_listed_jobs(self, turn: OpenTurn, running: Collection[str]) -> None:
        for job in list(turn.jobs.values()):
            if job.id in running:
                self.begin_job(turn, Job(job.id, job.call, is_reported=True))
            # An agent does not list what a command started with `&`, so such a job stays.
            elif job.is_reported or job.call is None:
                self._end_job(turn, job.id)

    def _end_job(self, turn: OpenTurn, job: str) -> None:
        for call in [call for call in turn.calls.values() if call.subagent == job]:
            self._turns.end_call(turn, call, "lost")
        del turn.jobs[job]
        self._ledger.add(JobEnded(turn=turn.began.turn, job=job))

    def _with_job(self, key: SessionKey, jobs: Collection[str]) -> OpenTurn | None:
        return next((turn for turn in self._activity.sessions.of(key) if turn.jobs.keys() & jobs), None)

    def _known_turn(self, sender: Sender) -> OpenTurn | None:
        """The turn that the sender names, open or ended, unless an undo has dealt with it."""
        for turn in self._activity.sessions.of(sender.key):
            if turn.began.turn == sender.turn:
                return turn
        if sender.turn is None:
            return None
        self._ledger.flush()
        with self._recorder.view.reading() as timeline:
            try:
                past = timeline.history.turn(sender.turn)
            except TurnbackError:
                return None  # It has expired.
            if past.session_key != sender.key or timeline.history.was_taken_back(past.number):
                return None
        return OpenTurn(past.seq, past.began, self._ledger.clock(), State.ENDED, sender.process)

    def _take_up(self, turn: OpenTurn, sender: Sender) -> None:
        if turn.state == State.BACKGROUND and turn.background_calls and not sender.in_background:
            # Its background commands regain their claims, so record what came before.
            self._recorder.checkpoint(Boundary.CALL)
        if turn.state == State.ENDED:
            self._activity.session_turns.append(turn)
        self._turns.handle(turn, "job-work" if sender.in_background else "work")
        turn.last_active = self._ledger.clock()

    def _open_turn(self, sender: Sender, event: Event, label: str, *, continued: bool = False) -> OpenTurn:
        redacted, prompt = redact_label(label), redact(label.strip(), PROMPT_LENGTH)
        turn = self._turns.begin(
            "agent",
            event,
            agent=sender.key.agent,
            session=sender.key.session,
            label=redacted.text,
            prompt=prompt.text if prompt.text != redacted.text else "",
            redactions=count_redactions(prompt),
            process=sender.process,
            partly_covered=not self._recorder.capture.has_tree,
            continued=continued,
        )
        self._activity.session_turns.append(turn)
        return turn

    def _has_gone_quiet(self, turn: OpenTurn) -> bool:
        return turn.state == State.GROUPING and not turn.calls and self._recorder.is_quiet(turn)


def _undo_notice(history: History, session: SessionKey) -> str | None:
    """The notice about undos since the session's latest prompt. None if they touched none of its files."""
    since = None
    for turn in history.turns(kinds=["agent"], session=session):
        since = turn.number
        if not (turn.began.by_gap or turn.began.continued):
            break
    if since is None:
        return None
    undos = [turn.number for turn in history.turns(since=since, kinds=["undo"])]
    # The prompt waits for this, so of a large undo only the start is looked at.
    paths = history.paths_shared_with(session, undos, _EXAMINED_FILES)
    own = worth_listing(net_changes(history.changes_to(paths, undos)))
    if not own:
        return None
    # Quoted, so that a file's name cannot pass for a line of the notice.
    lines = [
        f"- {json.dumps(readable(net.path), ensure_ascii=False)}{' (removed)' if net.after is None else ''}"
        for net in own[:_LISTED_FILES]
    ]
    if len(own) > _LISTED_FILES:
        count = "many" if len(paths) == _EXAMINED_FILES else len(own) - _LISTED_FILES
        lines.append(f"- and {count} more")
    return "\n".join(
        [
            "Turnback: since your last prompt, an undo or redo has changed these files of yours:",
            *lines,
            "Read them again before you rely on what they hold.",
        ]
    )
