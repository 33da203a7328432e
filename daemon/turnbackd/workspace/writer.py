"""All that writes a workspace's record or files. Only a job on its `Worker` is handed this."""

import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

from turnbackd.audit.finding_writer import FindingWriter
from turnbackd.audit.tables import AUDIT_TABLES
from turnbackd.checks.opinions import OPINION_TABLES
from turnbackd.checks.tables import CHECK_TABLES, CheckLog
from turnbackd.history.git_tables import GIT_TABLES
from turnbackd.history.open_turns import OpenTurn
from turnbackd.history.retention import RETENTION_TABLES
from turnbackd.history.search import SEARCH_TABLES
from turnbackd.history.tables import HISTORY_TABLES
from turnbackd.history.tasks import TASK_TABLES
from turnbackd.history.turn_life import State
from turnbackd.paths import AbsolutePath
from turnbackd.recording.calls import Calls
from turnbackd.recording.check_results import CheckResults
from turnbackd.recording.credits import Credits
from turnbackd.recording.exports import EXPORT_TABLES
from turnbackd.recording.recorder import Recorder
from turnbackd.recording.runs import Runs
from turnbackd.recording.sessions import Sessions
from turnbackd.recording.shared import Shared
from turnbackd.recording.view import WorkspaceView
from turnbackd.review.records import REVIEW_TABLES
from turnbackd.storage.disk import trying_to
from turnbackd.storage.ledger import Ledger
from turnbackd.storage.records import parse_time
from turnbackd.undo.apply.records import PLAN_TABLES
from turnbackd.undo.apply.transaction import roll_back_unfinished
from turnbackd.undo.undoing import Undoing
from turnbackd.watching.capture import Capture
from turnbackd.watching.coverage import Surroundings
from turnbackd.watching.dirty import SETTLE_S, Boundary
from turnbackd.watching.saved_tree import CACHE_NAME, load_tree, save_tree, snapshot_of
from turnbackd.watching.tree import Tree
from turnbackd.workspace.moving import take_back_arrival, take_back_disappearance

log = logging.getLogger(__name__)

TABLES = [
    HISTORY_TABLES,
    SEARCH_TABLES,
    RETENTION_TABLES,
    GIT_TABLES,
    PLAN_TABLES,
    AUDIT_TABLES,
    CHECK_TABLES,
    OPINION_TABLES,
    EXPORT_TABLES,
    TASK_TABLES,
    REVIEW_TABLES,
]

# How often an open turn is checked for having gone quiet, or for the death of its process.
_OPEN_TURN_TICK_S = 0.5


