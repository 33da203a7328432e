"""`forget`: erases the old content of a path, the turns before one, or all of a workspace's history."""

import heapq
import os
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from turnback.protocol.base import exact_fields, readable
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.protocol.maintenance import ForgetResult, StillHeld
from turnbackd.git_state.records import GitCopiesForgotten
from turnbackd.history import retention
from turnbackd.history.queries import History
from turnbackd.history.records import Forgotten
from turnbackd.history.turn_ids import turn_id
from turnbackd.history.turn_queries import Turn
from turnbackd.maintenance.collector import Collector
from turnbackd.maintenance.expiry import drop_history, finish_dropping, what_to_keep
from turnbackd.maintenance.git_copies import GitCopySearch
from turnbackd.maintenance.references import Reference, holds_content, is_git_copy, sound_references
from turnbackd.maintenance.stored_workspace import StoredWorkspace, StoredWriter
from turnbackd.paths import ROOT, WorkspacePath, disk_path, is_within
from turnbackd.storage.collection import is_sound
from turnbackd.storage.entries import Digest, File, Reason, Unprotected, object_names
from turnbackd.storage.records import Record
from turnbackd.watching.names import Names
from turnbackd.watching.reading import HashOnly
from turnbackd.watching.records import Snapshot
from turnbackd.watching.sweep import sweep_paths
from turnbackd.watching.tree import Known, Tree

_LISTED = 100
# An agent, its session, and the start of what it was asked.
_Prompt = tuple[str | None, str | None, str]
_Selector = Callable[[Reference], bool]


def forget(collector: Collector, directory: Path, wanted: Forgotten, *, dry_run: bool) -> ForgetResult:
    with collector.open(directory) as stored:
        finish_dropping(stored)
        stored.write(StoredWriter.checkpoint)
        result = ForgetResult(workspace=stored.name, dry_run=dry_run)
        paths = _spellings(stored, wanted.path) if wanted.path else []
        if paths:
            erased, goes, git_copies = _plan_path(stored, paths, result)
        else:
            goes, git_copies = _plan_turns(stored, wanted, result), set()
            erased = {each.name for each in sound_references(stored) if each.path is not None and goes(each)}
        unrecorded = stored.write(partial(_unrecorded, paths))
        prompts = set() if paths else _prompts_that_go(stored, wanted, result)
    if wanted.path and not (erased or unrecorded or result.git or collector.is_erasing):
        if not dry_run:
            collector.sweep()  # A sleeping workspace no longer knows which spare copies were its own.
        raise TurnbackError(
            ErrorKind.NOT_FOUND,
            f"nothing to forget: no content of {readable(wanted.path)} is stored for {result.workspace}",
            "`turnback log --path` shows what was recorded of a path",
            "what one command both staged and removed is known only to git: `turnback forget --path .git`",
        )
    _note_what_stays(
        collector, directory, wanted, paths, erased | {name for _, name in unrecorded}, goes, result
    )
    result.versions = max(0, result.versions - len(git_copies))
    if prompts:
        has_them = collector.for_each(lambda other: other.name if _has_any(other, prompts) else None)
        result.prompts_in = [name for each, name in has_them.items() if name and each != directory]
    if not dry_run:
        collector.begin_erasing()
        with collector.open(directory) as stored:
            _carry_out(stored, wanted, paths, git_copies, result)
        collector.for_each(lambda each: each.write(_release_worktrees))
        collector.sweep(must_go=erased - {name for _, name in unrecorded} if wanted.path else ())
    return result


def _erase_unrecorded(paths: list[WorkspacePath], stored: StoredWriter) -> None:
    if stored.workspace:
        for path in paths:
            stored.workspace.recorder.holds.erase(path)


def _spellings(stored: StoredWorkspace, path: WorkspacePath) -> list[WorkspacePath]:
    """All spellings of `path` in the journal. On a disk that ignores case, there may be several."""
    if (rules := Names(stored.name).rules_for([path])).is_exact:
        return [path]
    depth = path.count("/") + 1
    tops = {
        WorkspacePath("/".join(each.path.split("/")[:depth]))
        for each in sound_references(stored)
        if each.path
    }
    return sorted(top for top in tops if rules.key(top) == rules.key(path)) or [path]


