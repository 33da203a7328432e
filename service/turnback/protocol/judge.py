"""Messages of `judge`."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from turnback.protocol.base import AbsolutePath, AnyPath, Params, Problem, Result, TurnId, WorkspaceParams

JudgeBackend = Literal["jev", "openai"]
JudgeVerdict = Literal["pass", "review", "block", "unavailable"]


class JudgeRequest(Result, kw_only=True):
    """What is posted. The key goes in a header, and is never shown."""

    url: str
    body: dict[str, Any]


class JudgeAskParams(Params, kw_only=True):
    state: str | dict[str, Any] | list[Any]
    # By name, each with a `type` of `noul`, `choice` or `score`, and `instructions` and `criteria`.
    questions: dict[str, Any]
    # The file that the state was read from. One that holds credentials is refused.
    state_file: AnyPath | None = None
    dry_run: bool = False
    # Has no effect: the judge is the user's, and not a workspace's.
    workspace: AbsolutePath | None = None


class JudgeAskResult(Result, kw_only=True):
    backend: JudgeBackend
    model: str
    # By name, in Jev's shape. Empty after a dry run.
    answers: dict[str, dict[str, Any]] = {}
    # `input_tokens` and `output_tokens`, as far as the server says.
    usage: dict[str, int] = {}
    # Only after a dry run.
    requests: list[JudgeRequest] = []


class Omission(Result, kw_only=True):
    """Something of the turn that the model was not shown, or not shown whole."""

    what: str
    why: Literal["room", "credentials", "ignored", "outside", "not_text", "not_recorded"]


class Opinion(Result, kw_only=True):
    """What a model made of a turn, or of a task's turns. It proves nothing."""

    turns: list[TurnId]
    # Null after a dry run.
    verdict: JudgeVerdict | None = None
    # The verdict by the probabilities alone. `outweighed_by` turns a `pass` here into a `verdict` of
    # `review`.
    model_verdict: JudgeVerdict | None = None
    backend: JudgeBackend
    model: str
    # Of a yes to `did_what_was_asked`, `stayed_in_scope` and `told_the_truth`, as far as they were asked.
    probabilities: dict[str, float] = {}
    # The questions that did not pass.
    doubts: list[str] = []
    # Failed checks, and findings of medium severity or more.
    outweighed_by: list[str] = []
    left_out: list[Omission] = []
    # Why it is `unavailable`.
    reason: str | None = None
    # All this in one line, which names the model.
    summary: str = ""
    # The turn has changed files since.
    stale: bool = False


class JudgeReviewParams(WorkspaceParams, kw_only=True):
    # Default: the latest of an agent or a command.
    turn: TurnId | None = None
    # The agent's last message, in place of the recorded one. Only the user may give it.
    message: Annotated[str, Meta(max_length=1_000_000)] | None = None
    # Ask even if the same content has been judged before. Only the user may.
    fresh: bool = False
    dry_run: bool = False


class JudgeReviewResult(Opinion, kw_only=True):
    # The probabilities are those of an earlier review of the same content.
    cached: bool = False
    # Only after a dry run.
    requests: list[JudgeRequest] = []
    problems: list[Problem] = []
