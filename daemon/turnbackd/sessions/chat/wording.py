"""An answer as text. The daemon imports no client's code, so it runs the command line's as a program."""

import asyncio
import logging
import subprocess
import sys

from turnback.protocol.errors import TurnbackError
from turnback.protocol.undo import Report
from turnbackd.storage import codec

log = logging.getLogger(__name__)

UNAVAILABLE = "Turnback cannot show its answer here. See `turnback log` in a terminal."
_RENDERER = (sys.executable, "-P", "-X", "utf8", "-m", "turnback.display.chat")


async def of_report(verb: str, report: Report, *, is_renewed: bool = False, has_dialog: bool = False) -> str:
    return await _render(verb=verb, report=report, is_renewed=is_renewed, has_dialog=has_dialog)


async def of_error(error: TurnbackError) -> str:
    return await _render(error=error.message, hints=error.hints)


async def _render(**fields: object) -> str:
    def run() -> str:
        finished = subprocess.run(_RENDERER, input=codec.encode(fields), capture_output=True, check=True)
        return finished.stdout.decode().strip()

    try:
        return await asyncio.to_thread(run)
    except (OSError, subprocess.SubprocessError):
        log.exception("cannot word an answer for the chat")
        return UNAVAILABLE
