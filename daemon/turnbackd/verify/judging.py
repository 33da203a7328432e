"""Asks the judge about work that an agent has finished. While the judge is off, none of it is imported."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from turnback.protocol.base import TurnId
from turnbackd.settings.model import JudgeSettings
from turnbackd.verify.running import Caller
from turnbackd.workspace.worker import Worker

if TYPE_CHECKING:
    from turnbackd.verify.reviewing import Reviewed


def ask_judge(
    worker: Worker,
    settings: JudgeSettings,
    caller: Caller,
    turns: Sequence[TurnId],
    last_message: str,
    prompt: str | None = None,
    *,
    is_due: bool,
) -> "Reviewed | None":
    """The agent's last message is kept even if no review is due, for a later one."""
    if not settings.is_on:
        return None
    from turnbackd.verify.reviewing import Reviewer

    reviewer = Reviewer(worker, settings, caller)
    reviewer.keep_message(turns[-1], last_message)
    return reviewer.review(turns, prompt=prompt) if is_due and settings.reviews_work else None
