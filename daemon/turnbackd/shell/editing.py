"""Programs that change the files they are given, in ways that matter to undo and not to the audit."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from turnbackd.shell.model import UNKNOWN, Command, Harm
from turnbackd.shell.options import Options, git_options, names

_PACKERS = {"gzip": ".gz", "pigz": ".gz", "bzip2": ".bz2", "xz": ".xz", "zstd": ".zst"}
_UNPACKERS = names("gunzip bunzip2 unxz unzstd")
# Programs that edit files, each with the options that make it write. With none, it always does.
_EDITORS = {
    **dict.fromkeys(names("black isort rustfmt dos2unix unix2dos mogrify optipng jpegoptim strip"), ""),
    **dict.fromkeys(names("ed ex vi vim nvim patch fallocate"), ""),
    **dict.fromkeys(names("perl ruby yq awk gawk clang-format autopep8 yapf"), "-i --in-place --inplace"),
    **dict.fromkeys(names("prettier gofmt goimports shfmt biome"), "-w --write"),
    "eslint": "--fix",
}
_CHANGES_ROWS = re.compile(
    r"(?i)\b(?:drop|delete|update|alter|replace|insert|create|vacuum)\b|\.re[as]|\.imp"
)
_LOSES_ROWS = re.compile(r"(?i)\b(?:drop|delete|update|replace)\b|\.re[as]")


class Edited(NamedTuple):
    # As the command spells it.
    path: str
    harm: Harm
    deep: bool = False


def edited_files(command: Command) -> Iterator[Edited]:
    program, options = command.program, Options(command.args)
    operands = options.operands
    if program in _EDITORS:
        if not _EDITORS[program] or options.has(_EDITORS[program]):
            yield from (Edited(word, "rewrites") for word in operands if "\n" not in word)
    elif program in _PACKERS or program in _UNPACKERS:
        if not options.has("-c --stdout -t --test -l --list"):
            is_packing = program in _PACKERS and not options.has("-d --decompress")
            for word in operands:
                # These programs refuse a file with a second hard link, so it must be saved as a copy.
                yield Edited(word, "rewrites", options.has("-r"))
                yield Edited(word + _PACKERS[program] if is_packing else os.path.splitext(word)[0], "removes")
    elif program in ("sqlite3", "duckdb") and operands:
        text = " ".join([*operands[1:], command.stdin or ""])
        if UNKNOWN in text or _CHANGES_ROWS.search(text):
            yield Edited(operands[0], "rewrites" if UNKNOWN in text or _LOSES_ROWS.search(text) else "adds")
    elif program in ("ffmpeg", "convert", "magick") and len(operands) > 1:
        yield Edited(command.args[-1], "rewrites")
    elif program == "scp" and len(operands) > 1 and ":" not in operands[-1]:
        is_folder = os.path.isdir(command.path(operands[-1]))
        for word in operands[:-1]:
            name = os.path.basename(word.rpartition(":")[2])
            yield Edited(f"{operands[-1]}/{name}" if is_folder else operands[-1], "rewrites", True)
    elif program == "rename":
        yield from (Edited(word, "removes", True) for word in operands[1:])
    elif program == "rmdir":
        yield from (Edited(word, "removes") for word in operands)
    elif program == "chmod":
        yield from (Edited(word, "adds", options.has("-R --recursive")) for word in operands)


def git_in(command: Command) -> str:
    """The folder that a git command works in."""
    options = git_options(command.args)
    return command.path(os.path.join(".", *options.values("-C"), *options.values("--work-tree")))
