"""Which files a command line can change: those that it plainly writes, and how likely any others are."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from turnbackd.shell.finding_files import FINDERS
from turnbackd.shell.interpreters import SHELLS
from turnbackd.shell.looking import only_looks
from turnbackd.shell.model import UNKNOWN, Command, Script, Word, WriteScope
from turnbackd.shell.options import Options, after_subcommand, git_options, names

_ORDER = tuple(WriteScope)


class Reach(NamedTuple):
    others: WriteScope = WriteScope.ANYWHERE
    # Absolute paths or globs, each with all that is below it.
    writes: frozenset[str] = frozenset()
    # Those of `writes` that output is redirected to, and that are written for as long as it runs.
    outputs: frozenset[str] = frozenset()
    # It leaves something running, with `&`.
    detaches: bool = False


# The analysis follows no more items than this through `xargs` or a pair of braces.
_MOST_WRITES = 15
_READS = names(
    ": [ [[ test true false echo printf cd pushd popd pwd export declare local set unset read shift exit"
    " return wait sleep jobs type which whereis hash alias printenv date cal id whoami groups hostname"
    " ls dir exa eza stat file du df free ps pgrep lsof readlink realpath basename dirname seq expr yes nproc"
    " cat tac nl less more head tail bat batcat strings od hexdump base64 base32 zcat grep egrep fgrep zgrep"
    " rg ag ack jq wc cut tr rev paste join comm column fold fmt expand diff cmp man tput clear cloc tokei"
    " md5sum sha1sum sha256sum sha512sum shasum cksum dig nslookup host ping getent uname uptime"
    " kill pkill killall ss netstat journalctl"
)
# `file_effects` knows all that these write.
_WRITES = names(
    "rm unlink shred truncate dd tee sponge cp mv install ln touch mkdir rmdir chmod chown chgrp sort"
)
# With these options, one of those programs writes or runs more than `file_effects` knows of.
_DOES_MORE_WITH = {
    **dict.fromkeys(names("cp mv ln"), "-b -S --backup --suffix"),
    "install": "-b -S --backup --suffix -d --directory",
    "rg": "--pre",
    "less": "-o -O --log-file",
    "cloc": "--out --report-file",
}
# They only run another command, which is analysed by itself.
_WRAPPERS = names("env command builtin exec eval time timeout nice nohup stdbuf sudo xargs watch setsid")
# Likewise, but they may also bring a lock file or an environment up to date.
_RUNNERS = names("npx bunx pnpx npm pnpm yarn uv uvx poetry pipenv pdm hatch bundle cross-env xvfb-run")
_GIT_READS = names(
    "status log diff show blame annotate grep shortlog describe whatchanged range-diff cherry version help"
    " ls-files ls-tree ls-remote cat-file rev-parse rev-list merge-base name-rev for-each-ref show-ref"
    " show-branch diff-tree diff-index diff-files check-ignore check-attr count-objects var"
)
_CHECKERS = names(
    "pytest py.test unittest tox nox mypy pyright basedpyright pyre flake8 pylint pycodestyle bandit"
    " jest vitest mocha ava eslint oxlint stylelint rspec rubocop phpunit phpstan shellcheck hadolint"
    " yamllint markdownlint staticcheck ctest bats lint-imports"
)
_CHECK_SCRIPT = re.compile(
    r"(?:tests?|t|lint|check|verify|vet|clippy|type-?check|types|tsc)(?:[:_-][\w:-]+)?"
)
_HAS_CHECK_SCRIPTS = names(
    "npm pnpm yarn bun deno make just go cargo mvn mvnw gradle gradlew dotnet swift mix rake rails ruff biome"
    " playwright ty flutter dart zig sbt bazel"
)
# Formatters and compilers, with the options that keep them from writing.
_ONLY_CHECKS_WITH = {
    **dict.fromkeys(names("black isort ruff prettier rustfmt cargo"), "--check --check-only --diff"),
    "tsc": "--noEmit",
    "vue-tsc": "--noEmit",
    "node": "--test",
}
# Options and scripts with which a checker also fixes what it finds.
_REWRITES = re.compile(r"(?:--?|-[\w-]*-|\w[\w:]*:)(?i:fix|write|update|auto-?correct|regen|bless).*|-[uaA]")
# The parts of a sed script that write no file and run nothing: addresses, `s` and `y`, text, and the rest.
_HARMLESS_SED = re.compile(
    r"""[\s\d;{}!,$~+]+ | /(?:\\.|[^/\\])*/[IM]*
    | [sy](.) (?:(?:\\.|(?!\1)[^\\])*\1){2} [gpiImM\d]*
    | [aicr\#](?:\\.|[^\n\\])* | [:btT][^;\n]* | [dDgGhHlnNpPqQxz=]""",
    re.VERBOSE | re.DOTALL,
)
# With one of these set, a well-known name may run some other program.
_CHOOSES_PROGRAMS = re.compile(r"PATH|BASH_ENV|LD_PRELOAD|GIT_EXTERNAL_DIFF|GIT_CONFIG\w*")


