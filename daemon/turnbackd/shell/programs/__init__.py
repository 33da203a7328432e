"""One describer for each program that Turnback knows. Any other may write anywhere."""

from itertools import takewhile

from turnbackd.shell.description import DESCRIBERS, Description
from turnbackd.shell.model import Command, WriteScope
from turnbackd.shell.options import names
from turnbackd.shell.places import Places
from turnbackd.shell.programs import archives, copying, files, git, macos, text, toolchains, wrappers  # noqa: F401

_DOES_NOTHING_WITH = names("--help --dry-run --no-act")
# To other programs the same words may mean "verbose", or be a job.
_VERSION_WORDS = {
    "-V": names("python pypy pip uv poetry pytest ruff mypy cargo rustc rustup psql mysql perl ssh tmux"),
    "-v": names("node npm npx pnpm yarn bun deno tsc ruby gem bundle perl php make gcc clang docker nginx"),
    "-version": names("java javac kotlin swift xcodebuild ffmpeg"),
    "version": names("go terraform tofu helm gcloud az openssl zig"),
}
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
    if _only_introduces_itself(command):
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


def _only_introduces_itself(command: Command) -> bool:
    word = command.args[0] if len(command.args) == 1 else ""
    return word in ("--version", "--help") or command.program in _VERSION_WORDS.get(word, ())
