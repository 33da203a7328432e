"""Where a shell or an interpreter gets its program from."""

import re
from typing import NamedTuple

from turnbackd.shell.model import Command, Word
from turnbackd.shell.options import Options, names
from turnbackd.shell.words import join

SHELLS = names("sh bash zsh dash ksh ash fish csh tcsh source .")
# The described programs that `python -m` starts under the same name.
PYTHON_TOOLS = names(
    "json.tool pip venv virtualenv uv poetry pdm hatch pipenv pytest unittest coverage tox nox playwright"
    " mypy pyright basedpyright ty ruff black isort autopep8 yapf flake8 pylint pycodestyle bandit yamllint"
)

# The options that give code, and the other options that take a value.
_INTERPRETERS = {
    "python": ("-c", "-m -W -X"),
    "pypy": ("-c", "-m -W -X"),
    "node": ("-e -p --eval --print", "-r --require --import --loader"),
    "nodejs": ("-e -p --eval --print", "-r --require"),
    "bun": ("-e -p --eval --print", ""),
    "tsx": ("-e --eval", ""),
    "ts-node": ("-e --eval", "-P --project -r"),
    **dict.fromkeys(names("deno vite-node zx esno jiti babel-node"), ("", "")),
    "perl": ("-e -E", "-I -M -m"),
    "ruby": ("-e", "-I -r"),
    "php": ("-r", "-d -c -S"),
    "lua": ("-e", "-l"),
    "pwsh": ("-c -Command", "-ExecutionPolicy"),
    "powershell": ("-c -Command", "-ExecutionPolicy"),
    "osascript": ("-e", ""),
}


class Source(NamedTuple):
    """At most one of the first three is set. With none, the program comes from standard input."""

    code: Word | None = None
    file: Word | None = None
    module: Word | None = None
    # From `$0` on.
    arguments: tuple[Word, ...] = ()


def read_source(command: Command) -> Source | None:
    if command.program in SHELLS:
        if command.program in ("source", "."):
            return _from_file(command.args[command.args[:1] == ["--"] :])
        options = Options(command.args, "-o -O --rcfile --init-file", in_order=True)
        operands = options.operands
        if options.has("-n --version --help"):
            return None
        if options.has("-c"):
            return Source(code=operands[0], arguments=tuple(operands[1:])) if operands else None
        return Source(arguments=(command.name, *operands)) if options.has("-s") else _from_file(operands)
    if command.program in ("awk", "gawk", "mawk"):
        options = Options(command.args, "-F -v -f", in_order=True)
        return Source(code=options.operands[0]) if options.operands and not options.has("-f") else None
    if command.program not in _INTERPRETERS:
        return None
    gives_code, valued = _INTERPRETERS[command.program]
    args = command.args
    if command.program in ("deno", "bun") and args[:1] in (["eval"], ["run"]):
        operands = Options(args[1:], in_order=True).operands
        return Source(code=join(operands)) if args[0] == "eval" else _from_file(operands)
    options = Options(args, f"{gives_code} {valued}", in_order=True)
    if code := options.values(gives_code):
        return Source(code=join(code, "\n"), arguments=(command.name, *options.operands))
    if "-m" in args[:-1] and options.value("-m") and command.program in ("python", "pypy"):
        module, *rest = args[args.index(Word("-m")) + 1 :]
        return Source(module=module, arguments=tuple(rest))
    return None if options.has("--version --check -V") else _from_file(options.operands)


def interpreter_of(text: str) -> str:
    """The program that runs an executable file of this text. Empty for one that cannot be followed."""
    if not text.startswith("#!"):
        return "sh"
    words = (re.sub(r".*/|[\d.]+$", "", word) for word in text[2:200].partition("\n")[0].split())
    known = (*SHELLS, *_INTERPRETERS, "uv")
    return next(("python" if word == "uv" else word for word in words if word in known), "")


def _from_file(operands: list[Word]) -> Source:
    if not operands or operands[0] in ("-", "/dev/stdin"):
        return Source(arguments=tuple(operands))
    return Source(file=operands[0], arguments=tuple(operands))
