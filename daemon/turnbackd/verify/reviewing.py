"""Has the judge review turns, and journals its opinion. It blocks. Imported only while the judge is on."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from turnback.protocol.base import TurnId
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.judge import JudgeRequest, Omission, Opinion
from turnbackd.audit.findings import digest
from turnbackd.checks.opinions import AgentSaid, OpinionGiven, OpinionLog
from turnbackd.history.turn_ids import turn_number
from turnbackd.judge.asking import Judge
from turnbackd.judge.masking import shortened
from turnbackd.judge.questions import NoulAnswer
from turnbackd.judge.review import brief, concluded, objection
from turnbackd.settings.model import JudgeSettings
from turnbackd.verify.recorded_work import recorded_work
from turnbackd.verify.running import Caller, survey
from turnbackd.workspace.worker import Worker
from turnbackd.workspace.writer import WorkspaceWriter

_KEPT_MESSAGE_CHARS = 20_000


class Reviewed(NamedTuple):
    opinion: Opinion
    requests: list[JudgeRequest]
    is_cached: bool = False
    # What to send the agent back with. Empty if the settings let this opinion through.
    objection: str = ""
    # A digest that is equal for two reviews if nothing was gained between them.
    progress: str = ""


class Reviewer:
    def __init__(self, worker: Worker, settings: JudgeSettings, caller: Caller) -> None:
        self._worker = worker
        self._settings = settings
        self._judge = Judge(
            settings, caller.environment(), lambda: caller.cancelled.is_set() or worker.is_stopping
        )

    def keep_message(self, turn: TurnId, message: str) -> None:
        """Stores the agent's last message for reviews. An empty one is stored too, to replace the earlier."""
        masked = shortened(self._judge.mask.text(message.strip()), _KEPT_MESSAGE_CHARS).encode()

        def keep(workspace: WorkspaceWriter) -> None:
            workspace.ledger.commit([AgentSaid(turn=turn, message=workspace.ledger.objects.put(masked))])

        self._worker.run(keep)

    def review(
        self,
        turns: Sequence[TurnId],
        *,
        prompt: str | None = None,
        message: str | None = None,
        fresh: bool = False,
        dry_run: bool = False,
    ) -> Reviewed | None:
        """None if there is neither a prompt nor a last message to compare the work with."""
        judge, workspace = self._judge, self._worker.opened.result()
        checks = survey(self._worker).checks
        self._worker.finish_scans()
        with workspace.reading() as timeline:
            work = recorded_work(workspace, timeline, list(map(timeline.history.turn, turns)), checks)
        work.prompt = work.prompt if prompt is None else prompt
        work.last_message = work.last_message if message is None else message
        briefing = brief(work, judge.mask, self._settings.max_chars)
        if not briefing.questions:
            return None
        missing = {"the prompt": work.prompt, "the last message": work.last_message}
        opinion = Opinion(
            turns=list(turns),
            backend=judge.backend,
            model=judge.model,
            outweighed_by=[f"the check {each.id} failed" for each in work.checks if each.state == "failed"]
            + [f"the audit found {judge.one_line(each)}" for each in work.findings[:10]],
            left_out=briefing.left_out
            + [Omission(what=what, why="not_recorded") for what, text in missing.items() if not text.strip()],
        )
        requests = judge.requests(briefing.state, briefing.questions)
        if dry_run:
            return Reviewed(opinion, requests)
        content = hashlib.sha256(msgspec.json.encode(requests)).hexdigest()
        with workspace.reading_index() as database:
            known = None if fresh else OpinionLog(database).answer_to(content)
        try:
            if known:
                opinion.model, opinion.probabilities = known.model, known.probabilities
            elif fault := workspace.shared.settings().error:
                # The last good settings may name a server that the user has just tried to stop using.
                opinion.reason = (
                    f"nothing is sent while your settings are broken: {judge.one_line(fault.message)}"
                )
            else:
                opinion.model, answers, _ = judge.ask(briefing.state, briefing.questions)
                opinion.probabilities = {
                    name: answer.noul for name, answer in answers.items() if isinstance(answer, NoulAnswer)
                }
        except TurnbackError as error:
            if error.kind != ErrorKind.UNAVAILABLE:
                raise
            opinion.reason = "; ".join([error.message, *error.hints])
        self._record(concluded(opinion, self._settings), content)
        # A doubt or an outage gets only one more try, so the agent's changes count as progress only after a
        # block.
        is_block = opinion.model_verdict == "block"
        progress = digest(opinion.model_verdict, is_block and (work.files, work.last_message))
        is_held = self._settings.holds(opinion.model_verdict)
        return Reviewed(opinion, requests, bool(known), objection(opinion) if is_held else "", progress)

    def _record(self, opinion: Opinion, content: str) -> None:
        def record(workspace: WorkspaceWriter) -> None:
            with workspace.reading_index() as database:
                log = OpinionLog(database)
                is_known = log.latest(turn_number(turn)) == opinion and log.answer_to(content)
            if not is_known:
                workspace.ledger.commit([OpinionGiven(turn=turn, request=content, opinion=opinion)])

        turn = opinion.turns[-1]
        self._worker.run(record)
