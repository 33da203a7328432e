"""For attribution: all that some programs write in a project, though their arguments do not say.

They can run hooks and install scripts, so saving, the audit and the observer still treat them as unknown.
"""

import os
from pathlib import Path

from turnbackd.git.files import read_or_empty
from turnbackd.git.repository import Repository
from turnbackd.shell.model import Command
from turnbackd.shell.network import read_transfer
from turnbackd.shell.options import Options, names
from turnbackd.shell.programs.git import read_git

# Git's verbs that leave the work tree alone, each with the hooks that it runs.
_ONLY_IN_GIT = {
    "push": "pre-push",
    "commit": "pre-commit prepare-commit-msg commit-msg post-commit",
    **dict.fromkeys(names("fetch add tag branch remote notes gc maintenance"), ""),
}
_GH_WRITES = names("checkout co clone download merge sync fork develop extension alias codespace copilot")
_GH_COMMANDS = names(
    "pr issue api run workflow release label auth search browse gist secret variable project"
)
_INSTALLING = (
    "install i add remove rm uninstall update upgrade up ci dedupe sync lock fetch tidy download get require"
)
_NODE = (
    "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml pnpm-workspace.yaml yarn.lock bun.lock"
    " bun.lockb node_modules .yarn .pnp.* .pnpm-store"
)
_PYTHON = (
    "pyproject.toml uv.lock poetry.lock pdm.lock .pdm-python Pipfile Pipfile.lock .venv venv *.egg-info build"
)
# What each package manager writes when it installs, in any folder of the project.
_INSTALLED = {
    **dict.fromkeys(names("npm pnpm yarn bun"), _NODE),
    **dict.fromkeys(names("pip uv poetry pdm pipenv"), f"{_PYTHON} site-packages"),
    "cargo": "Cargo.toml Cargo.lock target",
    "go": "go.mod go.sum go.work.sum",
    "bundle": "Gemfile Gemfile.lock vendor .bundle",
    "composer": "composer.json composer.lock vendor",
}
# With these, it writes to a place or a file of the caller's choice.
_CHOOSES_PLACE = "-t --target --prefix --root --src --script --modules-folder --path --log --report"


def usual_writes(command: Command, workspace: str) -> list[str] | None:
    """Absolute paths and globs, besides its effects. None for a program that may write anything."""
    if command.location.machine != "local" or "/" in command.name:
        return None
    in_git = [f"{workspace}/**/.git"]
    match command.program:
        case "git":
            git = read_git(command)
            hooks = _ONLY_IN_GIT.get(git.verb)
            return None if hooks is None or git.settings else _git_dirs(command.folder or workspace, hooks)
        case "gh":
            words = Options(command.args, "-R --repo").operands[:2]
            is_plain = words and words[0] in _GH_COMMANDS and _GH_WRITES.isdisjoint(words)
            return in_git + (_git_dirs(command.location.cwd, "") or []) if is_plain else None
        case "curl" | "wget":
            return _downloads(command)
        case program if program in _INSTALLED:
            return _installed(command, workspace)
    return None


def is_installer(command: Command) -> bool:
    """It runs its packages' own scripts, which can do harm."""
    return command.program in _INSTALLED


def _git_dirs(folder: str, hooks: str) -> list[str] | None:
    """None if one of these hooks is set up, since that may be a formatter."""
    repository = Repository.discover(folder) if "\0" not in folder else None
    if repository is None:
        return []
    common = repository.common_dir
    configs = (common / "config", Path.home() / ".gitconfig", Path.home() / ".config/git/config")
    has_other_hooks = any(b"hookspath" in read_or_empty(each).lower() for each in configs)
    if hooks and (
        has_other_hooks or any(os.access(common / "hooks" / each, os.X_OK) for each in hooks.split())
    ):
        return None
    return [str(common), str(repository.git_dir)]


def _downloads(command: Command) -> list[str] | None:
    transfer = read_transfer(command)
    chooses_names = (
        "-K --config -J --remote-header-name --output-dir --create-dirs -w --write-out -c -D --trace"
    )
    if command.program == "wget":
        chooses_names = "-r -m -p -i -x -P -o -a -b -e --recursive --mirror --input-file --directory-prefix"
        chooses_names += (
            " --content-disposition --trust-server-names --page-requisites --output-file --config"
        )
    if transfer is None or Options(command.args).has(chooses_names):
        return None
    # wget numbers its file if the name is taken.
    return [f"{command.path(word)}.[0-9]*" for word in transfer.saves if command.program == "wget"]


def _installed(command: Command, workspace: str) -> list[str] | None:
    options = Options(command.args, "-C --filter -w --workspace --directory --project")
    verbs = [word for word in options.operands if word not in ("pip", "mod")][:1]
    is_install = verbs[0] in names(_INSTALLING) if verbs else command.program in ("yarn", "bundle")
    if not is_install or options.has(_CHOOSES_PLACE):
        return None
    return [f"{workspace}/**/{name}" for name in _INSTALLED[command.program].split()]
