"""Writes findings and decisions into the journal. Only a workspace's worker may use it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from turnback.protocol.audit import DecideParams
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.findings import RecordedFinding, clean
from turnbackd.audit.queries import Filter, Findings
from turnbackd.audit.records import Decided, Finding, FindingWithdrawn, Reopened
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Record

_REASON_LENGTH = 2000


class FindingWriter:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        # Counts the findings that are not in the index yet, too.
        self._last_number = 0

    def add(self, findings: Sequence[Finding], also: Sequence[Record] = ()) -> list[RecordedFinding]:
        """Gives each finding an id. One whose key is already recorded is left as it is."""
        with self._current() as known:
            earlier = [known.with_key(finding.key) for finding in findings]
        found = [
            match[0] if match and not match[1] else self._write(finding, match[0] if match else None)
            for finding, match in zip(findings, earlier, strict=True)
        ]
        self._finish(also)
        return found

    def settle_scan(self, turn: int, findings: Sequence[Finding], also: Sequence[Record] = ()) -> None:
        """Records a scan's findings for the turn, and withdraws those of earlier scans that it lacks."""
        self.settle(
            findings, lambda known: (each for each in known.of_turns([turn]) if each.finding.scanned), also
        )

    def settle(
        self,
        findings: Sequence[Finding],
        replaced: Callable[[Findings], Iterable[RecordedFinding]],
        also: Sequence[Record] = (),
    ) -> None:
        """Records `findings`, and withdraws each of the `replaced` ones that is not among them."""
        keys = {finding.key for finding in findings}
        with self._current() as known:
            earlier = [known.with_key(finding.key) for finding in findings]
            stale = [found.finding for found in replaced(known)]
        for finding, match in zip(findings, earlier, strict=True):
            if match is None or match[1] or match[0].finding.fingerprint != finding.fingerprint:
                # A finding about a file keeps naming the call that wrote the file.
                found_in = match[0].finding.found_in if match else None
                self._write(replace(finding, found_in=found_in), match[0] if match else None)
        self._finish([*(FindingWithdrawn(id=old.id) for old in stale if old.key not in keys), *also])

    def decide(self, params: DecideParams) -> list[RecordedFinding]:
        """Records the decision for all the named findings, or raises and records none."""
        expected_revision, decision = params.expected_revision, params.decision
        with self._current() as known:
            if expected_revision not in (None, revision := known.revision()):
                raise TurnbackError(
                    ErrorKind.STALE,
                    f"the findings have changed since revision {expected_revision}; nothing was decided",
                    "look at them again with `turnback audit`",
                    revision=revision,
                )
            chosen = list({found.finding.id: found for found in map(known.named, params.ids)}.values())
            if params.seen_revision is not None:
                changed = {found.finding.id for found in known.matching(Filter(since=params.seen_revision))}
                if stale := sorted(changed & {found.finding.id for found in chosen}):
                    message = f"{stale[0]} has changed since you saw it; nothing was decided"
                    raise TurnbackError(ErrorKind.STALE, message, "look at it again, and then decide")
        if decision == "reopen":
            self._ledger.commit([Reopened(finding=found.finding.id) for found in chosen])
            return [found._replace(decided=None) for found in chosen]
        reason = clean(params.reason.strip(), _REASON_LENGTH)
        records = [
            Decided(
                finding=finding.id,
                fingerprint=finding.fingerprint,
                decision=decision,
                reason=reason or (earlier.reason if earlier else ""),
            )
            for finding, _, earlier, _ in chosen
        ]
        self._ledger.commit(records)
        return [found._replace(decided=record) for found, record in zip(chosen, records, strict=True)]

    def revision(self) -> int:
        with self._current() as known:
            return known.revision()

    @contextmanager
    def _current(self) -> Iterator[Findings]:
        self._ledger.flush()
        self._ledger.index.catch_up()
        with self._ledger.index.reading() as database:
            yield Findings(database)

    def _write(self, finding: Finding, earlier: RecordedFinding | None) -> RecordedFinding:
        logged = self._ledger.add(replace(finding, id=earlier.finding.id if earlier else self._next_id()))
        return RecordedFinding(logged.record, logged.at)

    def _next_id(self) -> str:
        with self._ledger.index.reading() as database:
            self._last_number = max(self._last_number, Findings(database).highest_number()) + 1
        return f"F{self._last_number}"

    def _finish(self, records: Sequence[Record]) -> None:
        for record in records:
            self._ledger.add(record)
        self._ledger.flush()
