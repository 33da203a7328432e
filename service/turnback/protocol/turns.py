"""Messages that mark the boundaries of turns and calls."""

from typing import Annotated

from msgspec import Meta

from turnback.protocol.audit import Advice, CallDecision, FindingInfo
from turnback.protocol.base import AbsolutePath, AnyPath, Name, Params, Result, TurnId, WorkspaceParams
from turnback.protocol.daemon import Problem
from turnback.protocol.history import CallKind, TurnInfo


class CheckpointParams(WorkspaceParams, kw_only=True):
    label: str | None = None


class CheckpointResult(Result, kw_only=True):
    # Paths that changed since the previous `checkpoint` or turn boundary.
    changes: int
    # The `outside` turn that this closed.
    turn: TurnId | None
    problems: list[Problem] = []


class RunBeginParams(WorkspaceParams, kw_only=True):
    """The run lasts until `run.end`, or until this connection closes."""

    command: list[str]
    label: str | None = None
    split: bool = False
    # As for `watch`.
    progress: bool = False


class RunBeginResult(Result, kw_only=True):
    workspace: str
    run: str
    # Whether `turnback run` starts the command under the observer.
    observe: bool = False
    problems: list[Problem] = []


class RunEndParams(WorkspaceParams, kw_only=True):
    run: str
    exit_code: int | None = None


class RunEndResult(Result, kw_only=True):
    turns: list[TurnInfo]
    # Why the workspace is no longer being recorded.
    problems: list[Problem] = []


class SessionParams(WorkspaceParams, kw_only=True):
    agent: Name
    session: Name
    # The agent's process. Its end ends the turn, and what it starts during a call counts as the agent.
    pid: Annotated[int, Meta(ge=2, le=2**31 - 1)] | None = None


class TurnBeginParams(SessionParams, kw_only=True):
    label: str | None = None


class TurnBeginResult(Result, kw_only=True):
    turn: TurnId
    # For the agent to read: which of its files were taken back since its last prompt.
    context: str | None = None


class TurnEndParams(SessionParams, kw_only=True):
    label: str | None = None
    interrupted: bool = False
    # The agent's last words. What they say of the checks is compared with the record.
    # They are stored, masked, only while the judge is on.
    last_message: str = ""
    # True if the caller will give `send_back` to the agent, and call this again when that has stopped.
    can_send_back: bool = False


class TurnEndResult(Result, kw_only=True):
    # Null if none was ended.
    turn: TurnId | None
    # For the user to read: what changed, and how the relevant checks stand.
    footer: str | None = None
    # For the agent to read: why it must go on. The turn then stays open.
    send_back: str | None = None


class CallBeginParams(SessionParams, kw_only=True):
    call: Name
    tool: Name
    kind: CallKind
    paths: list[AnyPath] = []
    command: str | None = None
    # False if the caller cannot put a question to the user. An `ask` is then a `deny`.
    can_ask: bool = True


class CallBeginResult(Result, kw_only=True):
    turn: TurnId
    decision: CallDecision = "pass"
    # Unless the call passes: why not, and what to do instead.
    reason: str | None = None
    findings: list[FindingInfo] = []


class CallEndParams(SessionParams, kw_only=True):
    call: Name
    ok: bool = True
    # Scanned for secrets and for why the call failed, and never stored.
    output: str = ""
    exit_code: int | None = None


class CallEndResult(Result, kw_only=True):
    changes: int
    # Those of the output. Changes are scanned later.
    findings: list[FindingInfo] = []
    advice: Advice | None = None
    # For the agent to read: a warning of a secret, and the advice.
    context: str | None = None


class EditorSavingParams(Params, kw_only=True):
    path: AnyPath
    # Needed only when `path` is relative.
    workspace: AbsolutePath | None = None


class EditorSavingResult(Result, kw_only=True):
    watched: bool
