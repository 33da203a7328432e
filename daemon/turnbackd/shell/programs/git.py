"""Git's verbs: what each throws away, and which paths that touches."""

import os
import re
from enum import StrEnum
from typing import NamedTuple

from turnbackd.git.repository import Repository
from turnbackd.shell.description import Description, describes
from turnbackd.shell.model import UNKNOWN, Command, Spared, Word, WriteScope
from turnbackd.shell.options import Options, git_options, names
from turnbackd.shell.programs.copying import put
from turnbackd.shell.runners.project import read_text

_VALUED = {
    "clean": "-e --exclude",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --orphan",
    "restore": "-s --source",
    "push": "-o --push-option --repo",
    "stash": "-m --message",
    "update-ref": "-m",
    "config": "-f --file",
    "archive": "-o",
}
_READS = names(
    "status log diff show blame annotate grep shortlog describe whatchanged range-diff cherry version help"
    " ls-files ls-tree ls-remote cat-file rev-parse rev-list merge-base name-rev for-each-ref show-ref"
    " show-branch diff-tree diff-index diff-files check-ignore check-attr count-objects var"
)
_NO_REVISION = re.compile(
    r"\..*|.*/|.*\*.*|src|lib|tests|packages|.+\.(?:py|tsx?|jsx|go|rs|java|rb|c|cpp|h|md|json|ya?ml|toml)|src/.+"
)


class GitLoss(StrEnum):
    """What a use of git throws away. The values end a sentence about it."""

    UNCOMMITTED = "discards uncommitted changes"
    UNTRACKED = "deletes untracked files"
    STASH = "deletes stashed work"
    BRANCH = "deletes a branch even if it is not merged"
    REF = "deletes a ref"
    REFLOG = "erases the way back to lost commits"
    UNREACHABLE = "erases lost commits for good"
    HISTORY = "rewrites all history"


class GitUse(NamedTuple):
    # Empty for a program that is not git.
    verb: str
    options: Options
    # Where it works, as the command spells that.
    folder: str = "."
    # The values of `-c`.
    settings: tuple[Word, ...] = ()

    @property
    def action(self) -> str:
        """The second word of `stash drop` or `worktree remove`."""
        return next(iter(self.options.operands), "")

    @property
    def pathspecs(self) -> list[Word]:
        """The paths that its loss is confined to, as far as the text tells. With none, it may be anywhere."""
        options = self.options
        if self.verb in ("clean", "restore"):
            return options.operands
        if self.verb != "checkout" or options.has("-f --force -b -B --orphan -t --track"):
            return []
        # Without `--`, the first operand is a revision unless it can hardly be one.
        revisions = 0 if _NO_REVISION.fullmatch(self.action) else 1
        return options.operands[revisions if options.separator is None else options.separator :]

    @property
    def loss(self) -> GitLoss | None:
        options, is_forced = self.options, self.options.has("-f --force")
        picks_parts = options.has("-p --patch --ours --theirs")
        match self.verb:
            case "reset" if options.has("--hard --merge"):
                return GitLoss.UNCOMMITTED
            case "checkout" | "switch" | "checkout-index" if is_forced or options.has("--discard-changes"):
                return GitLoss.UNCOMMITTED
            case "checkout" | "restore" if self.pathspecs and not (picks_parts or _only_unstages(options)):
                return GitLoss.UNCOMMITTED
            case "read-tree" if options.has("--reset") and options.has("-u"):
                return GitLoss.UNCOMMITTED
            case "worktree" | "submodule" if is_forced and self.action in ("remove", "deinit"):
                return GitLoss.UNCOMMITTED
            case "clean" if options.given and not options.has("-n -i --interactive"):
                return GitLoss.UNTRACKED
            case "stash" if self.action in ("drop", "clear"):
                return GitLoss.STASH
            case "branch" if options.has("-D") or (is_forced and options.has("-d --delete")):
                return GitLoss.BRANCH
            case "update-ref" if options.has("-d"):
                return GitLoss.REF
            case "reflog" if self.action in ("expire", "delete", "drop"):
                return GitLoss.REFLOG
            case "gc" if options.value("--prune") in ("now", "all"):
                return GitLoss.UNREACHABLE
            case "prune" if not options.has("-n"):
                return GitLoss.UNREACHABLE
            case "filter-branch" | "filter-repo" if not options.has("--analyze --version"):
                return GitLoss.HISTORY
        return None


def read_git(command: Command) -> GitUse:
    if command.program.startswith("git-"):
        return GitUse(command.program[4:], Options(command.args))
    leading = git_options(command.args if command.program == "git" else [])
    verb, *rest = leading.operands or [Word("")]
    folder = os.path.join(".", *leading.values("-C"), *leading.values("--work-tree"))
    return GitUse(
        verb, Options(rest, f"{_VALUED.get(verb, '')} --output"), folder, tuple(leading.values("-c"))
    )


def current_branch(command: Command) -> str:
    """The branch that a git command runs on. Empty if that cannot be told."""
    earlier = command.previous
    while earlier:
        git = read_git(earlier)
        if git.verb in ("checkout", "switch") and not git.pathspecs and earlier.location == command.location:
            return git.options.value("-b -B -c -C --create --orphan") or git.action
        earlier = earlier.previous
    folder = command.path(read_git(command).folder)
    if command.location.machine != "local" or UNKNOWN in folder or "\0" in folder:
        return ""
    found = Repository.discover(os.path.realpath(folder))
    head = read_text(f"{found.git_dir}/HEAD") if found else None
    return (head or "").strip().partition("ref: refs/heads/")[2]


