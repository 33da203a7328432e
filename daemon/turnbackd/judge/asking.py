"""The judge as its users see it: questions in, and checked answers out. `ask` blocks."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.judge import JudgeAskParams, JudgeAskResult, JudgeBackend, JudgeRequest
from turnbackd.audit.sensitive import secret_kind
from turnbackd.judge import jev, openai
from turnbackd.judge.masking import Masker
from turnbackd.judge.questions import Answered, Choice, Content, Questions, in_plain_words, read_questions
from turnbackd.judge.transport import Limits, post_all, unavailable
from turnbackd.paths.small_files import read_regular
from turnbackd.settings.model import JudgeSettings

_LONGEST_LINE = 400
_LONGEST_MODEL_NAME = 100
_DEEPEST_NESTING = 50
_JEV_VARIABLE = "TYPESAFE_API_KEY"
_LARGEST_FILE = 16 * 1024


class Judge:
    """For one caller, whose variables may hold the key."""

    def __init__(
        self,
        settings: JudgeSettings,
        environment: Mapping[str, str],
        is_cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        assert settings.backend != "off"
        self.settings = settings
        self.backend: JudgeBackend = settings.backend
        self._format = jev if settings.backend == "jev" else openai
        self._is_cancelled = is_cancelled
        self.model: str = settings.model or self._format.DEFAULT_MODEL
        # A dry run and a cached result need no key, so its lack is raised only by `ask`.
        self._key: str | None = None
        self._key_problem: TurnbackError | None = None
        try:
            self._key = _find_key(settings, environment)
        except TurnbackError as error:
            self._key_problem = error
        self._limit = openai.limit_for(settings.url or "")
        self.mask = Masker(self._key)

    def requests(self, state: Content, questions: Questions) -> list[JudgeRequest]:
        """All that `ask` would send. Both arguments must be masked already."""
        url = _endpoint(self.settings.url or self._format.DEFAULT_URL, self._format.PATH)
        if self.backend == "jev":
            bodies = jev.bodies(self.model, state, questions)
        else:
            bodies = openai.bodies(self.model, state, questions, self._limit)
        return [JudgeRequest(url=url, body=body) for body in bodies]

    def ask(self, state: Content, questions: Questions, limits: Limits | None = None) -> Answered:
        """Raises an `unavailable` error unless every question has a valid answer."""
        timeout_s = self.settings.timeout_s or self._format.DEFAULT_TIMEOUT_S
        limits = limits or Limits(timeout_s, self.settings.retries)
        try:
            if self._key_problem:
                raise self._key_problem
            replies = self._post(state, questions, limits)
            answered: Answered = self._format.read(replies, questions)
        except (ValueError, RecursionError) as error:
            reason = f"the reply is malformed: {in_plain_words(error)}"
            raise unavailable(self.one_line(reason)) from None
        except TurnbackError as error:
            raise TurnbackError(error.kind, self.one_line(error.message), *error.hints) from None
        return answered._replace(model=self.one_line(answered.model, _LONGEST_MODEL_NAME) or self.model)

    def _post(self, state: Content, questions: Questions, limits: Limits) -> list[bytes]:
        try:
            return post_all(self.requests(state, questions), self._key, limits, self._is_cancelled)
        except TurnbackError as error:
            # Behind a gateway, only its refusal shows that a model is one of OpenAI's newer ones.
            is_refused = self.backend == "openai" and openai.NEW_LIMIT in error.message
            if not is_refused or self._limit == openai.NEW_LIMIT:
                raise
        self._limit = openai.NEW_LIMIT
        return self._post(state, questions, limits)

    def one_line(self, text: str, limit: int = _LONGEST_LINE) -> str:
        """Makes a server's words or a file's name safe to show and to journal."""
        printable = "".join(each if each.isprintable() else " " for each in self.mask.text(text))
        line = " ".join(printable.split())
        return line if len(line) <= limit else f"{line[: limit - 1]}…"


def ask_typed(judge: Judge, params: JudgeAskParams) -> JudgeAskResult:
    """A caller's own questions, about its own state."""
    # Either a symlink's name or its target's may give it away.
    if (file := params.state_file) and (kind := secret_kind(file) or secret_kind(os.path.realpath(file))):
        raise TurnbackError(ErrorKind.REFUSED, f"the state is {kind}, which is never sent")
    _require_within_limits("the state", params.state, judge.settings.max_chars)
    _require_within_limits("the questions", params.questions, judge.settings.max_chars)
    for name, question in read_questions(params.questions).items():
        # Answers are found by these names, so they cannot be masked.
        names = [name, *(question.criteria if isinstance(question, Choice) else ())]
        if any(judge.mask.text(each) != each for each in names):
            raise TurnbackError(ErrorKind.REFUSED, "the name of a question or an option looks like a secret")
    state = judge.mask.value(params.state, by_name=True)
    questions = read_questions(judge.mask.value(params.questions, by_name=False))
    if params.dry_run:
        requests = judge.requests(state, questions)
        return JudgeAskResult(backend=judge.backend, model=judge.model, requests=requests)
    model, answers, usage = judge.ask(state, questions)
    shown = judge.mask.value(msgspec.to_builtins(answers), by_name=False)
    return JudgeAskResult(backend=judge.backend, model=model, answers=shown, usage=usage)


def _require_within_limits(what: str, content: Any, max_chars: int) -> None:
    size, level = 0, [content]
    for _ in range(_DEEPEST_NESTING):
        size += sum(len(each) if isinstance(each, str) else 1 for each in level)
        if size > max_chars:
            message = f"{what} must fit in {max_chars:,} characters; nothing was sent"
            raise TurnbackError(ErrorKind.LIMIT, message, "send less, or raise `judge.max_chars`")
        level = [inner for each in level for inner in _parts(each)]
    if level:
        raise TurnbackError(ErrorKind.LIMIT, f"{what} must not be nested over {_DEEPEST_NESTING} levels deep")


def _parts(value: Any) -> list[Any]:
    return [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else []


def _endpoint(url: str, path: str) -> str:
    """People give the server's address, its API's, or the whole endpoint."""
    base = url.rstrip("/")
    if base.endswith(f"/{path}"):
        return base
    has_version = any(step[:1] == "v" and step[1:2].isdigit() for step in base.split("/")[3:])
    return f"{base}/{path}" if has_version else f"{base}/v1/{path}"


def _find_key(settings: JudgeSettings, callers: Mapping[str, str]) -> str | None:
    """It is looked up for each use, and kept nowhere. None where no key is needed.

    A daemon that was started on demand has none of the user's variables, so the caller's come first.
    """
    name = settings.key_env or (_JEV_VARIABLE if settings.backend == "jev" and not settings.key_file else "")
    if name and (key := (callers.get(name) or os.environ.get(name, "")).strip()):
        return _checked(key, f"the variable {name}")
    if settings.key_file:
        try:
            content = read_regular(os.path.expanduser(settings.key_file), limit=_LARGEST_FILE)
        except OSError as error:
            raise unavailable(f"`judge.key_file` cannot be read: {error.strerror}") from error
        return _checked(content.decode("utf-8-sig", "replace").strip(), "`judge.key_file`")
    if name:
        raise unavailable(
            f"there is no key: {name} is set neither for the program that asked nor for the daemon",
            "export it before you start the agent or run `turnback judge`, or set `judge.key_file`",
        )
    return None


def _checked(key: str, source: str) -> str:
    # An HTTP library's own complaint would quote it.
    if not re.fullmatch(r"[!-~]+", key):
        raise unavailable(f"{source} must hold the key alone, as one word of ASCII")
    return key
