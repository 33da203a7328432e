"""What a command would print, and what a script's own files would hold, where that can be told."""

import base64
import os
import posixpath
import re
from collections.abc import Mapping

from turnbackd.git.repository import Repository
from turnbackd.shell.finding_files import FINDERS, read_search
from turnbackd.shell.model import NAME, UNKNOWN, WRITING_CONTENT, Command, Word
from turnbackd.shell.options import Options, git_options, names
from turnbackd.shell.places import Places
from turnbackd.shell.words import MAX_BUILT_LENGTH, join, unescape

_PASS_THROUGH = names("tee sort uniq tac pv")
_PICKS_LINES = names("head tail grep egrep fgrep rg shuf")
_SILENT = names("cd chdir pushd popd shift unset exit return test mkdir rm touch cp mv trap")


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


def predict_output(command: Command, files: Mapping[str, Word], places: Places) -> Word:
    """A listing of files is given as globs. `files` holds what earlier commands wrote."""
    text = _text(command, files, places)
    return Word.made_from(UNKNOWN if text is None else text, sources=[command])


def output_of(commands: list[Command]) -> Word:
    words = [
        Word.made_from(command.stdout or "", [command.stdout or Word("")], [command])
        for command in commands[-16:]
    ]
    printed = [word for word in words if word]
    output = Word.made_from("\n".join(printed), words) if words else Word(UNKNOWN)
    return output if len(output) <= MAX_BUILT_LENGTH * 16 else output.reworded(UNKNOWN)


def _text(command: Command, files: Mapping[str, Word], places: Places) -> str | None:
    args = command.args
    match command.program:
        case "echo" | "print":
            while args and re.fullmatch("-[neErl]+|--", args[0]):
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
            return _real_path(command, ".") if "-P" in args else command.location.cwd
        case "mktemp":
            return _mktemp(Options(args, "-p --suffix"))
        case "dirname" if args:
            is_untold = args[-1].startswith(UNKNOWN) and "/" not in args[-1]
            return args[-1] if is_untold else posixpath.dirname(args[-1].rstrip("/")) or "."
        case "basename" if operands := Options(args, "-s").operands:
            name = posixpath.basename(operands[0].rstrip("/")).removesuffix("".join(operands[1:2]))
            # Whatever it is, it is one name, and no path that leads elsewhere.
            return NAME if UNKNOWN in name or "*" in name else name
        case "date" | "whoami" | "uname" | "hostname" | "uuidgen":
            return NAME
        case "realpath" | "readlink" if args:
            return _real_path(command, args[-1])
        case "which" | "command" if args:
            return f"/usr/bin/{args[-1]}"
        case "ls":
            options = Options(args)
            listed = options.operands or [Word(".")]
            if _is_another_folder(command, listed) and not options.has("-d"):
                return NAME  # Its files are printed without their folder.
            return "\n".join(word if options.has("-d") or "*" in word else f"{word}/*" for word in listed)
        case "git":
            return _git(command, places)
        case "base64" if command.stdin and Options(args).has("-d -D --decode"):
            return _decode_base64(command.stdin)
        case "rev" if command.stdin:
            return command.stdin.strip()[::-1]
        case "grep" if Options(args).has("-v") and len(Options(args).operands) == 1:
            return command.stdin
        case "grep" | "egrep" | "rg" if Options(args).has("-l -L --files-with-matches --files"):
            searched = Options(args, "-e -g -t --include --exclude").operands[not Options(args).has("-e") :]
            return "\n".join(
                f"{word}/{UNKNOWN}" if os.path.isdir(command.path(word).replace("\0", "")) else _some_of(word)
                for word in searched or [Word(".")]
            )
        case program if program in _PICKS_LINES and command.stdin and not Options(args).has("-o -c -r -R"):
            is_filter = len(Options(args, "-n -e -m").operands) <= ("grep" in program or program == "rg")
            return _some_of(command.stdin) if is_filter and _is_listing(command.stdin) else None
        case program if program in _SILENT or (program == "set" and args):
            return ""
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


def _is_another_folder(command: Command, listed: list[Word]) -> bool:
    path = command.path(listed[0])
    is_plain = len(listed) == 1 and not re.search("[*?[\0]", path)
    return is_plain and path != command.path(".") and not os.path.isfile(path)


def _is_listing(text: Word) -> bool:
    return text == NAME or "*" in text or f"/{UNKNOWN}" in text


def _some_of(listing: str) -> str:
    """Turns the globs of a listing into paths whose names are unknown."""
    lines = (line if "/" in line else f"./{line}" for line in listing.splitlines())
    return "\n".join(re.sub(r"(?<!\*)\*(?=[^*/]*/?$)", UNKNOWN, line) for line in lines)


def _mktemp(options: Options) -> str:
    folder = options.value("-p --tmpdir") or (
        "/tmp" if options.has("-t --tmpdir") or not options.operands else ""
    )
    template = options.operands[0] if options.operands else "tmp.XXX"
    name = re.sub(r"X{3,}|$", UNKNOWN, template, count=1)
    path = posixpath.join(folder, name)
    # It is new wherever it lies, so it holds nothing of the user's.
    return f"/tmp/tmp.{UNKNOWN}" if path.startswith(UNKNOWN) else path


def _real_path(command: Command, word: str) -> str:
    path = command.location.absolute(word)
    is_here = command.location.machine == "local" and not re.search(f"[{UNKNOWN}*\0]", path)
    return os.path.realpath(path) if is_here else path


def _git(command: Command, places: Places) -> str | None:
    leading = git_options(command.args)
    verb, *rest = leading.operands or [Word("")]
    options = Options(rest, "-x --exclude")
    if verb == "rev-parse" and options.has("--show-toplevel --git-dir --show-cdup"):
        folder = command.path(os.path.join(".", *leading.values("-C")))
        if UNKNOWN in folder or "\0" in folder or command.location.machine != "local":
            return None
        found = Repository.discover(os.path.realpath(folder))
        top = str(found.work_tree) if found else places.workspace
        return f"{top}/.git" if options.has("--git-dir") else f"{top}/" if options.has("--show-cdup") else top
    if verb == "ls-files" and not options.operands and set(rest) <= {"-z", "-c", "--cached"}:
        return "./*"
    if verb == "ls-files" or (verb in ("diff", "grep") and options.has("--name-only -l")):
        return f"./{UNKNOWN}"
    return NAME if verb in ("rev-parse", "describe", "branch") else None


def _decode_base64(text: str) -> str | None:
    try:
        return base64.b64decode(text).decode()
    except ValueError:
        return None
