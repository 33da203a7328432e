"""A workspace's checks: what the user has trusted, and how each check stands."""

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import readable
from turnbackd.checks.counting import CheckOutput
from turnbackd.checks.freshness import InputDigests, InputFiles
from turnbackd.checks.manifest import Check
from turnbackd.checks.observed import checks_run_by
from turnbackd.checks.records import CheckRan, Trusted
from turnbackd.checks.runner import CommandResult
from turnbackd.checks.script_trust import pinned
from turnbackd.checks.scripts import digest_of_scripts
from turnbackd.checks.status import AssessedCheck, assess
from turnbackd.checks.tables import CheckLog
from turnbackd.checks.trust import ManifestTrust
from turnbackd.history.open_turns import SessionKey
from turnbackd.history.queries import History
from turnbackd.paths import WorkspacePath
from turnbackd.recording.recorder import Recorder
from turnbackd.text.secrets import redact
from turnbackd.watching.dirty import Boundary

_NAMED_CHANGES = 5
# A limit, because some calls never report their end.
_MAX_AGENT_RUNS = 100
# Stands in for the inputs' digest when files changed and changed back during a run. It matches no digest.
_NO_INPUTS = ""


class Survey(NamedTuple):
    manifest: ManifestTrust
    checks: list[AssessedCheck]
    # The `seq` of the journal's last record when the survey was made.
    seq: int

    def relevant_to(self, paths: Collection[str]) -> list[AssessedCheck]:
        return [each for each in self.checks if any(map(each.check.globs.match, paths))]


class Start(NamedTuple):
    """The digests of a check's files and scripts, and the journal's position, just before it runs."""

    inputs: str
    scripts: str
    seq: int


class _AgentRun(NamedTuple):
    """An agent's shell call that runs the command of one or more checks."""

    starts: list[tuple[Check, Start]]
    began: float


