"""The observer's questions."""

from turnback.protocol.observing import (
    ObserveBeginParams,
    ObserveBeginResult,
    ObserveChangeParams,
    ObserveProgramParams,
    ObserveResult,
)
from turnbackd.observing import answering
from turnbackd.server.request import Request
from turnbackd.server.table import method


@method("observe.begin")
async def begin(request: Request, params: ObserveBeginParams) -> ObserveBeginResult:
    return await answering.begin(request, params)


@method("observe.change")
async def change(request: Request, params: ObserveChangeParams) -> ObserveResult:
    return await answering.before_change(request, params)


@method("observe.program")
async def program(request: Request, params: ObserveProgramParams) -> ObserveResult:
    return await answering.before_program(request, params)
