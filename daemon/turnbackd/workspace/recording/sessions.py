"""The one event model of all agents: turns and calls that begin and end, and editors that save."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from msgspec import UNSET

from turnback.protocol.base import TurnId
from turnback.protocol.history import CallKind, CallOutcome
from turnbackd.history.activity import TOUCH_UP_S, OpenCall, OpenTurn, SessionKey
from turnbackd.history.attribution import NAMING_KINDS, WINDOW_KINDS
from turnbackd.history.queries import History
from turnbackd.history.records import COMMAND_LENGTH, CallBegan, EndReason, NamedPath, Process
from turnbackd.history.turn_life import State
from turnbackd.text.secrets import redact
from turnbackd.watching.dirty import Boundary
from turnbackd.workspace.recording.command_effects import CommandEffects
from turnbackd.workspace.recording.notices import undo_notice
from turnbackd.workspace.recording.processes import is_alive
from turnbackd.workspace.recording.recorder import Recorder
from turnbackd.workspace.recording.runs import Runs
from turnbackd.workspace.recording.turns import count_redactions, redact_label


class Sender(NamedTuple):
    """The session that an event comes from."""

    key: SessionKey
    # The agent, whose end ends the turn.
    process: Process | None = None
    # The pids that the event's sender descends from.
    lineage: Collection[int] = ()
    # The prompt that it is working on, for a call that finds no turn open.
    label: str | None = None
    # The turn that such a call takes up again.
    resumes: TurnId | None = None


class Sessions:
    def __init__(self, recorder: Recorder, runs: Runs) -> None:
        self._recorder = recorder
        self._ledger = recorder.ledger
        self._runs = runs
        self._activity = recorder.activity

    def begin_turn(self, sender: Sender, label: str | None) -> tuple[TurnId, str | None]:
        """Returns the turn, and what the agent should be told of undos since its last prompt."""
        self._hear(sender)
        self._recorder.mark_boundary()
        self._close(sender.key, "next-prompt")
        with self._ledger.index.reading() as database:
            notice = undo_notice(History(database), sender.key)
        turn = self._open_turn(sender, label or "")
        self._ledger.flush()
        return turn.began.turn, notice

    def end_turn(self, key: SessionKey, reason: EndReason, label: str | None = None) -> TurnId | None:
        if key not in self._activity.sessions:
            return None
        try:
            self._recorder.mark_boundary()
        finally:
            turn = self._close(key, reason, label)
        self._ledger.flush()
        return turn

    def begin_call(
        self,
        sender: Sender,
        call: str,
        tool: str,
        kind: CallKind,
        paths: Sequence[str] = (),
        command: str | None = None,
        deadline: float | None = None,
        effects: CommandEffects | None = None,
    ) -> tuple[OpenTurn, OpenCall]:
        """`paths` are absolute, or relative to the root. After `deadline` the call may be under way."""
        self._hear(sender)
        named = self._recorder.view.locate_on_disk(paths, follow=kind != "delete")
        if _can_write(kind):
            self._recorder.checkpoint(Boundary.CALL, named)
        if kind in NAMING_KINDS:
            self._activity.end_saves(named)
        turn = self._turn_for_call(sender)
        turn.last_active = self._ledger.clock()
        if earlier := turn.calls.get(call):
            if (earlier.kind, earlier.paths, earlier.command) == (kind, frozenset(named), command):
                return turn, earlier
            self._recorder.turns.end_call(turn, earlier, "lost")  # Some models give every call the same id.
        line = redact(command or "", COMMAND_LENGTH)
        began = CallBegan(
            turn=turn.began.turn,
            call=call,
            tool=tool,
            kind=kind,
            paths=self._store_first(named, deadline) if kind in NAMING_KINDS else list(map(NamedPath, named)),
            command=line.text or None,
            manual=list(effects.manual) if effects else [],
            redactions=count_redactions(line),
        )
        writes = frozenset(map(self._recorder.capture.names.relative, effects.writes if effects else ()))
        turn.calls[call] = OpenCall(
            self._ledger.add(began).seq, call, tool, kind, frozenset(named), command, writes
        )
        if _can_write(kind):
            self._ledger.flush()
        return turn, turn.calls[call]

    def end_call(self, key: SessionKey, call_id: str, outcome: CallOutcome) -> int:
        """Returns the number of changes that this saw."""
        turn = self._activity.sessions.get(key)
        call = turn.calls.get(call_id) if turn else None
        must_look = outcome != "denied" and (call is None or _can_write(call.kind))
        try:
            changes = self._recorder.checkpoint(Boundary.CALL) if must_look else 0
        finally:
            if turn and call:
                turn.last_active = self._ledger.clock()
                self._recorder.turns.end_call(turn, call, outcome)
                if call.kind in NAMING_KINDS and outcome == "ok":
                    call.keeps_paths_until = turn.last_active + TOUCH_UP_S
                    turn.ended_calls.append(call)
        if turn and self._is_over(turn):
            self._close(key, "quiet")
        if must_look:
            self._ledger.flush()
        return changes

    @contextmanager
    def keeping_calls_open(self, key: SessionKey | None) -> Iterator[None]:
        """An agent that undoes its own turn is in the middle of a call, which goes on in a new turn."""
        turn = self._activity.sessions.get(key) if key else None
        calls = list(turn.calls.values()) if turn else []
        try:
            yield
        finally:
            if key and turn and key not in self._activity.sessions:
                sender = Sender(key, turn.process, label=None if turn.began.by_gap else turn.began.label)
                for call in calls:
                    self.begin_call(sender, call.id, call.tool, call.kind, sorted(call.paths), call.command)

    def announce_save(self, path: str) -> None:
        """What the file holds so far is not the user's doing; what it holds next is."""
        named = self._recorder.view.locate_on_disk([path], follow=True)
        self._recorder.checkpoint(Boundary.CALL, named)
        for each in named:
            self._activity.announce_save(each, self._ledger.clock())
        self._ledger.flush()

    def end_abandoned(self) -> None:
        for key, turn in list(self._activity.sessions.items()):
            if reason := self._why_abandoned(turn):
                self.end_turn(key, reason)
            elif self._is_over(turn):
                self._recorder.checkpoint(Boundary.CALL)
                self._close(key, "quiet")

    def resume(self, turn: OpenTurn, history: History, number: int) -> bool:
        """Takes up a turn that was open when the daemon went, if its session is still at work."""
        began = turn.began
        calls = [call for call in history.calls(number) if call.outcome is None]
        for seq, _, call, _ in calls:
            turn.calls[call.call] = OpenCall(
                seq,
                call.call,
                call.tool,
                call.kind,
                frozenset(named.path for named in call.paths),
                call.command,
            )
        if began.kind != "agent" or not (began.agent and began.session) or self._why_abandoned(turn):
            return False
        self._activity.sessions[SessionKey(began.agent, began.session)] = turn
        for seq, _, call, _ in calls:
            for named in call.paths:
                if named.held is not UNSET:
                    later = [
                        past.change for past in history.changes_since(seq, [named.path]) if past.change.guest
                    ]
                    self._recorder.guests.resume(named.path, later[-1].after if later else named.held)
        return True

    def _store_first(self, paths: list[str], deadline: float | None) -> list[NamedPath]:
        guests = self._recorder.guests
        held = [guests.hold(path) for path in paths]
        if deadline is None or self._ledger.clock() <= deadline:
            return held
        # The agent has gone ahead, so a guest's copy may be of the new content.
        guests.keep_only(self._activity.claimed_paths())
        return list(map(NamedPath, paths))

    def _hear(self, sender: Sender) -> None:
        for run in self._runs.above(sender.lineage):
            if not run.sessions:
                self._recorder.checkpoint(Boundary.CALL)
            run.sessions.add(sender.key)

    def _turn_for_call(self, sender: Sender) -> OpenTurn:
        turn = self._activity.sessions.get(sender.key)
        if turn and sender.process not in (None, turn.process):
            # The session was taken up by a new process. The old one's calls will never report.
            if turn.process and not is_alive(turn.process):
                self._close(sender.key, "gone")
            turn.process = sender.process
        return (
            self._activity.sessions.get(sender.key)
            or self._reopen_turn(sender)
            or self._open_turn(
                sender,
                sender.label or "",
                by_gap=sender.label is None,
                continued=sender.label is not None,
            )
        )

    def _reopen_turn(self, sender: Sender) -> OpenTurn | None:
        if sender.resumes is None:
            return None
        self._ledger.flush()
        with self._ledger.index.reading() as database:
            history = History(database)
            turn = next(history.turns(kinds=["agent"], session=sender.key), None)
            if not turn or turn.id != sender.resumes or history.was_taken_back(turn.number):
                return None
        reopened = OpenTurn(turn.seq, turn.began, self._ledger.clock(), State.ENDED, sender.process)
        self._recorder.turns.handle(reopened, "work")
        self._activity.sessions[sender.key] = reopened
        return reopened

    def _open_turn(
        self, sender: Sender, label: str, *, by_gap: bool = False, continued: bool = False
    ) -> OpenTurn:
        redacted = redact_label(label)
        turn = self._activity.sessions[sender.key] = self._recorder.turns.begin(
            "agent",
            agent=sender.key.agent,
            session=sender.key.session,
            label=redacted.text,
            redactions=count_redactions(redacted),
            process=sender.process,
            partly_covered=not self._recorder.capture.has_tree,
            by_gap=by_gap,
            continued=continued,
        )
        return turn

    def _close(self, key: SessionKey, reason: EndReason, label: str | None = None) -> TurnId | None:
        if turn := self._activity.sessions.get(key):
            self._recorder.turns.handle(turn, reason, label=label)
        return turn.began.turn if turn else None

    def _is_over(self, turn: OpenTurn) -> bool:
        return turn.state == State.GROUPING and not turn.calls and self._recorder.is_quiet(turn)

    def _why_abandoned(self, turn: OpenTurn) -> EndReason | None:
        if turn.process and not is_alive(turn.process):
            return "gone"
        idle_s = self._ledger.clock() - turn.last_active
        return "idle" if idle_s > self._recorder.settings().idle_turn_minutes * 60 else None


def _can_write(kind: CallKind) -> bool:
    return kind in NAMING_KINDS or kind in WINDOW_KINDS
