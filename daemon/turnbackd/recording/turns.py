"""Writes the beginnings and ends of turns and calls into the journal, as `turn_life.py` decides."""

from collections import Counter
from typing import Any

from turnback.protocol.base import TurnId
from turnback.protocol.history import CallOutcome, TurnKind
from turnbackd.git.repository import Head
from turnbackd.history.activity import Activity
from turnbackd.history.open_turns import OpenCall, OpenTurn
from turnbackd.history.records import LABEL_LENGTH, CallEnded, JobEnded, TurnBegan, TurnEnded
from turnbackd.history.turn_ids import turn_id
from turnbackd.history.turn_life import Event, State, advance
from turnbackd.recording.view import WorkspaceView
from turnbackd.storage.ledger import Ledger
from turnbackd.text.secrets import Redacted, redact


class Turns:
    def __init__(self, ledger: Ledger, view: WorkspaceView, activity: Activity) -> None:
        self._ledger = ledger
        self._view = view
        self._activity = activity
        with view.reading() as timeline:
            self.last_number = timeline.history.last_number()
            latest = next(timeline.history.turns(), None)
        self._last_head = latest and (latest.ended or latest.began).head

    @property
    def next_id(self) -> TurnId:
        """The id of the next turn. Whoever journals a turn with it must then add 1 to `last_number`."""
        return turn_id(self.last_number + 1)

    def head(self) -> Head | None:
        self._last_head = self._view.repository.head() if self._view.repository else None
        return self._last_head

    def begin(self, kind: TurnKind, event: Event, **fields: Any) -> OpenTurn:
        earlier, now = self._last_head, self.head()
        # An `outside` turn is noticed only after it began, so git may have moved already.
        head = earlier if kind == "outside" and self._brought_in(earlier, now) else now
        began = TurnBegan(turn=self.next_id, kind=kind, head=head, by_gap=event == "work", **fields)
        turn = OpenTurn(self._ledger.next_seq, began, self._ledger.clock(), State.NEW, began.process)
        self.handle(turn, event)
        self.last_number += 1
        return turn

    def handle(
        self, turn: OpenTurn, event: Event, *, label: str | None = None, exit_code: int | None = None
    ) -> None:
        """The only way in which a turn's state changes. `label` and `exit_code` are recorded if it ends."""
        turn.state, records = advance(turn.state, event, turn.began, turn.unfinished(), turn.lasting(event))
        turn.last_label = label or turn.last_label
        for record in records:
            if isinstance(record, CallEnded):
                del turn.calls[record.call]
            elif isinstance(record, JobEnded):
                del turn.jobs[record.job]
            elif isinstance(record, TurnEnded):
                redacted, record.head = redact_label(turn.last_label), self.head()
                record.label, record.redactions = redacted.text or None, count_redactions(redacted)
                record.brought_in, record.exit_code = (
                    self._brought_in(turn.began.head, record.head),
                    exit_code,
                )
                self._activity.remove(turn)
            self._ledger.add(record)

    def end_call(self, turn: OpenTurn, call: OpenCall, outcome: CallOutcome) -> None:
        del turn.calls[call.id]
        self._ledger.add(CallEnded(turn=turn.began.turn, call=call.id, begin=call.seq, outcome=outcome))

    def _brought_in(self, since: Head | None, until: Head | None) -> str | None:
        repository = self._view.repository
        if not (repository and since and until) or since == until:
            return None
        return repository.brought_in_commits(since, until)


def redact_label(label: str) -> Redacted:
    return redact(label.strip(), LABEL_LENGTH)


def count_redactions(*texts: Redacted) -> dict[str, int]:
    return dict(sum((Counter(text.counts) for text in texts), Counter()))
