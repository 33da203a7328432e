"""Changes to git and its present state in, a plan out. Pure; the rules are in docs/git.md."""

from collections.abc import Sequence

from turnback.protocol.base import readable
from turnbackd.git.config_edits import reverse_config
from turnbackd.git.refs import SYMBOLIC
from turnbackd.git_state import pieces as names
from turnbackd.git_state.pieces import WHOLE, Kind, Piece, Pieces, common_dir_of, value_of
from turnbackd.history.attribution import credit
from turnbackd.history.git_net import GitNet, is_by_undo, is_loss
from turnbackd.history.net import Stretch
from turnbackd.paths import WorkspacePath, ancestors, is_within
from turnbackd.storage.entries import File
from turnbackd.text.amounts import counted, readable_size
from turnbackd.undo.git.plan import GitItem, GitPlan, GitPresent
from turnbackd.undo.plan.model import Choices, Outcome
from turnbackd.undo.plan.reversal import Conflict, Contents, Impossible, reverse

_STOPPING = (Outcome.CONFLICT, Outcome.UNSURE, Outcome.LEFT)
# The pieces of a checkout. Restoring only some of them would leave it matching no commit.
_CHECKOUT = (Kind.HEAD, Kind.INDEX, Kind.OPERATION)


def plan_git(
    nets: Sequence[GitNet], present: GitPresent, contents: Contents, choices: Choices, *, everything: bool
) -> GitPlan:
    """Without `everything`, only what was destroyed is put back."""
    plan = GitPlan(contents)
    returning = {net.git_dir for net in nets if net.kind == Kind.WHOLE and is_loss(net)}
    popped = {call for net in nets if net.kind == Kind.STASH and is_loss(net) for call in _calls(net)}
    has_moved = any(net.stretches for net in nets if net.kind in (Kind.HEAD, Kind.REF))
    for net in nets:
        is_whole = everything or net.git_dir in returning or is_by_undo(net)
        # `git stash pop` stages the stash's new files, which go back into the stash.
        is_pop = net.kind == Kind.INDEX and not has_moved and bool(popped) and _calls(net) <= popped
        if net.stretches and not (is_whole or is_pop or is_loss(net)):
            plan.left.append(net)
            continue
        now = present.piece(net.git_dir, net.name)
        attribution, words = credit((past.owners for past in net.changes), choices.turns)
        plan.items.append(item := GitItem(net, now, now, attribution, words))
        item.is_partial = net.kind == Kind.CONFIG and not is_whole
        if (
            net.name.startswith(names.REMOTES)
            and "update by push" in net.how
            and net.git_dir not in returning
        ):
            item.leave(Outcome.DERIVED, "the remote is never touched")
        else:
            _take_back(item, present, contents, choices)
    git_dirs = sorted({item.net.git_dir for item in plan.items}, reverse=True)
    for check in (_check_whole, _check_refs, _hold_together, _check_complete):
        for git_dir in git_dirs:
            check(
                git_dir, [item for item in plan.items if item.net.git_dir == git_dir], plan, present, choices
            )
    return plan


def _calls(net: GitNet) -> set[int]:
    return {owner for past in net.changes for owner in past.change.open}


def _take_back(item: GitItem, present: GitPresent, contents: Contents, choices: Choices) -> None:
    net, target = item.net, item.now
    for before, after in reversed(net.stretches):
        result = _reverse(item, before, after, target, present, contents) if choices.merges else before
        if isinstance(result, Conflict):
            if net.name.startswith(names.REMOTES):
                item.leave(Outcome.DERIVED, result.why)
                return
            if net.name == "description" or (net.kind == Kind.OTHER and choices.conflicts == "stop"):
                item.leave(Outcome.NOT_BACK, result.why)
                return
            if choices.conflicts != "overwrite":
                _meet_conflict(item, result.why, choices)
                return
            item.overwrites, item.message, result = True, f"{result.why}; that is overwritten", before
        target = result
    item.target = target
    if not item.writes:
        item.leave(Outcome.ALREADY, "")
    elif net.name == names.UNRECORDED:
        mark = item.now or target
        item.leave(Outcome.NOT_BACK, mark.label if mark else "")
    elif target and target.is_unsaved:
        item.leave(Outcome.NOT_BACK, "it was too large to save, or could not be read")
    elif choices.merges and item.attribution == "unsure" and choices.unsure != "include":
        item.leave(
            Outcome.LEFT if choices.unsure == "skip" else Outcome.UNSURE, "it is not sure who changed it"
        )


