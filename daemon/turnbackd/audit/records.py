"""The audit's journal records."""

from msgspec import Struct

from turnback.protocol.audit import Action, Decision, Severity
from turnback.protocol.base import TurnId
from turnback.protocol.history import CallKind
from turnbackd.storage.records import Record, record_type


class FoundIn(Struct, frozen=True, omit_defaults=True):
    """The call or wrapped command of a finding. It is a copy, since the finding may outlast that record."""

    # The `seq` of its `call.begin` or `turn.begin`.
    begin: int
    call: str
    tool: str
    kind: CallKind
    command: str | None = None


@record_type("finding", announced=True)
class Finding(Record, kw_only=True):
    """A later record with the same `id` replaces an earlier one."""

    # "F" and a number that is never used twice.
    id: str
    # What it is about: a rule and a path in a turn, or one hit in a call.
    key: str
    fingerprint: str
    rule: str
    severity: Severity
    message: str
    advice: str
    action: Action
    turn: TurnId | None
    path: str | None = None
    line: int | None = None
    agent: str | None = None
    session: str | None = None
    found_in: FoundIn | None = None
    # True if a scan of the turn's changes made it. A later scan withdraws it if it no longer holds.
    scanned: bool = False
    # Its path was deleted.
    deleted: bool = False
    # All that its command may have destroyed is among the changes of its call.
    is_loss_recorded: bool = False

    def subject(self) -> str:
        return self.id


@record_type("finding.withdrawn", announced=True)
class FindingWithdrawn(Record, kw_only=True):
    """The finding no longer holds, because later work in its turn corrected it."""

    id: str

    def subject(self) -> str:
        return self.id


@record_type("decision", announced=True)
class Decided(Record, kw_only=True):
    finding: str
    # The decision holds for as long as the finding has this fingerprint.
    fingerprint: str
    decision: Decision
    reason: str = ""

    def subject(self) -> str:
        return self.finding


@record_type("decision.reopen", announced=True)
class Reopened(Record, kw_only=True):
    """The user has taken their decision on a finding back."""

    finding: str

    def subject(self) -> str:
        return self.finding


@record_type("audit.scanned")
class TurnScanned(Record, kw_only=True):
    """A turn has ended, and the rules have seen its records up to `through`."""

    turn: TurnId
    through: int


@record_type("audit.git")
class GitControlsSeen(Record, kw_only=True):
    """Only version 0.1.0 wrote this, once it had audited git's hooks and configuration."""
