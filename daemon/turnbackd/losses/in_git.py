"""Which changes to git lost something, and which commits may still have a file."""

import re
from collections.abc import Iterable, Sequence

from turnbackd.git.repository import Head, Repository
from turnbackd.git_state.pieces import REMOTES, Kind
from turnbackd.history.git_net import GitNet, is_loss

_MOST_COMMITS = 12
_LEAVES_FILES_ALONE = ("commit", "update by push", "fetch", "branch")
_APPLIES_STASH = re.compile(r"\bstash\s+(?:pop|branch|apply)\b")
# Git's own commands for tidying up. It refuses most of them where work would be lost.
_TIDIES = re.compile(r"\bgit\b[^;&|\n]*\s(?:reset|branch|tag|remote|config|worktree|submodule|lfs)\b|\bgh\s")
_DESTROYS = re.compile(
    r"\bgit\b[^;&|\n]*\s(?:stash\s+(?:drop|clear)|-D|update-ref|reflog|gc|prune|filter-\w+)\b"
)


def is_lost_in_git(net: GitNet, commands: str, *, only_surprises: bool) -> bool:
    """`commands` are those that made the change."""
    was_reset = net.kind == Kind.REF and bool(net.stretches) and "reset" in net.how
    if not (is_loss(net) or was_reset) or net.name.startswith(REMOTES):
        return False
    # A program such as husky edits the configuration and the hooks. The audit reports that.
    if net.kind in (Kind.CONFIG, Kind.SETUP) and net.after:
        return False
    if net.kind == Kind.STASH and _APPLIES_STASH.search(commands):
        return False
    if _DESTROYS.search(commands):
        return not only_surprises
    return net.kind == Kind.STASH or not _TIDIES.search(commands)


def has_switched(nets: Sequence[GitNet]) -> bool:
    """Whether git brought other commits into the work tree, or stashed it."""
    return any(
        (net.kind in (Kind.HEAD, Kind.STASH) and net.stretches and net.after)
        or (net.kind == Kind.REF and not all(move.startswith(_LEAVES_FILES_ALONE) for move in net.how))
        for net in nets
    )


def made_commits(nets: Sequence[GitNet]) -> set[str]:
    changes = (past.change for net in nets for past in net.changes)
    return {each.after.value for each in changes if each.after and any("commit" in move for move in each.how)}


def commits_around(repository: Repository, heads: Iterable[Head | None], nets: Sequence[GitNet]) -> list[str]:
    """Those that were checked out, and the stashes that were made and are still there."""
    commits = [head.commit for head in heads if head and head.commit]
    for net in nets:
        if net.kind == Kind.STASH and net.after:
            # A stash keeps what was staged in its second parent, and untracked files in its third.
            commits += [net.name.partition(":")[2] + parent for parent in ("", "^2", "^3")]
    for kind in (Kind.HEAD, Kind.REF):
        changes = [past.change for net in nets if net.kind == kind for past in net.changes]
        pieces = (piece for change in reversed(changes) for piece in (change.before, change.after))
        values = list(dict.fromkeys(piece.value for piece in pieces if piece))[:_MOST_COMMITS]
        commits += filter(None, map(repository.resolve, values))
    return list(dict.fromkeys(commits))[:_MOST_COMMITS]