def _reverse(
    item: GitItem,
    before: Piece | None,
    after: Piece | None,
    now: Piece | None,
    present: GitPresent,
    contents: Contents,
) -> Piece | Conflict | None:
    kind = item.net.kind
    old, new, held = (piece.content if piece else None for piece in (before, after, now))
    if kind == Kind.CONFIG and isinstance(old, File) and isinstance(new, File) and isinstance(held, File):
        versions = [contents.read(each.sha256) for each in (old, new, held)]
        if (merged := reverse_config(*versions, keep_added=item.is_partial)) is None:
            return Conflict("had the same settings changed afterwards")
        return Piece.of_entry(File(contents.add(merged), len(merged), held.mode))
    if value_of(now) in (value_of(after), value_of(before)) or item.net.name in names.MARKS:
        return before
    if kind == Kind.INDEX:
        return present.reverse_staging(item.net.git_dir, before, after, now, contents)
    if kind == Kind.SETUP:
        result = reverse(Stretch(old, new), held, contents)
        return Conflict(result.why) if isinstance(result, Conflict | Impossible) else Piece.of_entry(result)
    if now is None:
        return Conflict("was deleted afterwards")
    if after is None:
        return Conflict("was created again afterwards")
    return Conflict("has moved since" if kind in (Kind.HEAD, Kind.REF) else "was changed afterwards")


def _meet_conflict(item: GitItem, why: str, choices: Choices) -> None:
    item.leave(Outcome.CONFLICT if choices.conflicts == "stop" else Outcome.LEFT, why)


def _check_whole(
    git_dir: WorkspacePath, items: list[GitItem], plan: GitPlan, present: GitPresent, choices: Choices
) -> None:
    """Holds back a piece whose git directory is gone, and the removal of one that still has pieces."""
    final = plan.final(git_dir, present)
    whole = next((item for item in items if item.net.kind == Kind.WHOLE), None)
    is_linked = value_of(whole.now if whole else None) == names.WORKTREE
    if whole and whole.writes and whole.target is None:
        inner = [each for each in present.pieces if each != git_dir and is_within(each, git_dir)]
        if is_linked and not is_by_undo(whole.net):
            _leave_all(
                items,
                Outcome.NOT_BACK,
                "stays, since its files are its own; `git worktree remove` removes it",
            )
        elif final or any(plan.final(each, present) for each in inner):
            _meet_conflict(whole, "has later work in it", choices)
    elif WHOLE not in final or WHOLE not in plan.final(common_dir_of(git_dir, final), present):
        if not (whole and whole.outcome in _STOPPING):
            _leave_all(items, Outcome.NOT_BACK, "its repository is gone")
    elif whole and whole.now and not whole.net.after and any(item.outcome in _STOPPING for item in items):
        _meet_conflict(whole, "was created again afterwards", choices)
    if whole and whole.outcome in _STOPPING:
        _leave_all([item for item in items if item is not whole], Outcome.LEFT, "")
    if (
        value_of(final.get(WHOLE)) == names.WORKTREE
        and sum(name.startswith(names.POINTER) for name in final) > 1
    ):
        _leave_all(
            [item for item in items if item.net.kind == Kind.POINTER], Outcome.NOT_BACK, "it was moved"
        )


