"""A command line, reduced to the simple commands that it would run."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

from turnbackd.paths import AbsolutePath, is_within

# Stands for text that only running the command would tell. Private-use characters: no real word has them.
UNKNOWN = "\ue000"
# Follows UNKNOWN where that is a variable that nothing set or checked, and so may be empty.
MAYBE_EMPTY = "\ue001"
# Unknown too, but surely one name, such as a date: it cannot lead out of its folder.
NAME = "\ue009" + UNKNOWN

Machine = Literal["local", "remote", "container"]
_MAX_ORIGINS = 64
SECRET_VARIABLE = re.compile(r"SECRET|TOKEN|KEY|PASSWORD|DATABASE_URL")


def is_credential(name: str, value: str) -> bool:
    """Whether a variable may hold a secret or an address, which no finding may quote."""
    return bool(SECRET_VARIABLE.search(name) or "://" in value) and not os.path.lexists(value)


class Word(str):
    """An argument after expansion. It remembers what went into it, which its text may not show."""

    sources: tuple["Command", ...] = ()
    variables: tuple[str, ...] = ()

    @classmethod
    def made_from(cls, text: str, parts: Iterable["Word"] = (), sources: Iterable["Command"] = ()) -> "Word":
        word = cls(text)
        word.sources = tuple(sources)
        for part in parts:
            if part.sources or part.variables:
                word.sources = (word.sources + part.sources)[:_MAX_ORIGINS]
                word.variables = (word.variables + part.variables)[:_MAX_ORIGINS]
        return word

    def reworded(self, text: str) -> "Word":
        return Word.made_from(text, [self])


Verb = Literal[
    "read",
    "delete",
    "move",
    # Leaves nothing of use in the file.
    "wipe",
    # Replaces all of its content.
    "overwrite",
    # Changes a part of it, or some of the files in a folder.
    "edit",
    # Appends to it, or makes it.
    "add",
    # Sets its mode or owner.
    "chmod",
    # Git takes it back to what it has stored.
    "revert",
    # Git erases the unreachable objects in this folder.
    "prune",
]
DESTROYING: tuple[Verb, ...] = ("delete", "move", "wipe", "overwrite")
WRITING_CONTENT: tuple[Verb, ...] = ("overwrite", "edit", "add")
# What git's commands leave alone in a folder, besides `.git`.
Spared = Literal["ignored", "untracked", "nothing"]
# `removes` takes the name away and leaves the content alone, so a hard link is enough to save it.
# `rewrites` writes into the file. `adds` destroys nothing: it appends, makes a path, or sets a mode.
Harm = Literal["removes", "rewrites", "adds"]


class WriteScope(StrEnum):
    """Where a command may write. The values are the journal's."""

    # Only at the paths that it names.
    NAMED = "nothing"
    # Also elsewhere, but hardly in source files: tests and linters.
    UNLIKELY = "seldom"
    ANYWHERE = "anything"


class Effect(NamedTuple):
    """One thing that a command does to a path."""

    verb: Verb
    # Absolute. It may be a glob, and may have unknown parts.
    path: str
    harm: Harm
    recursive: bool = False
    # What is put there. Unless the effect is recursive, a folder is merged: only the source's names change.
    source: str = ""
    spares: Spared | None = None
    # Lists the only paths in that folder that change, as far as it can by a time on the monotonic clock.
    members: Callable[[float], Iterable[str]] | None = None


@dataclass(frozen=True)
class Location:
    """Where a command runs."""

    cwd: str
    machine: Machine = "local"
    # In a container: (directory inside, directory on this machine).
    mounts: tuple[tuple[str, str], ...] = ()
    # After `cd $dir` with a variable that nothing set: where the shell is if that was empty.
    if_empty: tuple[str, ...] = ()

    def absolute(self, path: str) -> str:
        """Lexically: symbolic links are not followed."""
        if not path.startswith(("/", UNKNOWN)):
            path = f"{self.cwd}/{path}"
        if path.startswith(UNKNOWN):
            return path
        return posixpath.normpath("/" + path.lstrip("/"))


class Target(NamedTuple):
    # With no symlink before its last part.
    path: AbsolutePath
    harm: Harm
    # All that is below it is meant too.
    deep: bool = False
    # With `find`: only what is below it and matches this glob.
    only: str | None = None
    spares: Spared | None = None
    # The command may well leave it alone.
    is_guess: bool = False
    # A folder in which files will appear whose names the command's text does not show.
    gains_names: bool = False
    # Git's object folder, from which the command erases unreachable objects.
    is_pruned: bool = False