def _plan_path(
    stored: StoredWorkspace, paths: list[WorkspacePath], result: ForgetResult
) -> tuple[set[Digest], _Selector, set[Digest]]:
    """The content to erase, which references to it go, and the part of it that is copies of git's files."""
    with stored.index.reading() as database:
        turns = {turn.number for path in paths for turn in History(database).turns(path=path)}
        _count_turns(turns, retention.pinned_turns(database), result)

    def is_of_paths(reference: Reference) -> bool:
        return reference.path is not None and any(is_within(reference.path, path) for path in paths)

    store = stored.shared.store
    search, erased, versions = GitCopySearch(stored.name, store, paths), set(), set()
    for each in sound_references(stored):
        search.add(each)
        if is_of_paths(each):
            erased.add(each.name)
            versions.update([] if each.kept or is_git_copy(each) else [each.name])
    # Damaged content is to be forgotten too, though it cannot be looked for in git.
    versions = {name for name in versions if is_sound(store, name)}
    present = {
        name
        for path, name in stored.write(partial(_present_files, versions))
        if any(is_within(path, top) for top in paths)
    }
    git_copies, result.git = search.copies(versions, present)
    result.git_dirs = [each.git_dir for each in result.git]

    def goes(reference: Reference) -> bool:
        return is_of_paths(reference) or (reference.name in git_copies and is_git_copy(reference))

    return erased | git_copies, goes, git_copies


def _unrecorded(paths: list[WorkspacePath], stored: StoredWriter) -> list[tuple[WorkspacePath, Digest]]:
    if stored.workspace is None:
        return []
    return [each for path in paths for each in stored.workspace.recorder.holds.unrecorded_below(path)]


def _release_worktrees(stored: StoredWriter) -> None:
    if stored.workspace:
        stored.workspace.recorder.holds.worktrees.release_all()


def _prompts_that_go(stored: StoredWorkspace, wanted: Forgotten, result: ForgetResult) -> set[_Prompt]:
    through = _through(stored, wanted)
    with stored.index.reading() as database:
        turns = History(database).turns(kinds=["agent"])
        return {_prompt_of(turn) for turn in turns if turn.seq <= through and turn.id not in result.kept}


def _has_any(stored: StoredWorkspace, prompts: set[_Prompt]) -> bool:
    with stored.index.reading() as database:
        return any(
            turn.began.label and _prompt_of(turn) in prompts
            for turn in History(database).turns(kinds=["agent"])
        )


def _prompt_of(turn: Turn) -> _Prompt:
    return turn.began.agent, turn.began.session, turn.began.label


def _plan_turns(stored: StoredWorkspace, wanted: Forgotten, result: ForgetResult) -> _Selector:
    through = _through(stored, wanted)
    turns, kept = what_to_keep(stored, through, "forget") if wanted.before else (set(), set())
    with stored.index.reading() as database:
        _count_turns(
            retention.turns_begun(database, through) - turns, retention.pinned_turns(database), result
        )
    result.kept = [turn_id(number) for number in sorted(turns)]

    def goes(reference: Reference) -> bool:
        seq, _, record = reference.by
        return seq <= through and seq not in kept and record.subject() not in kept

    return goes


def _count_turns(turns: set[int], pinned: set[int], result: ForgetResult) -> None:
    result.turns = len(turns)
    result.pinned = [turn_id(number) for number in sorted(turns & pinned)]


def _through(stored: StoredWorkspace, wanted: Forgotten) -> int:
    journal = stored.journal
    if wanted.before is None:
        return journal.head.seq
    with stored.index.reading() as database:
        turn = History(database).turn(wanted.before)
    if turn.seq <= journal.start.seq:
        raise TurnbackError(
            ErrorKind.EXPIRED,
            f"the history around {turn.id} has expired already, and only single turns are left of it",
            "`turnback unpin` lets such a turn go, as does `turnback forget --before` a later one",
        )
    return turn.seq - 1


