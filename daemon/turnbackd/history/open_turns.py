"""Turns, calls, jobs and runs while they are open. No I/O."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turnback.protocol.history import CallKind, TurnKind
from turnbackd.agents.events import Replacement
from turnbackd.history.attribution import NAMING_KINDS, WINDOW_KINDS
from turnbackd.history.observation import Observation
from turnbackd.history.path_patterns import covers, is_glob
from turnbackd.history.records import Process, TurnBegan
from turnbackd.history.turn_life import Event, State, Unfinished
from turnbackd.paths import WorkspacePath, ancestors, parent_of
from turnbackd.paths.names import NameRules
from turnbackd.shell.model import WriteScope

# Claude Code writes `NAME.tmp.PID.RANDOM` and renames it. Another call's checkpoint may catch that file.
_TEMPORARY_SUFFIX = re.compile(r"\.tmp\.\d+\.\w+\Z")
# `sed -i` does the same: GNU's with `sedAb12Cd`, a Mac's with `.!PID!NAME`. The pattern leaves out ordinary
# words such as `sediments`.
_SED_TEMPORARY = re.compile(r"sed(?![a-z]{6})[A-Za-z0-9]{6}|\.!\d+!.+")
_SED = re.compile(r"\bg?sed\b")


class SessionKey(NamedTuple):
    agent: str
    session: str


@dataclass(eq=False)
class OpenCall:
    seq: int
    id: str
    tool: str
    kind: CallKind
    paths: frozenset[WorkspacePath]
    command: str | None = None
    # These four describe a shell command; see `Reach`.
    command_scope: WriteScope = WriteScope.ANYWHERE
    writes: frozenset[WorkspacePath] = frozenset()
    outputs: frozenset[WorkspacePath] = frozenset()
    detaches: bool = False
    # The paths beyond the tree that were saved for it, each with all that is below it.
    saved: set[WorkspacePath] = field(default_factory=set)
    # The id of the subagent that made it.
    subagent: str = ""
    # Those of `writes` that it has been seen to write.
    written: set[WorkspacePath] = field(default_factory=set)
    # Its temporary files that a checkpoint has caught. Their removal must be captured before the call ends.
    temporary: set[WorkspacePath] = field(default_factory=set)
    # Set once it has ended: until when changes to its paths are still credited to it.
    keeps_paths_until: float | None = None
    observation: Observation | None = None
    # If set, it has a claim on no other paths than these and those that it names; see `KnownWrites`.
    known_writes: frozenset[WorkspacePath] | None = None
    may_destroy: bool = True
    # What an edit tool has yet to do to its file. None if it does not say, and empty once it is done.
    replacements: Sequence[Replacement] | None = None
    announced_at: float = 0
    was_asked_about: bool = False
    # When each of its changes was journalled, by `seq`.
    recorded_at: dict[int, float] = field(default_factory=dict)
    # Since it was last looked at for a notice, it has changed git, or something that existed.
    may_have_destroyed: bool = False
    last_notice: str = ""

    @property
    def is_exactly_observed(self) -> bool:
        return self.observation is not None and self.observation.is_exact

    @property
    def write_scope(self) -> WriteScope:
        """What it may change without naming it. A `write` that names no path may change anything."""
        if self.kind in WINDOW_KINDS:
            return self.command_scope
        return WriteScope.ANYWHERE if self.kind in NAMING_KINDS and not self.paths else WriteScope.NAMED

    @property
    def can_write(self) -> bool:
        return (
            self.kind in NAMING_KINDS
            or self.write_scope is not WriteScope.NAMED
            or bool(self.writes or self.saved)
        )

    def only_paths(self, rules: NameRules) -> frozenset[WorkspacePath] | None:
        """The only files and folders that it can change. None if it takes a full scan to see what it did."""
        paths = self.paths | self.writes | self.temporary
        # A stat cannot see a rename from `a` to `A`, so two spellings of one path need the full scan.
        is_plain = not any(map(is_glob, self.writes)) and len(rules.keys(paths)) == len(paths)
        return paths if self.write_scope is WriteScope.NAMED and is_plain else None

    def names(self, path: WorkspacePath, rules: NameRules, *, is_directory: bool) -> bool:
        """A call also names what is below its paths, and the directories made or removed to reach them."""
        if self.observation and (self.observation.is_exact or self.observation.covers(path)):
            return self.observation.covers(path)
        if self.saved and not self.saved.isdisjoint((path, *ancestors(path))):
            return True
        if self.is_its_temporary(path, rules):
            return True
        if self.is_known_to_write(path, rules, is_directory=is_directory):
            return True
        if self.kind not in NAMING_KINDS:
            patterns = self.patterns_for(path, rules, is_directory=is_directory)
            return next(patterns, None) is not None
        path, paths = rules.key(path), rules.keys(self.paths)
        if path in paths or (self.kind == "delete" and not paths.isdisjoint(ancestors(path))):
            return True
        return is_directory and any(path in ancestors(named) for named in paths)

    def note_change(self, seq: int, now: float, *, may_destroy: bool) -> None:
        self.recorded_at[seq] = now
        self.may_have_destroyed |= may_destroy

    def is_known_to_write(self, path: WorkspacePath, rules: NameRules, *, is_directory: bool) -> bool:
        path = rules.key(path)
        return any(
            covers(rules.key(each), path, is_directory=is_directory) for each in self.known_writes or ()
        )

    def is_its_temporary(self, path: WorkspacePath, rules: NameRules) -> bool:
        if self.kind == "write":
            name, suffixes = _TEMPORARY_SUFFIX.subn("", path)
            return bool(suffixes) and rules.key(name) in rules.keys(self.paths)
        if not (_SED_TEMPORARY.fullmatch(path.rpartition("/")[2]) and _SED.search(self.command or "")):
            return False
        folder = rules.key(parent_of(path))
        return any(is_glob(each) or rules.key(parent_of(each)) == folder for each in self.writes)

    def patterns_for(
        self, path: WorkspacePath, rules: NameRules, *, is_directory: bool
    ) -> Iterator[WorkspacePath]:
        path = rules.key(path)
        return (each for each in self.writes if covers(rules.key(each), path, is_directory=is_directory))


@dataclass
class Job:
    """Work that goes on beside the agent: a subagent, or a command in the background."""

    id: str
    # None for a subagent, whose calls are reported one by one.
    call: OpenCall | None = None
    # Whether the agent will say when it ends. If not, the job is considered over at the next prompt.
    is_reported: bool = False
    # Set where the command was seen running. The job then ends with that process.
    process: Process | None = None


@dataclass(eq=False)
class OpenTurn:
    seq: int
    began: TurnBegan
    last_active: float
    state: State
    process: Process | None = None
    calls: dict[str, OpenCall] = field(default_factory=dict)
    ended_calls: list[OpenCall] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    # The observed calls whose processes outlived them. The agent is never woken for those.
    left_running: list[OpenCall] = field(default_factory=list)
    # Replaces its label when it ends.
    last_label: str = ""

    @property
    def key(self) -> SessionKey:
        return SessionKey(self.began.agent or "", self.began.session or "")

    @property
    def background_calls(self) -> list[OpenCall]:
        return [job.call for job in self.jobs.values() if job.call]

    def unfinished(self, jobs: Sequence[str] | None = None) -> Unfinished:
        """The turn's open calls and jobs. With `jobs`, only those jobs and their calls."""
        calls = {call.id: call.seq for call in self.calls.values() if jobs is None or call.subagent in jobs}
        return Unfinished(calls, list(self.jobs) if jobs is None else jobs)

    def lasting(self, event: Event) -> Unfinished:
        """The jobs, and their calls, that go on after `event` has ended the agent's own work."""
        at_work = {call.subagent for call in self.calls.values()}
        return self.unfinished(
            [
                job.id
                for job in self.jobs.values()
                # After long silence, a job is assumed dead unless there is a process to check.
                if (job.is_reported and (event != "idle" or self.process))
                or job.process
                or (event == "done" and (job.call or job.id in at_work))
            ]
        )


