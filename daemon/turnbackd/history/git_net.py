"""The net effect of a series of changes to git, piece by piece, and how to say it in git's words. Pure."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from turnback.protocol.base import readable
from turnbackd.git.refs import SYMBOLIC
from turnbackd.git_state import pieces as names
from turnbackd.git_state.pieces import Kind, Piece, kind_of, value_of
from turnbackd.history.queries import PastGitChange
from turnbackd.history.tables import Standing
from turnbackd.paths import WorkspacePath, is_within, parent_of
from turnbackd.text.amounts import counted

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_START": "bisect",
    "rebase-merge/head-name": "rebase",
    "rebase-apply/next": "rebase",
}
_REF_WORDS = {names.BRANCHES: "branch", names.TAGS: "tag", names.REMOTES: "remote-tracking branch"}
_MOVES = {"commit (amend)": "amended", "reset": "reset", "rebase": "rebased", "pull": "pulled into"}
_MOVES |= {"merge": "merged into", "commit (merge)": "merged into", "update by push": "pushed to"}
_COMMITS = {"commit", "commit (initial)", "cherry-pick", "revert", "am"}


class GitNet(NamedTuple):
    git_dir: WorkspacePath
    name: str
    changes: list[PastGitChange]
    # Consecutive changes with nobody else's in between, each as its piece before and after.
    stretches: list[tuple[Piece | None, Piece | None]]

    @property
    def kind(self) -> Kind:
        return kind_of(self.name)

    @property
    def before(self) -> Piece | None:
        return self.changes[0].change.before

    @property
    def after(self) -> Piece | None:
        return self.changes[-1].change.after

    @property
    def how(self) -> list[str]:
        return [move for past in self.changes for move in past.change.how]

    @property
    def is_replacement(self) -> bool:
        """Whether a repository was deleted, and another made in its place."""
        return self.kind == Kind.WHOLE and bool(self.before and self.after)

    @property
    def subject(self) -> str:
        """Such as "branch feat". Empty for a piece that is not worth a line of its own."""
        piece, name = self.before or self.after, self.name
        if name == names.LOST_OBJECTS:
            return (
                (self.after and self.after.label)
                or (piece and piece.label)
                or "the objects that its refs need"
            )
        if name == names.UNRECORDED:
            return "the state of git"
        match self.kind:
            case Kind.WHOLE:
                is_linked = value_of(piece) == names.WORKTREE
                return f"worktree {self.git_dir.rpartition('/')[2]}" if is_linked else "the repository"
            case Kind.REF:
                prefix = next((each for each in _REF_WORDS if name.startswith(each)), "")
                return f"{_REF_WORDS.get(prefix, 'ref')} {name.removeprefix(prefix)}"
            case Kind.STASH:
                return f'stash "{piece.label if piece else ""}"'
            case Kind.OPERATION:
                return f"the unfinished {_OPERATIONS[name]}" if name in _OPERATIONS else ""
            case Kind.POINTER:
                return f"the checkout at {parent_of(name.removeprefix(names.POINTER)) or '.'}"
            case Kind.INDEX:
                return "what is staged"
            case Kind.HEAD | Kind.CONFIG | Kind.SETUP | Kind.OTHER:
                return name
        return ""

    @property
    def words(self) -> str:
        """What happened, such as "deleted branch feat" or "2 commits on main"."""
        return readable(self._words() + in_repository(self.git_dir))

    def _words(self) -> str:
        short, how = self.name.removeprefix(names.BRANCHES), self.how
        commits = sum(move in _COMMITS for move in how)
        if self.kind == Kind.INDEX:
            return "changed what is staged"
        if self.name == names.LOST_OBJECTS:
            return f"{'put back' if is_by_undo(self) else 'lost'} {self.subject}"
        if self.name == names.UNRECORDED:
            return f"changed {self.subject} in a way that is not recorded"
        if self.is_replacement:
            return f"replaced {self.subject}"
        if self.after is None:
            verb = {Kind.STASH: "dropped", Kind.OPERATION: "ended"}.get(self.kind, "deleted")
            return f"{verb} {self.subject}"
        if self.before is None:
            verb = "left" if self.kind == Kind.OPERATION else "created"
            return f"{verb} {self.subject}" + (f", with {counted(commits, 'commit')}" if commits else "")
        if self.kind == Kind.HEAD:
            return f"switched from {position(self.before)} to {position(self.after)}"
        if self.kind != Kind.REF:
            return f"changed {self.subject}"
        if commits and commits == len(how):
            return f"{counted(commits, 'commit')} on {short}"
        verb = next((_MOVES[move] for move in how if move in _MOVES), "moved")
        return f"{verb} {self.subject} ({position(self.before)} to {position(self.after)})"


def position(ref: Piece) -> str:
    is_symbolic = ref.value.startswith(SYMBOLIC)
    return ref.value.removeprefix(SYMBOLIC).removeprefix(names.BRANCHES) if is_symbolic else ref.value[:7]


def in_repository(git_dir: WorkspacePath) -> str:
    """Words such as " in submodule lib". Empty for the workspace's own repository and its worktrees."""
    above, _, inner = f"/{git_dir}/".partition("/.git/")
    if inner.startswith("modules/"):
        return f" in submodule {inner.removeprefix('modules/').rstrip('/')}"
    return f" in {above[1:]}" if above and not git_dir.startswith("/") else ""


