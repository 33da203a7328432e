"""What the shell itself does with a command's words: it finds the program, or changes its own state."""

import re

from turnbackd.shell.model import UNKNOWN, Command, Word
from turnbackd.shell.options import Options
from turnbackd.shell.words import Scope

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_VERSIONED = re.compile(
    r"(python|pypy|pip|perl|ruby|php|lua)[\d.]+|g(rm|find|sed|tar|xargs|timeout)|(.+)@[\w.^~]+"
)


def take_name(command: Command) -> None:
    """Moves the program's name out of `args`, with any assignments before it, as after `env` or `sudo`."""
    while command.args and (found := _ASSIGNMENT.fullmatch(command.args[0])):
        command.environment[found[1]] = command.args.pop(0).reworded(found[2])
    if command.args:
        command.name = command.args.pop(0)
        # A Mac's disk ignores case, so `RM` runs there.
        program = command.name.rpartition("/")[2][:256].lower()
        found = _VERSIONED.fullmatch(program)
        command.program = found[found.lastindex or 0] if found else program


def apply_builtin(command: Command, scope: Scope) -> None:
    if command.program in ("cd", "pushd", "popd"):
        target = next(iter(Options(command.args).operands), scope.lookup("HOME") or UNKNOWN)
        goes_back = command.program == "popd" or target == "-"
        scope.change_directory((scope.lookup("OLDPWD") or UNKNOWN) if goes_back else target)
    elif command.program == "read":
        line = command.stdin or Word(UNKNOWN)
        for name in Options(command.args, "-d -p -n -t -u").operands[-1:]:
            scope.variables[name] = line.reworded(line.strip().partition("\n")[0])