def _note_what_stays(
    collector: Collector,
    directory: Path,
    wanted: Forgotten,
    paths: list[WorkspacePath],
    erased: set[Digest],
    goes: _Selector,
    result: ForgetResult,
) -> None:
    """Reports the content that cannot be erased, since a present file or other history has it too."""
    # By workspace and path: the content, and whether the file holds it now.
    holders: dict[tuple[str, str], list[tuple[Digest, bool]]] = defaultdict(list)

    def look_at(stored: StoredWorkspace) -> None:
        is_own = stored.directory == directory
        outdated = stored.write(partial(_outdated_files, wanted, paths)) if is_own else set()
        for path, name in stored.write(partial(_present_files, erased)):
            if path not in outdated:
                holders[stored.name, path].append((name, True))
        for each in sound_references(stored):
            is_history = not isinstance(each.by.record, Snapshot) and not (is_own and goes(each))
            if each.name in erased and each.path is not None and is_history:
                holders[stored.name, each.path].append((each.name, False))
        if is_own and wanted.path is None:
            # When turns are forgotten, this workspace's other turns and files obviously stay, so none is
            # listed.
            for key in [key for key in holders if key[0] == stored.name]:
                erased.difference_update(name for name, _ in holders.pop(key))

    collector.for_each(look_at)
    held = {
        key: now for key, all_of in holders.items() if (now := [each for each in all_of if each[0] in erased])
    }
    result.versions = len(erased - {name for contents in held.values() for name, _ in contents})
    result.still_held_count = len(held)
    result.still_held = [
        StillHeld(
            **exact_fields("path", path), workspace=root, live=any(live for _, live in held[root, path])
        )
        for root, path in heapq.nsmallest(_LISTED, held)
    ]


def _present_files(names: set[Digest], stored: StoredWriter) -> list[tuple[str, Digest]]:
    """The files that hold this content now, and so are stored again after it has been erased."""
    if (tree := stored.tree()) is None:
        return []
    files: list[tuple[str, Digest]] = [
        (path, name) for path, known in tree.walk() for name in object_names(known.entry) if name in names
    ]
    if stored.workspace:
        holds = stored.workspace.recorder.holds
        unrecorded = [each for each in holds.unrecorded_below(None) if each[1] in names]
        files += [each for each in unrecorded if os.path.lexists(disk_path(stored.name, each[0]))]
    return files


def _outdated_files(
    wanted: Forgotten, paths: list[WorkspacePath], stored: StoredWriter
) -> set[WorkspacePath]:
    """The files to forget whose recorded content may no longer be on disk, and so counts as old.

    Those are all of an unwatched workspace's, and any whose latest change was not stored for lack of space.
    """
    tree = None if wanted.before else stored.tree()
    if tree is None or (stored.workspace and stored.workspace.capture.is_offline):
        return set()
    walked = (each for top in paths or [ROOT] for each in tree.walk(top))
    files = {path: known.entry.sha256 for path, known in walked if isinstance(known.entry, File)}
    if stored.workspace is None:
        return set(files)
    return {
        path
        for path in sweep_paths(stored.name, tree, files)
        if not holds_content(disk_path(stored.name, path), files[path], HashOnly())
    }


def _carry_out(
    stored: StoredWorkspace,
    wanted: Forgotten,
    paths: list[WorkspacePath],
    git_copies: set[Digest],
    result: ForgetResult,
) -> None:
    def tree_without_outdated(writer: StoredWriter) -> Tree | None:
        if tree := writer.tree():
            for path in _outdated_files(wanted, paths, writer):
                tree.put(path, Known(Unprotected(Reason.FORGOTTEN)))
        return tree

    def forget_path(writer: StoredWriter) -> None:
        # An open call remembers what its file held, and would record that as the next "before".
        writer.checkpoint(end_turns=True)
        records: list[Record] = [GitCopiesForgotten(names=sorted(git_copies))] if git_copies else []
        writer.commit([*records, *(Forgotten(path=path) for path in paths)], tree_without_outdated(writer))
        _erase_unrecorded(paths, writer)

    def find_end(writer: StoredWriter) -> int:
        writer.checkpoint(end_turns=wanted.before is None)
        if writer.workspace:
            tree_without_outdated(writer)
            if wanted.before is None:
                writer.workspace.recorder.holds.erase(ROOT)
        return _through(stored, wanted)

    if wanted.path:
        stored.write(forget_path)
    else:
        keep_tree = bool(stored.workspace or wanted.before)
        through = stored.write(find_end)
        result.turns = drop_history(stored, through, "forget", [wanted], keep_tree=keep_tree)
        with stored.index.reading() as database:
            result.kept = [turn_id(number) for number in sorted(retention.turns_begun(database, through))]
