"""Stops an undo whose files belong to another branch or commit than the one that git is on now."""

from turnback.protocol.base import readable
from turnback.protocol.undo import Stop
from turnbackd.git.repository import Head, Repository
from turnbackd.git_state.pieces import Kind
from turnbackd.history.attribution import NAMING_KINDS
from turnbackd.history.turn_queries import Turn
from turnbackd.paths import AbsolutePath, workspace_path
from turnbackd.undo.git.plan import GitPlan
from turnbackd.undo.selection import Selection

_ANYWAY = "`--ignore-head` changes the files anyway, and leaves git as it is"


def head_stops(
    selection: Selection, repository: Repository | None, git: GitPlan, root: AbsolutePath
) -> list[Stop]:
    """The reasons to stop, except those that the plan for git resolves or already stops for."""
    if repository is None:
        return []
    git_dir = workspace_path(root, AbsolutePath(str(repository.git_dir)))
    planned = {item.net.kind for item in git.items if item.net.git_dir == git_dir and item.net.stretches}
    left = {net.kind for net in git.left if net.git_dir == git_dir}
    if any(item.net.git_dir == git_dir and item.net.is_replacement for item in git.items):
        return []
    if Kind.OPERATION not in planned and (operation := repository.operation_in_progress()):
        hint = f"finish it, or give it up with `git {operation} --abort`"
        hint += "; `--git` takes it back along with the files" if Kind.OPERATION in left else ""
        return [Stop(kind="head", message=f"a git {operation} is in progress", hints=[hint, _ANYWAY])]
    now = repository.head()
    newest = selection.turns[0]
    then = newest.ended.head if newest.ended else None
    if then and then.branch != now.branch and Kind.HEAD not in planned:
        message = f"{newest.id} ended on {_describe(then)}, and git is now on {_describe(now)}"
        hint = f"go back with `git checkout {readable(then.branch or then.commit or '')}`"
        return [Stop(kind="head", message=message, hints=[hint, _ANYWAY])]
    has_moved = any(item.net.stretches and item.net.kind in (Kind.HEAD, Kind.REF) for item in git.items)
    if selection.command == "restore" or (selection.with_git and has_moved):
        return []
    # Files that a call named were not written by git, whatever git did beside it.
    opaque = {
        owner.turn
        for past in selection.changes
        for owner in past.owners
        if owner.call_kind not in NAMING_KINDS
    }
    for turn in selection.turns:
        began = turn.began.head
        if began and turn.number in opaque and (how := _brought_in(turn, began, now, repository)):
            message = f"{turn.id} brought in other commits (a git {how}); the next commit would revert them"
            hint = f"take that back with git first: before {turn.id} it was on {_describe(began)}{_at(began)}"
            hint = "`--git` takes that back along with the files" if git.left else hint
            return [Stop(kind="head", message=message, hints=[hint, _ANYWAY])]
    return []


def head_notes(selection: Selection, repository: Repository | None, git: GitPlan) -> list[str]:
    """Says which commit git was on, if the turns moved it and the undo does not move it back."""
    is_planned = any(item.net.kind in (Kind.HEAD, Kind.REF) and item.now for item in git.items)
    if is_planned or not repository or selection.command not in ("undo", "rewind"):
        return []
    for turn in reversed(selection.turns):
        began = turn.began.head
        ended = turn.ended.head if turn.ended else repository.head()
        if began and began.commit and ended and began.commit != ended.commit:
            return [f"before {turn.id}, git was on {_describe(began)} at {began.commit}"]
    return []


def _brought_in(turn: Turn, began: Head, now: Head, repository: Repository) -> str | None:
    return turn.ended.brought_in if turn.ended else repository.brought_in_commits(began, now)


def _describe(head: Head) -> str:
    return f"branch {readable(head.branch)}" if head.branch else "a detached HEAD"


def _at(head: Head) -> str:
    return f" at {head.commit[:12]}" if head.commit else ""
