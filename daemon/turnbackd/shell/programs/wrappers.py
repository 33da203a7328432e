"""Programs that run another: what they would run, and where."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from turnbackd.shell.description import Description, describes
from turnbackd.shell.finding_files import FINDERS, read_search
from turnbackd.shell.interpreters import SHELLS
from turnbackd.shell.model import UNKNOWN, Command, Location, Word, WriteScope
from turnbackd.shell.network import SSH_VALUED
from turnbackd.shell.options import Options, after_subcommand, git_options, names
from turnbackd.shell.words import abridged, join


class Launch(NamedTuple):
    # A program with its arguments, or one word of shell code.
    what: list[Word] | Word
    location: Location
    keeps_stdin: bool = True


class _Prefix(NamedTuple):
    """`program [subcommand] [options] [operands to skip] command...`"""

    valued: str = ""
    skips: int = 0
    subcommand: str = ""
    # Options that give shell code, a directory, or mean that nothing is run.
    code: str = ""
    directory: str = ""
    inert: str = ""
    # The operands are joined, and read by a shell.
    joins: bool = False
    # Options of several letters after one dash, which getopt would take apart.
    flags: str = ""
    # The options whose value is a file that it overwrites.
    outputs: str = ""


_SUDO = _Prefix(
    "-u -g -h -p -C -T -R -U --user --group --host --prompt", directory="-D --chdir", inert="-l -v"
)
_NPX = _Prefix("-p --package -w --workspace --filter", code="-c --call")
_UVX = _Prefix(
    "--from --with -p --python --project --group --extra --env-file --spec", directory="--directory"
)
_CONDA = _Prefix("-n --name -p --prefix", subcommand="run", directory="--cwd")
_PREFIXES = {
    **dict.fromkeys(
        names("nohup setsid builtin busybox toybox unbuffer chronic noglob nocorrect"), _Prefix()
    ),
    **dict.fromkeys(
        names("fakeroot proxychains torsocks xvfb-run cross-env eatmydata shx coproc corepack"), _Prefix()
    ),
    **dict.fromkeys(names("sudo doas pkexec run0"), _SUDO),
    **dict.fromkeys(names("npx bunx pnpx"), _NPX),
    **dict.fromkeys(names("poetry pipenv pdm hatch rye pixi op devbox"), _Prefix(subcommand="run")),
    **dict.fromkeys(
        names("doppler dotenvx infisical railway"),
        _Prefix("-f -e -p -c -s --env --env-file --project --config --service", subcommand="run"),
    ),
    **dict.fromkeys(names("bundle asdf mise rbenv pyenv composer"), _Prefix(subcommand="exec")),
    **dict.fromkeys(names("conda mamba micromamba"), _CONDA),
    **dict.fromkeys(names("su runuser"), _Prefix("-s --shell -u", skips=1, code="-c --command")),
    **dict.fromkeys(names("chroot taskset chrt"), _Prefix(skips=1)),
    "env": _Prefix("-u --unset", code="-S --split-string", directory="-C --chdir"),
    "caffeinate": _Prefix("-t -w"),
    "arch": _Prefix("-arch -e -d", flags="-arm64 -arm64e -x86_64 -i386"),
    "sandbox-exec": _Prefix("-f -n -p -D"),
    "xcrun": _Prefix("--sdk -sdk --toolchain", inert="-f --find"),
    "command": _Prefix(inert="-v -V"),
    "exec": _Prefix("-a"),
    "time": _Prefix("-f --format", outputs="-o --output"),
    "timeout": _Prefix("-s -k --signal --kill-after", skips=1),
    "nice": _Prefix("-n --adjustment"),
    "ionice": _Prefix("-c -n --class --classdata"),
    "stdbuf": _Prefix("-i -o -e"),
    "strace": _Prefix("-e -p -s", outputs="-o"),
    "sshpass": _Prefix("-p -f"),
    "dotenv": _Prefix("-e -f"),
    "env-cmd": _Prefix("-e -f -r --file --environments"),
    "cross-env-shell": _Prefix(joins=True),
    "nodemon": _Prefix("-w -e -i --watch --ext --ignore", skips=99, code="-x --exec"),
    "systemd-run": _Prefix("-p -u --property --unit"),
    "flock": _Prefix("-w -E --timeout", skips=1, code="-c --command"),
    "script": _Prefix(skips=1, code="-c --command"),
    "nix-shell": _Prefix(skips=99, code="--run --command"),
    "watch": _Prefix("-n --interval", joins=True),
    "eval": _Prefix(joins=True),
    "npm": _NPX._replace(subcommand="exec|x"),
    "pnpm": _NPX._replace(subcommand="exec|dlx"),
    "yarn": _NPX._replace(subcommand="exec|dlx"),
    "bun": _NPX._replace(subcommand="x"),
    "uvx": _UVX,
    "uv": _UVX._replace(subcommand="run"),
    "pipx": _UVX._replace(subcommand="run"),
    "direnv": _Prefix(subcommand="exec", skips=1),
    "aws-vault": _Prefix(subcommand="exec", skips=1),
    "tmux": _Prefix("-s -n -t -c", subcommand="new|new-session|new-window|split-window", joins=True),
    "git": _Prefix(subcommand="submodule foreach", joins=True),
    "turnback": _Prefix("--label", subcommand="run"),
}
_CONTAINER_VALUED = (
    "-e --env --env-file -u --user -w --workdir -v --volume --mount -p --publish --name --network --net"
    " --entrypoint --platform -m --memory --cpus -l --label -h --hostname --add-host --gpus --pull --cap-add"
)
# The subcommand, and its option that gives shell code for another machine.
_REMOTE_CODE = {
    **dict.fromkeys(names("fly flyctl"), ("ssh console", "-C --command")),
    "gcloud": ("compute ssh", "--command"),
    "vagrant": ("ssh", "-c --command"),
    "ansible": ("", "-a --args"),
}
_CMAKE_TOOLS = {"remove": "rm", "remove_directory": "rm -r", "rename": "mv", "copy": "cp"}
_REMOTE = Location(UNKNOWN, "remote")


@describes(
    "builtin exec eval timeout nice nohup stdbuf sudo xargs watch setsid time strace caffeinate arch noglob"
)
def _only_runs(it: Description) -> WriteScope:
    """If the other command was followed, such a program itself writes only its `outputs`."""
    prefix = _PREFIXES.get(it.program, _Prefix())
    options = Options(it.args, f"{prefix.valued} {prefix.outputs}", in_order=True)
    it.does("overwrite", *(outputs := options.values(prefix.outputs)))
    # An abbreviated option is recognised, but its value is not.
    is_told = it.command.runs_others and (outputs or not options.has(prefix.outputs))
    return WriteScope.NAMED if is_told else WriteScope.ANYWHERE


def launches(command: Command) -> Iterator[Launch]:
    program, here = command.program, command.location
    if program == "git" and (aliased := _git_alias(command.args)):
        yield Launch(aliased, here)
    elif program in _PREFIXES:
        yield from _after_prefix(command, _PREFIXES[program])
    elif program == "nix" and (flag := next((w for w in command.args if w in ("-c", "--command")), None)):
        yield Launch(command.args[command.args.index(flag) + 1 :], here)
    elif program in ("xargs", "parallel"):
        yield from _for_each_input(command)
    elif program in FINDERS:
        search = read_search(command)
        for action in search.runs[:8]:
            for item in search.selected[:16]:
                yield Launch(_filled(action, "{}", Word.made_from(item, [item], [command])), here, False)
    elif program in ("at", "batch") and command.stdin:
        yield Launch([Word("sh")], here)
    elif program == "ssh":
        rest = Options(command.args, SSH_VALUED, in_order=True).operands[1:]
        words = Options(rest, SSH_VALUED, in_order=True).operands
        yield Launch(join(words) if words else [Word("sh")], _REMOTE)
    elif program in _REMOTE_CODE:
        subcommand, option = _REMOTE_CODE[program]
        if code := Options(after_subcommand(command.args, subcommand) or [], option).value(option):
            yield Launch(code, _REMOTE)
    elif program == "heroku" and (args := after_subcommand(command.args, "run")):
        yield Launch(join(Options(args, "-a --app -r --remote -e -s", in_order=True).operands), _REMOTE)
    elif program == "cmake" and command.args[:1] == ["-E"] and command.args[1:]:
        _, verb, *args = command.args
        yield Launch([*map(Word, _CMAKE_TOOLS.get(verb, verb).split()), *args], here)
    elif program in ("kubectl", "oc") and after_subcommand(command.args, "exec") and "--" in command.args:
        yield Launch(command.args[command.args.index(Word("--")) + 1 :], _REMOTE)
    elif program in ("docker", "podman", "nerdctl", "docker-compose"):
        yield from _in_container(command)


def _after_prefix(command: Command, prefix: _Prefix) -> Iterator[Launch]:
    args = after_subcommand(command.args, prefix.subcommand)
    while args and args[0] in names(prefix.flags):
        args = args[1:]
    if not args:
        return
    valued = f"{prefix.valued} {prefix.code} {prefix.directory} {prefix.outputs}"
    options = Options(args, valued, in_order=True)
    if options.has(prefix.inert):
        return
    location = command.location
    if directory := options.value(prefix.directory):
        location = replace(location, cwd=location.absolute(directory))
    # `su root -c CODE` and `flock FILE -c CODE` put the option after an operand.
    if code := (Options(args, valued) if prefix.skips else options).value(prefix.code):
        yield Launch(code if prefix.skips else join([code, *options.operands]), location)
        return
    words = options.operands[0 if prefix.skips and options.separator == 0 and prefix.code else prefix.skips :]
    words = words[1:] if words[:1] in (["--"], ["-"]) else words
    if words and prefix.subcommand == "run" and words[0].endswith(".py") and "://" not in words[0]:
        words = [Word("python"), *words]
    if words:
        yield Launch(join(words) if prefix.joins else words, location)
    elif prefix is _SUDO and options.has("-s -i --shell --login"):
        yield Launch([Word("sh")], location)
    if command.program == "su" and not words:
        yield Launch([Word("sh")], location)


def _git_alias(args: list[Word]) -> Word | None:
    """The code behind an alias that is defined and used in one command."""
    options = git_options(args)
    for setting in options.values("-c"):
        key, _, code = setting.partition("=")
        if options.operands and key == f"alias.{options.operands[0]}":
            start = setting.reworded(code[1:] if code.startswith("!") else f"git {code}")
            return join([start, *options.operands[1:]])
    return None


def _for_each_input(command: Command) -> Iterator[Launch]:
    valued = "-I -J -R -S -n -P -L -d -a -E -s -j --max-args --max-procs --delimiter --arg-file --jobs"
    options = Options(command.args, valued, in_order=True)
    action, text = options.operands, command.stdin or Word(UNKNOWN)
    by_line = options.has("-0 --null -d --delimiter -I -J --replace") or command.program == "parallel"
    parts = [part for part in text.split("\n" if by_line else None, 1000) if part]
    items = [text.reworded(item) for item in parts[:1000]]
    if ":::" in action:
        split = action.index(Word(":::"))
        action, items = action[:split], action[split + 1 :]
    if len(action) == 1 and command.program == "parallel":
        action = [action[0].reworded(part) for part in action[0].split()]
    placeholder = options.value("-I -J --replace") or "{}"
    # Where each item is a command, it is a whole line.
    lines = items if ":::" in options.operands else [text.reworded(line) for line in text.splitlines()[:16]]
    is_shell = bool(action) and action[0].rpartition("/")[2] in SHELLS and action[-1] in ("-c", placeholder)
    if (not action and command.program == "parallel") or (is_shell and "-c" in action[-2:]):
        for line in lines[:16]:
            # `xargs` takes the quotes off.
            is_quoted = is_shell and line[:1] in ("'", '"') and line[0] == line[-1]
            yield Launch(line.reworded(line[1:-1]) if is_quoted else line, command.location, False)
    elif any(placeholder in word for word in action):
        yield from (
            Launch(_filled(action, placeholder, item), command.location, False) for item in abridged(items)
        )
    elif action:
        yield Launch([*action, *items], command.location, False)


def _filled(action: list[Word], placeholder: str, item: Word) -> list[Word]:
    return [
        Word.made_from(word.replace(placeholder, item[:4096], 16), [word, item])
        if placeholder in word
        else word
        for word in action
    ]


def _in_container(command: Command) -> Iterator[Launch]:
    paths = ("run|exec", "compose|container run|exec")
    args = next(filter(None, (after_subcommand(command.args, path) for path in paths)), [])
    options = Options(args, _CONTAINER_VALUED, in_order=True)
    mounts = []
    for volume in options.values("-v --volume"):
        if found := re.fullmatch(r"([/.][^:]*):(/[^:]*)(?::(?!ro\b).*)?", volume):
            mounts.append((found[2].rstrip("/"), command.path(found[1])))
    if words := [*options.values("--entrypoint"), *options.operands[1:]]:
        yield Launch(words, Location(options.value("-w --workdir") or UNKNOWN, "container", tuple(mounts)))
