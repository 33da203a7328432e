"""`judge.ask` and `judge.review`."""

import asyncio

from msgspec.structs import asdict

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.judge import JudgeAskParams, JudgeAskResult, JudgeReviewParams, JudgeReviewResult
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_queries import Turn
from turnbackd.server.request import Request
from turnbackd.server.table import method
from turnbackd.sessions.check_calls import for_client
from turnbackd.settings.model import JudgeSettings
from turnbackd.verify.running import Caller
from turnbackd.workspace.health import as_problem


@method("judge.ask")
async def ask(request: Request, params: JudgeAskParams) -> JudgeAskResult:
    settings = await _settings(request)

    def work(caller: Caller) -> JudgeAskResult:
        from turnbackd.judge.asking import Judge, ask_typed

        return ask_typed(Judge(settings, caller.environment(), caller.cancelled.is_set), params)

    return await for_client(request, work)


@method("judge.review")
async def review(request: Request, params: JudgeReviewParams) -> JudgeReviewResult:
    def find(timeline: Timeline) -> Turn:
        history = timeline.history
        turn = history.turn(params.turn) if params.turn else next(history.turns(kinds=("agent", "run")), None)
        if turn is None:
            raise TurnbackError(ErrorKind.NOT_FOUND, "no agent or command has had a turn in this workspace")
        return turn

    def work(caller: Caller) -> JudgeReviewResult:
        from turnbackd.verify.reviewing import Reviewer

        reviewed = Reviewer(worker, settings, caller).review(
            [turn.id], message=params.message, fresh=params.fresh, dry_run=params.dry_run
        )
        if reviewed is None:
            message = f"{turn.id} has neither a prompt nor a last message to hold its changes to"
            raise TurnbackError(ErrorKind.NOTHING_TO_DO, message, "`--message` gives it one")
        error = worker.opened.result().settings.error
        return JudgeReviewResult(
            **asdict(reviewed.opinion),
            cached=reviewed.is_cached,
            requests=reviewed.requests if params.dry_run else [],
            problems=[as_problem(error)] if error else [],
        )

    settings = await _settings(request)
    if (params.message is not None or params.fresh) and request.calling_agent():
        # An agent could retry until it gets an opinion that suits it, and packs show the latest one.
        raise TurnbackError(ErrorKind.FORBIDDEN, "an agent may not choose the message, or ask afresh")
    worker = await request.ready_worker(params.workspace)
    turn = await request.read(params.workspace, lambda _, timeline: find(timeline))
    return await for_client(request, work)


async def _settings(request: Request) -> JudgeSettings:
    """The judge's settings, which come from the user's file alone."""
    source = await asyncio.to_thread(request.services.shared.settings)
    if source.error:
        raise source.error
    if not source.current.judge.is_on:
        file = request.services.shared.locations.config_file
        hint = f'turn it on in {file}: under [judge], set `backend` to "jev" or "openai"'
        raise TurnbackError(ErrorKind.REFUSED, "the judge is off, so nothing was sent", hint)
    return source.current.judge