@dataclass
class Run:
    """A wrapped command. While it runs, it could own any change."""

    id: str
    kind: TurnKind
    label: str
    command: str | None
    redactions: dict[str, int]
    process: Process | None
    # Each burst of changes is a turn, rather than the whole command.
    split: bool = False
    agent: str | None = None
    session: str | None = None
    turn: OpenTurn | None = None
    turns: list[str] = field(default_factory=list)
    # The sessions of agents that it started. Their hooks are more exact, so the run then claims nothing.
    sessions: set[SessionKey] = field(default_factory=set)
    # The ids of the runs that this one was started from. They claim nothing while it lasts.
    outer_runs: frozenset[str] = frozenset()
    # The `seq` of the agent's calls that it may have been started from.
    outer_calls: frozenset[int] = frozenset()
    observation: Observation | None = None


class OpenWork(NamedTuple):
    """A copy of what is open, for other threads."""

    # The open turns of agents' sessions, oldest first.
    turns: Sequence[OpenTurn] = ()
    has_runs: bool = False

    def of(self, key: SessionKey) -> list[OpenTurn]:
        return [turn for turn in self.turns if turn.key == key]

    def current(self, key: SessionKey) -> OpenTurn | None:
        """The turn that the session itself is at work on."""
        return next((turn for turn in self.of(key) if turn.state != State.BACKGROUND), None)

    def with_call(self, key: SessionKey, call: str) -> OpenTurn | None:
        return next((turn for turn in reversed(self.of(key)) if call in turn.calls), None) or self.current(
            key
        )
