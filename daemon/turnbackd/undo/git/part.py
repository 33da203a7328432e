"""Git's part in an undo: shows the repositories to the git planner, and turns its plan into writes."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from turnback.protocol.base import readable
from turnback.protocol.errors import TurnbackError
from turnbackd.git import staging
from turnbackd.git.refs import SYMBOLIC
from turnbackd.git.scratch import Formats, Scratch, scratch_beside
from turnbackd.git_state import pieces as names
from turnbackd.git_state.losses import Lost, lost_among, reflogs_to_restore
from turnbackd.git_state.pieces import WHOLE, Kind, Piece, Pieces, kind_of, value_of
from turnbackd.git_state.reading import GitDirReader
from turnbackd.git_state.records import GitChange, ObjectFile
from turnbackd.history.git_net import GitNet, git_nets, is_among, paths_of_git
from turnbackd.history.git_tables import removed_objects
from turnbackd.history.net import describe_paths
from turnbackd.history.queries import PastChange
from turnbackd.paths import WorkspacePath, ancestors, disk_path
from turnbackd.recording.recorder import Recorder
from turnbackd.storage.entries import File, Kept
from turnbackd.storage.objects import ObjectWriter
from turnbackd.undo.apply.directories import changed_meanwhile
from turnbackd.undo.apply.transaction import GitWrites
from turnbackd.undo.git.planner import plan_git
from turnbackd.undo.git.steps import GitSteps
from turnbackd.undo.plan.model import Choices, Outcome, Step
from turnbackd.undo.plan.reversal import Conflict, Contents
from turnbackd.undo.selection import Selection
from turnbackd.watching.reading import HashOnly, read_path

_NOT_COMPARED = (Kind.INDEX, Kind.POINTER, Kind.WORKTREE_FILE, Kind.OTHER)


class GitPart:
    """It makes scratch repositories, which `cleanup` removes once the plan is written."""

    def __init__(
        self, recorder: Recorder, selection: Selection, choices: Choices, cleanup: ExitStack
    ) -> None:
        self._recorder = recorder
        self._root, self._store = recorder.capture.root, recorder.ledger.store
        self._since = selection.turns[-1].seq
        self._cleanup = cleanup
        self._scratches: dict[WorkspacePath, tuple[Scratch, Formats]] = {}
        self._lost: dict[WorkspacePath, Lost] = {}
        self._reflogs: dict[WorkspacePath, dict[str, bytes]] = {}
        self._nets = git_nets(selection.git_changes)
        self._paths = paths_of_git(self._nets)
        self._large = _large_files(selection.changes, self._nets)
        contents = Contents(self._store.read)
        self.plan = plan_git(self._nets, self, contents, choices, everything=selection.with_git)

    @property
    def pieces(self) -> Mapping[WorkspacePath, Pieces]:
        return self._recorder.repositories.pieces

    @property
    def id(self) -> str:
        items = [
            (*item.net[:2], value_of(item.now), value_of(item.target), item.outcome)
            for item in self.plan.items
        ]
        return ascii(items) if items else ""

    @property
    def own(self) -> set[WorkspacePath]:
        return self._recorder.repositories.own

    def lost_for_good(self, git_dir: WorkspacePath) -> list[ObjectFile]:
        self._scratch(git_dir)
        return self._lost[git_dir].for_good

    def piece(self, git_dir: WorkspacePath, name: str) -> Piece | None:
        if kind_of(name) != Kind.WORKTREE_FILE:
            return self.pieces.get(git_dir, {}).get(name)
        known = read_path(disk_path(self._root, names.path_of(git_dir, name)), self._recorder.ledger.objects)
        return (Piece.of_entry(known.entry) or Piece("no file")) if known else None

    def missing(self, git_dir: WorkspacePath, ids: Collection[str]) -> set[str]:
        return self._scratch(git_dir)[0].missing(ids)

    def reverse_staging(
        self,
        git_dir: WorkspacePath,
        before: Piece | None,
        after: Piece | None,
        now: Piece | None,
        contents: Contents,
    ) -> Piece | Conflict:
        scratch, formats = self._scratch(git_dir)
        entries = (piece.content if piece else None for piece in (before, after, now))
        indexes = [contents.read(entry.sha256) if isinstance(entry, File) else b"" for entry in entries]
        try:
            staging.borrow_shared_indexes(scratch, Path(self._root, git_dir))
            old, new, held = (staging.staged_in(index, scratch) for index in indexes)
            changed = [path for path in old | new if old.get(path) != new.get(path)]
            if all(held.get(path) in (old.get(path), new.get(path)) for path in changed):
                paths = {path: old.get(path, []) for path in changed}
                index = staging.restaged(indexes[2], paths, scratch, formats.id_bytes)
                value = hashlib.sha256(staging.listing_of(index, scratch)).hexdigest()
                return Piece(value, File(contents.add(index), len(index), 0o644))
        except TurnbackError as error:
            return Conflict(f"was changed afterwards, and cannot be merged: {error.message}")
        return Conflict("was changed afterwards, for the same files")

    def dealt_with(self, covered: Sequence[PastChange]) -> tuple[list[int], list[int]]:
        """The `seq` of the changes that it undoes, and of those that a later plain `undo` should skip."""
        undone: list[int] = []
        passed: list[int] = []
        for item in self.plan.items:
            if item.outcome in (Outcome.TAKEN_BACK, Outcome.ALREADY, Outcome.NOT_BACK, Outcome.DERIVED):
                is_whole = value_of(item.target) == value_of(item.net.before) or not item.is_partial
                seqs = (
                    undone if item.outcome in (Outcome.TAKEN_BACK, Outcome.ALREADY) and is_whole else passed
                )
                seqs += [past.seq for past in item.net.changes]
        (passed if self.plan.left else undone).extend(past.seq for past in covered)
        return undone, passed

    def covers(self, past: PastChange) -> bool:
        """Whether this is a change to git's own files, which the plan for git takes back in its own way."""
        return is_among(past.change.path, self._paths) and past.change.path not in self._large

    def going(self) -> set[WorkspacePath]:
        return paths_of_git(item.net for item in self.plan.writes if item.target is None)

    def reflog_notes(self) -> Iterator[str]:
        """Reflogs go with a deleted repository or branch, and before a pruning. A reftable's are not kept."""
        lost_logs = {
            item.net.git_dir
            for item in self.plan.writes
            if item.net.name == names.LOST_OBJECTS
            or (item.target and item.net.kind == Kind.WHOLE)
            or (item.target and not item.now and item.net.name.startswith(names.BRANCHES))
        }
        for git_dir in sorted(lost_logs):
            if self._scratch(git_dir)[1].has_reftable:
                yield f"the reflogs that {readable(git_dir)} lost do not return, since it uses a reftable"

    def pushed_notes(self) -> Iterator[str]:
        for item in self.plan.writes:
            git_dir, name = item.net.git_dir, item.net.name
            if not (name.startswith(names.BRANCHES) and item.now and WHOLE in self.plan.final(git_dir, self)):
                continue
            final = self.plan.final(git_dir, self)
            remotes = {
                remote.removeprefix(names.REMOTES): piece.value
                for remote, piece in final.items()
                if remote.startswith(names.REMOTES) and not piece.value.startswith(SYMBOLIC)
            }
            earlier = value_of(item.target or final.get(_branch_of(final)))
            undone = [item.now.value, *([f"^{earlier}"] if earlier else [])]
            if not remotes:
                continue
            branch, scratch = readable(name.removeprefix(names.BRANCHES)), self._scratch(git_dir)[0]
            try:
                commits = scratch.lines("rev-list", "--stdin", feed=undone)
                unpushed = scratch.lines(
                    "rev-list", "--stdin", feed=[*undone, *(f"^{tip}" for tip in remotes.values())]
                )
            except TurnbackError as error:
                yield f"cannot tell whether the commits taken off {branch} were pushed: {error.message}"
                continue
            if pushed := set(commits).difference(unpushed):
                where = [remote for remote, tip in remotes.items() if tip in pushed] or ["a remote"]
                yield (
                    f"{len(pushed):,} of the commits taken off {branch}"
                    f" {'was' if len(pushed) == 1 else 'were'} already pushed to {describe_paths(where)},"
                    " which is left as it is"
                )

    def writes(self, others: Sequence[Step[WorkspacePath]], objects: ObjectWriter) -> GitWrites:
        """`others` are the steps on the workspace's files."""
        for content in self.plan.contents.merged.values():
            objects.put(content)
        steps = GitSteps(self._root, self._store, objects, self._recorder.ledger.clock())
        for git_dir in self._written_dirs():
            items = [item for item in self.plan.writes if item.net.git_dir == git_dir]
            if WHOLE not in (final := self.plan.final(git_dir, self)):
                steps.remove(
                    git_dir, items, self._recorder.repositories.saved_objects[git_dir].files.values()
                )
                continue
            scratch, formats = self._scratch(git_dir)
            common_dir = names.common_dir_of(git_dir, final)
            for each in {git_dir, common_dir}:
                steps.restore_objects(each, self._lost[each].restorable)
            now = {**_refs_of(self.pieces.get(common_dir, {})), **self.pieces.get(git_dir, {})}
            final = _refs_of(self.plan.final(common_dir, self)) | final
            # Git takes an entry whose commit is gone for damage.
            logs = {} if self._lost[common_dir].for_good else self._reflogs[git_dir]
            logs = {name: log for name, log in logs.items() if name in final and not formats.has_reftable}
            steps.edit(git_dir, items, now, final, logs, scratch, formats)
        return GitWrites(*steps.steps(others), self._confirm)

    def records(self, owner: list[int]) -> list[GitChange]:
        return [
            GitChange(
                path=item.net.git_dir, name=item.net.name, before=item.now, after=item.target, open=owner
            )
            for item in self.plan.writes
        ]

    def note_written(self) -> None:
        for git_dir in self._written_dirs():
            self._recorder.repositories.note_own_writes(git_dir, self.plan.final(git_dir, self))

    def _written_dirs(self) -> list[WorkspacePath]:
        return sorted({item.net.git_dir for item in self.plan.writes})

    def _confirm(self) -> None:
        """Raises if a repository has changed since the plan was made. Called while git's locks are held."""
        for git_dir in self._written_dirs():
            recorded, directory = self.pieces.get(git_dir, {}), disk_path(self._root, git_dir)
            found = GitDirReader(self._root, directory).read(HashOnly(), recorded)
            planned = {
                item.net.name for item in self.plan.writes if item.net.kind in (Kind.INDEX, Kind.OTHER)
            }
            for name in (recorded.keys() | found.keys()) - set(names.MARKS):
                is_compared = name in planned or kind_of(name) not in _NOT_COMPARED
                if is_compared and value_of(recorded.get(name)) != value_of(found.get(name)):
                    raise changed_meanwhile(disk_path(self._root, names.path_of(git_dir, name)))

    def _scratch(self, git_dir: WorkspacePath) -> tuple[Scratch, Formats]:
        """A scratch repository with the real one's objects, and those that the undo would put back."""
        if git_dir not in self._scratches:
            earlier = {net.name: net.before for net in self._nets if net.git_dir == git_dir and net.before}
            common_dir = names.common_dir_of(git_dir, self.pieces.get(git_dir) or earlier)
            formats = self._formats(common_dir)
            scratch = self._cleanup.enter_context(scratch_beside(Path(self._root, common_dir), formats))
            alternates = earlier.get("objects/info/alternates")
            if alternates and isinstance(alternates.content, File):
                listed = self._store.read(alternates.content.sha256)
                scratch.borrow(listed, Path(self._root, common_dir, "objects"))
            with self._recorder.ledger.index.reading() as database:
                for each in {git_dir, common_dir}:
                    removed, directory = (
                        removed_objects(database, each, self._since),
                        disk_path(self._root, each),
                    )
                    if saved := self._recorder.repositories.saved_objects.get(each):
                        removed += saved.substitutes
                    self._lost[each] = lost_among(removed, directory, self._store, scratch, formats)
                    self._reflogs[each] = reflogs_to_restore(removed, directory, self._store)
            self._scratches[git_dir] = scratch, formats
        return self._scratches[git_dir]

    def _formats(self, common_dir: WorkspacePath) -> Formats:
        """The repository's hash and ref formats. For a deleted one, they come from its stored config."""
        config = next((net.before for net in self._nets if net[:2] == (common_dir, "config")), None)
        if config and isinstance(config.content, File) and not self.pieces.get(common_dir):
            return Formats.in_config(self._store.read(config.content.sha256))
        return Formats.of(Path(self._root, common_dir, "config"))


def _large_files(changes: Sequence[PastChange], nets: Sequence[GitNet]) -> set[str]:
    """The large files among `changes` that no git piece restores, and their folders."""
    stored = {names.path_of(net.git_dir, net.name) for net in nets if net.kind == Kind.WORKTREE_FILE}
    large = {
        past.change.path
        for past in changes
        if isinstance(past.change.before or past.change.after, Kept)
        and ".git" not in past.change.path.split("/")
    }
    return {each for path in large - stored for each in (path, *ancestors(path))}


def _refs_of(pieces: Pieces) -> Pieces:
    return {name: piece for name, piece in pieces.items() if name.startswith(names.BRANCHES)}


def _branch_of(pieces: Pieces) -> str:
    return (value_of(pieces.get("HEAD")) or "").removeprefix(SYMBOLIC)