def _check_refs(
    git_dir: WorkspacePath, items: list[GitItem], plan: GitPlan, present: GitPresent, choices: Choices
) -> None:
    """Holds back the changes to refs that git itself would refuse."""
    final = plan.final(git_dir, present)
    refs = [item for item in items if item.writes and item.net.kind in (Kind.HEAD, Kind.REF, Kind.STASH)]
    if not refs or WHOLE not in final:
        return
    common_dir = common_dir_of(git_dir, final)
    shared = plan.final(common_dir, present)
    ids = {item.target.value for item in refs if item.target and not item.target.value.startswith(SYMBOLIC)}
    # A deleted repository that was kept whole returns as it was, even if it lacked objects then.
    is_checked = WHOLE in present.pieces.get(common_dir, {}) or present.lost_for_good(common_dir)
    missing = present.missing(git_dir, ids) if is_checked else set()
    folders = {above for name in final if name.startswith("refs/") for above in ancestors(name)}
    heads = {
        each: value_of(plan.final(each, present).get("HEAD"))
        for each, pieces in present.pieces.items()
        if common_dir_of(each, pieces) == git_dir
    }
    here = heads.keys() & present.own or {git_dir}
    for item in refs:
        name, target = item.net.name, value_of(item.target)
        users = [each for each, head in heads.items() if head == SYMBOLIC + name]
        if target in missing:
            item.leave(Outcome.NOT_BACK, "its commits were not kept")
        elif target and not item.now and (name in folders or not final.keys().isdisjoint(ancestors(name))):
            _meet_conflict(item, "has a name that a later ref is in the way of", choices)
        elif item.now and not here.issuperset(users):
            item.leave(Outcome.NOT_BACK, "it is checked out in another worktree")
        elif users and target is None and not _was_unborn(item, items):
            _meet_conflict(item, "is checked out now", choices)
        elif name == "HEAD" and item.now and (branch := _deleted_branch(item, shared)):
            _meet_conflict(item, f"cannot go back to {readable(branch)}, which is gone", choices)


def _was_unborn(item: GitItem, items: list[GitItem]) -> bool:
    is_replaced = any(each.net.is_replacement for each in items)
    return is_replaced or is_by_undo(item.net) or item.net.how[:1] != ["branch"]


def _deleted_branch(head: GitItem, shared: Pieces) -> str | None:
    """The deleted branch that HEAD would return to. With no branch at all, it is just not yet made."""
    target = value_of(head.target) or ""
    is_gone = target.startswith(SYMBOLIC) and target.removeprefix(SYMBOLIC) not in shared
    has_branches = any(name.startswith(names.BRANCHES) for name in shared)
    if is_gone and has_branches and not is_by_undo(head.net):
        return target.removeprefix(SYMBOLIC + names.BRANCHES)
    return None


def _hold_together(
    git_dir: WorkspacePath, items: list[GitItem], plan: GitPlan, present: GitPresent, choices: Choices
) -> None:
    """If one piece of a checkout cannot be taken back, the others are left as they are too."""
    heads = [present.piece(git_dir, "HEAD"), plan.final(git_dir, present).get("HEAD")]
    branches = {head.value.removeprefix(SYMBOLIC) for head in heads if head}
    common_dir = common_dir_of(git_dir, plan.final(git_dir, present))
    checkout = [item for item in items if item.net.kind in _CHECKOUT]
    checkout += [item for item in plan.items if item.net.git_dir == common_dir and item.net.name in branches]
    if present.piece(git_dir, WHOLE) and any(item.outcome in _STOPPING for item in checkout):
        moving = [item for item in checkout if item.writes and (item.now or item.net.kind != Kind.REF)]
        _leave_all(moving, Outcome.LEFT, "it goes together with what cannot be taken back")


def _check_complete(
    git_dir: WorkspacePath, items: list[GitItem], plan: GitPlan, present: GitPresent, choices: Choices
) -> None:
    """What returns only in part is still written, but does not count as back."""
    kinds = {item.net.kind for item in items if item.writes}
    for item in items:
        is_whole = item.net.kind == Kind.WHOLE and item.target and (item.writes or item.net.is_replacement)
        if not (is_whole or (item.net.name == names.LOST_OBJECTS and item.writes)):
            continue
        if value_of(item.target) == names.WORKTREE:
            has_files = any(each.net.kind == Kind.WORKTREE_FILE for each in items)
            if {Kind.POINTER, Kind.INDEX} <= kinds and not (has_files or git_dir.startswith("/")):
                item.outcome = Outcome.NOT_BACK
                item.message = "its files were not stored; `git restore .` in it brings back the staged ones"
        elif item.outcome not in _STOPPING and (lost := present.lost_for_good(git_dir)):
            size = readable_size(sum(file.size for file in lost))
            item.outcome = Outcome.NOT_BACK
            item.message = (
                f"the store has no sound copy of {counted(len(lost), 'object file')} ({size}), such as"
                f" {readable(lost[0].name)}; `git fetch --refetch` brings back what a remote has"
            )


def _leave_all(items: list[GitItem], outcome: Outcome, message: str) -> None:
    for item in items:
        if item.outcome != Outcome.ALREADY:
            item.leave(outcome, message)
