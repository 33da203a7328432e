"""Turns a plan for git into steps on files, which are written and rolled back along with the workspace's."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from turnbackd.git.ref_edits import RefEdits, edit_ref_files, edit_reftable
from turnbackd.git.refs import SYMBOLIC, TABLES, LogEntry
from turnbackd.git.scratch import Formats, Scratch
from turnbackd.git_state import pieces as names
from turnbackd.git_state.folders import list_folder
from turnbackd.git_state.pieces import WHOLE, Kind, Pieces, kind_of, value_of
from turnbackd.git_state.records import ObjectFile
from turnbackd.paths import (
    AbsolutePath,
    WorkspacePath,
    ancestors,
    child_path,
    disk_path,
    is_within,
    parent_of,
    workspace_path,
)
from turnbackd.paths.small_files import StrPath
from turnbackd.storage.entries import Directory, Entry, File, Kept
from turnbackd.storage.objects import ObjectStore, ObjectWriter
from turnbackd.undo.git.plan import GitItem
from turnbackd.undo.plan.model import Step
from turnbackd.watching.reading import read_path

_FOLDER = Directory(0o755)
_SKELETON = ("objects/info", "objects/pack", "refs/heads", "refs/tags")
_OUTSIDE = (Kind.POINTER, Kind.WORKTREE_FILE)
_IN_REFTABLE = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "MERGE_AUTOSTASH", "BISECT_EXPECTED_REV")
_LOCKED = ("HEAD", "index", "packed-refs", "shallow", TABLES, *names.CONFIG_FILES)


class GitSteps:
    def __init__(self, root: AbsolutePath, store: ObjectStore, objects: ObjectWriter, now: float) -> None:
        self._root = root
        self._store = store
        self._objects = objects
        self._now = now
        self._targets: dict[AbsolutePath, Entry | None] = {}
        self._locked: set[AbsolutePath] = set()
        # Folders to remove, with the folders in them, if the steps leave no file there.
        self._emptied: set[AbsolutePath] = set()
        # The present entries of files that are kept whole, such as packs, which need not be read.
        self._held: dict[AbsolutePath, Kept] = {}

    def restore_objects(self, git_dir: WorkspacePath, files: list[ObjectFile]) -> None:
        for file in files:
            mtime_ns = int(self._now) * 10**9
            kept = Kept(file.kept.name, file.kept.size, 0o444, mtime_ns, True) if file.kept else None
            self._targets[disk_path(self._root, child_path(git_dir, file.name))] = file.stored or kept

    def remove(self, git_dir: WorkspacePath, items: list[GitItem], objects: Collection[ObjectFile]) -> None:
        directory = disk_path(self._root, git_dir)
        self._targets |= dict.fromkeys(_files_below(directory))
        self._emptied |= {directory, *([parent_of(directory)] if "/.git/" in directory else [])}
        for file in objects:
            if file.kept and (path := child_path(directory, file.name)) in self._targets:
                self._store.kept.path(file.kept)  # Raises unless the copy is intact.
                mtime_ns = os.lstat(path).st_mtime_ns
                self._held[path] = Kept(file.kept.name, file.kept.size, _mode_of(path), mtime_ns, True)
        self._put_checkout(items)

    def edit(
        self,
        git_dir: WorkspacePath,
        items: list[GitItem],
        now: Pieces,
        final: Pieces,
        reflogs: Mapping[str, bytes],
        scratch: Scratch,
        formats: Formats,
    ) -> None:
        """`now` and `final` include the refs that a linked worktree shares. `reflogs` are to be restored."""
        directory = disk_path(self._root, git_dir)
        own = {item.net.name: item.target for item in items if item.net.kind not in _OUTSIDE}
        refs = {name: piece for name, piece in own.items() if kind_of(name) in (Kind.HEAD, Kind.REF)}
        if formats.has_reftable:
            refs |= {name: piece for name, piece in own.items() if name in _IN_REFTABLE}
        has_stash = any(kind_of(name) == Kind.STASH for name in own)
        if WHOLE in own and value_of(final[WHOLE]) == names.REPOSITORY:
            skeleton = _SKELETON[: 2 if formats.has_reftable else None]
            self._targets |= {child_path(directory, name): _FOLDER for name in skeleton}
        for name, piece in own.items():
            if name not in refs and kind_of(name) not in (Kind.WHOLE, Kind.STASH) and name not in names.MARKS:
                self._put(directory, name, piece.content if piece else None)
        self._emptied |= {child_path(directory, name) for name in names.OPERATION_FOLDERS}
        self._put_checkout(items)
        for name, log in reflogs.items():
            self._put(directory, f"logs/{name}", File(self._objects.put(log), len(log), 0o644))
        if not (refs or has_stash):
            return
        ends = {name: (_commit_of(name, now), _commit_of(name, final)) for name in ("HEAD", *refs)}
        edits = RefEdits(
            {name: value_of(piece) for name, piece in refs.items()},
            {
                name: (old, new)
                for name, (old, new) in ends.items()
                if old and new and (old != new or name in refs)
            },
            list(self._stash_of(final)) if has_stash else None,
        )
        if formats.has_reftable:
            contents = edit_reftable(Path(directory), edits, scratch)
        else:
            contents = edit_ref_files(Path(directory), edits, reflogs, self._now)
            self._locked |= {child_path(directory, name) for name in ("packed-refs", "HEAD")}
        for name, content in contents.items():
            mode = _mode_of(f"{directory}/HEAD") or 0o644
            self._put(
                directory,
                name,
                None if content is None else File(self._objects.put(content), len(content), mode),
            )

    def steps(
        self, others: Collection[Step[WorkspacePath]]
    ) -> tuple[list[Step[WorkspacePath]], list[AbsolutePath]]:
        """The steps, and the files to lock. Stores what the steps replace. `others` are those on files."""
        planned = {disk_path(self._root, step.path): step.after for step in others}
        targets = dict(self._targets)
        written = [path for path, entry in targets.items() if entry]
        needed = {above for path in written for above in ancestors(path)}
        targets |= {path: _FOLDER for path in needed if path not in planned and not os.path.isdir(path)}
        steps = {}
        for path, target in targets.items():
            known = None if path in self._held else read_path(path, self._objects)
            before = self._held.get(path) or (known.entry if known else None)
            if not isinstance(before, Directory) or not isinstance(target, Directory | None):
                steps[path] = Step(path, before, target)
            if isinstance(before, Directory) and isinstance(target, File):
                self._emptied.add(path)
        for top in sorted(self._emptied, reverse=True):
            for found, folders, files in os.walk(top, topdown=False):
                folder = AbsolutePath(found)
                inside = (steps.get(child_path(folder, name)) for name in (*folders, *files))
                if folder not in needed and all(step and step.after is None for step in inside):
                    steps.setdefault(folder, Step(folder, Directory(_mode_of(folder)), None))
        self._objects.flush()
        going = [path for path, step in steps.items() if isinstance(step.before, Directory)]
        locked = [
            path
            for path in sorted(self._locked)
            if os.path.isdir(parent_of(path)) and not any(is_within(parent_of(path), each) for each in going)
        ]
        changing = (step for path, step in steps.items() if step.before != step.after and path not in planned)
        return [
            Step(workspace_path(self._root, step.path), step.before, step.after) for step in changing
        ], locked

    def _put(self, directory: AbsolutePath, name: str, entry: Entry | None) -> None:
        self._targets[child_path(directory, name)] = entry
        if name in _LOCKED or name.startswith("refs/"):
            self._locked.add(child_path(directory, name))

    def _put_checkout(self, items: list[GitItem]) -> None:
        for item in items:
            if item.net.kind in _OUTSIDE:
                path = disk_path(self._root, names.path_of(item.net.git_dir, item.net.name))
                self._targets[path] = item.target.content if item.target else None
                is_linked = parent_of(item.net.git_dir).endswith("/worktrees")
                if item.net.kind == Kind.POINTER and is_linked and parent_of(path) != self._root:
                    self._emptied.add(parent_of(path))

    def _stash_of(self, pieces: Pieces) -> Iterator[LogEntry]:
        entries = [piece for name, piece in pieces.items() if kind_of(name) == Kind.STASH]
        for piece in sorted(entries, key=lambda piece: piece.rank):
            assert isinstance(piece.content, File)
            signature, _, message = self._store.read(piece.content.sha256).partition(b"\t")
            yield LogEntry(piece.value, signature, message)


def _commit_of(name: str, pieces: Pieces) -> str | None:
    value = value_of(pieces.get(name))
    if value and value.startswith(SYMBOLIC):
        value = value_of(pieces.get(value.removeprefix(SYMBOLIC)))
    return None if value is None or value.startswith(SYMBOLIC) else value


def _mode_of(path: StrPath) -> int:
    return os.lstat(path).st_mode & 0o7777 if os.path.exists(path) else 0


def _files_below(folder: AbsolutePath) -> Iterator[AbsolutePath]:
    files, folders = list_folder(folder)
    yield from (AbsolutePath(file.path) for file in files)
    for name in folders:
        yield from _files_below(child_path(folder, name))
