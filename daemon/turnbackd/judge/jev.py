"""TypeSafe's Jev, by its wire format: one request holds all the questions. Pure."""

from collections.abc import Sequence
from typing import Any

import msgspec

from turnbackd.judge.questions import Answered, Content, Questions, in_plain_words, read_answer

PATH = "systemone"
DEFAULT_URL = "https://api.typesafe.ai"
DEFAULT_MODEL = "jev-latest"
DEFAULT_TIMEOUT_S = 10.0


class _Usage(msgspec.Struct, omit_defaults=True):
    input_tokens: int | None = None
    output_tokens: int | None = None


class _Reply(msgspec.Struct):
    model: str
    answers: dict[str, Any]
    usage: _Usage | None = None


def bodies(model: str, state: Content, questions: Questions) -> list[dict[str, Any]]:
    return [{"model": model, "state": state, "questions": msgspec.to_builtins(questions)}]


def read(replies: Sequence[bytes], questions: Questions) -> Answered:
    reply, answers = msgspec.json.decode(replies[0], type=_Reply), {}
    for name, question in questions.items():
        if name not in reply.answers:
            raise ValueError(f"There is no answer to {name!r}")
        try:
            answers[name] = read_answer(question, reply.answers[name])
        except ValueError as error:
            raise ValueError(f"The answer to {name!r} is wrong: {in_plain_words(error)}") from error
    return Answered(reply.model, answers, msgspec.to_builtins(reply.usage or {}))
