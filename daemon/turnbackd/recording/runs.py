"""Commands wrapped by `turnback run`, a task or a check. Each owns whatever changes while it runs."""

import secrets
from collections.abc import Collection, Sequence

from turnback.protocol.base import TurnId
from turnback.protocol.history import TurnKind
from turnbackd.history.open_turns import OpenTurn, Run
from turnbackd.history.queries import History
from turnbackd.history.records import COMMAND_LENGTH, EndReason, Process
from turnbackd.recording.holding.hold import Hold
from turnbackd.recording.processes import is_alive
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.turns import count_redactions, redact_label
from turnbackd.shell.targets import Targets
from turnbackd.storage.entries import object_names
from turnbackd.storage.objects import ObjectWriter
from turnbackd.text.secrets import redact_arguments
from turnbackd.watching.tree import entry_of


class Runs:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._runs = recorder.activity.runs

    def begin(
        self,
        command: Sequence[str],
        label: str | None = None,
        *,
        kind: TurnKind = "run",
        split: bool = False,
        process: Process | None = None,
        ancestor_pids: Collection[int] = (),
        agent: str | None = None,
        session: str | None = None,
    ) -> Run:
        """The run ends when `process`, its wrapper, does. `ancestor_pids` are the wrapper's."""
        self._recorder.mark_boundary()
        self._recorder.capture.require_online()
        line = redact_arguments(command, COMMAND_LENGTH)
        named = redact_label(label or "")
        run = Run(
            id=secrets.token_hex(8),
            kind=kind,
            label=named.text or redact_label(line.text).text,
            command=line.text,
            redactions=count_redactions(named, line),
            process=process,
            split=split,
            agent=agent,
            session=session,
            outer_runs=frozenset(outer.id for outer in self.above(ancestor_pids)),
            outer_calls=self._recorder.activity.calls_above(ancestor_pids),
        )
        # Flush before the run is registered, so that a failure here leaves no run open.
        self._recorder.ledger.flush()
        self._runs[run.id] = run
        if not split:
            self._recorder.turn_of(run)
        try:
            self._recorder.ledger.flush()
        except BaseException:
            self._drop(run, "gone")
            raise
        return run

    def save_targets(self, run: Run, targets: Targets) -> None:
        """Saves the command's targets, as for an agent's call. Call it straight after `begin`."""
        if run.turn and not run.split:
            holds, hold = self._recorder.holds, Hold()
            holds.large.prepare()
            holds.add_targets(hold, targets, None, may_link=False)
            hold.reservation = ObjectWriter(self._recorder.ledger.store)
            hold.reservation.reserve([*hold.kept_names(), *object_names(*map(entry_of, hold.known.values()))])
            holds.keep(run.turn.seq, hold)

    def end(self, run_id: str, reason: EndReason = "done", exit_code: int | None = None) -> list[TurnId]:
        """Returns the run's turns, or none if it has ended already."""
        run = self._runs.get(run_id)
        if run is None:
            return []
        try:
            self._recorder.mark_boundary()
        finally:
            self._drop(run, reason, exit_code)
        self._recorder.ledger.flush()
        self._recorder.release_holds()
        return run.turns

    def above(self, ancestor_pids: Collection[int]) -> list[Run]:
        return [run for run in self._runs.values() if run.process and run.process.pid in ancestor_pids]

    def end_dead(self) -> None:
        for run in list(self._runs.values()):
            if run.process and not is_alive(run.process):
                self.end(run.id, "gone")

    def resume(self, turn: OpenTurn, history: History) -> bool:
        """Reopens a turn that was open when the daemon stopped. False if its wrapper has ended."""
        began = turn.began
        if not (began.run and began.kind == "run" and began.process and is_alive(began.process)):
            return False
        run = Run(
            began.run, began.kind, began.label, began.command, began.redactions, began.process, began.by_gap
        )
        run.turn, run.turns = turn, [began.turn]
        self._runs[run.id] = run
        self._recorder.holds.resume(turn.seq, None, history)
        return True

    def _drop(self, run: Run, reason: EndReason, exit_code: int | None = None) -> None:
        del self._runs[run.id]
        if run.turn:
            self._recorder.turns.handle(run.turn, reason, exit_code=exit_code)
        self._recorder.observations.finish_ended()
        if not self._recorder.activity.open_turns():
            self._recorder.holds.release()