class WorkspaceWriter(WorkspaceView):
    def __init__(
        self,
        root: AbsolutePath,
        mount_point: AbsolutePath,
        directory: Path,
        shared: Shared,
        is_workspace: Callable[[AbsolutePath], bool] = lambda _: False,
        on_dirty: Callable[[], None] = lambda: None,
    ) -> None:
        self.directory = directory
        self.ledger = Ledger(directory, shared.disk, shared.store, TABLES, shared.clock)
        settings = shared.settings(root, directory)
        # Trust comes first: it decides which project settings apply, and so which paths are covered.
        with self.ledger.index.reading() as database:
            settings.trust(CheckLog(database).trust().settings)
        surroundings = Surroundings(shared.home, shared.config_home, shared.locations.state_dir, is_workspace)
        self.capture = Capture(root, mount_point, settings.current, surroundings, on_dirty)
        super().__init__(self.ledger, self.capture, settings, shared)
        self.recorder = Recorder(self, self.ledger, self.capture)
        self.git_problems = lambda: self.recorder.repositories.problems.values()
        self.uncopied = lambda: self.recorder.holds.large.uncopied
        self.runs = Runs(self.recorder)
        self.sessions = Sessions(self.recorder, self.runs)
        self.credits = Credits(self.recorder)
        self.calls = Calls(self.recorder, self.sessions, self.credits)
        self.undoing = Undoing(self.recorder, self.calls)
        self.checks = CheckResults(self.recorder)
        self.findings = FindingWriter(self.ledger)
        self._cache_file = directory / CACHE_NAME
        self._cached_seq = 0
        # Whether the workspace's folder was moved, and its history brought along.
        self.has_moved = False

    def resume(self) -> None:
        """Restores the state at the journal's end. If there is no tree yet, a first snapshot is due."""
        roll_back_unfinished(self.root, self.ledger, self.shared.disk)
        with trying_to("read the record of the tree"):
            tree = load_tree(self.ledger, self._cache_file, self.shared.disk)
        if tree:
            self.capture.adopt(tree, is_current=False)
            if self.has_moved and os.path.isdir(self.root):
                take_back_disappearance(self.ledger, self.capture.tree)
                take_back_arrival(self.ledger, self.root)
        with self.reading() as timeline:
            history = timeline.history
            for turn in reversed(history.open_turns()):
                last_heard = max([turn.began_at, *(call.began_at for call in history.calls(turn.number))])
                state = State.GROUPING if turn.began.by_gap else State.WORKING
                reopened = OpenTurn(turn.seq, turn.began, parse_time(last_heard), state, turn.began.process)
                if not (
                    self.runs.resume(reopened, history) or self.calls.resume(reopened, history, turn.number)
                ):
                    self.recorder.turns.handle(reopened, "gone")

    def adopt_first_snapshot(self, tree: Tree) -> None:
        """The content of `tree` must be durable already."""
        self.capture.adopt(tree, is_current=True)
        try:
            self.recorder.holds.correct_first_snapshot()
            self.ledger.commit([snapshot_of(self.root, tree, self.ledger.objects)])
        except BaseException:
            self.capture.has_tree = False
            raise
        self.recorder.record_git()
        self.ledger.flush()

    def catch_up(self) -> None:
        """Makes the index show what the disk holds now, without ending any turn."""
        self.recorder.checkpoint(Boundary.CALL)
        self.ledger.flush()
        self.ledger.index.catch_up()

    def tick(self) -> None:
        """Does what has fallen due: captures changes that have settled, and ends turns that are over."""
        # Held paths are looked at only at a boundary, and an observed command may have none for long.
        has_paused = self.recorder.observations.take_unchecked_holds()
        self.recorder.checkpoint(Boundary.CALL if has_paused else Boundary.NONE, sweep=False)
        self.recorder.end_quiet_turns()
        self.runs.end_dead()
        self.sessions.end_abandoned()
        self.ledger.settle()

    def next_tick_s(self) -> float | None:
        """How soon `tick` has something to do. None if nothing is waiting."""
        if self.capture.has_tree and not self.capture.is_offline and self.capture.dirty.has_pending:
            return SETTLE_S
        activity = self.recorder.activity
        is_busy = activity.open_turns() or activity.runs or activity.awaits_save or self.ledger.pending_count
        return _OPEN_TURN_TICK_S if is_busy else None

    def save_stamps(self) -> None:
        """Saves the tree's stat data, so that the next start-up need not read unchanged files."""
        self.ledger.flush()
        seq = self.ledger.journal.head.seq
        if self.capture.has_tree and seq != self._cached_seq:
            with trying_to("save the record of the tree"):
                save_tree(self.capture.tree, seq, self._cache_file, self.shared.disk)
            self._cached_seq = seq

    def finish(self, *, for_good: bool) -> None:
        """A last checkpoint. Turns of agents and runs stay open for a restart, unless `for_good`."""
        started = time.monotonic()
        self.recorder.mark_boundary()
        if for_good:
            self.recorder.end_turns("gone")
        self.save_stamps()
        self.recorder.holds.finish()
        self.auditing.write_log(even_of_open_calls=True)
        log.info("left %s in %.2f s", self.root, time.monotonic() - started)

    def close(self) -> None:
        self.recorder.holds.large.close()
        self.capture.close()
        self.ledger.close()
