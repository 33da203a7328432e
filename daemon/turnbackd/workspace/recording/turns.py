"""Writes the beginnings and ends of turns and calls into the journal."""

from collections import Counter
from typing import Any

from turnback.protocol.history import CallOutcome, TurnKind
from turnbackd.git.repository import Head
from turnbackd.history.activity import OpenCall, OpenTurn
from turnbackd.history.queries import History
from turnbackd.history.records import LABEL_LENGTH, CallEnded, EndReason, TurnBegan, TurnEnded
from turnbackd.history.turn_ids import turn_id
from turnbackd.storage.ledger import Ledger
from turnbackd.text.secrets import Redacted, redact
from turnbackd.watching.coverage import Coverage


class Turns:
    def __init__(self, ledger: Ledger, coverage: Coverage, history: History) -> None:
        self._ledger = ledger
        self._coverage = coverage
        self.last_number = history.last_number()
        latest = next(history.turns(), None)
        self._last_head = latest and (latest.ended or latest.began).head

    def head(self) -> Head | None:
        repository = self._coverage.repository
        self._last_head = repository.head() if repository else None
        return self._last_head

    def next_record(self, kind: TurnKind, **fields: Any) -> TurnBegan:
        """The next turn's first record. Whoever journals it raises `last_number`."""
        earlier, now = self._last_head, self.head()
        # An `outside` turn is noticed only after it began, so git may have moved already.
        head = earlier if kind == "outside" and self._brought_in(earlier, now) else now
        return TurnBegan(turn=turn_id(self.last_number + 1), kind=kind, head=head, **fields)

    def begin(self, kind: TurnKind, **fields: Any) -> OpenTurn:
        seq, _, began = self._ledger.add(self.next_record(kind, **fields))
        self.last_number += 1
        return OpenTurn(seq, began, self._ledger.clock(), began.process)

    def end(
        self, turn: OpenTurn, reason: EndReason, *, label: str | None = None, exit_code: int | None = None
    ) -> None:
        for call in list(turn.calls.values()):
            self.end_call(turn, call, "interrupted" if reason in ("interrupted", "undone") else "lost")
        head = self.head()
        redacted = redact_label(label or "")
        ended = TurnEnded(
            turn=turn.began.turn,
            reason=reason,
            label=redacted.text or None,
            head=head,
            brought_in=self._brought_in(turn.began.head, head),
            exit_code=exit_code,
            redactions=count_redactions(redacted),
        )
        self._ledger.add(ended)

    def end_call(self, turn: OpenTurn, call: OpenCall, outcome: CallOutcome) -> None:
        del turn.calls[call.id]
        self._ledger.add(CallEnded(turn=turn.began.turn, call=call.id, begin=call.seq, outcome=outcome))

    def _brought_in(self, since: Head | None, until: Head | None) -> str | None:
        repository = self._coverage.repository
        if not (repository and since and until) or since == until:
            return None
        return repository.brought_in_commits(since, until)


def redact_label(label: str) -> Redacted:
    return redact(label.strip(), LABEL_LENGTH)


def count_redactions(*texts: Redacted) -> dict[str, int]:
    return dict(sum((Counter(text.counts) for text in texts), Counter()))
