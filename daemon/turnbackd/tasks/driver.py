"""Drives one task from its first round to its verdict, on a thread of its own."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.evidence import RoundRole, StopReason
from turnback.protocol.tasks import RoundStatus, TaskInfo, TaskRound
from turnbackd.audit.findings import clean, digest
from turnbackd.checks.footer import repair_prompt
from turnbackd.checks.manifest import Check
from turnbackd.checks.status import AssessedCheck, worst_state
from turnbackd.history.tasks import Task
from turnbackd.recording.processes import process_of
from turnbackd.supervision import as_failure
from turnbackd.tasks import loop, reporting, wording
from turnbackd.tasks.agents import Agent
from turnbackd.tasks.reporting import with_latest_round
from turnbackd.tasks.review import Review, Workers, outcomes, relevant_checks, review, verify
from turnbackd.tasks.rounds import Launch, run_round
from turnbackd.tasks.saving import KEPT_CHARS, save
from turnbackd.verify.judging import ask_judge
from turnbackd.verify.running import Caller
from turnbackd.workspace.worker import Worker

_REMEMBERED_NOTICES = 500
SHOWN_CHARS = 12_000


class Order(NamedTuple):
    """What a running task needs but must not journal, since it may hold secrets."""

    goal: str
    agent: Agent
    environment: Mapping[str, str]
    timeout_s: float
    # All the variables of whoever started it. The judge's key is among them, and not among the agent's.
    callers: Mapping[str, str]
    # Sets up the agent's workspace and returns its worker. Its argument raises once the task is stopped.
    prepare: Callable[[Callable[[], None]], Worker]


class Notice(NamedTuple):
    number: int
    method: str
    params: dict[str, str]


class Driver:
    def __init__(self, origin: Worker, task: Task, order: Order) -> None:
        self.origin = origin
        self.task = task
        # The latest notices, for clients that follow the task.
        self.notices: deque[Notice] = deque(maxlen=_REMEMBERED_NOTICES)
        # The end of what this round's agent and the latest checks have printed so far.
        self.output = self.check_output = ""
        self._last_words = ""
        self._order = order
        self._numbers = itertools.count(1)
        self._stopped_by: StopReason = "interrupted"
        self._caller = Caller(
            mark=task.info.lineage_id,
            environment=lambda: order.callers,
            on_begin=self._check_began,
            on_output=self._check_printed,
        )
        self.thread = threading.Thread(target=self._main, name="task", daemon=True)

    def stop(self, reason: StopReason) -> None:
        if not self._caller.cancelled.is_set():
            self._stopped_by = reason
            self._caller.cancelled.set()

    def _main(self) -> None:
        self.origin.users.add(self)
        try:
            self._drive(Workers(self.origin, self._order.prepare(self._raise_if_stopped)))
        except Exception as error:
            # If the journal cannot be written, the next daemon marks the task as interrupted.
            with suppress(TurnbackError):
                self._fail(error)
        finally:
            self.origin.users.discard(self)

    def _drive(self, workers: Workers) -> None:
        site = workers.site.opened.result()
        history: list[loop.RoundResult] = []
        role: RoundRole = "main"
        feedback = ""
        while True:
            self._raise_if_stopped()
            status = self._run_agent(workers, role, feedback)
            outcome, seen, checks = self._assess(workers, role, status)
            outcome, objection = self._ask_judge(workers, outcome)
            history.append(outcome)
            step = loop.after(history, self.task.info.max_iterations)
            if isinstance(step, loop.End):
                break
            next_action = wording.AFTER_OBJECTION if objection else wording.NEXT_ROUND[step]
            self._save(with_latest_round(self.task.info, next_action=next_action))
            role = step
            if unmet := [each for each in checks if each.state != "passed"]:
                feedback = repair_prompt(unmet, lambda each: each.output(site.store))
            else:
                feedback = objection or wording.artefacts(seen.work.artefacts)
        info = reporting.ended(self.task.info, step, seen, self._order.timeout_s, outcome.held_for)
        self._save(replace(info, approvals=outcomes(info, seen, site)))

    def _run_agent(self, workers: Workers, role: RoundRole, feedback: str) -> RoundStatus:
        info, order = self.task.info, self._order
        iteration = len(info.rounds) + 1
        self.output = self.check_output = ""
        self._save(replace(info, rounds=[*info.rounds, TaskRound(iteration=iteration, role=role)]))
        self._say(f"Round {iteration} of at most {info.max_iterations} ({role}): {order.agent.name}")
        manifest = workers.site.opened.result().manifest()
        commands = [check.command for check in manifest.checks]
        launch = Launch(
            order.agent,
            order.environment,
            order.timeout_s,
            commands if manifest.state == "trusted" else [],
            on_start=self._started,
            on_output=self._agent_printed,
            is_cancelled=lambda: self._is_stopped or workers.site.is_stopping,
        )
        prompt = wording.prompt(order.goal, info, commands, feedback)
        ran = run_round(workers.site, self.task.info, prompt, launch)
        status, self._last_words = ran.status, ran.output
        if status == "cancelled" and self._stopped_by != "cancelled":
            status = "interrupted"
        self.task = replace(self.task, process=None)
        info = with_latest_round(self.task.info, status=status, exit_code=ran.exit_code, turns=ran.turns)
        self._save(info, {f"agent {iteration}": self.output}, output=ran.output)
        if status == "interrupted":
            raise TurnbackError(ErrorKind.NOT_READY, "its workspace is no longer watched")
        return status

    def _assess(
        self, workers: Workers, role: RoundRole, status: RoundStatus
    ) -> tuple[loop.RoundResult, Review, list[AssessedCheck]]:
        seen = review(workers, self.task.info)
        outcome = loop.RoundResult(role, status, seen.why_blocked, seen.work.is_real)
        checks: list[AssessedCheck] = []
        if loop.needs_checks(outcome):
            # So that a task which is stopped during its checks still lists its files.
            self._save(reporting.reviewed(self.task.info, seen, checks, outcome.verification))
            checks = self._verify(workers.site, seen)
            # Show the output of every relevant check, also of any that did not have to run again.
            store = workers.site.opened.result().store
            self.check_output = "\n".join(
                f"{each.check.id}: {each.state}\n{each.output(store)}"
                for each in sorted(checks, key=lambda each: each.state != "passed")
            )[:KEPT_CHARS]
            # A check runs the agent's code, which may have written what the agent could not.
            seen = review(workers, self.task.info)
            outcome = outcome._replace(verification=worst_state([each.state for each in checks]))
        endings = [(each.check.id, each.state, each.run and each.run.record.exit_code) for each in checks]
        outcome = outcome._replace(
            blocked=seen.why_blocked,
            has_artefacts=bool(seen.work.artefacts),
            state=digest([(net.path, net.after) for net in seen.work.files], endings),
        )
        info = reporting.reviewed(self.task.info, seen, checks, outcome.verification)
        printed = self.check_output
        self._save(info, {f"checks {len(info.rounds)}": printed}, check_output=printed[-SHOWN_CHARS:])
        self._say(f"Files changed: {len(seen.work.files):,}; checks: {outcome.verification}")
        return outcome, seen, checks

    def _verify(self, site: Worker, seen: Review) -> list[AssessedCheck]:
        try:
            return verify(site, seen.work, self._caller)
        except TurnbackError as error:
            # The agent's code changed a check's script as it ran. The review that follows reports that.
            if error.kind != ErrorKind.UNTRUSTED:
                raise
            return relevant_checks(site, seen.work)

    def _ask_judge(self, workers: Workers, outcome: loop.RoundResult) -> tuple[loop.RoundResult, str]:
        """The outcome with the judge's verdict, and the objection to send the agent back with, if any."""
        settings = workers.origin.opened.result().settings.current.judge
        is_due = loop.needs_judge(outcome)
        if is_due and settings.is_on and settings.reviews_work:
            self._say("Asking the judge")
        turns, goal = self.task.turns, self._order.goal
        reviewed = ask_judge(
            workers.site, settings, self._caller, turns, self._last_words, goal, is_due=is_due
        )
        if reviewed is None:
            return outcome, ""
        self._save(with_latest_round(self.task.info, opinion=reviewed.opinion))
        self._say(reviewed.opinion.summary)
        held_for = reviewed.opinion.model_verdict if reviewed.objection else None
        return outcome._replace(held_for=held_for), reviewed.objection

    def _fail(self, error: Exception) -> None:
        errors = []
        if self._is_stopped:
            reason = self._stopped_by
        else:
            failure = as_failure(error, f"run {self.task.info.id}")
            reason = "interrupted" if failure.kind == ErrorKind.NOT_READY else "agent_failed"
            errors = [clean("; ".join([failure.message, *failure.hints]))]
        printed = {f"checks {len(self.task.info.rounds)}": self.check_output}
        self.task = save(self.origin, reporting.cut_short(self.task, reason, errors), printed)

    @property
    def _is_stopped(self) -> bool:
        return self._caller.cancelled.is_set() or self.origin.is_stopping

    def _raise_if_stopped(self) -> None:
        if self._is_stopped:
            raise TurnbackError(ErrorKind.REFUSED, "the task was stopped")

    def _started(self, pid: int, turns: list[TurnId]) -> None:
        self.task = replace(self.task, process=process_of(pid))
        self._save(with_latest_round(self.task.info, turns=turns))

    def _save(self, info: TaskInfo, outputs: Mapping[str, str] = {}, **texts: str) -> None:
        self.task = save(self.origin, replace(self.task, info=info), outputs, **texts)

    def _agent_printed(self, text: str) -> None:
        self.output = (self.output + text)[-KEPT_CHARS:]
        self._notify("task.output", text=text)

    def _check_began(self, check: Check) -> None:
        self._say(f"Running the check {check.id}")
        self._check_printed(check, f"{check.id}:\n")

    def _check_printed(self, check: Check, text: str) -> None:
        self.check_output = (self.check_output + text)[-KEPT_CHARS:]

    def _say(self, message: str) -> None:
        self._notify("task.progress", message=message)

    def _notify(self, method: str, **params: str) -> None:
        self.notices.append(Notice(next(self._numbers), method, {"id": self.task.info.id, **params}))
