"""All that a pack is made from, as plain data. Its texts may still hold secrets, and its lists be long."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from turnback.protocol.base import TurnId
from turnback.protocol.checks import CheckState
from turnback.protocol.content import Content
from turnback.protocol.evidence import (
    AuditVerdict,
    DirectSession,
    FinalStatus,
    Round,
    StopReason,
    VerificationStatus,
    Worktree,
)
from turnback.protocol.judge import Opinion
from turnback.protocol.tasks import Routing, TaskState
from turnbackd.audit.findings import RecordedFinding
from turnbackd.checks.status import AssessedCheck, worst_state

FileStatus = Literal["added", "modified", "deleted", "renamed"]
# Where a secret was met.
Source = Literal["prompts_and_commands", "check_output", "files", "paths", "other_text"]


class FileChange(NamedTuple):
    path: str
    status: FileStatus
    # None for a binary file.
    lines: tuple[int, int] | None
    # SHA-256 of the content. None where there is none, or it is withheld.
    before: str | None
    after: str | None
    is_sensitive: bool = False
    old_path: str | None = None


class CheckOutcome(NamedTuple):
    id: str
    command: str
    state: CheckState
    # When the run that decides it ended.
    at: str | None
    run_by: str | None = None

    @classmethod
    def of(cls, assessed: AssessedCheck, state: CheckState) -> "CheckOutcome":
        check, run = assessed.check, assessed.run
        return cls(check.id, check.command, state, run.at if run else None, assessed.run_by)


class Author(NamedTuple):
    kind: Literal["agent", "command", "user"]
    name: str
    # The workspace that has this turn.
    root: str
    turn: int
    session: str | None = None


class Credit(NamedTuple):
    """Who changed one file. An author is None where Turnback saw nobody."""

    path: str
    # By the line's number, in order.
    added: dict[int, Author | None]
    removed: list[Author | None]
    # The author of a change that has no lines, such as a new mode.
    whole: Author | None

    def authors(self) -> Iterator[Author | None]:
        yield from {*self.added.values(), *self.removed} or {self.whole}


class Conclusion(NamedTuple):
    final_status: FinalStatus
    stop_reason: StopReason
    next_action: str


ACCEPTED = Conclusion("accepted", "success", "Review the change, and merge it.")


class JournalRange(NamedTuple):
    first_seq: int
    # The journal's last record when the lineage was gathered, and the hash of that line.
    head_seq: int
    head_sha256: str | None


@dataclass(kw_only=True)
class Lineage:
    id: str
    goal: str
    created_at: str
    updated_at: str
    final_status: FinalStatus
    stop_reason: StopReason
    next_action: str
    # Oldest first, as are all lists here.
    turns: list[TurnId]
    journal: JournalRange
    root: str = ""
    title: str | None = None
    commit: str | None = None
    # Of a range of commits: where it starts, how many it has, and who made its diff.
    base: str | None = None
    commit_count: int = 0
    credits: list[Credit] = field(default_factory=list)
    content: Content | None = None
    agents: list[str] = field(default_factory=list)
    # From the top of the repository to the workspace.
    prefix: str = ""
    agent: str | None = None
    # How a task's agent was chosen.
    routing: Routing | None = None
    # A task has these three, and anything else has `sessions`.
    task_id: str | None = None
    task_state: TaskState | None = None
    rounds: list[Round] = field(default_factory=list)
    sessions: list[DirectSession] = field(default_factory=list)
    worktree: Worktree = field(default_factory=Worktree)
    files: list[FileChange] = field(default_factory=list)
    # Only the relevant ones.
    checks: list[CheckOutcome] = field(default_factory=list)
    findings: list[RecordedFinding] = field(default_factory=list)
    # The judge's latest on each turn. They do not enter into the verdict.
    opinions: list[Opinion] = field(default_factory=list)
    # Lines of the agents' that were kept in a review, and that wait for one.
    kept_lines: int = 0
    unreviewed_lines: int = 0
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    # What Turnback did not, or could not, see.
    unseen: list[str] = field(default_factory=list)
    # Problems with the manifest and the settings.
    policy_issues: int = 0
    # Its checks ran on other files than those that are there now.
    is_superseded: bool = False
    # By category: secrets that were left out before they could reach this structure.
    redactions: dict[Source, Counter[str]] = field(default_factory=dict)

    @property
    def verdict(self) -> Conclusion:
        return Conclusion(self.final_status, self.stop_reason, self.next_action)

    @verdict.setter
    def verdict(self, verdict: Conclusion) -> None:
        self.final_status, self.stop_reason, self.next_action = verdict

    @property
    def verification(self) -> VerificationStatus:
        return worst_state([check.state for check in self.checks])


def lineage_id(began_at: str, *identity: object) -> str:
    """An id that is the same for the same work, so that a second export replaces the first."""
    digest = hashlib.sha256(ascii(identity).encode()).hexdigest()[:8]
    return f"lineage_{datetime.fromisoformat(began_at):%Y%m%d_%H%M%S}_{digest}"


def is_standing(found: RecordedFinding) -> bool:
    return not found.is_rejected


def audit_verdict(findings: Collection[RecordedFinding]) -> AuditVerdict:
    severities = {
        "medium" if found.harmless else found.finding.severity for found in findings if is_standing(found)
    }
    return "fail" if severities & {"high", "critical"} else "warn" if "medium" in severities else "pass"
