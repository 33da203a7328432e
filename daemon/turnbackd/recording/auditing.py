"""A workspace's audit: the rules that are in force, and the scans of changes. For any thread."""

import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.changes import git_controls
from turnbackd.audit.changes.turn_changes import Examined
from turnbackd.audit.edits import Edit
from turnbackd.audit.finding_writer import FindingWriter
from turnbackd.audit.findings import FindingTurn, RecordedFinding, digest, make_finding
from turnbackd.audit.formats import log_lines
from turnbackd.audit.policy import Policy
from turnbackd.audit.queries import Findings
from turnbackd.audit.records import Finding, TurnScanned
from turnbackd.audit.scan import TurnScan
from turnbackd.git_state.pieces import WHOLE
from turnbackd.git_state.records import GitChange
from turnbackd.history.git_net import git_nets
from turnbackd.history.queries import History, PastGitChange
from turnbackd.history.records import CallEnded, TurnEnded
from turnbackd.history.tables import Standing
from turnbackd.paths import AbsolutePath
from turnbackd.recording.shared import Shared
from turnbackd.settings.source import SettingsSource
from turnbackd.shell.places import Places
from turnbackd.storage import codec
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.coverage import Coverage
from turnbackd.watching.records import Change

# Runs a job on the workspace's worker, and waits for it.
OnWorker = Callable[[Callable[[FindingWriter], object]], object]


_SMALL_TURN_FILES = 200
log = logging.getLogger(__name__)


class AuditLog:
    """The optional `audit.log_path`, which gets a line for each call or path with findings.

    A relative path starts at `base`: a log inside the workspace would be a change to it.
    """

    def __init__(self, base: Path, home: Path) -> None:
        self._base = base
        self._home = home
        # Why the last write failed. A write that succeeds clears it.
        self.error: TurnbackError | None = None

    def append(self, setting: str, lines: Sequence[dict[str, Any]]) -> None:
        path = self._home / setting[2:] if setting.startswith("~/") else self._base / setting
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # One write, so that workspaces which share the file do not mix their lines.
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600)
            with open(descriptor, "ab") as file:
                file.write(b"".join(codec.encode(line) + b"\n" for line in lines))
            self.error = None
        except (OSError, ValueError) as error:
            hint = "correct `audit.log_path`; `turnback audit --format jsonl` gives the lines that it missed"
            self.error = TurnbackError(ErrorKind.IO_ERROR, f"cannot write the audit log: {error}", hint)
            log.warning("%s", self.error)


@dataclass
class _OpenScan:
    """How far an open turn has been scanned, and the results for its files under this policy."""

    policy: Policy
    through: int = 0
    # The `seq` up to which it was last scanned as a whole. Only such a scan compares files with each other,
    # or withdraws a finding.
    whole_through: int = 0
    known: dict[Edit, Examined] = field(default_factory=dict)


