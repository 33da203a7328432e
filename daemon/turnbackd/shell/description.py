"""How a program is described: by a row, or by a function that notes its effects and returns its scope.

This is all that Turnback knows of what a program does to files. Attribution (`reach.py`), saving
(`targets.py`) and the audit derive their answers from it, and know no program's arguments themselves.
"""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from turnbackd.shell.model import UNKNOWN, Command, Effect, Harm, Spared, Verb, WriteScope
from turnbackd.shell.options import Options, names
from turnbackd.shell.places import Places

_USUAL_HARM: dict[Verb, Harm] = {
    "delete": "removes",
    "move": "removes",
    "revert": "removes",
    "prune": "removes",
    "add": "adds",
    "chmod": "adds",
}


class Description:
    """A command, and the effects that have been noted for it. Paths are given as the command spells them."""

    def __init__(self, command: Command, places: Places) -> None:
        self.command = command
        self.program = command.program
        self.args = command.args
        self.places = places
        self.effects: list[Effect] = []

    def does(
        self,
        verb: Verb,
        *words: str,
        recursive: bool = False,
        harm: Harm | None = None,
        source: str = "",
        spares: Spared | None = None,
        members: Callable[[float], Iterable[str]] | None = None,
    ) -> None:
        """The options are `Effect`'s fields."""
        harm, source = harm or _USUAL_HARM.get(verb, "rewrites"), source and self.path(source)
        for word in words:
            if word not in ("", "-"):
                path = self.path(word)
                # With a last slash, a link stands for the folder that it leads to.
                if recursive and word.endswith(("/", "/.")) and self._is_here(path) and os.path.islink(path):
                    path = os.path.realpath(path)
                self.effects.append(Effect(verb, path, harm, recursive, source, spares, members))

    def path(self, word: str) -> str:
        """The absolute path. A `..` after a symlink leads to the parent of the link's target."""
        path, location = self.command.path(word), self.command.location
        above, parent, rest = f"/{word}".rpartition("/../")
        if parent and location.machine == "local" and self._is_here(path) and "\0" not in above:
            folder = os.path.join(location.cwd, above[1:], "..")
            if os.path.realpath(folder) != os.path.realpath(os.path.normpath(folder)):
                return os.path.normpath(os.path.join(os.path.realpath(folder), rest))
        return path

    def finds(self, word: str, test: Callable[[str], bool] = os.path.lexists) -> bool:
        """Whether the path is on this machine's disk now, and passes `test`."""
        return self._is_here(path := self.path(word)) and test(path)

    def _is_here(self, path: str) -> bool:
        return self.command.location.machine != "remote" and UNKNOWN not in path and "\0" not in path


Describer = Callable[[Description], WriteScope]
DESCRIBERS: dict[str, Describer] = {}


def describes(programs: str) -> Callable[[Describer], Describer]:
    def register(describer: Describer) -> Describer:
        if twice := names(programs) & DESCRIBERS.keys():
            raise ValueError(f"{min(twice)} has a describer already")
        DESCRIBERS.update(dict.fromkeys(names(programs), describer))
        return describer

    return register


@dataclass(frozen=True, eq=False)
class Row:
    """Describes a program that follows getopt's conventions. Each set of options is written as words."""

    scope: WriteScope
    # What it does to the files among its operands, and how many operands come before those.
    verb: Verb | None = None
    skips: int = 0
    harm: Harm | None = None
    # It does that only with one of these options; and to all below a folder with one of these.
    only_with: str = ""
    recursive_with: str = ""
    # The options whose value is a file that it overwrites, and the other options that take a value.
    outputs: str = ""
    valued: str = ""
    # Its second operand is a file that it overwrites, as in `uniq IN OUT`.
    writes_second: bool = False
    # With one of these options it only checks, as a linter does; or it may write anywhere.
    checks_with: str = ""
    anywhere_with: str = ""

    def __call__(self, it: Description) -> WriteScope:
        options = Options(it.args, f"{self.valued} {self.outputs}")
        if options.has(self.checks_with):
            return WriteScope.UNLIKELY
        files, outputs = options.operands[self.skips :], options.values(self.outputs)
        if self.writes_second:
            files, outputs = files[:1], outputs + files[1:2]
        if self.verb and (not self.only_with or options.has(self.only_with)):
            it.does(self.verb, *files, recursive=options.has(self.recursive_with), harm=self.harm)
        it.does("overwrite", *outputs)
        # An abbreviated option is recognised, but its value is not.
        if options.has(self.anywhere_with) or (options.has(self.outputs) and not outputs):
            return WriteScope.ANYWHERE
        return self.scope


def add_rows(rows: dict[str, Row]) -> None:
    """Each key is the names of the programs that its row describes."""
    for programs, row in rows.items():
        describes(programs)(row)
