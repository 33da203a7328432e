"""How the judge's answers and opinions are shown."""

import json
from collections.abc import Sequence
from typing import Any

from turnback import api
from turnback.display.terminal import Lines, Styled, Text, table
from turnback.display.words import one_line

_STYLES = {"pass": "green", "review": "yellow", "block": "bold red", "unavailable": "yellow"}
_WHY = {
    "room": "for room",
    "credentials": "credentials",
    "ignored": "git-ignored",
    "outside": "outside the workspace",
    "not_text": "not text",
    "not_recorded": "not recorded",
}


def opinion_line(opinion: api.Opinion) -> Text:
    stale = "; the turn has changed files since" if opinion.stale else ""
    return Styled(opinion.summary + stale, _STYLES[opinion.verdict or "review"])


def review_lines(result: api.JudgeReviewResult) -> Lines:
    if result.verdict is None:
        yield from request_lines(result.requests)
    else:
        source = f"  a model's opinion: {result.model}{', from the cache' if result.cached else ''}"
        verdict = Styled(result.verdict, _STYLES[result.verdict])
        yield [Styled(result.turns[-1], "bold yellow"), " ", verdict, Styled(source, "dim")]
        rows: list[list[Text]] = [
            [name.replace("_", " "), Styled(f"{yes:.2f}", "red" if name in result.doubts else "green")]
            for name, yes in result.probabilities.items()
        ]
        yield from table(rows, indent="  ")
        yield from (f"Whatever the model says, {fact}." for fact in result.outweighed_by)
    yield from (Styled(f"Left out: {each.what} ({_WHY[each.why]})", "dim") for each in result.left_out)


def answer_lines(result: api.JudgeAskResult) -> Lines:
    if result.requests:
        yield from request_lines(result.requests)
        return
    yield Styled(f"A model's opinion: {result.model}", "dim")
    yield from table([[name, *_answer_cells(answer)] for name, answer in result.answers.items()])


def request_lines(requests: Sequence[api.JudgeRequest]) -> Lines:
    for request in requests:
        yield Styled(f"POST {request.url}", "bold")
        for line in json.dumps(request.body, indent=2, ensure_ascii=False).split("\n"):
            # Escape as JSON does, since the terminal's escaping would make the text invalid JSON.
            yield "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in line)
    yield Styled("Nothing was sent.", "dim")


def _answer_cells(answer: dict[str, Any]) -> list[Text]:
    if answer["type"] == "noul":
        return [f"{answer['noul']:.2f}", Styled("the probability of yes", "dim")]
    spread = ", ".join(f"{one_line(name, 40)} {share:.2f}" for name, share in answer["probabilities"].items())
    return [
        answer["choice"] if answer["type"] == "choice" else f"{answer['score']:.2f}",
        Styled(spread, "dim"),
    ]
