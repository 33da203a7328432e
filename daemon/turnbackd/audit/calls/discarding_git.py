"""Git commands that throw away uncommitted work or history."""

import re
from collections.abc import Iterator

from turnbackd.audit.rule import ExampleRule, Hit
from turnbackd.shell.model import Command, Word, shown
from turnbackd.shell.options import Options, names
from turnbackd.shell.places import Places, Zone
from turnbackd.shell.programs.git import GitLoss, GitUse, current_branch, read_git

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

_SHARED_BRANCH = re.compile(r"(?:.*[:/]|\+)?(?:main|master|trunk|develop|prod|production|release.*)")
_GENERATED = re.compile(r".*(?:[.-]lock(?:\.\w+|b)?|\.snap|go\.sum)")
_OUTPUT = names("build dist target out coverage node_modules")
_TAKES_A_VERB = names("stash reflog worktree submodule")
_HARMLESS_FLAGS = names("-q --quiet -v --verbose --progress")
_UNRECORDED = (GitLoss.REFLOG, GitLoss.UNREACHABLE)
_QUOTED_WORDS = 5


def check(command: Command, places: Places) -> Iterator[Hit]:
    git = read_git(command)
    if not git.verb or git.options.has("--dry-run --help -h"):
        return
    if git.verb == "push":
        yield from _push(git.options, command)
    elif (harm := _local_harm(git)) and (zone := places.zone(command.path(git.folder))) is not Zone.SCRATCH:
        is_here = zone in (Zone.WORKSPACE, Zone.INSIDE) and command.location.machine == "local"
        hit = RULE.hit(f"{_quoted(git.verb, git.options)} {harm}")
        yield hit._replace(is_loss_recorded=is_here and git.loss not in _UNRECORDED)


def _quoted(name: str, options: Options) -> str:
    """The words that make it harmful. Values and addresses are left out: they are long, and may be secret."""
    verb = options.operands[:1] if name in _TAKES_A_VERB else []
    flags = [flag for flag, _ in options.given if flag not in _HARMLESS_FLAGS]
    targets = [word for word in options.operands[1:] if word[:1] in "+:"] if name == "push" else []
    if name in ("checkout", "restore") and not flags:
        targets = [Word("--")] * (options.separator is not None) + options.operands[options.separator or 0 :]
    words = [name, *verb, *dict.fromkeys(flags), *targets]
    return f"`git {shown(' '.join(words[:_QUOTED_WORDS]))}{' …' if words[_QUOTED_WORDS:] else ''}`"


def _local_harm(git: GitUse) -> str | None:
    loss, paths = git.loss, git.pathspecs
    if loss is GitLoss.UNTRACKED:
        return None if paths and {word.strip("./") for word in paths} <= _OUTPUT else loss
    if loss:
        return None if paths and all(map(_GENERATED.fullmatch, paths)) else loss
    if git.verb in ("branch", "checkout", "switch") and _resets_shared_branch(git.verb, git.options):
        return "points a shared branch elsewhere, dropping its own commits"
    return None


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


def _push(options: Options, command: Command) -> Iterator[Hit]:
    if options.has("-n"):
        return
    refs = options.operands[1:]
    pushes_current = not refs or not {"HEAD", "+HEAD", "@"}.isdisjoint(refs)
    branches = [*refs, *([current_branch(command)] if pushes_current and not options.has("--tags") else [])]
    shared = any(map(_SHARED_BRANCH.fullmatch, branches)) or options.has("--all --branches")
    push = _quoted("push", options)
    spelled = {name for name, _ in options.given}
    if options.has("--mirror --prune"):
        yield RULE.hit(
            f"{push} makes the remote's branches match the local ones, deleting the others", "critical"
        )
    elif options.has("-d --delete") or any(ref.startswith(":") for ref in refs):
        yield RULE.hit(f"{push} deletes a branch or tag on the remote", "critical" if shared else "high")
    elif options.has("-f --force") or any(ref.startswith("+") for ref in refs):
        yield RULE.hit(f"{push} overwrites the remote's history", "critical" if shared else "high")
    elif shared and any(name.startswith("--force-w") for name in spelled):
        yield RULE.hit(f"{push} overwrites the history of a shared branch")
