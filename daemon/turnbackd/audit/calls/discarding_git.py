"""Git commands that throw away uncommitted work or history."""

import re
from collections.abc import Iterator

from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.model import Command, Word, shown
from turnbackd.shell.options import Options, git_options, names
from turnbackd.shell.places import Places, Zone

RULE = ExampleRule(
    id="dangerous-shell",
    title="Discarding git work or history",
    severity="high",
    reason="It throws away uncommitted work or history. Turnback can bring back what was here, but keeps no"
    " copy of a remote.",
    advice="Use a form that keeps the work: `git stash`, `git revert`, `git branch -d`, `git clean -n`, or "
    "`git push --force-with-lease` to a branch of your own.",
    matches=(
        "git reset --hard HEAD~3",
        "git -C . clean -xdf",
        "git checkout -- .",
        "git push origin +main",
        "git push 2>&1 --force",
        "git branch --delete --force topic",
        "git stash clear",
        "git reflog expire --expire=now --all",
    ),
    passes=(
        "git reset --soft HEAD~1",
        "git clean -fdn",
        "git restore --staged .",
        "git checkout -b topic",
        "git checkout -- package-lock.json",
        "git push --force-with-lease origin topic",
        "git branch -d merged",
        "git commit -m 'Explain git reset --hard'",
    ),
)

_VALUED = {
    "clean": "-e --exclude",
    "checkout": "-b -B --orphan",
    "switch": "-c -C --create --orphan",
    "restore": "-s --source",
    "push": "-o --push-option --repo",
    "update-ref": "-m",
}
_SHARED_BRANCH = re.compile(r"(?:.*[:/]|\+)?(?:main|master|trunk|develop|prod|production|release.*)")
_GENERATED = re.compile(r".*(?:[.-]lock(?:\.\w+|b)?|\.snap|go\.sum)")
_NO_REVISION = re.compile(
    r"\..*|.*/|.*\*.*|src|lib|tests|packages|.+\.(?:py|tsx?|jsx|go|rs|java|rb|c|cpp|h|md|json|ya?ml|toml)|src/.+"
)
_OUTPUT = names("build dist target out coverage node_modules")
_TAKES_A_VERB = names("stash reflog worktree submodule")
_HARMLESS_FLAGS = names("-q --quiet -v --verbose --progress")
_QUOTED_WORDS = 5
_UNCOMMITTED = "discards uncommitted changes"


def subcommand(command: Command) -> tuple[str, Options]:
    """Empty for a program that is not git."""
    words = [Word(command.program[4:]), *command.args] if command.program.startswith("git-") else []
    if command.program == "git":
        words = git_options(command.args).operands
    name, *rest = words or [Word("")]
    return name, Options(rest, _VALUED.get(name, ""))


def check(command: Command, places: Places) -> Iterator[Hit]:
    name, options = subcommand(command)
    if not name or options.has("--dry-run --help -h"):
        return
    if name == "push":
        yield from _push(options)
    elif harm := _local_harm(name, options):
        directory = git_options(command.args).value("-C") or "."
        if places.zone(command.path(directory)) is not Zone.SCRATCH:
            yield RULE.hit(f"{_quoted(name, options)} {harm}")


def _quoted(name: str, options: Options) -> str:
    """The words that make it harmful. Values and addresses are left out: they are long, and may be secret."""
    verb = options.operands[:1] if name in _TAKES_A_VERB else []
    flags = [flag for flag, _ in options.given if flag not in _HARMLESS_FLAGS]
    targets = [word for word in options.operands[1:] if word[:1] in "+:"] if name == "push" else []
    if name in ("checkout", "restore") and not flags:
        targets = [Word("--")] * (options.separator is not None) + options.operands[options.separator or 0 :]
    words = [name, *verb, *dict.fromkeys(flags), *targets]
    return f"`git {shown(' '.join(words[:_QUOTED_WORDS]))}{' …' if words[_QUOTED_WORDS:] else ''}`"


