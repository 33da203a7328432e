"""What a shell's own commands do to its state."""

import re

from turnbackd.shell.model import UNKNOWN, Command, Word
from turnbackd.shell.options import Options
from turnbackd.shell.scope import Scope
from turnbackd.shell.words import as_array


def apply_builtin(command: Command, scope: Scope) -> None:
    args, stdin = command.args, command.stdin or Word(UNKNOWN)
    match command.program:
        case "cd" | "chdir" | "pushd" | "popd":
            target = next(iter(Options(args).operands), scope.lookup("HOME") or UNKNOWN)
            goes_back = command.program == "popd" or target == "-"
            scope.change_directory((scope.lookup("OLDPWD") or UNKNOWN) if goes_back else target)
        case "read":
            *fields, last = Options(args, "-d -p -n -t -u").operands or [Word("REPLY")]
            values = stdin.strip().partition("\n")[0].split(None, len(fields))
            is_told = len(values) == len(fields) + 1 and not (fields and "IFS" in command.environment)
            for at, name in enumerate([*fields, last]):
                scope.assign(name, stdin.reworded(values[at] if is_told else UNKNOWN))
        case "mapfile" | "readarray":
            name = next(iter(Options(args, "-d -n -s -u").operands), Word("MAPFILE"))
            scope.assign(name, as_array([stdin.reworded(line) for line in stdin.splitlines()[:256]]))
        case "getopts" if args[1:]:
            _getopts(args[0], args[1], scope)
        case "let":
            for word in args:
                scope.assign(re.split(r"\W", word)[0], Word(UNKNOWN))
        case "printf" if args[:1] == ["-v"] and args[1:]:
            scope.assign(args[1], Word(UNKNOWN))
        case "shift" if scope.arguments:
            name, *rest = scope.arguments
            count = args[0] if args else "1"
            if re.fullmatch("[0-9]{1,3}", count):
                scope.arguments = (name, *rest[int(count) :])
            elif any(word.startswith(("-", UNKNOWN)) for word in rest):
                scope.arguments = (name, *[Word(UNKNOWN)] * len(rest))
        case "set":
            options = Options(args, "-o +o", in_order=True)
            if options.has("-a") or "allexport" in args:
                scope.exported |= {"*"}
            if options.separator is not None or (args and not args[0].startswith(("-", "+"))):
                scope.arguments = (scope.lookup("0") or Word(UNKNOWN), *options.operands)
        case "exit" | "return":
            scope.has_ended = True


def _getopts(letters: str, name: str, scope: Scope) -> None:
    """Any of the options that were given may be the one, with any of the values."""
    valued = " ".join(f"-{letter}" for letter in re.findall(r"(\w):", letters))
    options = Options(scope.arguments[1:] if scope.arguments else [], valued, in_order=True)
    values = options.values(valued) or [Word("" if scope.arguments else UNKNOWN)]
    is_told = scope.arguments and not any(UNKNOWN in word for word in scope.arguments[1:])
    given = [Word(option[1:]) for option, _ in options.given] or [Word("")]
    scope.assign(name, given[0] if is_told else Word(UNKNOWN), given[1:])
    scope.assign("OPTARG", values[0], values[1:])
    scope.assign("OPTIND", Word(UNKNOWN))
