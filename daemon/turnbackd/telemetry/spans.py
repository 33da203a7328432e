"""Journal records as spans. This file decides all that leaves the machine."""

import hashlib
import re
from functools import cache
from typing import NamedTuple

from msgspec import Struct

from turnback.protocol.agents import KNOWN_AGENTS
from turnback.protocol.base import TurnId, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnbackd.audit.records import Decided, Finding, FindingWithdrawn
from turnbackd.checks.records import CheckRan, GateDecided
from turnbackd.history.records import CallEnded, Takeback, TurnEnded, TurnResumed
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.settings.model import Telemetry
from turnbackd.storage.records import Logged, Record, parse_time
from turnbackd.text.secrets import find_secrets, redact

Value = str | int | bool | list[str]

_LONGEST_TEXT = 4000
_LONGEST_LIST = 50
# Hooks do not say which model answers, so this is the client's maker. Other clients go by their own name.
_PROVIDERS = {agent.name: agent.provider for agent in KNOWN_AGENTS if agent.provider}
# What follows the opening line of a here-document is usually a file's content.
_HERE_DOCUMENT = re.compile(r"(<<[^\n]*)\n.*", re.DOTALL)
# These are random, so they are masked only if they have the shape of a known kind of key.
_CLIENTS_IDS = ("gen_ai.conversation.id", "gen_ai.tool.call.id")


class SpanId(NamedTuple):
    # In hex.
    trace: str
    span: str


class Span(Struct, kw_only=True):
    name: str
    id: SpanId
    parent: SpanId | None
    start_ms: int
    end_ms: int
    attributes: dict[str, Value]
    links: list[SpanId] = []


