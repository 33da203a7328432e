"""The three types of question and of answer, in Jev's shape, and what makes one valid. Pure."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta, Struct

from turnback.protocol.errors import ErrorKind, TurnbackError

MAX_QUESTIONS = 50
# A server may round each probability.
_ROUNDING = 0.05

Content = str | dict[str, Any] | list[Any]
Probability = Annotated[float, Meta(ge=0, le=1)]


class _Question(Struct, tag_field="type", kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    instructions: Content | None = None


class Noul(_Question, tag="noul", kw_only=True):
    """Yes or no."""

    criteria: dict[Literal["true", "false"], Content | None] | None = None

    def __post_init__(self) -> None:
        if not (self.instructions or any((self.criteria or {}).values())):
            raise ValueError("It needs `instructions` or `criteria`")


class Choice(_Question, tag="choice", kw_only=True):
    criteria: Annotated[dict[str, Content | None], Meta(min_length=1)]


class Score(_Question, tag="score", kw_only=True):
    criteria: Annotated[list[Content], Meta(min_length=1)]

    @property
    def legend(self) -> dict[str, Content]:
        return {str(level): meaning for level, meaning in enumerate(self.criteria)}


class NoulAnswer(Struct, tag_field="type", tag="noul"):
    noul: Probability


class ChoiceAnswer(Struct, tag_field="type", tag="choice"):
    choice: str
    confidence: Probability
    probabilities: dict[str, Probability]


class ScoreAnswer(Struct, tag_field="type", tag="score"):
    score: Annotated[float, Meta(ge=0)]
    confidence: Probability
    legend: dict[str, Content]
    probabilities: dict[str, Probability]


Question = Noul | Choice | Score
Answer = NoulAnswer | ChoiceAnswer | ScoreAnswer
Questions = Mapping[str, Question]


class Answered(NamedTuple):
    # As the server names it, which may be more exact than what was asked for.
    model: str
    answers: dict[str, Answer]
    usage: dict[str, int]


def read_questions(given: Mapping[str, Any]) -> dict[str, Question]:
    hint = 'questions look like {"spam": {"type": "noul", "instructions": "Is this spam?"}}'
    if not 0 < len(given) <= MAX_QUESTIONS:
        message = f"there must be 1 to {MAX_QUESTIONS} questions, and there are {len(given):,}"
        raise TurnbackError(ErrorKind.INVALID_PARAMS, message, hint)
    questions = {}
    for name, fields in given.items():
        try:
            if not isinstance(fields, dict) or fields.get("type") not in ("noul", "choice", "score"):
                raise ValueError('It must be an object with a `type` of "noul", "choice" or "score"')
            questions[name] = msgspec.convert(fields, Question)
        except ValueError as error:
            message = f"the question {name[:64]!r} is wrong: {in_plain_words(error)}"
            raise TurnbackError(ErrorKind.INVALID_PARAMS, message, hint) from error
    return questions


def read_answer(question: Question, given: object) -> Answer:
    """Raises ValueError unless it is a possible answer to that very question."""
    answer: Answer = msgspec.convert(given, Answer)
    match question, answer:
        case Noul(), NoulAnswer():
            pass
        case Choice(), ChoiceAnswer():
            _require_distribution(answer.probabilities, question.criteria)
            if answer.choice not in question.criteria:
                raise ValueError("Its choice is none of the options")
            if answer.probabilities[answer.choice] < max(answer.probabilities.values()) - _ROUNDING:
                raise ValueError("Its choice is not the likeliest option")
        case Score(), ScoreAnswer():
            _require_distribution(answer.probabilities, question.legend)
            if answer.score > len(question.criteria) - 1 or answer.legend.keys() != question.legend.keys():
                raise ValueError("It is not on the question's scale")
        case _:
            raise ValueError("It is of another type than the question")
    return answer


def in_plain_words(error: Exception) -> str:
    problem = str(error).replace("`$.", "`")
    return problem[:1].lower() + problem[1:]


def _require_distribution(probabilities: Mapping[str, float], options: Collection[str]) -> None:
    if probabilities.keys() != set(options):
        raise ValueError("Its probabilities are not those of the question's options")
    if abs(sum(probabilities.values()) - 1) > max(_ROUNDING, 0.005 * len(options)):
        raise ValueError("Its probabilities do not add up to 1")