@describes("git git-filter-repo")
def _git(it: Description) -> WriteScope:
    git = read_git(it.command)
    it.command.folder = it.path(git.folder)
    outputs = git.options.values("-o --output" if git.verb == "archive" else "--output")
    it.does("overwrite", *(os.path.join(git.folder, word) for word in outputs))
    if _only_reads(git):
        # Many settings name a program to run. A pager is run only on a terminal.
        is_plain = all(
            each.lower().startswith(("color.", "core.pager", "core.quotepath")) for each in git.settings
        )
        return WriteScope.NAMED if is_plain and not outputs else WriteScope.ANYWHERE
    if not git.options.has("-n --cached"):
        _in_work_tree(it, git)
        _in_git_dir(it, git)
    return WriteScope.ANYWHERE


def _in_work_tree(it: Description, git: GitUse) -> None:
    options = git.options
    operands = [os.path.join(git.folder, word) for word in options.operands]
    paths = [word for word in operands if it.finds(word) or re.search(r"[*?\[]", word)]
    spares: Spared | None = "untracked"
    match git.verb:
        case "rm" if options.has("-f --force"):
            it.does("delete", *operands, recursive=options.has("-r"))
            return
        case "mv" if len(operands) > 1:
            put(it, "mv", operands[:-1], operands[-1], options)
            return
        case "clean":
            paths, spares = paths or [f"{git.folder}/"], "nothing" if options.has("-x -X") else "ignored"
        case "stash" if git.action in ("", "push", "save") or options.separator == 0:
            paths = [_top(it, git)]
            if options.has("-a --all -u --include-untracked"):
                spares = "nothing" if options.has("-a --all") else "ignored"
        case "rebase" | "merge" | "cherry-pick" | "revert" | "am" if options.has("--abort --skip"):
            paths = [_top(it, git)]  # It throws away the conflicts that were resolved.
        case "worktree" if git.action == "remove":
            paths, spares = [word for word in paths if it.finds(f"{word}/.git", os.path.isfile)], None
        case "checkout" | "restore" | "rm" | "submodule" if paths and not _only_unstages(options):
            paths = paths if git.verb != "submodule" or git.loss else []
        case _:
            paths = [_top(it, git)] if git.loss is GitLoss.UNCOMMITTED and not git.pathspecs else []
    it.does("revert", *paths, recursive=True, spares=spares)


def _in_git_dir(it: Description, git: GitUse) -> None:
    if git.verb == "config":
        is_global = git.options.has("--global") and it.command.location.machine == "local"
        files = [f"{it.places.home}/.gitconfig"] if is_global else git.options.values("-f --file")
        it.does("edit", *(os.path.join(git.folder, file) for file in files))
    elif git.loss is GitLoss.STASH:
        it.does(
            "revert",
            *_in_other_repository(it, git, "refs/stash logs/refs/stash packed-refs reftable"),
            recursive=True,
        )
    elif git.verb in ("branch", "tag", "update-ref") and git.options.has("-d -D --delete"):
        it.does("revert", *_in_other_repository(it, git, "refs packed-refs reftable"), recursive=True)
    elif git.loss is GitLoss.UNREACHABLE or (git.loss and git.verb == "filter-repo"):
        it.does("prune", *_in_other_repository(it, git, "objects"))


def _only_unstages(options: Options) -> bool:
    return options.has("-S --staged") and not options.has("-W --worktree")


def _only_reads(git: GitUse) -> bool:
    options = git.options
    match git.verb:
        case "grep":
            return not options.has("-O --open-files-in-pager")
        case "branch" | "tag":
            lists = not options.operands or options.has("-l --list --contains --merged --no-merged")
            return lists and not options.has(
                "-d -D -m -M -c -C -u --delete --set-upstream-to --unset-upstream"
            )
        case "stash" | "worktree" | "submodule":
            return git.action in ("list", "show", "status")
        case "remote" | "reflog":
            return git.action in ("", "show", "get-url")
        case "config":
            is_one_name = len(options.operands) == 1 and "." in git.action
            removes = options.has("--unset --unset-all --remove-section")
            return (
                git.action in ("get", "list")
                or options.has("-l --list --get --get-all --get-regexp")
                or (is_one_name and not removes)
            )
    return git.verb in _READS


def _repository(it: Description, folder: str) -> Repository | None:
    return Repository.discover(os.path.realpath(it.path(folder))) if it.finds(folder) else None


def _top(it: Description, git: GitUse) -> str:
    found = _repository(it, git.folder) if it.command.location.machine == "local" else None
    return str(found.work_tree) if found else f"{git.folder}/"


def _in_other_repository(it: Description, git: GitUse, paths: str) -> list[str]:
    """Those paths in the git directory. There are none for the workspace's own, which is recorded anyway."""
    found = _repository(it, git.folder)
    own = _repository(it, it.places.workspace) if it.places.workspace != it.places.home else None
    if not found or (own and own.common_dir == found.common_dir):
        return []
    return [f"{found.common_dir}/{path}" for path in paths.split()]
