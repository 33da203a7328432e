"""What a git command is about to destroy or overwrite."""

import os
from collections.abc import Callable, Iterator

from turnbackd.git.repository import Repository
from turnbackd.paths import AbsolutePath, without_symlinks
from turnbackd.shell.editing import git_in
from turnbackd.shell.model import UNKNOWN, Command, Target, Word
from turnbackd.shell.options import Options, git_options, names
from turnbackd.shell.places import Places

_DISCARDING = names("checkout restore rm reset switch")
_READS_SETTINGS = "-l --list --get --get-all --get-regexp"


def git_targets(command: Command, places: Places, matches: Callable[[str], list[str]]) -> Iterator[Target]:
    """`matches` gives the paths on the disk that a path or glob stands for."""
    name, *rest = git_options(command.args).operands or [Word("")]
    options, folder = Options(rest, "-e --exclude -s --source -b -B -m"), git_in(command)
    if UNKNOWN in folder or options.has("-n --dry-run --cached"):
        return
    first = options.operands[0] if options.operands else ""
    paths = [path for word in options.operands for path in matches(os.path.join(folder, word))]
    paths = [os.path.normpath(path) for path in paths if os.path.lexists(path)]
    if name == "clean":
        for path in paths or [os.path.realpath(folder)]:
            yield Target(
                AbsolutePath(path), "removes", True, spares="nothing" if options.has("-x -X") else "ignored"
            )
    elif name in _DISCARDING:
        is_sweeping = options.has("--hard --merge --discard-changes") or options.has("-f --force")
        for path in (paths if name != "reset" else []) or ([_top_of(folder)] if is_sweeping else []):
            yield Target(AbsolutePath(path), "removes", True, spares="untracked")
    elif name == "stash" and (first in ("", "push", "save") or options.separator == 0):
        top = Target(AbsolutePath(_top_of(folder)), "removes", True, spares="untracked")
        if options.has("-a --all"):
            yield top._replace(spares="nothing")
        else:
            yield top._replace(spares="ignored") if options.has("-u --include-untracked") else top
    elif name == "worktree" and first == "remove":
        yield from (
            Target(AbsolutePath(path), "removes", True) for path in paths if os.path.isfile(f"{path}/.git")
        )
    elif name == "config" and options.has("--global") and not options.has(_READS_SETTINGS):
        yield Target(without_symlinks(f"{places.home}/.gitconfig"), "removes")
    elif (refs := _deleted_refs(name, first, options)) and (git_dir := _other_git_dir(folder, places)):
        yield from (
            Target(AbsolutePath(f"{git_dir}/{each}"), "removes", True) for each in (*refs, "packed-refs")
        )
    elif _prunes(name, options) and (git_dir := _other_git_dir(folder, places)):
        yield Target(AbsolutePath(f"{git_dir}/objects"), "removes", is_pruned=True)


def _deleted_refs(name: str, first: str, options: Options) -> tuple[str, ...]:
    """The paths in the git directory that hold the refs which the command deletes."""
    if name == "stash" and first in ("drop", "clear"):
        return ("refs/stash", "logs/refs/stash", "reftable")
    if name in ("branch", "tag", "update-ref") and options.has("-d -D --delete"):
        return ("refs", "reftable")
    return ()


def _prunes(name: str, options: Options) -> bool:
    return name in ("prune", "filter-repo") or (name == "gc" and options.value("--prune") in ("now", "all"))


def _other_git_dir(folder: str, places: Places) -> str | None:
    """The git directory of `folder`. None for the workspace's own, whose state is recorded anyway."""
    found = Repository.discover(os.path.realpath(folder))
    own = Repository.discover(places.workspace) if places.workspace != places.home else None
    return None if not found or (own and own.common_dir == found.common_dir) else str(found.common_dir)


def _top_of(folder: str) -> str:
    found = Repository.discover(folder := os.path.realpath(folder))
    return str(found.work_tree) if found else folder