def reach_of(script: Script) -> Reach:
    """What a script can change. Looks at the disk, to tell a copy into a folder from one onto a file."""
    others = _ORDER[max((_ORDER.index(others_of(command)) for command in script.commands), default=0)]
    writes = {path for command in script.commands for path in _written(command)}
    plain = {path for path in writes if UNKNOWN not in path and "{" not in path}
    # A loop's later rounds, and a `cd` that may not happen, lead to other paths than those that were seen.
    if script.gap or plain != writes or (writes and script.has_branches) or len(writes) > _MOST_WRITES:
        others = WriteScope.ANYWHERE
    if others is WriteScope.NAMED and _hides_writes(script):
        others = WriteScope.ANYWHERE
    outputs = {
        command.path(word) for command in script.commands for word in command.overwrites + command.appends
    }
    is_waited_for = any(command.program in ("wait", "kill", "pkill") for command in script.commands)
    return Reach(others, frozenset(plain), frozenset(plain & outputs), script.detaches and not is_waited_for)


def _hides_writes(script: Script) -> bool:
    """Whether one command may change what another's words mean: its program, or where its path leads."""
    writers = [command.program for command in script.commands if any(_written(command))]
    assigned = script.assigned.union(*(command.environment for command in script.commands))
    return "ln" in writers[:-1] or any(map(_CHOOSES_PROGRAMS.fullmatch, assigned))


def others_of(command: Command) -> WriteScope:
    program, args = command.program, command.args
    if command.location.machine != "local":
        return WriteScope.ANYWHERE
    if command.runs_others and program in (*_WRAPPERS, *SHELLS, "python", "pypy"):
        return WriteScope.NAMED
    # `./install` is the project's own script, whatever it is called.
    is_standard = "/" not in command.name or command.name.startswith(("/bin/", "/usr/", "/opt/homebrew/"))
    if is_standard and (program in ("", "env", "command", *_READS, *_WRITES) and not command.runs_others):
        return (
            WriteScope.ANYWHERE if Options(args).has(_DOES_MORE_WITH.get(program, "")) else WriteScope.NAMED
        )
    if is_standard and _only_reads_or_names(command):
        return WriteScope.NAMED
    if any(map(_REWRITES.fullmatch, args)):
        return WriteScope.ANYWHERE
    return (
        WriteScope.UNLIKELY
        if _is_check(command) or (command.runs_others and program in _RUNNERS)
        else WriteScope.ANYWHERE
    )


def _only_reads_or_names(command: Command) -> bool:
    """Whether these arguments make the program write nothing but what `file_effects` reports."""
    program, args = command.program, command.args
    match program:
        case "git":
            return _git_only_reads(command)
        case "sed":
            options = Options(args, "-e --expression")
            scripts = options.values("-e --expression") or [*filter(None, options.operands)][:1]
            return not options.has("-f --file") and all(map(_is_harmless_sed, scripts))
        case "awk" | "gawk" | "mawk":
            return not any(
                re.search(r"(?s)print.*[>|]|\|&? *getline|system *\(|^-[if]", word) for word in args
            )
        case "uniq" | "xxd":
            return len(Options(args, "-f -s -w -l -c -g").operands) < 2
        case "tree" | "yq":
            return not Options(args).has("-o" if program == "tree" else "-i --inplace -s")
        case "curl":
            return not Options(args).has(
                "-o -O -D -c -K --output --remote-name-all --dump-header --cookie-jar --config --trace-ascii"
                " --stderr --etag-save"
            )
        case _ if program in FINDERS:
            return not any(word.startswith(("-fprint", "-fls")) for word in args)
    return args in (["--version"], ["--help"]) or only_looks(command)


