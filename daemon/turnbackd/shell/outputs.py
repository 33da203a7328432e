"""What a command would print, and what a script's own files would hold, where that can be told."""

import base64
import posixpath
import re
from collections.abc import Mapping

from turnbackd.shell.finding_files import FINDERS, read_search
from turnbackd.shell.model import UNKNOWN, WRITING_CONTENT, Command, Word
from turnbackd.shell.options import Options, after_subcommand, names
from turnbackd.shell.words import MAX_BUILT_LENGTH, join, unescape

_PASS_THROUGH = names("tee sort uniq tac pv")


class WrittenFiles(dict[str, Word]):
    """The content of the files that a script has written so far, which a later command may run or send."""

    def note(self, command: Command, output: Word) -> None:
        for verb, path, *_ in command.effects:
            if verb in WRITING_CONTENT and not path.startswith(("/dev/", UNKNOWN)):
                content = output if path in command.outputs or command.program == "tee" else UNKNOWN
                earlier = self.get(path, Word("")) if verb != "overwrite" else Word("")
                text = f"{earlier[:MAX_BUILT_LENGTH]}\n{content}"
                self[path] = Word.made_from(text, [earlier], [command, *output.sources])

    def with_writer(self, command: Command, word: Word) -> Word:
        """An argument that names such a file comes from whatever wrote it."""
        written = self.get(command.path(word.rpartition("@")[2].rpartition("=")[2]))
        return Word.made_from(word, [word, written]) if written and command not in written.sources else word


def predict_output(command: Command, files: Mapping[str, Word], workspace: str) -> Word:
    """A listing of files is given as globs. `files` holds what earlier commands wrote."""
    text = _text(command, files, workspace)
    return Word.made_from(UNKNOWN if text is None else text, sources=[command])


def output_of(commands: list[Command]) -> Word:
    words = [
        Word.made_from(command.stdout or "", [command.stdout or Word("")], [command])
        for command in commands[-16:]
    ]
    output = join(words, "\n") if words else Word(UNKNOWN)
    return output if len(output) <= MAX_BUILT_LENGTH * 16 else output.reworded(UNKNOWN)


def _text(command: Command, files: Mapping[str, Word], workspace: str) -> str | None:
    args = command.args
    match command.program:
        case "echo":
            while args and re.fullmatch("-[neE]+", args[0]):
                args = args[1:]
            return unescape(join(args))
        case "printf" if args:
            return _printf(args[0], args[1:])
        case "" | ":" | "true":
            return command.stdin or ""
        case "cat":
            named = [word for word in Options(args).operands if word != "-"]
            parts = [files.get(command.path(word), "" if word == "/dev/null" else UNKNOWN) for word in named]
            return "\n".join(parts[:8])[: MAX_BUILT_LENGTH * 16] if named else command.stdin
        case "pwd":
            return command.location.cwd
        case "mktemp":
            return f"/tmp/tmp.{UNKNOWN}"
        case "dirname" if args:
            return args[-1] if UNKNOWN in args[-1] else posixpath.dirname(args[-1].rstrip("/")) or "."
        case "realpath" | "readlink" if args:
            return command.location.absolute(args[-1])
        case "which" | "command" if args:
            return f"/usr/bin/{args[-1]}"
        case "ls":
            options = Options(args)
            listed = options.operands or [Word(".")]
            return "\n".join(word if options.has("-d") or "*" in word else f"{word}/*" for word in listed)
        case "git":
            return _git(args, workspace)
        case "base64" if command.stdin and Options(args).has("-d -D --decode"):
            return _decode_base64(command.stdin)
        case "rev" if command.stdin:
            return command.stdin.strip()[::-1]
        case "grep" if Options(args).has("-v") and len(Options(args).operands) == 1:
            return command.stdin
        case program if program in FINDERS:
            return "\n".join(read_search(command).selected)
        case program if program in _PASS_THROUGH:
            return command.stdin
    return None


def _printf(template: str, values: list[Word]) -> str:
    head, *pieces = re.split(r"%[-\d.]*[sbdq]", unescape(template), maxsplit=64)
    text = ""
    while True:
        row, values = [*values[: len(pieces)], *[""] * len(pieces)], values[len(pieces) :]
        text += head + "".join(value + piece for value, piece in zip(row, pieces, strict=False))
        if not values or not pieces or len(text) > MAX_BUILT_LENGTH:
            return text.replace("\0", "\n")


def _git(args: list[Word], workspace: str) -> str | None:
    if "--show-toplevel" in args:
        return workspace
    if "--git-dir" in args and "rev-parse" in args:
        return f"{workspace}/.git"
    listed = after_subcommand(args, "ls-files")
    return "./*" if listed is not None and set(listed) <= {"-z", "-c", "--cached"} else None


def _decode_base64(text: str) -> str | None:
    try:
        return base64.b64decode(text).decode()
    except ValueError:
        return None