class Translator:
    """Makes spans from consecutive records of one workspace.

    `resumed` maps each turn that was taken up again, and has not ended since, to that time. This updates it.
    """

    def __init__(
        self, root: str, home: str, timeline: Timeline, settings: Telemetry, resumed: dict[TurnId, str]
    ) -> None:
        self._root = root
        self._home = home
        self._timeline = timeline
        self._settings = settings
        self._resumed = resumed
        self._taken_back: dict[TurnId | None, list[TurnId]] = {}
        self._turn = cache(self._find_turn)
        self._calls = cache(lambda number: {call.seq: call for call in timeline.history.calls(number)})
        self._masked = cache(lambda text: redact(readable(text), _LONGEST_TEXT).text)

    def span_of(self, logged: Logged[Record]) -> Span | None:
        match record := logged.record:
            case TurnResumed():
                self._resumed[record.turn] = logged.at
            case Takeback():
                self._taken_back[record.turn] = record.turns
            case TurnEnded() if turn := self._turn(record.turn):
                return self._of_turn(logged, record, turn)
            case CallEnded() if turn := self._turn(record.turn):
                call = self._calls(turn.number).get(record.begin)
                return self._of_call(logged, record, turn, call) if call else None
            case Finding():
                return self._of_finding(logged, record)
            case FindingWithdrawn():
                return self._span(logged, "turnback.finding.withdrawn", {"turnback.finding.id": record.id})
            case Decided():
                facts = {"turnback.finding.id": record.finding, "turnback.finding.decision": record.decision}
                return self._span(logged, "turnback.decision", {**facts})
            case CheckRan():
                return self._of_check(logged, record)
            case GateDecided():
                facts = {"turnback.gate.outcome": record.outcome}
                return self._span(logged, "turnback.gate", {**facts}, self._turn(record.turn))
        return None

    def _of_turn(self, logged: Logged[Record], ended: TurnEnded, turn: Turn) -> Span:
        began, resumed_at = turn.began, self._resumed.pop(turn.id, None)
        taken_back, head = self._taken_back.pop(turn.id, []), ended.head or began.head
        facts: dict[str, Value | None] = {
            "turnback.turn.kind": turn.kind,
            "turnback.turn.end_reason": ended.reason,
            "turnback.turn.files": len(self._timeline.files_of(turn.number)),
            "turnback.turn.resumed": bool(resumed_at) or None,
            "turnback.turn.partly_covered": began.partly_covered or None,
            "turnback.undo.via": began.via,
            "turnback.undo.turns": taken_back,
            "turnback.command": self._command(began.command),
            "process.exit.code": ended.exit_code,
            "error.type": "exit_code" if ended.exit_code else None,
            "vcs.ref.head.name": head.branch if head else None,
            "vcs.ref.head.revision": head.commit if head else None,
        }
        name = f"turnback.{turn.kind}"
        if turn.kind == "agent" and began.agent:
            name = f"invoke_agent {began.agent}"
            facts |= {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.provider.name": _PROVIDERS.get(began.agent, began.agent),
                "turnback.prompt": (began.prompt or began.label) if self._settings.prompts else None,
            }
        span = self._span(logged, name, facts, turn, resumed_at or turn.began_at)
        span.links = [self._id_of(each) for each in map(self._turn, taken_back[:_LONGEST_LIST]) if each]
        # A span that has been sent cannot grow, so the later work of a turn is a child of its first span.
        if not resumed_at:
            span.id, span.parent = self._id_of(turn), None
        return span

    def _of_call(self, logged: Logged[Record], ended: CallEnded, turn: Turn, call: Call) -> Span:
        began = call.began
        facts: dict[str, Value | None] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": began.tool,
            "gen_ai.tool.call.id": began.call,
            "turnback.call.kind": began.kind,
            "turnback.call.outcome": ended.outcome,
            "turnback.call.paths": [self._path(named.path) for named in began.paths[:_LONGEST_LIST]],
            "turnback.command": self._command(began.command),
            "error.type": ended.outcome if ended.outcome != "ok" else None,
        }
        return self._span(logged, f"execute_tool {began.tool}", facts, turn, call.began_at)

    def _of_finding(self, logged: Logged[Record], finding: Finding) -> Span:
        # A message about a call quotes its command, and one about a change may quote the file.
        is_about_call = finding.found_in and not finding.scanned
        facts: dict[str, Value | None] = {
            "turnback.finding.id": finding.id,
            "turnback.finding.rule": finding.rule,
            "turnback.finding.severity": finding.severity,
            "turnback.finding.action": finding.action,
            "turnback.finding.path": finding.path and self._path(finding.path),
            "turnback.finding.line": finding.line,
            "turnback.finding.message": self._command(finding.message) if is_about_call else None,
            "gen_ai.agent.name": finding.agent,
            "gen_ai.tool.call.id": finding.found_in.call if finding.found_in else None,
        }
        return self._span(logged, f"turnback.finding {finding.rule}", facts, self._turn(finding.turn))

    def _of_check(self, logged: Logged[Record], check: CheckRan) -> Span:
        failure = "timeout" if check.exit_code is None else "failed"
        facts: dict[str, Value | None] = {
            "turnback.check.id": check.id,
            "turnback.check.passed": check.passed,
            "process.exit.code": check.exit_code,
            "gen_ai.agent.name": check.run_by,
            "error.type": None if check.passed else failure,
        }
        span = self._span(logged, f"turnback.check {check.id}", facts)
        span.start_ms -= check.duration_ms
        return span

    def _span(
        self,
        logged: Logged[Record],
        name: str,
        facts: dict[str, Value | None],
        turn: Turn | None = None,
        began_at: str | None = None,
    ) -> Span:
        """Every text goes through here, and is masked."""
        facts = {"turnback.workspace": self._path(self._root), "turnback.seq": logged.seq, **facts}
        own, parent = self._id(logged.seq, logged.at), self._id_of(turn) if turn else None
        if turn:
            facts |= {"turnback.turn.id": turn.id, "gen_ai.conversation.id": turn.began.session}
            facts |= {"gen_ai.agent.name": turn.began.agent}
        end_ms = _milliseconds(logged.at)
        return Span(
            name=self._masked(name),
            id=own._replace(trace=parent.trace) if parent else own,
            parent=parent,
            start_ms=min(_milliseconds(began_at or logged.at), end_ms),
            end_ms=end_ms,
            attributes={
                key: self._clean(key, value)
                for key, value in facts.items()
                if value is not None and value not in ("", [])
            },
        )

    def _clean(self, key: str, value: Value) -> Value:
        if isinstance(value, list):
            return list(map(self._masked, value[:_LONGEST_LIST]))
        if isinstance(value, str) and key in _CLIENTS_IDS and not find_secrets(value):
            return readable(value)
        return self._masked(value) if isinstance(value, str) else value

    def _command(self, text: str | None) -> str | None:
        return _HERE_DOCUMENT.sub(r"\1 …", text) if text and self._settings.commands else None

    def _path(self, path: str) -> str:
        return f"~{path.removeprefix(self._home)}" if f"{path}/".startswith(f"{self._home}/") else path

    def _find_turn(self, turn: TurnId | None) -> Turn | None:
        try:
            return self._timeline.history.turn(turn) if turn else None
        except TurnbackError as error:
            if error.kind not in (ErrorKind.EXPIRED, ErrorKind.NOT_FOUND):
                raise
            return None

    def _id_of(self, turn: Turn) -> SpanId:
        return self._id(turn.seq, turn.began_at)

    def _id(self, seq: int, at: str) -> SpanId:
        """Of a record, so that whatever is sent again has the ids that it had."""
        digest = hashlib.sha256(ascii((self._root, seq, at)).encode()).hexdigest()
        return SpanId(digest[:32], digest[32:48])


def _milliseconds(at: str) -> int:
    return round(parse_time(at) * 1000)