def git_nets(changes: Iterable[PastGitChange]) -> list[GitNet]:
    """`changes` come oldest first. A piece whose changes cancel out has no stretches."""
    nets: dict[tuple[WorkspacePath, str], GitNet] = {}
    for past in changes:
        change = past.change
        net = nets.setdefault((change.path, change.name), GitNet(change.path, change.name, [], []))
        net.changes.append(past)
        before = change.before
        if net.stretches and value_of(net.stretches[-1][1]) == value_of(before):
            before = net.stretches.pop()[0]
        if value_of(before) != value_of(change.after):
            net.stretches.append((before, change.after))
    return sorted(nets.values(), key=lambda net: (net.git_dir, net.kind.value, net.name))


def worth_telling(nets: Sequence[GitNet]) -> list[GitNet]:
    """Leaves out the pieces of a repository that came or went whole, and what a commit or switch stages."""
    wholes = {net.git_dir for net in nets if net.kind == Kind.WHOLE and (net.stretches or net.is_replacement)}
    moved = any(
        net.stretches and (net.kind == Kind.HEAD or (net.name.startswith(names.BRANCHES) and net.how))
        for net in nets
    )
    return [
        net
        for net in nets
        if (net.kind == Kind.WHOLE if net.git_dir in wholes else net.stretches and net.subject)
        and not (net.kind == Kind.INDEX and moved)
        and not (net.kind == Kind.OTHER and net.before is None)
    ]


def is_loss(net: GitNet) -> bool:
    """Whether the change destroyed something, rather than made or moved it."""
    if net.is_replacement or (net.name == names.LOST_OBJECTS and net.stretches):
        return True
    if net.name == names.UNRECORDED:
        return bool(net.stretches and net.after)
    if not (net.stretches and net.before) or net.kind in (Kind.OPERATION, Kind.LAYOUT):
        return False
    if net.kind == Kind.CONFIG:
        return net.after is None or any(past.change.how for past in net.changes)
    return net.after is None or net.kind == Kind.SETUP


def is_by_undo(net: GitNet) -> bool:
    """Whether an undo made these changes. A redo takes back all of those, and not only the losses."""
    return all(past.owners and past.owners[0].turn_kind == "undo" for past in net.changes)


def live_git_work(changes: Iterable[PastGitChange], *, everything: bool) -> list[GitNet]:
    """The changes to git that an undo has yet to take back."""
    nets = git_nets(past for past in changes if past.standing == Standing.LIVE)
    return [net for net in nets if is_loss(net) or (net.stretches and (everything or is_by_undo(net)))]


def paths_of_git(nets: Iterable[GitNet]) -> set[WorkspacePath]:
    """The git directories, `.git` files and worktree folders that these changes made or removed."""
    paths = set()
    for net in nets:
        if net.kind == Kind.WHOLE:
            paths.add(net.git_dir)
        elif net.kind == Kind.POINTER:
            pointer = names.path_of(net.git_dir, net.name)
            is_linked = parent_of(net.git_dir).endswith("/worktrees")
            paths.add((is_linked and parent_of(pointer)) or pointer)
    return paths


def is_among(path: WorkspacePath, paths: Iterable[WorkspacePath]) -> bool:
    return any(is_within(path, each) for each in paths)
