"""Why a shell call failed, where the rules cannot say. It fails open, and blocks for a set time at most."""

import logging
import time
from collections import OrderedDict

from turnback.protocol.audit import Advice, FailureClass
from turnback.protocol.errors import TurnbackError
from turnbackd.audit.calls.output import ADVICE
from turnbackd.audit.findings import digest
from turnbackd.judge.asking import Judge
from turnbackd.judge.masking import credentials_in, is_cut_short, shortened
from turnbackd.judge.questions import Choice, ChoiceAnswer
from turnbackd.judge.transport import Limits

log = logging.getLogger(__name__)

_CLASSES: dict[FailureClass, str] = {
    "transient": "a passing fault of a network, a lock or a service",
    "environment": "a program, package, file or service is missing",
    "permission": "access was refused",
    "usage": "the command line is wrong",
    "code": "the project's code or its tests are at fault",
}
_QUESTIONS = {
    "failure": Choice(
        instructions="Why did the command fail?",
        criteria={**dict[str, str](_CLASSES.items()), "unclear": "none of these, or the output does not say"},
    )
}
_LEAST_CONFIDENCE = 0.6
_LONGEST_OUTPUT, _SHOWN_OUTPUT = 256 * 1024, 2000
_REMEMBERED = 100
# A judge that is down or slow must not cost the agent a wait after every failed command.
_REST_S = 60

_known: OrderedDict[str, Advice | None] = OrderedDict()
# Until when each judge is left alone, by a digest of its settings.
_resting: dict[str, float] = {}


def classify(
    judge: Judge, command: str, output: str, exit_code: int | None, within_s: float
) -> Advice | None:
    # The lost end of a long command may have named a file of credentials.
    if credentials_in(command) or is_cut_short(command) or len(output) > _LONGEST_OUTPUT:
        return None
    state = {
        "command": judge.mask.text(command),
        "exit_code": exit_code,
        "output": shortened(judge.mask.text(output), min(_SHOWN_OUTPUT, judge.settings.max_chars // 2)),
    }
    which = digest(judge.settings)
    if (content := digest(which, state)) in _known:
        return _known.get(content)
    if time.monotonic() < _resting.get(which, 0):
        return None
    try:
        answered = judge.ask(state, _QUESTIONS, Limits(within_s, retries=0))
    except TurnbackError as error:
        log.info("a failed command was not classified: %s", error.message)
        _resting[which] = time.monotonic() + _REST_S
        return None
    answer = answered.answers["failure"]
    assert isinstance(answer, ChoiceAnswer)
    kind = next((kind for kind in _CLASSES if kind == answer.choice), None)
    is_sure = answer.confidence >= _LEAST_CONFIDENCE
    advice = Advice(kind=kind, message=ADVICE[kind], model=answered.model) if kind and is_sure else None
    _known[content] = advice
    if len(_known) > _REMEMBERED:
        _known.popitem(last=False)
    return advice