class CheckResults:
    def __init__(self, recorder: Recorder) -> None:
        self.inputs = InputDigests(recorder.capture)
        self._recorder = recorder
        self._ledger = recorder.ledger
        self._agent_runs: dict[tuple[SessionKey, str], _AgentRun] = {}
        self._ledger.listeners.append(self.inputs.on_records)

    def trust(self, trusted: Trusted) -> None:
        self._ledger.commit([trusted])
        self._recorder.view.trusted = trusted
        self._recorder.view.settings.trust(trusted.settings)

    def trust_scripts(self) -> None:
        """Extends the trust in the manifest to the scripts that it leads to now."""
        view = self._recorder.view
        self.trust(replace(view.trusted, scripts=pinned(view.manifest().scripts, view.root)))

    def carry_trust_over(self) -> None:
        """Trust that was given before it covered scripts covers those that are first seen afterwards."""
        view = self._recorder.view
        if view.trusted.manifest and view.trusted.scripts is None and view.manifest().state == "trusted":
            self.trust_scripts()

    def survey(self) -> Survey:
        """How each check stands with the files as they are now. Raises if they cannot be read."""
        self.carry_trust_over()
        manifest = self._recorder.view.manifest()
        digests = self._digests(manifest.checks)
        with self._ledger.index.reading() as database:
            log, is_trusted = CheckLog(database), manifest.state == "trusted"
            checks = [
                assess(check, inputs, digest_of_scripts(check, manifest.scripts), log, is_trusted=is_trusted)
                for check, inputs in zip(manifest.checks, digests, strict=True)
            ]
        return Survey(manifest, checks, self._ledger.journal.head.seq)

    def input_files(self, committed: Collection[str] = ()) -> InputFiles:
        """The files that checks can depend on, as they are now."""
        self._digests(())
        return self.inputs.files(committed)

    def is_relevant(self, assessed: AssessedCheck) -> bool:
        """Whether a check matters when no turn is given: it has run before, or its files have changed."""
        check = assessed.check
        return bool(assessed.run or not check.files or self._changed_since(0, check, 1))

    def start(self, check: Check) -> Start:
        inputs, scripts = self._digests([check])[0], self._recorder.view.manifest().scripts
        return Start(inputs, digest_of_scripts(check, scripts), self._ledger.journal.head.seq)

    def call_began(self, key: SessionKey, call: str, command: str, workdir: str) -> None:
        """Notes what the files are, if an agent is about to run the command of a trusted check."""
        view = self._recorder.view
        self._agent_runs.pop((key, call), None)
        if not ((view.origin or view).trusted.manifest and self._recorder.capture.has_tree):
            return
        manifest = view.manifest()
        trusted = manifest.checks if manifest.state == "trusted" else ()
        if checks := checks_run_by(command, workdir, view.root, trusted):
            starts = [(check, self.start(check)) for check in checks]
            self._agent_runs[key, call] = _AgentRun(starts, self._ledger.clock())
        if len(self._agent_runs) > _MAX_AGENT_RUNS:
            del self._agent_runs[next(iter(self._agent_runs))]

    def call_ended(self, key: SessionKey, call: str, exit_code: int | None, printed: str) -> None:
        """Records the result, unless the exit code is unknown, or a chain of several checks failed."""
        run = self._agent_runs.pop((key, call), None)
        if run is None or exit_code is None:
            return
        if exit_code and len({check.command for check, _ in run.starts}) > 1:
            return
        ending = CommandResult(exit_code, False, max(0, round((self._ledger.clock() - run.began) * 1000)))
        for check, start in run.starts:
            output = CheckOutput(self._recorder.settings().verification.max_output_chars)
            output.feed(printed.encode(errors="replace"))
            self.record(check, start, ending, output, run_by=key.agent)

    def record(
        self,
        check: Check,
        start: Start,
        ending: CommandResult,
        output: CheckOutput,
        run_by: str | None = None,
    ) -> None:
        text = output.finish()
        [inputs_after], tests = self._digests([check]), output.tests
        with self._ledger.index.reading() as database:
            tests_before = CheckLog(database).latest_count(check, except_on=start.inputs)
        if inputs_after != start.inputs:
            changed, holds = self._changed_since(start.seq, check, _NAMED_CHANGES), True
        else:
            changed = self._put_back_since(start.seq, check)
            holds = not changed or self._puts_back_itself(check)
        ran = CheckRan(
            id=check.id,
            definition=check.definition,
            inputs=start.inputs if holds else _NO_INPUTS,
            passed=ending.exit_code == 0 and tests != 0,
            exit_code=ending.exit_code,
            duration_ms=ending.duration_ms,
            output=self._ledger.objects.put(text.encode()) if text else None,
            redactions=dict(output.redactions),
            changed_meanwhile=[redact(readable(path)).text for path in changed],
            run_by=run_by,
            scripts=start.scripts,
            inputs_after=inputs_after if changed else None,
            tests=tests,
            tests_before=tests_before if tests is not None and tests < (tests_before or 0) else None,
        )
        self._ledger.commit([ran])

    def _digests(self, checks: Sequence[Check]) -> list[str]:
        # Only a turn boundary also captures a file that is being written without pause.
        self._recorder.checkpoint(Boundary.TURN)
        self._ledger.flush()
        self._ledger.index.catch_up()
        self._recorder.capture.require_online()
        return self.inputs.digests(checks)

    def _put_back_since(self, seq: int, check: Check) -> list[WorkspacePath]:
        """The check's files that changed and changed back. Those that came and went are its scratch files."""
        tree = self._recorder.capture.tree
        return [path for path in self._changed_since(seq, check) if tree.entry(path)][:_NAMED_CHANGES]

    def _puts_back_itself(self, check: Check) -> bool:
        """Whether its last run rewrote its inputs too. One that always does could otherwise never pass."""
        with self._ledger.index.reading() as database:
            last = CheckLog(database).latest(check.id)
        return bool(last and last.record.changed_meanwhile)

    def _changed_since(self, seq: int, check: Check, limit: int | None = None) -> list[WorkspacePath]:
        with self._ledger.index.reading() as database:
            paths = filter(check.globs.match, History(database).files_changed_since(seq))
            return list(itertools.islice(paths, limit))