def _is_harmless_sed(script: str) -> bool:
    position = 0
    while part := _HARMLESS_SED.match(script, position):
        position = part.end()
    return position == len(script)


def _git_only_reads(command: Command) -> bool:
    leading = git_options(command.args)
    # Many settings name a program to run. A pager is run only on a terminal.
    if not all(
        each.lower().startswith(("color.", "core.pager", "core.quotepath")) for each in leading.values("-c")
    ):
        return False
    name, *rest = leading.operands or [Word("")]
    options = Options(rest)
    match name:
        case "grep":
            return not options.has("-O --open-files-in-pager")
        case "branch" | "tag":
            lists = not options.operands or options.has("-l --list --contains --merged --no-merged")
            return lists and not options.has(
                "-d -D -m -M -c -C -u --delete --set-upstream-to --unset-upstream"
            )
        case "stash" | "worktree" | "submodule":
            return options.operands[:1] in (["list"], ["show"], ["status"])
        case "remote" | "reflog":
            return options.operands[:1] in ([], ["show"], ["get-url"])
        case "config":
            return options.has("-l --list --get --get-all --get-regexp")
    return name in _GIT_READS and not any(word.startswith("--output") for word in rest)


def _is_check(command: Command) -> bool:
    program, args = command.program, command.args
    if program in ("tox", "nox") and any(re.search(r"format|fmt|fix", word) for word in args):
        return False
    if program in _CHECKERS or any(word in names(_ONLY_CHECKS_WITH.get(program, "")) for word in args):
        return True
    if program in ("python", "pypy"):
        return args[:2] in (["manage.py", "test"], ["./manage.py", "test"])
    if program == "golangci-lint" or (program == "coverage" and "-m" in args):
        return bool(after_subcommand(args, "run") is not None)
    targets = [
        word
        for word in Options(args, "-C -f --prefix --filter -w", in_order=False).operands
        if word != "run" and not word.isdigit()
    ]
    # Each of make's operands is a target. The others' first is the script, and the rest are its arguments.
    targets = targets if program in ("make", "mvn", "mvnw", "gradle", "gradlew") else targets[:1]
    return program in _HAS_CHECK_SCRIPTS and bool(targets) and all(map(_CHECK_SCRIPT.fullmatch, targets))


def _written(command: Command) -> Iterator[str]:
    program = command.program
    sources = [path for verb, path, _ in command.effects if verb in ("read", "move")]
    for verb, path, _ in command.effects:
        if verb == "read" or path.startswith("/dev/"):
            continue
        if verb in ("move", "delete") or not os.path.isdir(path):
            yield path
            if program == "sed" and not {"-i", "--in-place"} & {*command.args}:
                yield f"{path}?*"  # The copy that `-i.bak` keeps.
        elif program in ("cp", "mv", "install") and not _copies_contents(command):
            yield from (f"{path}/{os.path.basename(source)}" for source in sources)
        elif program not in ("mkdir", "touch"):
            yield path
    if program in ("rmdir", "chmod", "chown", "chgrp"):
        operands = Options(command.args).operands
        # `chmod -x FILE` has no operand for its mode.
        yield from map(command.path, operands if program == "rmdir" else operands[len(operands) > 1 :])
    elif program == "ln" and len(operands := Options(command.args).operands) == 1:
        yield command.path(os.path.basename(operands[0]))


def _copies_contents(command: Command) -> bool:
    options = Options(command.args)
    return options.has("-T --no-target-directory --parents") or any(
        word.endswith(("/.", "/")) for word in options.operands[:-1]
    )