@dataclass(frozen=True, eq=False)
class ProjectScript:
    """A script file, a package script or a recipe that a command runs."""

    # As its users call it: `pretest`, `clean`, or `scripts/reset.sh`.
    name: str
    # The file that holds it.
    path: str
    # A recipe's variables are filled in. A sourced file may hold secrets.
    text: str
    caller: "Command"


@dataclass(eq=False)
class Command:
    # The last part of `name`, without a version: "python" for /usr/bin/python3.12. Empty for a bare `> f`.
    program: str
    name: Word
    args: list[Word]
    location: Location
    environment: dict[str, Word] = field(default_factory=dict)
    # The commands whose output it reads, through a pipe or through a file that they wrote.
    fed_by: tuple["Command", ...] = ()
    # Its standard input and output, as far as they can be told.
    stdin: Word | None = None
    stdout: Word | None = None
    reads: list[Word] = field(default_factory=list)
    overwrites: list[Word] = field(default_factory=list)
    appends: list[Word] = field(default_factory=list)
    # These three are from its describer. The folder is set if it works in another than the one it runs in.
    effects: list[Effect] = field(default_factory=list)
    scope: WriteScope = WriteScope.ANYWHERE
    folder: str | None = None
    # What its effects come to on the disk: the matches of globs, the ends of links, an archive's members.
    located: list[Effect] = field(default_factory=list)
    # Its recursive deletions of which not even the folder can be told.
    untold: list[Effect] = field(default_factory=list)
    # The program text that it runs, if it is a shell or an interpreter.
    code: Word | None = None
    # For a database client: the text of the files whose statements it runs.
    statements: list[str] = field(default_factory=list)
    # What it runs was followed, and is among the script's commands.
    runs_others: bool = False
    # A function that starts copies of itself.
    forks_itself: bool = False
    # None if it stands in the command line's own text.
    inside: ProjectScript | None = None
    previous: "Command | None" = field(default=None, repr=False)

    @property
    def scripts(self) -> list[ProjectScript]:
        """The scripts that lead to it, outermost first."""
        return [*self.inside.caller.scripts, self.inside] if self.inside else []

    @property
    def writes(self) -> list[Effect]:
        """Its effects other than reading, both as its text spells them and as they were found on the disk."""
        return [effect for effect in self.effects if effect.verb != "read"] + self.located

    @property
    def outputs(self) -> set[str]:
        """The paths that its output is redirected to."""
        return {self.path(word) for word in (*self.overwrites, *self.appends)}

    def path(self, word: str) -> str:
        """The absolute path that `word` names. A container's own files are unknown."""
        path = self.location.absolute(word)
        if self.location.machine != "container":
            return path
        for inside, outside in self.location.mounts:
            if is_within(path, inside or "/"):
                return posixpath.normpath(f"{outside}/{path[len(inside) :]}").replace("//", "/")
        return UNKNOWN


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    # Why a part of the text was not understood. The commands are then only those that could be made out.
    gap: str | None = None
    # It has loops or conditions, so its commands may run with other values than those that were seen.
    has_branches: bool = False
    # It starts something with `&`.
    detaches: bool = False
    # It uses variables from the agent's environment, which an earlier call may have set otherwise.
    uses_environment: bool = False
    # The names of the variables that it assigns to.
    assigned: set[str] = field(default_factory=set)
    # The scripts that it leads to. Their commands are among `commands`, but count for none of the above.
    followed: list[ProjectScript] = field(default_factory=list)
    # Why some of those could not be read to their end.
    unread: list[str] = field(default_factory=list)
    # The lines that did not parse, here or in those scripts.
    garbled: list[str] = field(default_factory=list)

    @property
    def own_commands(self) -> list[Command]:
        """Those that stand in the command line's own text."""
        return [command for command in self.commands if command.inside is None]

    @property
    def is_read_to_end(self) -> bool:
        return not (self.gap or self.unread)

    @property
    def is_opaque(self) -> bool:
        """Whether reading cannot tell all that it does: it runs tests, or a program that is not known."""
        return not self.is_read_to_end or any(each.scope is not WriteScope.NAMED for each in self.commands)


def origins(commands: Iterable[Command]) -> Iterator[Command]:
    """These commands and the nearest of those whose output went into them."""
    found = list(dict.fromkeys(commands))[:_MAX_ORIGINS]
    for command in found:
        yield command
        for source in (*command.fed_by, *(source for word in command.args for source in word.sources)):
            if len(found) < _MAX_ORIGINS and source not in found:
                found.append(source)


def shown(text: str) -> str:
    return text.replace(MAYBE_EMPTY, "").replace(NAME, UNKNOWN).replace(UNKNOWN, "…")
