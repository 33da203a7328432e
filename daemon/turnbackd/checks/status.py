"""How a check stands, given its results and its files."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import asdict

from turnback.protocol.checks import CheckRun, CheckState, CheckStatus
from turnback.protocol.errors import TurnbackError
from turnback.protocol.evidence import VerificationStatus
from turnbackd.checks.manifest import Check
from turnbackd.checks.records import CheckRan
from turnbackd.checks.tables import CheckLog
from turnbackd.settings.model import Verification
from turnbackd.storage.objects import ObjectStore
from turnbackd.storage.records import Logged


class AssessedCheck(NamedTuple):
    check: Check
    state: CheckState
    # The digest of its files now.
    inputs: str
    # The run that decides its state; for a stale check, the latest.
    run: Logged[CheckRan] | None
    stale_reason: str | None = None

    @property
    def is_fresh(self) -> bool:
        """Whether another run could tell nothing new. One that failed and changed its files may yet pass."""
        return bool(self.state in ("passed", "failed") and self.run and self.run.record.inputs == self.inputs)

    @property
    def run_by(self) -> str | None:
        return self.run.record.run_by if self.run else None

    def output(self, store: ObjectStore) -> str:
        if self.run is None or self.run.record.output is None:
            return ""
        with suppress(TurnbackError):
            return store.read(self.run.record.output).decode()
        return "[the output cannot be read; run `turnback fsck`]"

    def status(self, store: ObjectStore, limits: Verification, *, relevant: bool, ran: bool) -> CheckStatus:
        status = CheckStatus(**asdict(self.check.info(limits)), state=self.state, relevant=relevant, ran=ran)
        status.stale_reason = self.stale_reason
        if self.run:
            record = self.run.record
            status.last_run = CheckRun(
                at=self.run.at,
                passed=record.passed,
                exit_code=record.exit_code,
                timed_out=record.exit_code is None,
                duration_ms=record.duration_ms,
                output=self.output(store),
                changed_meanwhile=record.changed_meanwhile,
                run_by=record.run_by,
                tests=record.tests,
                tests_before=record.tests_before,
            )
        return status


def assess(check: Check, inputs: str, scripts: str, log: CheckLog, *, is_trusted: bool) -> AssessedCheck:
    """A check's state, given the digests of its files and scripts.

    No result counts under an untrusted manifest, which may lack a check that fails.
    """

    def counts(ran: CheckRan) -> bool:
        return is_trusted and ran.definition == check.definition and ran.scripts in (None, scripts)

    if not (latest := log.latest(check.id)):
        return AssessedCheck(check, "missing", inputs, None)
    if counts(latest.record) and not latest.record.passed and latest.record.inputs_after == inputs:
        return AssessedCheck(check, "failed", inputs, latest)
    if (run := log.latest_on(check.id, check.definition, inputs)) and counts(run.record):
        if run.record.passed and (path := log.disarming_changed_since(check, run.seq)):
            return AssessedCheck(
                check, "stale", inputs, run, f"{path} had disarmed it, and has changed since"
            )
        return AssessedCheck(check, "passed" if run.record.passed else "failed", inputs, run)
    reason = _why_stale(check, latest.record, scripts, is_trusted=is_trusted)
    return AssessedCheck(check, "stale", inputs, latest, reason)


def _why_stale(check: Check, ran: CheckRan, scripts: str, *, is_trusted: bool) -> str:
    if ran.definition != check.definition:
        return "its command or its list of files has been edited since"
    if ran.scripts not in (None, scripts):
        return "a script that it runs has been edited since"
    if not is_trusted:
        return "the checks are not trusted as they are now"
    if ran.changed_meanwhile:
        return f"{', '.join(ran.changed_meanwhile)} changed while it ran"
    return "its files have changed since"


def worst_state(states: Collection[CheckState]) -> VerificationStatus:
    order: tuple[CheckState, ...] = ("failed", "stale", "missing", "passed")
    return min(states, key=order.index) if states else "absent"
