"""One describer for each program that Turnback knows. Any other may write anywhere."""

from itertools import takewhile

from turnbackd.shell.description import DESCRIBERS, Description
from turnbackd.shell.model import Command, WriteScope
from turnbackd.shell.options import names
from turnbackd.shell.places import Places
from turnbackd.shell.programs import archives, copying, files, git, macos, text, toolchains, wrappers  # noqa: F401

_DOES_NOTHING_WITH = names("--help --dry-run --no-act")
_STANDARD_FOLDERS = ("/bin/", "/usr/", "/opt/homebrew/")


def describe(command: Command, places: Places) -> None:
    """Fills in the command's `effects` and `scope`."""
    it, args = Description(command, places), command.args
    if describer := DESCRIBERS.get(command.program):
        scope = describer(it)
    else:
        scope = WriteScope.ANYWHERE if command.program else WriteScope.NAMED
    if not _DOES_NOTHING_WITH.isdisjoint(takewhile(lambda word: word != "--", args)):
        it.effects.clear()
    if args in (["--version"], ["--help"]):
        scope = WriteScope.NAMED
    # `./install` is the project's own script, whatever it is called.
    is_own_script = "/" in command.name and not command.name.startswith(_STANDARD_FOLDERS)
    if (
        command.location.machine != "local"
        or (scope is WriteScope.NAMED and is_own_script and not command.runs_others)
        or (scope is WriteScope.UNLIKELY and any(map(toolchains.ASKS_FOR_FIXES.fullmatch, args)))
    ):
        scope = WriteScope.ANYWHERE
    by_arguments, it.effects = it.effects, []
    is_empty = command.stdout == "" or not copying.NO_CONTENT.isdisjoint((*args, *command.reads))
    it.does("wipe" if is_empty else "overwrite", *command.overwrites)
    it.does("add", *command.appends)
    it.does("read", *command.reads)
    command.effects, command.scope = it.effects + by_arguments, scope
