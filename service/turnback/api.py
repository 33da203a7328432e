"""The socket's methods as our own clients call them: `ask(client, LOG).turns[0].id`, checked by mypy.

To mypy a result is the protocol's own type, such as `api.TurnInfo`. At run time it is the dictionary that the
daemon sent, with its keys as attributes, because loading those types would slow every command. So a result
has its type's fields, but none of its methods.
"""
# ruff: noqa: F403, F405

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from turnback.connection import Connection, Message

if TYPE_CHECKING:
    from turnback.protocol.audit import *
    from turnback.protocol.base import *
    from turnback.protocol.checks import *
    from turnback.protocol.daemon import *
    from turnback.protocol.doctor import *
    from turnback.protocol.evidence import *
    from turnback.protocol.excerpts import *
    from turnback.protocol.history import *
    from turnback.protocol.judge import *
    from turnback.protocol.listings import *
    from turnback.protocol.maintenance import *
    from turnback.protocol.questions import *
    from turnback.protocol.review import *
    from turnback.protocol.settings import *
    from turnback.protocol.tasks import *
    from turnback.protocol.turns import *
    from turnback.protocol.undo import *
else:

    def __getattr__(name: str) -> type:
        """Lets an annotation name a type that is not loaded."""
        if not name[0].isupper():
            raise AttributeError(name)
        return _Fields


R_co = TypeVar("R_co", covariant=True)


class Method(str, Generic[R_co]):
    """A method's name and its result's type. A test checks each against the daemon's handler."""


HELLO: Method[HelloResult] = Method("hello")
STOP: Method[StopResult] = Method("stop")
STATUS: Method[StatusResult] = Method("status")
SUBSCRIBE: Method[SubscribeResult] = Method("subscribe")
WATCH: Method[WatchResult] = Method("watch")
UNWATCH: Method[UnwatchResult] = Method("unwatch")
DOCTOR: Method[DoctorResult] = Method("doctor")
CHECKPOINT: Method[CheckpointResult] = Method("checkpoint")
RUN_BEGIN: Method[RunBeginResult] = Method("run.begin")
RUN_END: Method[RunEndResult] = Method("run.end")
LOG: Method[LogResult] = Method("log")
LOG_FILE: Method[LogFileResult] = Method("log.file")
LOG_PATHS: Method[LogPathsResult] = Method("log.paths")
LOG_SESSIONS: Method[LogSessionsResult] = Method("log.sessions")
SHOW: Method[ShowResult] = Method("show")
DIFF: Method[DiffResult] = Method("diff")
DIFF_HUNKS: Method[DiffHunksResult] = Method("diff.hunks")
CAT: Method[CatResult] = Method("cat")
BLAME: Method[BlameResult] = Method("blame")
BISECT: Method[BisectResult] = Method("bisect")
EXTRACT: Method[ExtractResult] = Method("extract")
CAT_TEXT: Method[CatTextResult] = Method("cat.text")
MINE: Method[MineResult] = Method("mine")
UNDO: Method[Report] = Method("undo")
REWIND: Method[Report] = Method("rewind")
REDO: Method[Report] = Method("redo")
RESTORE: Method[Report] = Method("restore")
REVIEW: Method[ReviewResult] = Method("review")
REVIEW_KEEP: Method[ReviewKeepResult] = Method("review.keep")
REVIEW_UNDO: Method[Report] = Method("review.undo")
AUDIT: Method[AuditResult] = Method("audit")
ALLOW: Method[AllowResult] = Method("allow")
EXPLAIN: Method[ExplainResult] = Method("explain")
DECIDE: Method[DecideResult] = Method("decide")
FLAG: Method[FlagResult] = Method("flag")
INIT: Method[InitResult] = Method("init")
TRUST: Method[TrustResult] = Method("trust")
VERIFY: Method[VerifyResult] = Method("verify")
JUDGE_ASK: Method[JudgeAskResult] = Method("judge.ask")
JUDGE_REVIEW: Method[JudgeReviewResult] = Method("judge.review")
SETTINGS_READ: Method[SettingsResult] = Method("settings.read")
SETTINGS_SAVE: Method[SettingsResult] = Method("settings.save")
CHECKS_READ: Method[ChecksResult] = Method("checks.read")
CHECKS_SAVE: Method[ChecksResult] = Method("checks.save")
EXPORT: Method[ExportResult] = Method("export")
EXPORT_LIST: Method[ExportListResult] = Method("export.list")
EXPORT_TRACE: Method[ExportTraceResult] = Method("export.trace")
EXPORT_READ: Method[ExportReadResult] = Method("export.read")
PUBLIC_KEY: Method[PublicKeyResult] = Method("public-key")
GC: Method[GcResult] = Method("gc")
PIN: Method[PinResult] = Method("pin")
UNPIN: Method[PinResult] = Method("unpin")
FORGET: Method[ForgetResult] = Method("forget")
FSCK: Method[FsckResult] = Method("fsck")
TASK_AGENTS: Method[AgentsResult] = Method("task.agents")
TASK_RUN: Method[TaskResult] = Method("task.run")
TASK_SHOW: Method[TaskResult] = Method("task.show")
TASK_DIFF: Method[DiffHunksResult] = Method("task.diff")
TASK_LIST: Method[TaskListResult] = Method("task.list")
TASK_CANCEL: Method[TaskResult] = Method("task.cancel")
TASK_APPLY: Method[ApplyReport] = Method("task.apply")
TASK_DISCARD: Method[TaskResult] = Method("task.discard")


def ask(connection: Connection, method: Method[R_co], /, **params: Any) -> R_co:
    """Calls a method. Params that are None are left out."""
    given = {name: value for name, value in params.items() if value is not None}
    return cast(R_co, typed(connection.call(method, **given)))


def typed(value: Any) -> Any:
    if isinstance(value, dict):
        return _Fields({name: typed(each) for name, each in value.items()})
    return [typed(each) for each in value] if isinstance(value, list) else value


def plain(result: Result) -> Message:
    """The same object typed as a dictionary, for code that reads fields by name."""
    return cast(Message, result)


class _Fields(dict[str, Any]):
    __setattr__ = dict.__setitem__
    __delattr__ = dict.__delitem__

    def __getattr__(self, name: str) -> Any:
        # A `_b64` field is there only for a name that is not UTF-8.
        if name in self or name.endswith("_b64"):
            return self.get(name)
        raise AttributeError(name)

    @property
    def values(self) -> Any:  # The settings have a field of this name.
        return self.get("values", super().values)
