"""What any thread may know of a workspace. Nothing here writes to its journal or its files."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from turnback.protocol.base import Problem
from turnback.protocol.errors import TurnbackError
from turnbackd.audit.findings import RecordedFinding
from turnbackd.audit.harm import Harm
from turnbackd.checks.scripts import PresentScripts
from turnbackd.checks.tables import CheckLog
from turnbackd.checks.trust import ManifestTrust
from turnbackd.git.repository import Repository
from turnbackd.history.authorship import RecentBlames
from turnbackd.history.open_turns import OpenWork
from turnbackd.history.queries import History
from turnbackd.history.records import command_digest
from turnbackd.history.timeline import Timeline, remember_summaries
from turnbackd.history.turn_queries import Turn
from turnbackd.losses.finding import Project, lost_in_turn
from turnbackd.losses.wording import in_one_line
from turnbackd.paths import AbsolutePath, WorkspacePath, without_symlinks
from turnbackd.recording.auditing import Auditing
from turnbackd.recording.shared import Shared
from turnbackd.review.replay import Reviews
from turnbackd.settings.source import SettingsSource
from turnbackd.storage.index import IndexReader
from turnbackd.storage.journal import JournalReader
from turnbackd.storage.ledger import Ledger
from turnbackd.watching.capture import Capture, CaptureState
from turnbackd.watching.names import Spellings

log = logging.getLogger(__name__)


class PlanProgress(NamedTuple):
    step: str = "Planning"
    done: int = 0
    total: int = 0


class WorkspaceView:
    def __init__(self, ledger: Ledger, capture: Capture, settings: SettingsSource, shared: Shared) -> None:
        self.root = capture.root
        self.names = capture.names
        self.shared = shared
        self.store = shared.store
        self.settings = settings
        self.journal: JournalReader = ledger.journal
        self.index: IndexReader = ledger.index
        self.reading_index = ledger.index.reading
        self.captured: CaptureState = capture
        self.auditing = Auditing(self.root, ledger, capture.coverage, settings, shared)
        # The worker replaces this after each job, and never changes it in place.
        self.open_work = OpenWork()
        self.running_check: str | None = None
        self.plan_progress = PlanProgress()
        self.blame = RecentBlames()
        self.reviews = Reviews(self.store.read, lambda: self.repository)
        # For a task's worktree, the workspace that it was made from. That one's checks and trust apply.
        self.origin: WorkspaceView | None = None
        # Says which parts of git's state are not being recorded.
        self.git_problems: Callable[[], Iterable[Problem]] = tuple
        # For each large file or data folder: how many of its files get no spare copy, and their size.
        self.uncopied: Callable[[], Mapping[WorkspacePath, tuple[int, int]]] = dict
        # Set if the journal turned out to be deleted, and recording had to start over.
        self.lost_history: TurnbackError | None = None
        self._scripts = PresentScripts()
        self._index, self._coverage = ledger.index, capture.coverage
        with self._index.reading() as database:
            self.trusted = CheckLog(database).trust()

    @property
    def repository(self) -> Repository | None:
        return self._coverage.repository

    @property
    def project(self) -> Project:
        return Project(self.auditing.places, self.repository, self.store.read)

    def _lost_in(self, history: History, turn: Turn) -> str:
        return in_one_line(lost_in_turn(self.project, history, turn))

    @contextmanager
    def reading(self) -> Iterator[Timeline]:
        """History as of now. It neither waits for the worker nor holds it up."""
        with self._index.reading() as database:
            timeline = Timeline(History(database), self.store, self._lost_in)
            yield timeline
        if timeline.fresh_summaries:
            try:
                with self._index.writing() as database:
                    remember_summaries(database, timeline.fresh_summaries)
            except TurnbackError as error:
                log.warning("line counts were not kept: %s", error)

    def may_observe(self, command: str) -> bool:
        """Not if observing has made this command fail before."""
        if sys.platform != "linux" or not self.settings.current.observe:
            return False
        with self._index.reading() as database:
            return not History(database).was_hindered(command_digest(command))

    def manifest(self) -> ManifestTrust:
        """The project's checks, and whether the user has trusted them."""
        scripts_of = partial(self._scripts.of, places=self.auditing.policy().places)
        if self.origin is None:
            return ManifestTrust.of(self.root, self.trusted, scripts_of)
        # A task that changes a script gets a finding for that, on which the user decides.
        manifest = self.origin.manifest()
        return manifest._replace(scripts=scripts_of(manifest.checks))

    def weigh(self, findings: Iterable[RecordedFinding], history: History) -> list[RecordedFinding]:
        """The findings, each with whether it is known by now to have done no harm."""
        return Harm(history, self.store.read, self.repository, self.root).weigh(findings)

    def disarming_beneath(
        self, history: History, own: Sequence[int], before: str, commit: str | None = None
    ) -> list[RecordedFinding]:
        """The disarming by other turns that these turns' checks ran on, if `commit`, or HEAD, lacks it."""
        commit = commit or (self.repository.head().commit if self.repository else None)
        return Harm(history, self.store.read, self.repository, self.root).disarming_beneath(
            own, commit, before
        )

    def locate(self, paths: Sequence[str]) -> list[WorkspacePath]:
        """Paths as the journal spells them, for a question about the past."""
        return [self._as_recorded(path) for path in self._resolve(paths, follow=False)]

    def locate_on_disk(self, paths: Sequence[str], *, follow: bool = False) -> list[WorkspacePath]:
        """Paths as they are spelt now. With `follow`, a symlink also names the file that it leads to."""
        return list(dict.fromkeys(map(Spellings(self.names).of, self._resolve(paths, follow=follow))))

    def _resolve(self, paths: Sequence[str], *, follow: bool) -> list[WorkspacePath]:
        located = []
        for path in paths:
            directory, name = os.path.split(os.path.join(self.root, path).rstrip("/"))
            absolute = AbsolutePath(os.path.normpath(os.path.join(os.path.realpath(directory or "/"), name)))
            located += [absolute, without_symlinks(absolute)] if follow else [absolute]
        return [self.names.relative(absolute) for absolute in dict.fromkeys(located)]

    def _as_recorded(self, path: WorkspacePath) -> WorkspacePath:
        """The spelling to look up in history: the one given if it is recorded, or else the one on disk."""
        if (rules := self.names.rules_for([path])).is_exact:
            return path
        with self._index.reading() as database:
            recorded = History(database).spellings_of(path, rules)
        on_disk = Spellings(self.names).of(path)
        return next(
            (each for each in (path, on_disk) if each in recorded), recorded[-1] if recorded else on_disk
        )
