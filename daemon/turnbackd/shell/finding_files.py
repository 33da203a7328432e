"""What `find` and `fd` select, as globs, and what they do with it."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from turnbackd.shell.model import UNKNOWN, Command, Word
from turnbackd.shell.options import Options, names

FINDERS = names("find fd fdfind")
_RUNS = names("-exec -execdir -ok -okdir")
_BY_NAME = names("-name -iname -path -ipath -wholename")
_BY_OTHER_TESTS = names(
    "-regex -iregex -mtime -mmin -atime -amin -ctime -cmin -newer -newermt -size -empty -user -group -perm"
    " -lname -xtype -inum -samefile -links"
)


class Search(NamedTuple):
    # `dir/*` is everything in a directory; `dir/**/x` is some of it, at any depth.
    selected: list[Word]
    deletes: bool
    runs: list[list[Word]]
    # The files that it writes its results to.
    outputs: Sequence[Word] = ()


def read_search(command: Command) -> Search:
    return _find(command.args) if command.program == "find" else _fd(command.args)


def _find(args: list[Word]) -> Search:
    args = list(args)
    # These come before the paths. A Mac's `-f` gives a path too.
    while args and re.fullmatch(r"-[HLPEXdsx]*f?|-O\d|--", args[0]):
        args.pop(0)
    args = [word for word in args if word != "-f"] if args[1:2] == ["-f"] else args
    first_test = next((i for i, word in enumerate(args) if word.startswith(("-", "(", "!"))), len(args))
    patterns: list[str] = []
    runs: list[list[Word]] = []
    outputs: list[Word] = []
    negated = narrowed = deletes = False
    rest = iter(args[first_test:])
    for word in rest:
        if word in _RUNS:
            runs.append([])
            while (argument := next(rest, Word(";"))) not in (";", "+"):
                runs[-1].append(argument)
        elif word in _BY_NAME:
            pattern = next(rest, Word("*")).removeprefix("./").removeprefix("*/")
            patterns += [] if negated else [pattern]
        elif word.startswith(("-fprint", "-fls")):
            outputs.append(next(rest, Word("")))
        elif word == "-prune" and "-o" in args[args.index(word) :]:
            patterns.clear()
        narrowed |= word in _BY_OTHER_TESTS and not negated
        deletes |= word == "-delete"
        negated = word in ("!", "-not")
    if "-empty" in args:
        # Nothing is lost with what is empty.
        return Search([Word(f"/dev/null/{UNKNOWN}")], deletes, runs, outputs)
    return Search(
        _globs(args[:first_test], patterns or ([UNKNOWN] if narrowed else [])), deletes, runs, outputs
    )


def _fd(args: list[Word]) -> Search:
    run = next(
        (i for i, word in enumerate(args) if word in ("-x", "-X", "--exec", "--exec-batch")), len(args)
    )
    options = Options(args[:run], "-e --extension -t --type -E --exclude -d --max-depth")
    patterns = [f"*.{extension}" for extension in options.values("-e --extension")]
    patterns += [word.strip("^$").replace("\\", "") for word in options.operands[:1] if word not in (".", "")]
    action = args[run + 1 :]
    runs = [action if any("{" in word for word in action) else [*action, Word("{}")]] if action else []
    return Search(_globs(options.operands[1:], patterns), False, runs)


def _globs(roots: list[Word], patterns: list[str]) -> list[Word]:
    below = [f"**/{pattern}" for pattern in patterns[:16]] or ["*"]
    return [root.reworded(posixpath.join(root, glob)) for root in roots[:16] or [Word(".")] for glob in below]