class Auditing:
    def __init__(
        self, root: AbsolutePath, ledger: Ledger, coverage: Coverage, settings: SettingsSource, shared: Shared
    ) -> None:
        self.log = AuditLog(shared.locations.config_file.parent, shared.home)
        # Set when a scan may have something to do.
        self.is_due = threading.Event()
        self.is_due.set()
        self._index, self._store = ledger.index, ledger.store
        self._coverage = coverage
        self._settings = settings
        self.places = Places(root, os.path.realpath(shared.home))
        self._policy = Policy(settings.current.audit, self.places)
        self._scanning = threading.Lock()
        self._open_scans: dict[int, _OpenScan] = {}
        # Changes to git's hooks and configuration that no turn owns, so that no turn's scan will see them.
        self._unowned: deque[PastGitChange] = deque()
        self._unlogged: list[RecordedFinding] = []
        self._logging = threading.Lock()
        with self._index.reading() as database:
            self._last_finding = Findings(database).highest_number()
        ledger.listeners.append(self._on_records)

    def policy(self) -> Policy:
        self._settings.refresh()
        policy, audit = self._policy, self._settings.current.audit
        if policy.settings != audit:
            policy = self._policy = Policy(audit, policy.places)
        return policy

    def scan(
        self, on_worker: OnWorker, pause: Callable[[], None] = lambda: None, *, whole: bool = True
    ) -> None:
        """Applies the rules to the unscanned turns. It must not run on the worker.

        `pause` may raise to stop it. If `whole` is False, only the new changes of a large open turn need be
        looked at.
        """
        with self._scanning:
            policy = self.policy()
            with self._index.reading() as database:
                unscanned = Findings(database).unscanned()
            self._scan_unowned(policy, on_worker)
            for number, through in unscanned:
                self._scan_turn(number, through, policy, on_worker, pause, whole=whole)
            self.write_log()

    def write_log(self, *, even_of_open_calls: bool = False) -> None:
        """Writes findings to the audit log. Each waits for its call's end, to say whether the call failed."""
        setting = self._policy.settings.log_path
        with self._logging:
            if not self._unlogged:
                return
            with self._index.reading() as database:
                known = Findings(database)
                waits = [not even_of_open_calls and known.failed(found) is None for found in self._unlogged]
                ready = [found for found, wait in zip(self._unlogged, waits, strict=True) if not wait]
                lines = log_lines(ready, known.failed)
            self._unlogged = [found for found, wait in zip(self._unlogged, waits, strict=True) if wait]
        if setting and lines:
            self.log.append(setting, lines)

    def _on_records(self, records: Sequence[Logged[Record]]) -> None:
        for _, at, record in records:
            # A finding that is only revised keeps its number.
            if isinstance(record, Finding) and int(record.id[1:]) > self._last_finding:
                self._last_finding = int(record.id[1:])
                if self._policy.settings.log_path:
                    with self._logging:
                        self._unlogged.append(RecordedFinding(record, at))
        for seq, _, record in records:
            if isinstance(record, GitChange) and (
                git_controls.is_control(record.name) or record.name == WHOLE
            ):
                self._unowned += [] if record.open else [PastGitChange(seq, record, Standing.LIVE, ())]
                self.is_due.set()
        if any(isinstance(logged.record, Change | CallEnded | TurnEnded | Finding) for logged in records):
            self.is_due.set()

    def _scan_turn(
        self,
        number: int,
        through: int,
        policy: Policy,
        on_worker: OnWorker,
        pause: Callable[[], None],
        *,
        whole: bool,
    ) -> None:
        so_far = self._open_scans.get(number)
        so_far = so_far if so_far and so_far.policy is policy else _OpenScan(policy)
        if (so_far.whole_through if whole else so_far.through) >= through:
            return
        with self._index.reading() as database:
            history = History(database)
            turn = history.turn(number)
            # A large open turn is scanned as a whole only each time that it doubles, to keep the cost linear.
            has_doubled = through - turn.seq >= 2 * (so_far.whole_through - turn.seq)
            whole = whole or bool(turn.ended) or has_doubled or len(so_far.known) < _SMALL_TURN_FILES
            is_move = turn.ended and turn.ended.reason == "moved"
            if not policy.settings.enabled or turn.kind == "undo" or is_move:
                changes = []
            elif whole:
                changes = history.changes_of([number])
            else:
                paths = history.paths_changed_by(number, after=so_far.through)
                changes = history.changes_to(paths, [number])
            git_changes = history.git_changes_of([number]) if whole and not is_move else []
            had_findings = any(found.finding.scanned for found in Findings(database).of_turns([number]))
        findings = TurnScan(
            turn, changes, git_changes, self._store, self._coverage.repository, policy, pause
        ).findings(so_far.known)
        done = [TurnScanned(turn=turn.id, through=through)] if turn.ended else []
        if whole and (findings or (had_findings and policy.settings.enabled)):
            on_worker(lambda writer: writer.settle_scan(number, findings, done))
        elif findings or done:
            on_worker(lambda writer: writer.add(findings, done))
        so_far.through, so_far.whole_through = through, through if whole else so_far.whole_through
        self._open_scans[number] = so_far
        if done:
            del self._open_scans[number]

    def _scan_unowned(self, policy: Policy, on_worker: OnWorker) -> None:
        changes = [self._unowned.popleft() for _ in range(len(self._unowned))]
        hits = filter(policy.wants, git_controls.check(git_nets(changes), self._store.read))
        if findings := [
            make_finding(hit, digest(hit.path, changes[0].seq), FindingTurn(None)) for hit in hits
        ]:
            on_worker(lambda writer: writer.add(findings, []))