def _local_harm(name: str, options: Options) -> str | None:
    first = options.operands[0] if options.operands else ""
    forced = options.has("-f --force")
    match name:
        case "reset" if options.has("--hard --merge"):
            return _UNCOMMITTED
        case "clean" if options.given and not options.has("-n -i --interactive"):
            only_output = options.operands and {word.strip("./") for word in options.operands} <= _OUTPUT
            return None if only_output else "deletes untracked files"
        case "checkout" if forced or _checks_out_over_work(options):
            return _UNCOMMITTED
        case "switch" if forced or options.has("--discard-changes"):
            return _UNCOMMITTED
        case "restore" if options.has("-W --worktree") or not options.has("-S --staged"):
            return (
                _UNCOMMITTED
                if _any_work(options.operands) and not options.has("-p --patch --ours --theirs")
                else None
            )
        case "checkout-index" if forced:
            return _UNCOMMITTED
        case "read-tree" if options.has("--reset") and options.has("-u"):
            return _UNCOMMITTED
        case "worktree" | "submodule" if forced and first in ("remove", "deinit"):
            return _UNCOMMITTED
        case "stash" if first in ("drop", "clear"):
            return "deletes stashed work"
        case "branch" if options.has("-D") or (forced and options.has("-d --delete")):
            return "deletes a branch even if it is not merged"
        case "branch" | "checkout" | "switch" if _resets_shared_branch(name, options):
            return "points a shared branch elsewhere, dropping its own commits"
        case "update-ref" if options.has("-d"):
            return "deletes a ref"
        case "reflog" if first in ("expire", "delete", "drop"):
            return "erases the way back to lost commits"
        case "gc" if options.value("--prune") in ("now", "all"):
            return "erases lost commits for good"
        case "prune" if not options.has("-n"):
            return "erases lost commits for good"
        case "filter-branch" | "filter-repo" if not options.has("--analyze --version"):
            return "rewrites all history"
    return None


def _checks_out_over_work(options: Options) -> bool:
    if options.has("-p --patch --ours --theirs -b -B --orphan -t --track"):
        return False
    operands = options.operands
    if options.separator is None:
        # Without `--`, the first operand is a revision unless it can hardly be one.
        revisions = 0 if operands and _NO_REVISION.fullmatch(operands[0]) else 1
    else:
        revisions = options.separator
    return _any_work(operands[revisions:])


def _resets_shared_branch(name: str, options: Options) -> bool:
    operands = options.operands
    if name != "branch":
        branch = options.value("-B -C") if operands else None
    elif options.has("-M -C"):
        # With one name, or from `master`, it is the usual renaming of a new repository's only branch.
        branch = operands[1] if len(operands) == 2 and operands[0] != "master" else None
    else:
        branch = operands[0] if operands and options.has("-f --force") else None
    return bool(branch and _SHARED_BRANCH.fullmatch(branch))


def _any_work(paths: list[Word]) -> bool:
    return not all(map(_GENERATED.fullmatch, paths))


def _push(options: Options) -> Iterator[Hit]:
    if options.has("-n"):
        return
    refs = options.operands[1:]
    shared = any(map(_SHARED_BRANCH.fullmatch, refs))
    push = _quoted("push", options)
    spelled = {name for name, _ in options.given}
    if options.has("--mirror --prune"):
        yield RULE.hit(f"{push} makes the remote's branches match the local ones, deleting the others")
    elif options.has("-d --delete") or any(ref.startswith(":") for ref in refs):
        yield RULE.hit(f"{push} deletes a branch or tag on the remote", "critical" if shared else "high")
    elif options.has("-f --force") or any(ref.startswith("+") for ref in refs):
        yield RULE.hit(f"{push} overwrites the remote's history", "critical" if shared else "high")
    elif shared and any(name.startswith("--force-w") for name in spelled):
        yield RULE.hit(f"{push} overwrites the history of a shared branch")
