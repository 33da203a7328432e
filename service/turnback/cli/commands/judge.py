import json
import os
import sys
from collections import Counter
from contextlib import nullcontext
from typing import Any

import click

from turnback import api
from turnback.cli.command import PATH, Group, Section, command, complete_turn
from turnback.cli.errors import usage_error
from turnback.cli.invocation import Invocation
from turnback.display.opinions import answer_lines, review_lines
from turnback.protocol.errors import ErrorKind, TurnbackError

_LARGEST_FILE = 4 * 2**20
# On Linux this links to the file in `< .env`, so the daemon can refuse that file by its name.
_STDIN = "/dev/stdin"

judge = Group(
    "judge",
    section=Section.CHECK,
    help="Ask a model what no rule can decide.\n\nIt is off until your own config.toml has a [judge].",
    examples={
        "turnback judge review T12": "did it do what was asked, and say so truthfully?",
        "turnback judge review T12 --dry-run": "see exactly what would be sent",
    },
)
_dry_run_option = click.option("-n", "--dry-run", is_flag=True, help="Print the requests, and send nothing.")


@command(
    parent=judge,
    examples={"git diff | turnback judge ask --state - --questions q.json": "your own questions"},
)
@click.option("--state", metavar="FILE", type=PATH, required=True, help="JSON or text. `-` is stdin.")
@click.option("--questions", metavar="FILE", type=PATH, required=True, help="JSON: questions by name.")
@_dry_run_option
def ask(app: Invocation, state: str, questions: str, dry_run: bool) -> None:
    """Ask typed questions about some text or JSON.

    \b
    The questions' types are noul (yes or no), choice and score:
      {"safe": {"type": "noul", "instructions": "Is this safe to deploy?"},
       "kind": {"type": "choice", "criteria": {"fix": "fixes a bug", "feature": null}},
       "risk": {"type": "score", "criteria": ["none", "some", "high"]}}
    """
    if state == questions == "-":
        raise usage_error("only one of --state and --questions can be stdin")
    result = app.call(
        api.JUDGE_ASK,
        workspace=None,
        questions=_questions_in(_read(app, questions), questions),
        state=_state_in(_read(app, state)),
        state_file=os.path.realpath(_STDIN) if state in ("-", _STDIN) else app.path(state),
        dry_run=dry_run,
    )
    app.emit(result, answer_lines)


@command(parent=judge, examples={"turnback judge review": "the latest turn of an agent or a command"})
@click.argument("turn", metavar="[TURN]", required=False, shell_complete=complete_turn)
@click.option("--message", metavar="TEXT", help="The agent's last message, in place of the recorded one.")
@click.option("--fresh", is_flag=True, help="Ask even if the same content has been judged before.")
@_dry_run_option
def review(app: Invocation, **params: Any) -> None:
    """Have a model review a turn.

    It asks whether the turn did what its prompt asked, kept to that, and told the truth in its last message.
    Exits 4 unless the verdict is pass.
    """
    result = app.call(api.JUDGE_REVIEW, **params)
    is_settled = result.verdict in (None, "pass")
    # With --json, a gate's error carries the result, so that only one object is printed.
    if is_settled or not app.json:
        app.emit(result, review_lines)
    if not is_settled:
        message = f"the verdict on {result.turns[-1]} is `{result.verdict}`"
        raise TurnbackError(ErrorKind.GATE, ": ".join(filter(None, [message, result.reason])), report=result)


def _read(app: Invocation, typed: str) -> str:
    with nullcontext(sys.stdin.buffer) if typed == "-" else open(app.path(typed), "rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise TurnbackError(ErrorKind.LIMIT, f"{typed} is larger than the limit of 4 MiB")
    try:
        if b"\0" in content:
            raise ValueError
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except ValueError:
        raise usage_error(f"{typed} is not UTF-8 text", "save it as UTF-8") from None


def _state_in(text: str) -> Any:
    if not text.strip():
        raise usage_error("the state is empty")
    try:
        state = _parsed(text)
    except (ValueError, RecursionError):
        return text
    return state if isinstance(state, dict | list | str) else text


def _questions_in(text: str, typed: str) -> dict[str, Any]:
    hint = "see `turnback judge ask --help`"
    try:
        questions = _parsed(text)
    except (ValueError, RecursionError) as error:
        raise usage_error(f"{typed} is not valid JSON: {error}", hint) from error
    if not isinstance(questions, dict):
        raise usage_error(f"{typed} must hold an object, with each question under its name", hint)
    inner = questions.get("questions")
    # The questions may be wrapped in a `questions` key, as in a request to Jev.
    return inner if isinstance(inner, dict) and not isinstance(inner.get("type"), str) else questions


def _parsed(text: str) -> Any:
    """Parses JSON strictly: repeated keys, NaN and lone surrogates would be changed when sent."""

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for name, count in Counter(name for name, _ in pairs).items():
            if count > 1:
                raise ValueError(f"{name!r} is there twice")
        return dict(pairs)

    value = json.loads(text, object_pairs_hook=as_object)
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value
