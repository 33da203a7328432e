"""What is open right now, and so who could own a change. No I/O: callers pass the time in."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from turnbackd.history.attribution import NAMING_KINDS, WINDOW_KINDS
from turnbackd.history.editors import Editors, leaves_editors_files
from turnbackd.history.open_turns import OpenCall, OpenTurn, OpenWork, Run
from turnbackd.history.path_patterns import is_cache_or_report
from turnbackd.history.turn_life import State
from turnbackd.paths import WorkspacePath
from turnbackd.paths.names import EXACT, NameRules
from turnbackd.shell.model import WriteScope

# A write call keeps its claim this long after it ends, so that a formatter's changes belong to it.
TOUCH_UP_S = 3.0
# How long an editor's announcement waits for the save.
SAVE_S = 5.0
_SAVE_STEPS_S = 0.3


class Candidates(NamedTuple):
    calls: list[OpenCall]
    runs: list[Run]
    # The `seq` of the calls and runs' turns that become owners too if `calls` turn out not to have run.
    behind: tuple[int, ...] = ()
    # The `seq` of those calls, in `calls` or `behind`, that could have made the change but probably did not.
    guessed: tuple[int, ...] = ()
    # None of them named the path, or was seen to write it.
    is_presumed: bool = False


class Activity:
    def __init__(self, name_rules: Callable[[], NameRules] = lambda: EXACT) -> None:
        # For each session, at most one turn that the agent is working on, and any number in the background.
        self.session_turns: list[OpenTurn] = []
        self.runs: dict[str, Run] = {}
        self.outside: OpenTurn | None = None
        self.editors = Editors()
        self._name_rules = name_rules
        # The time until which an editor's save is expected, by the key of its path.
        self._saves: dict[WorkspacePath, float] = {}
        # Those of the announced saves that have been seen on disk.
        self._saved: set[WorkspacePath] = set()

    @property
    def sessions(self) -> OpenWork:
        return OpenWork(self.session_turns)

    def open_turns(self) -> list[OpenTurn]:
        turns = [*self.session_turns, *(run.turn for run in self.runs.values()), self.outside]
        return [turn for turn in turns if turn]

    def remove(self, turn: OpenTurn) -> None:
        """Forgets a turn that has ended. If its run goes on, the run's next change begins a new turn."""
        self.session_turns = [each for each in self.session_turns if each is not turn]
        self.outside = None if self.outside is turn else self.outside
        for run in self.runs.values():
            run.turn = None if run.turn is turn else run.turn

    def copy(self) -> OpenWork:
        turns = [replace(turn, calls=turn.calls.copy(), jobs=turn.jobs.copy()) for turn in self.session_turns]
        return OpenWork(turns, bool(self.runs))

    def announce_save(self, path: WorkspacePath, now: float) -> None:
        path = self._name_rules().key(path)
        self._saves[path] = now + SAVE_S
        self._saved.discard(path)
        self.editors.note_save(now)

    def saw_change(self, path: WorkspacePath, now: float) -> None:
        rules = self._name_rules()
        for call in self._open_calls() + self._background_calls():
            call.written.update(call.patterns_for(path, rules, is_directory=True))
            if call.is_its_temporary(path, rules):
                call.temporary.add(path)
        # An editor may write a file in several steps, so its claim lasts a moment longer.
        if (path := rules.key(path)) in self._saves:
            self._saves[path] = min(self._saves[path], now + _SAVE_STEPS_S)
            # If a call is writing the file too, this change may not have been the save.
            if not self.is_named(path):
                self._saved.add(path)

    def end_saves(self, paths: Collection[WorkspacePath]) -> None:
        """Ends the claims of finished saves to these paths, which a call is about to write."""
        for path in self._saved.intersection(map(self._name_rules().key, paths)):
            self._saves.pop(path, None)

    def candidates(
        self, path: WorkspacePath, *, is_directory: bool, was_written: bool = True, is_destroyed: bool = False
    ) -> Candidates:
        """Who could have changed `path`. If nobody could, it is an `outside` change.

        In order of preference: calls that name the path, calls and runs that may write anything, and calls
        that seldom write, such as tests. A path that only entered or left coverage was not written.
        """
        rules = self._name_rules()
        if (key := rules.key(path)) in self._saves:
            return Candidates([], [])
        open_calls, background = self._open_calls(), self._background_calls()
        windows, runs = self._at_work(
            [call for call in open_calls if call.write_scope is not WriteScope.NAMED]
        )
        seen: list[Run] = []
        if was_written:
            # What was observed exactly has a claim only on the paths that it was seen to write.
            seen = [run for run in runs if run.observation and run.observation.covers(path)]
            runs = seen or [run for run in runs if not (run.observation and run.observation.is_exact)]
            windows = [] if seen else _not_exactly_observed(windows)
        # Once the agent has stopped, its dev server must not get the credit for what the user saves.
        beside = _not_exactly_observed(self._background_calls(but_in=State.BACKGROUND))
        is_by_product = is_cache_or_report(path)
        if was_written and not is_by_product:
            windows, beside = (_not_known_to_spare(calls, is_destroyed) for calls in (windows, beside))
        sure = [call for call in windows if call.write_scope is WriteScope.ANYWHERE or is_by_product]
        sure += [
            call
            for call in _not_exactly_observed(background)
            if call.write_scope is WriteScope.UNLIKELY and is_by_product
        ]
        unknown = [call for call in beside if call.write_scope is WriteScope.ANYWHERE]
        unlikely = [
            call
            for call in (*windows, *beside)
            if call.write_scope is WriteScope.UNLIKELY and call not in sure
        ]
        if naming := [
            call for call in open_calls + background if call.names(path, rules, is_directory=is_directory)
        ]:
            others = [call for call in (*sure, *unknown, *unlikely) if call not in naming]
            behind = (*_seqs(others), *(run.turn.seq for run in runs if run.turn))
            return Candidates(naming, [], behind, _seqs([call for call in others if call not in sure]))
        if not (seen or is_destroyed) and self.editors.has_saved(path):
            commands = [*(call.command for call in windows), *(run.command for run in runs)]
            if not any(map(leaves_editors_files, commands)):
                return Candidates([], [])
        # A write call that has just ended is only a guess, so it shares the change with other open calls.
        ended = [
            call for turn in self.session_turns for call in turn.ended_calls if key in rules.keys(call.paths)
        ]
        calls = [*sorted(ended, key=lambda call: call.keeps_paths_until or 0)[-1:], *sure, *unknown]
        if sure or runs:
            return Candidates(calls, runs, _seqs(unlikely), _seqs(unknown + unlikely), not (seen or ended))
        return Candidates(
            calls + unlikely, [], (), _seqs(unknown + unlikely), bool(calls + unlikely) and not ended
        )

    def is_named(self, file: WorkspacePath) -> bool:
        return any(call.names(file, self._name_rules(), is_directory=False) for call in self._open_calls())

    def claimed_paths(self) -> set[WorkspacePath]:
        """The paths that calls and editors have named. They must be captured before those claims end."""
        calls = [call for turn in self.session_turns for call in (*turn.calls.values(), *turn.ended_calls)]
        return {
            path for call in calls if call.kind in NAMING_KINDS for path in call.paths
        } | self._saves.keys()

    def calls_among(self, seqs: Collection[int]) -> list[OpenCall]:
        return [call for call in self._open_calls() + self._background_calls() if call.seq in seqs]

    def edits_by_path(self) -> dict[WorkspacePath, OpenCall]:
        """The edit tools that say what they change, open or just ended, each alone with its file."""
        open_calls = self._open_calls()
        ended = [call for turn in self.session_turns for call in turn.ended_calls]
        edits = {path: call for call in (*ended, *open_calls) for path in call.paths}
        return {
            path: call
            for path, call in edits.items()
            if call.replacements is not None
            and not any(each.can_write for each in open_calls if each is not call)
        }

    def calls_at_work(self) -> set[int]:
        """The `seq` of each call that is open or goes on in the background, and of each wrapped command."""
        runs = (run.turn.seq for run in self.runs.values() if run.turn)
        return {*_seqs(self._open_calls() + self._background_calls()), *runs}

    def expire_claims(self, now: float) -> None:
        self._saves = {path: until for path, until in self._saves.items() if until > now}
        self._saved.intersection_update(self._saves)
        for turn in self.session_turns:
            turn.ended_calls = [call for call in turn.ended_calls if (call.keeps_paths_until or 0) > now]
            # In `sed -i … config; npm run dev`, the write is over once it is seen. The next one is the
            # user's.
            if turn.state == State.BACKGROUND:
                for call in turn.background_calls:
                    if call.write_scope is not WriteScope.NAMED:
                        call.writes -= call.written - call.outputs

    @property
    def awaits_save(self) -> bool:
        return bool(self._saves)

    def calls_above(self, ancestor_pids: Collection[int]) -> frozenset[int]:
        """The open calls that a process with these ancestors may have been started by."""
        turns = [turn for turn in self.session_turns if turn.process and turn.process.pid in ancestor_pids]
        return frozenset(
            call.seq for turn in turns for call in turn.calls.values() if call.kind in WINDOW_KINDS
        )

    def _open_calls(self) -> list[OpenCall]:
        return [call for turn in self.session_turns for call in turn.calls.values()]

    def _background_calls(self, but_in: State | None = None) -> list[OpenCall]:
        return [call for turn in self.session_turns if turn.state != but_in for call in turn.background_calls]

    def _at_work(self, windows: list[OpenCall]) -> tuple[list[OpenCall], list[Run]]:
        """The calls and runs that could change any path. Where one started another, only one counts."""
        open_seqs = {call.seq for call in windows if call.write_scope is WriteScope.ANYWHERE}
        outer_runs = {outer for run in self.runs.values() for outer in run.outer_runs}
        runs = [
            run
            for run in self.runs.values()
            if not (run.sessions or run.id in outer_runs)
            # A `turnback run` inside an agent's call is still that call's work. A check's run is not.
            and (run.kind != "run" or run.outer_calls.isdisjoint(open_seqs))
        ]
        outer_calls = {seq for run in runs for seq in run.outer_calls}
        return [call for call in windows if call.seq not in outer_calls], runs


def _not_exactly_observed(calls: list[OpenCall]) -> list[OpenCall]:
    return [call for call in calls if not call.is_exactly_observed]


def _not_known_to_spare(calls: list[OpenCall], is_destroyed: bool) -> list[OpenCall]:
    """Leaves out the calls whose writes are known. They count as naming those."""
    return [call for call in calls if call.known_writes is None or (is_destroyed and call.may_destroy)]


def _seqs(calls: list[OpenCall]) -> tuple[int, ...]:
    return tuple(call.seq for call in calls)
