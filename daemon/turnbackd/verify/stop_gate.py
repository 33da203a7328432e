"""What happens when an agent stops: the checks if the mode asks, the judge and the footer. It blocks."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.judge import JudgeVerdict
from turnbackd.audit.findings import FindingTurn, digest, make_finding
from turnbackd.audit.rule import Hit
from turnbackd.audit.unverified import UNVERIFIED, UNVERIFIED_BY_JUDGE, judge_key
from turnbackd.checks.footer import changed_line, check_lines, repair_prompt
from turnbackd.checks.freshness import changed_inputs
from turnbackd.checks.manifest import MANIFEST_FILES
from turnbackd.checks.records import GateDecided, GateOutcome, GatePart
from turnbackd.checks.retry import Attempt, RetryPolicy
from turnbackd.checks.statements import said_to_pass, unsupported_statements
from turnbackd.checks.status import AssessedCheck
from turnbackd.checks.tables import CheckLog
from turnbackd.history.net import net_changes, worth_listing
from turnbackd.history.records import TurnBegan
from turnbackd.history.tables import Standing
from turnbackd.history.turn_ids import turn_number
from turnbackd.recording.check_results import Survey
from turnbackd.settings.model import JudgeSettings
from turnbackd.storage.entries import File, Symlink
from turnbackd.text.amounts import listed
from turnbackd.verify.judging import ask_judge
from turnbackd.verify.running import Caller, run_until_fresh, survey
from turnbackd.workspace.worker import Worker

_STORED = (File, Symlink)
_PROSE = (".md", ".rst", ".adoc", ".markdown", "license", "readme")
_GIVING_UP = {
    "max_iterations_reached": "no repair is left",
    "no_progress": "nothing changed between tries",
    "policy_blocked": "the trusted checks could not run",
}
# Why the gate gives up, for the judge's verdicts on which the agent is sent back only once.
_AFTER_ONE_TRY: dict[JudgeVerdict | None, str] = {
    "review": "the model still has doubts",
    "unavailable": "the judge is still unavailable",
}
# What the footer last said in each workspace, by topic, so that it does not nag.
_LAST_SAID: WeakKeyDictionary[Worker, dict[str, object]] = WeakKeyDictionary()


class GateResult(NamedTuple):
    # The footer's first line, which names the files, and its other lines.
    changed: str = ""
    details: Sequence[str] = ()
    send_back: str = ""


class StopGate:
    """For one stop of one turn."""

    def __init__(
        self, worker: Worker, turn: TurnBegan, caller: Caller, *, can_send_back: bool, is_own: bool = True
    ) -> None:
        """`is_own` is false in a workspace that the agent only reached into. The judge is not asked there."""
        self._worker = worker
        self._workspace = worker.opened.result()
        self._turn = turn
        self._caller = caller
        self._can_send_back = can_send_back
        self._survey = survey(worker)
        self._settings = self._workspace.settings.current.verification
        self._judge_settings = self._workspace.settings.current.judge if is_own else JudgeSettings()
        number = turn_number(turn.turn)
        with self._workspace.reading() as timeline:
            changes = timeline.history.changes_of([number])
            nets = worth_listing(net_changes(past for past in changes if past.standing != Standing.UNDONE))
            log = CheckLog(timeline.history.database)
            self._earlier = {by: log.gates(number, by) for by in get_args(GatePart)}
        self._files = changed_inputs(nets)
        # The footer also names what no check can depend on: ignored files, and those outside the workspace.
        stored = (
            net.path for net in nets if isinstance(net.before, _STORED) or isinstance(net.after, _STORED)
        )
        self._named = list(dict.fromkeys([*self._files, *stored]))
        self._changed_manifest = any(net.path in MANIFEST_FILES for net in nets)
        self._relevant_ids = {each.check.id for each in self._survey.relevant_to(self._files)}

    def run(self, last_message: str) -> GateResult:
        outcome = self._enforce() if self._settings.mode in ("repair", "hold") and self._files else None
        relevant = self._relevant(self._survey)
        remarks = self._remarks(outcome, last_message) if self._settings.mode != "off" else []
        if outcome == "retry":
            store, unmet = self._workspace.store, [each for each in relevant if each.state != "passed"]
            send_back = repair_prompt(unmet, lambda each: each.output(store))
        else:
            # Once the checks have given up, nothing that the judge says could make the work acceptable.
            opinions, send_back = self._ask_judge(last_message, may_hold=outcome not in _GIVING_UP)
            remarks += opinions
        if not (remarks or (self._named and self._settings.mode != "off")):
            return GateResult()
        shown = relevant if outcome or said_to_pass(last_message) else [each for each in relevant if each.run]
        return GateResult(
            changed_line(self._turn.turn, self._named), [*check_lines(shown), *remarks], send_back
        )

    def _remarks(self, outcome: GateOutcome | None, last_message: str) -> list[str]:
        """The footer's remarks on the checks, and on what the agent says of them."""
        relevant = self._relevant(self._survey)
        # The agent's statements are compared with every check that has run, whatever this turn changed.
        on_record = [each for each in self._survey.checks if each.run or each in relevant]
        remarks = list(unsupported_statements(last_message, on_record))
        is_new = self._is_new(
            "statements", (self._turn.session, *remarks, *(each.inputs for each in on_record))
        )
        is_refuted = any(each.state == "failed" for each in on_record)
        if not (self._named or (remarks and (is_new or is_refuted))):
            return []
        unmet = [each for each in relevant if each.state != "passed"]
        manifest = self._survey.manifest
        # That a project has no checks is said once. A manifest that awaits trust is named once a session.
        is_new = self._is_new("limitation", (manifest.limitation, manifest.refusal and self._turn.session))
        if manifest.limitation:
            if is_new or outcome or said_to_pass(last_message):
                remarks.append(f"Not verified: {manifest.limitation}.")
        elif self._named and not relevant:
            if self._is_new("unchecked", (self._turn.session, *self._named)) or said_to_pass(last_message):
                remarks.append("Not verified: no check is relevant to these files.")
        elif outcome is None:
            remarks += self._reminder(relevant, is_claimed=bool(said_to_pass(last_message)))
        if outcome == "retry":
            remarks.append("The agent is sent back to fix this.")
        elif outcome in _GIVING_UP:
            why = (
                _GIVING_UP[outcome] if self._can_send_back or not unmet else "this agent cannot be sent back"
            )
            remarks.append(f"{self._turn.turn} is unverified: {why}.")
            if self._settings.mode == "hold":
                states = "".join(f"; {each.check.id}: {each.state}" for each in unmet)
                hit = UNVERIFIED.hit(f"ended unverified: {why}{states}")
                self._add_finding(hit, digest(UNVERIFIED.id, self._turn.turn))
        return remarks

    def _reminder(self, relevant: Sequence[AssessedCheck], *, is_claimed: bool) -> list[str]:
        """That a check has never run is said once a session, and not for a change to the docs."""
        if any(each.run and not each.is_fresh for each in relevant) or (
            is_claimed and not all(each.is_fresh for each in relevant)
        ):
            return ["`turnback verify` runs what is stale or missing."]
        unrun = [each.check.id for each in relevant if not each.run]
        is_prose = all(path.lower().endswith(_PROSE) for path in self._files)
        if unrun and not is_prose and self._is_new("unrun", (self._turn.session, *unrun)):
            return [f"Not verified: {listed(unrun)} not run yet. `turnback verify` runs the checks."]
        return []

    def _ask_judge(self, last_message: str, *, may_hold: bool) -> tuple[list[str], str]:
        """Remarks for the footer, and what to send the agent back with, if anything."""
        settings, turn = self._judge_settings, self._turn.turn
        has_acted = bool(self._named or last_message.strip())
        reviewed = ask_judge(self._worker, settings, self._caller, [turn], last_message, is_due=has_acted)
        if reviewed is None:
            return [], ""
        opinion = reviewed.opinion
        remarks = [f"{opinion.summary}."] if self._named or opinion.verdict != "pass" else []
        if not (may_hold and settings.mode in ("repair", "hold")):
            return remarks, ""
        policy = RetryPolicy.at_stop(self._settings, settings.mode)
        if lasting := _AFTER_ONE_TRY.get(opinion.model_verdict):
            policy = policy._replace(stops_without_progress=True)
        outcome = self._next_step("judge", policy, Attempt(not reviewed.objection, reviewed.progress))
        self._record(GateDecided(turn=turn, outcome=outcome, checks={}, inputs=reviewed.progress, by="judge"))
        if outcome == "retry":
            return [*remarks, "The agent is sent back for this."], reviewed.objection
        if outcome in _GIVING_UP:
            why = lasting if lasting and outcome == "no_progress" else _GIVING_UP[outcome]
            why = why if self._can_send_back else "this agent cannot be sent back"
            remarks.append(f"{turn} is unverified: {why}.")
            if settings.mode == "hold":
                hit = UNVERIFIED_BY_JUDGE.hit(f"ended unverified: {why}. {opinion.summary}")
                self._add_finding(hit, judge_key(turn))
        return remarks, ""

    def _is_new(self, topic: str, statement: object) -> bool:
        said = _LAST_SAID.setdefault(self._worker, {})
        earlier, said[topic] = said.get(topic), statement
        return earlier != statement

    def _enforce(self) -> GateOutcome | None:
        """Runs the checks that are due, and decides what follows. None if no check applies."""
        if self._survey.manifest.state == "trusted" and self._relevant_ids:
            self._run_due_checks()
        manifest, relevant = self._survey.manifest, self._relevant(self._survey)
        inputs = hashlib.sha256("".join(each.inputs for each in relevant).encode()).hexdigest()
        outcome: GateOutcome
        if manifest.state != "trusted":
            if not (self._workspace.trusted.manifest and (manifest.refusal or self._changed_manifest)):
                return None
            outcome = "policy_blocked"
        elif not relevant:
            return None
        else:
            attempt = Attempt(all(each.state == "passed" for each in relevant), inputs)
            policy = RetryPolicy.at_stop(self._settings, self._settings.mode)
            outcome = self._next_step("checks", policy, attempt)
        states = {each.check.id: each.state for each in relevant}
        self._record(GateDecided(turn=self._turn.turn, outcome=outcome, checks=states, inputs=inputs))
        return outcome

    def _next_step(self, by: GatePart, policy: RetryPolicy, latest: Attempt) -> GateOutcome:
        policy = policy if self._can_send_back else RetryPolicy(0, False)
        tries = [Attempt(gate.outcome == "accept", gate.inputs) for gate in self._earlier[by]]
        return policy.after([*tries, latest])

    def _record(self, decided: GateDecided) -> None:
        # Durable before the agent hears of it: a try that was not counted could be repeated for ever.
        self._worker.run(lambda workspace: workspace.ledger.commit([decided]))

    def _run_due_checks(self) -> None:
        # A failed check runs again on a retry, since the fix may be outside its files, as in a package. So
        # does one that failed in the agent's own shell, since its sandbox may be the cause.
        due = [
            each.check.id
            for each in self._relevant(self._survey)
            if not each.is_fresh or (each.state == "failed" and (self._earlier["checks"] or each.run_by))
        ]
        try:
            if due:
                self._survey = run_until_fresh(self._worker, due, self._relevant_ids, self._caller)
        except TurnbackError as error:
            # The manifest changed meanwhile.
            if error.kind not in (ErrorKind.UNTRUSTED, ErrorKind.BAD_CONFIG, ErrorKind.NOT_FOUND):
                raise
            self._survey = survey(self._worker)

    def _relevant(self, found: Survey) -> list[AssessedCheck]:
        return [each for each in found.checks if each.check.id in self._relevant_ids]

    def _add_finding(self, hit: Hit, key: str) -> None:
        turn = self._turn
        finding = make_finding(hit, key, FindingTurn(turn.turn, turn.agent, turn.session))
        self._worker.run(lambda workspace: workspace.findings.add([finding]))
