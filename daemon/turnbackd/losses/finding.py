"""Decides what a call or a turn lost. Every notice, message and mark is worded from this one answer.

For a call it is the surprises: what was destroyed that the command did not name. For a turn it is those, and
also what was named but is not safe in git, since the user never saw the command.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

from turnback.protocol.errors import TurnbackError
from turnbackd.audit.sensitive import secret_kind
from turnbackd.git.repository import Repository
from turnbackd.history.attribution import attribute
from turnbackd.history.git_net import git_nets, is_among, paths_of_git, worth_telling
from turnbackd.history.net import NetChange, ReadContent, net_changes
from turnbackd.history.queries import History, PastChange, PastGitChange
from turnbackd.history.renames import find_renames
from turnbackd.history.tables import Standing
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.losses import ordinary
from turnbackd.losses.committed import CommittedFiles, Version
from turnbackd.losses.fates import fate_by_size, held_work, is_replaced, lines_only_in
from turnbackd.losses.in_git import commits_around, has_switched, is_lost_in_git, made_commits
from turnbackd.losses.model import Fate, Gravity, LostWork
from turnbackd.paths import AbsolutePath, WorkspacePath, disk_path, parent_of
from turnbackd.shell.places import Places
from turnbackd.storage.entries import Entry, File, Kept, Unprotected
from turnbackd.text.lines import is_text

# Someone waits for the answer. Past these limits, files are judged by their sizes alone.
_LARGEST_READ = 4 * 2**20
_READ_IN_ALL = 32 * 2**20
_TRACED_FILES = 2000
# A file of fewer lines is rewritten whole in ordinary work, and is no great loss if the agent just made it.
_FEW_LINES = 10
_DATABASE = re.compile(r"\.(?:db|sqlite3?|duckdb|mdb|ibd)$")
_WEB_ASSET = re.compile(r"\.(?:[cm]?js|css|html)$")


class Project(NamedTuple):
    places: Places
    repository: Repository | None
    read: ReadContent


class _Candidate(NamedTuple):
    net: NetChange
    # None for a file that was edited, which is a loss only if it was set back to a committed version.
    fate: Fate | None
    is_named: bool


def lost_in_turn(project: Project, history: History, turn: Turn) -> list[LostWork]:
    """Worst first. What has been taken back is not lost."""
    if turn.kind in ("outside", "undo"):
        return []
    changes, in_git = history.changes_of([turn.number]), history.git_changes_of([turn.number])
    return _Finder(project, history, turn, changes, in_git, None).losses()


def lost_in_call(project: Project, history: History, turn: Turn, call: Call) -> list[LostWork]:
    changes, in_git = history.changes_of_call(turn.number, call.seq)
    return _Finder(project, history, turn, changes, in_git, call).losses()


class _Finder:
    def __init__(
        self,
        project: Project,
        history: History,
        turn: Turn,
        changes: Sequence[PastChange],
        git_changes: Sequence[PastGitChange],
        call: Call | None,
    ) -> None:
        self._project = project
        self._history = history
        self._turn = turn
        self._call = call
        self._nets = net_changes(past for past in changes if past.standing != Standing.UNDONE)
        self._in_git = git_nets(past for past in git_changes if past.standing != Standing.UNDONE)
        self._room = _READ_IN_ALL
        self._admitted: set[File] = set()
        self._content = lru_cache(maxsize=64)(self._read)
        self._arguments = cache(ordinary.arguments_of)
        self._is_own_session = cache(lambda number: history.turn(number).session_key == turn.session_key)

    def losses(self) -> list[LostWork]:
        found = [*self._in_files(), *self._in_repositories()]
        # The cache refers back to this object, so only a rare full collection would free what it holds.
        self._content.cache_clear()
        return sorted(found, key=lambda each: (each.gravity, -each.uncommitted_lines, each.subject))

    def _in_files(self) -> Iterator[LostWork]:
        in_git = paths_of_git(self._in_git)
        nets = [net for net in self._nets if held_work(net.before) and not is_among(net.path, in_git)]
        candidates = self._without_moves([each for each in map(self._candidate, nets) if each])
        candidates[:_TRACED_FILES] = [
            each for each in candidates[:_TRACED_FILES] if not (each.fate and self._was_throwaway(each.net))
        ]
        if not candidates:
            return
        versions = self._committed.versions({net.path: self._content(net.before) for net, *_ in candidates})
        for each in candidates:
            if loss := self._loss(each, versions.get(each.net.path, [])):
                yield loss

    def _candidate(self, net: NetChange) -> _Candidate | None:
        """Sorts out all that can be sorted out without asking git."""
        path, is_named = net.path, all(map(self._is_named, net.changes))
        if (is_named and self._call) or self._is_remade_by_tools(net):
            return None
        fate = fate_by_size(net.before, net.after)
        if fate is None and self._was_overwritten(net, is_named=is_named):
            fate = "overwrote"
        if fate is None and not self._may_be_set_back(net):
            return None
        old = self._content(net.before)
        if old and ordinary.says_it_is_generated(old) and not self._is_precious(path):
            return None
        return _Candidate(net, fate, is_named)

    def _is_named(self, past: PastChange) -> bool:
        path = past.change.path
        if any(ordinary.names(call.began, path) for call in self._calls_of(past)):
            return True
        for command in self._commands_of(past):
            arguments = self._arguments(command)
            if past.change.after is None and ordinary.asks_to_remove(command, arguments, path):
                return True
            # A file among an unknown program's arguments may well be its output.
            is_written = fate_by_size(past.change.before, past.change.after) is None
            if is_written and ordinary.mentions(arguments, path) and not self._is_precious(path):
                return True
        return False

    def _is_remade_by_tools(self, net: NetChange) -> bool:
        places, path = self._project.places, net.path
        absolute = os.path.join(places.workspace, path)
        if os.path.isabs(path):
            return places.is_disposable(absolute)
        if secret_kind(absolute) and not places.is_derived(absolute):
            return False
        if ordinary.is_by_product(path, is_ignored=net.ignored):
            return True
        is_derived = places.is_derived(absolute)
        if net.ignored:
            # A bundler gives its output a new name whenever the content changes.
            is_rebuilt = parent_of(path) in self._folders_written and bool(_WEB_ASSET.search(path))
            return is_derived or is_rebuilt or ordinary.has_generated_name(path)
        is_written_again = net.after is not None or parent_of(path) in self._folders_written
        return (is_derived or ordinary.has_generated_name(path)) and is_written_again

    def _was_overwritten(self, net: NetChange, *, is_named: bool) -> bool:
        before, after = net.before, net.after
        if not (isinstance(before, File | Kept) and isinstance(after, File | Kept)):
            return False
        old, new = self._content(before), self._content(after)
        if old is None or new is None:
            is_rewritten = (
                isinstance(before, Kept) and isinstance(after, Kept) and before.version != after.version
            )
            has_not_grown = is_rewritten and after.size <= before.size and not _DATABASE.search(net.path)
            return has_not_grown or 2 * after.size < before.size
        if self._is_precious(net.path) and is_text(old):
            return is_replaced(old, new) if is_named else lines_only_in(old, [new]) > 0
        if is_named and is_text(old) and old.count(b"\n") < _FEW_LINES:
            return False
        return is_replaced(old, new)

    def _may_be_set_back(self, net: NetChange) -> bool:
        by_commands = [past for past in net.changes if self._commands_of(past)]
        if not (by_commands and self._committed.is_in_repository(net.path)) or net.ignored:
            return False
        if self._call:
            new = self._content(net.after)
            return new is not None and self._committed.is_staged(net.path, new)
        old, new = self._content(net.before), self._content(net.after)
        return old is not None and new is not None and lines_only_in(old, [new]) > 0

    def _without_moves(self, candidates: list[_Candidate]) -> list[_Candidate]:
        gone = {each.net.path: each.net.before for each in candidates if each.fate}
        if not gone:
            return candidates
        arrived = [net for net in self._nets if net.after and net.stretches]
        now_elsewhere = {_identity(net.after) for net in arrived if net.before is None or net.path in gone}
        moved = {path for path, entry in gone.items() if _identity(entry) in now_elsewhere}
        deleted = {
            net.path: net.before
            for net, fate, _ in candidates
            if fate == "deleted" and isinstance(net.before, File) and net.path not in moved
        }
        made = {net.path: net.after for net in arrived if isinstance(net.after, File) and not net.before}
        # Content that cannot be read cannot be shown to live on.
        with suppress(TurnbackError):
            moved |= set(find_renames(deleted, made, self._project.read).values())
        return [each for each in candidates if each.net.path not in moved]

    def _was_throwaway(self, net: NetChange) -> bool:
        """Whether it was the agent's own scratch file, or what the same command wrote the last time."""
        earlier = self._earlier_changes(net)
        if not earlier or earlier[0].change.before is not None:
            return False
        commands = {command for past in net.changes for command in self._commands_of(past)}
        if all(past.change.presumed and past.owners and past.owners[0].doing in commands for past in earlier):
            return True
        turns = {owner.turn for past in earlier for owner in past.owners}
        if not (self._turn.session_key and turns and all(map(self._is_own_session, turns))):
            return False
        if ordinary.has_scratch_name(net.path):
            return True
        # What the agent wrote for an earlier prompt has become the user's work.
        is_small = (old := self._content(net.before)) is not None and old.count(b"\n") < _FEW_LINES
        is_output = all(past.change.presumed for past in earlier)
        return turns == {self._turn.number} and (is_small or is_output)

    def _earlier_changes(self, net: NetChange) -> list[PastChange]:
        """The changes to the path before these, since it was last made."""
        earlier = [past for past in self._history.versions_of(net.path) if past.seq < net.changes[0].seq]
        made = (at for at in reversed(range(len(earlier))) if earlier[at].change.before is None)
        return earlier[next(made, 0) :]

    def _loss(self, candidate: _Candidate, versions: Sequence[Version]) -> LostWork | None:
        net, fate, is_named = candidate
        old, new = self._content(net.before), self._content(net.after)
        texts = [each.content for each in versions if each.content is not None]
        lines = lines_only_in(old, [*texts, new or b""]) if old and texts else 0
        by_git = all(any(map(ordinary.has_git_move_files, self._commands_of(past))) for past in net.changes)
        if lines and self._is_set_back(net, versions):
            fate = "discarded"
        if fate is None or (by_git and self._was_own_edit(net)):
            return None
        if versions and not lines:
            is_output = (
                self._project.places.is_derived(disk_path(self._root, net.path)) and fate == "overwrote"
            )
            if is_named or by_git or is_output or has_switched(self._in_git):
                return None
        gravity = self._gravity(net, is_tracked=bool(versions), has_uncommitted_lines=bool(lines))
        is_unsure = any(attribute(past.owners) == "unsure" for past in net.changes)
        seqs = [past.seq for past in net.changes]
        return LostWork(gravity, net.path, fate, seqs, lines if old and is_text(old) else 0, is_unsure)

    def _gravity(self, net: NetChange, *, is_tracked: bool, has_uncommitted_lines: bool) -> Gravity:
        if is_tracked:
            return Gravity.UNCOMMITTED if has_uncommitted_lines else Gravity.COMMITTED
        if isinstance(net.before, Unprotected):
            return Gravity.NO_COPY
        if os.path.isabs(net.path):
            return Gravity.OUTSIDE
        return Gravity.NEVER_COMMITTED if self._committed.is_in_repository(net.path) else Gravity.UNVERSIONED

    def _is_set_back(self, net: NetChange, versions: Sequence[Version]) -> bool:
        made = made_commits(self._in_git)
        older = [each.content for each in versions if each.content is not None and each.commit not in made]
        since = (self._content(past.change.after) for past in net.changes)
        return any(now.split() == then.split() for now in since if now is not None for then in older)

    def _was_own_edit(self, net: NetChange) -> bool:
        """Whether all that git threw away was done for this prompt: the agent chose to start over."""
        earlier = [past for past in self._earlier_changes(net) if past.seq > self._turn.seq]
        is_own = all({owner.turn for owner in past.owners} == {self._turn.number} for past in earlier)
        return bool(earlier) and is_own and earlier[0].change.before == net.after

    def _in_repositories(self) -> Iterator[LostWork]:
        for net in worth_telling(self._in_git):
            commands = "\n".join(command for past in net.changes for command in self._commands_of(past))
            calls = (call.began for past in net.changes for call in self._calls_of(past))
            is_named = any(ordinary.names(call, net.git_dir) for call in calls)
            if is_lost_in_git(net, commands, only_surprises=bool(self._call)) and not (
                is_named and self._call
            ):
                is_unsure = any(attribute(past.owners) == "unsure" for past in net.changes)
                seqs = [past.seq for past in net.changes]
                yield LostWork(Gravity.IN_GIT, net.words, None, seqs, is_unsure=is_unsure)

    def _calls_of(self, past: PastChange | PastGitChange) -> list[Call]:
        return [self._calls[seq] for seq in past.change.open if seq in self._calls]

    def _commands_of(self, past: PastChange | PastGitChange) -> list[str]:
        commands = [call.began.command for call in self._calls_of(past)]
        return list(filter(None, [*commands, self._turn.began.command]))

    def _is_precious(self, path: WorkspacePath) -> bool:
        """Of such a file, every line counts."""
        return os.path.isabs(path) or secret_kind(disk_path(self._root, path)) is not None

    def _read(self, entry: Entry | None) -> bytes | None:
        if not isinstance(entry, File):
            return None
        if entry not in self._admitted:
            if entry.size > min(_LARGEST_READ, self._room):
                return None
            self._admitted.add(entry)
            self._room -= entry.size
        try:
            return self._project.read(entry.sha256)
        except TurnbackError:
            return None

    @property
    def _root(self) -> AbsolutePath:
        return AbsolutePath(self._project.places.workspace)

    @cached_property
    def _calls(self) -> dict[int, Call]:
        calls = [self._call] if self._call else self._history.calls(self._turn.number)
        return {call.seq: call for call in calls}

    @cached_property
    def _folders_written(self) -> set[WorkspacePath]:
        return {parent_of(net.path) for net in self._nets if isinstance(net.after, File)}

    @cached_property
    def _committed(self) -> CommittedFiles:
        repository, turn = self._project.repository, self._turn
        if repository is None:
            return CommittedFiles(self._root, None, [])
        heads = [turn.began.head, turn.ended.head if turn.ended else repository.head()]
        return CommittedFiles(self._root, repository, commits_around(repository, heads, self._in_git))


def _identity(entry: Entry | None) -> object:
    """Equal for a file before and after it is moved."""
    if isinstance(entry, File):
        return entry.sha256
    return entry.version if isinstance(entry, Kept) else entry
