"""A command's arguments, read the way getopt reads them."""

from collections.abc import Sequence
from functools import cache

from turnbackd.shell.model import Word

_SHORTEST_ABBREVIATION = len("--ab")


@cache
def names(text: str) -> frozenset[str]:
    """A set, written as words."""
    return frozenset(text.split())


class Options:
    """`valued` names the options that take a value. With `in_order`, the first operand ends the options."""

    def __init__(self, args: Sequence[Word], valued: str = "", *, in_order: bool = False) -> None:
        self.given: list[tuple[str, Word | None]] = []
        self.operands: list[Word] = []
        # How many operands came before `--`, if there was one.
        self.separator: int | None = None
        takes_value = names(valued)
        rest = iter(args)
        for word in rest:
            if word == "--":
                self.separator = len(self.operands)
                self.operands += rest
            elif not word.startswith("-") or word == "-":
                self.operands.append(word)
                if in_order:
                    self.operands += rest
            elif word in takes_value:
                self.given.append((word, next(rest, None)))
            elif word.startswith("--"):
                name, equals, value = word.partition("=")
                self.given.append((name, word.reworded(value) if equals else None))
            else:
                for end, letter in enumerate(word[1:32], start=2):
                    if f"-{letter}" in takes_value:
                        self.given.append((f"-{letter}", word.reworded(word[end:]) or next(rest, None)))
                        break
                    self.given.append((f"-{letter}", None))

    def has(self, spellings: str) -> bool:
        """Also true of an abbreviation, such as `--recur`."""
        wanted = names(spellings)
        return any(
            name in wanted
            or (len(name) >= _SHORTEST_ABBREVIATION and any(w.startswith(name) for w in wanted))
            for name, _ in self.given
        )

    def values(self, spellings: str) -> list[Word]:
        wanted = names(spellings)
        return [value for name, value in self.given if name in wanted and value is not None]

    def value(self, spellings: str) -> Word | None:
        return next(reversed(self.values(spellings)), None)


def git_options(args: Sequence[Word]) -> Options:
    """Git's own options. The operands are its subcommand and all that follows."""
    return Options(args, "-C -c --git-dir --work-tree --namespace --exec-path", in_order=True)


# These are never the value of an option before them: `npm --silent run publish` does not publish.
_VERBS = names(
    "run run-script exec get describe list ls show view info help search logs log install add plan"
)


def after_subcommand(args: Sequence[Word], path: str) -> list[Word] | None:
    """The arguments that follow a subcommand such as "s3 rm|rb", or None if that is not the subcommand.

    `*` stands for any word, and `delete-*` for any that starts so. Which options take a value is not known,
    so a word that follows an option may be passed over.
    """
    position = 0
    for step in path.split():
        choices = step.split("|")
        may_be_value = False
        while True:
            if position == len(args):
                return None
            word = args[position]
            position += 1
            if word.startswith(("-", "+")):
                may_be_value = "=" not in word
            elif may_be_value and step == "*":
                may_be_value = False
            elif any(word == c or (c.endswith("*") and word.startswith(c[:-1])) for c in choices):
                break
            elif may_be_value and word not in _VERBS:
                may_be_value = False
            else:
                return None
    return list(args[position:])


def only_asks(args: Sequence[str]) -> bool:
    """Whether the arguments ask for help or a dry run, as nearly every program spells those."""
    for word in args:
        name, _, value = word.partition("=")
        if word == "--":
            break
        if name in _DRY_RUN_OPTIONS and value not in ("none", "false"):
            return True
    return list(args) in (["-h"], ["--version"], ["-V"]) or "help" in args[:1]


_DRY_RUN_OPTIONS = names(
    "--help -help --dry-run -dry-run --dryrun --dry --no-act --pretend --simulate --preview --preview-only"
    " --what-if --generate-cli-skeleton"
)
