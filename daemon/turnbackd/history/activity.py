"""What is open right now, and so who could own a change. No I/O; it is told the time."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from turnback.protocol.history import CallKind, TurnKind
from turnbackd.history.attribution import NAMING_KINDS, WINDOW_KINDS
from turnbackd.history.records import Process, TurnBegan
from turnbackd.history.turn_life import State
from turnbackd.text.names import EXACT, NameRules
from turnbackd.watching.tree import ancestors

# A write keeps its path this long after it ends, so that a formatter's touch-up belongs to it.
TOUCH_UP_S = 3.0
# How long an editor's announcement waits for the save.
SAVE_S = 5.0
_SAVE_STEPS_S = 0.3


class SessionKey(NamedTuple):
    agent: str
    session: str


@dataclass
class OpenCall:
    seq: int
    id: str
    tool: str
    kind: CallKind
    paths: frozenset[str]
    command: str | None = None
    # The paths that a shell command plainly writes.
    writes: frozenset[str] = frozenset()
    # Set once it has ended, for as long as it keeps its paths.
    keeps_paths_until: float | None = None

    def names(self, path: str, rules: NameRules, *, is_directory: bool) -> bool:
        """A call also names what is below its paths, and the directories made or removed to reach them."""
        if self.kind not in NAMING_KINDS:
            return False
        path, paths = rules.key(path), rules.keys(self.paths)
        if path in paths or (self.kind == "delete" and not paths.isdisjoint(ancestors(path))):
            return True
        return is_directory and any(path in ancestors(named) for named in paths)


@dataclass(eq=False)
class OpenTurn:
    seq: int
    began: TurnBegan
    last_active: float
    state: State
    process: Process | None = None
    calls: dict[str, OpenCall] = field(default_factory=dict)
    ended_calls: list[OpenCall] = field(default_factory=list)


@dataclass
class Run:
    """A wrapped command. While it goes, it could own any change."""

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
    # The hooked sessions that descend from it, and tell more exactly what it does.
    sessions: set[SessionKey] = field(default_factory=set)
    # The runs that this one was started from, which stand back while it goes.
    within: frozenset[str] = frozenset()
    # The `seq` of the agent's calls that it may have been started from.
    under: frozenset[int] = frozenset()


class OpenWork(NamedTuple):
    """A copy of what is open, for other threads."""

    sessions: Mapping[SessionKey, OpenTurn]
    has_runs: bool


class Candidates(NamedTuple):
    calls: list[OpenCall]
    runs: list[Run]
    # The `seq` of the calls and runs' turns that a naming call has precedence over.
    behind: tuple[int, ...] = ()


class Activity:
    def __init__(self, name_rules: Callable[[], NameRules] = lambda: EXACT) -> None:
        self._name_rules = name_rules
        self.sessions: dict[SessionKey, OpenTurn] = {}
        self.runs: dict[str, Run] = {}
        self.outside: OpenTurn | None = None
        # Until when an editor's save is expected, by the key of its path.
        self._saves: dict[str, float] = {}
        # Of those, the ones that have been seen to happen.
        self._saved: set[str] = set()

    def open_turns(self) -> list[OpenTurn]:
        turns = [*self.sessions.values(), *(run.turn for run in self.runs.values()), self.outside]
        return [turn for turn in turns if turn]

    def remove(self, turn: OpenTurn) -> None:
        """A run goes on without it, and its next change begins another turn."""
        self.sessions = {key: each for key, each in self.sessions.items() if each is not turn}
        self.outside = None if self.outside is turn else self.outside
        for run in self.runs.values():
            run.turn = None if run.turn is turn else run.turn

    def copy(self) -> OpenWork:
        sessions = {key: replace(turn, calls=turn.calls.copy()) for key, turn in self.sessions.items()}
        return OpenWork(sessions, bool(self.runs))

    def announce_save(self, path: str, now: float) -> None:
        path = self._name_rules().key(path)
        self._saves[path] = now + SAVE_S
        self._saved.discard(path)

    def saw_save(self, path: str, now: float) -> None:
        """An editor may write a file in several steps, so the claim lasts a moment longer."""
        rules = self._name_rules()
        if (path := rules.key(path)) in self._saves:
            self._saves[path] = min(self._saves[path], now + _SAVE_STEPS_S)
            # With a call at work on the file too, what was seen may not have been the save.
            if not any(call.names(path, rules, is_directory=False) for call in self._open_calls()):
                self._saved.add(path)

    def end_saves(self, paths: Collection[str]) -> None:
        """A call is about to write these, and a save that is over must not take the credit."""
        for path in self._saved.intersection(map(self._name_rules().key, paths)):
            self._saves.pop(path, None)

    def candidates(self, path: str, *, is_directory: bool) -> Candidates:
        """Who could have changed `path`. Nobody means that it is an `outside` change."""
        rules = self._name_rules()
        if (path := rules.key(path)) in self._saves:
            return Candidates([], [])
        turns = self.sessions.values()
        open_calls = self._open_calls()
        windows, runs = self._at_work(open_calls)
        if naming := [call for call in open_calls if call.names(path, rules, is_directory=is_directory)]:
            rivals = [
                call for call in windows if not rules.keys(call.writes).isdisjoint((path, *ancestors(path)))
            ]
            behind = [*(call for call in windows if call not in rivals), *(run.turn for run in runs)]
            return Candidates(naming + rivals, [], tuple(owner.seq for owner in behind if owner))
        # A write that has ended is only a guess, so it shares the change with whoever else is at work.
        ended = [call for turn in turns for call in turn.ended_calls if path in rules.keys(call.paths)]
        return Candidates([*sorted(ended, key=lambda call: call.keeps_paths_until or 0)[-1:], *windows], runs)

    def claimed_paths(self) -> set[str]:
        """Paths whose changes must be seen before the claim on them ends."""
        calls = [
            call for turn in self.sessions.values() for call in (*turn.calls.values(), *turn.ended_calls)
        ]
        return {
            path for call in calls if call.kind in NAMING_KINDS for path in call.paths
        } | self._saves.keys()

    def expire_claims(self, now: float) -> None:
        self._saves = {path: until for path, until in self._saves.items() if until > now}
        self._saved.intersection_update(self._saves)
        for turn in self.sessions.values():
            turn.ended_calls = [call for call in turn.ended_calls if (call.keeps_paths_until or 0) > now]

    @property
    def awaits_save(self) -> bool:
        return bool(self._saves)

    def calls_above(self, lineage: Collection[int]) -> frozenset[int]:
        """The open calls that a process with this lineage may have been started by."""
        turns = [turn for turn in self.sessions.values() if turn.process and turn.process.pid in lineage]
        return frozenset(
            call.seq for turn in turns for call in turn.calls.values() if call.kind in WINDOW_KINDS
        )

    def _open_calls(self) -> list[OpenCall]:
        return [call for turn in self.sessions.values() for call in turn.calls.values()]

    def _at_work(self, open_calls: list[OpenCall]) -> tuple[list[OpenCall], list[Run]]:
        """Those that could change any path. Where one started another, only one of the two counts."""
        # A `write` that names no path is as opaque as a shell.
        windows = [call for call in open_calls if call.kind in WINDOW_KINDS or _names_nothing(call)]
        open_seqs = {call.seq for call in windows}
        outer_runs = {outer for run in self.runs.values() for outer in run.within}
        runs = [
            run
            for run in self.runs.values()
            if not (run.sessions or run.id in outer_runs)
            # What an agent wraps in `run` is still its own work. What a check writes is not.
            and (run.kind != "run" or run.under.isdisjoint(open_seqs))
        ]
        outer_calls = {seq for run in runs for seq in run.under}
        return [call for call in windows if call.seq not in outer_calls], runs


def _names_nothing(call: OpenCall) -> bool:
    return call.kind in NAMING_KINDS and not call.paths
