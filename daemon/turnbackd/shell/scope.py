"""What a shell knows at one point of a script: its folder, variables, functions and arguments."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from turnbackd.shell.model import MAYBE_EMPTY, UNKNOWN, Location, Word
from turnbackd.shell.syntax import Syntax

# The value of a variable in the agent's environment, or None.
Environment = Callable[[str], str | None]
_MAX_ALTERNATIVES = 6


@dataclass
class Scope:
    location: Location
    inherited: Environment
    variables: dict[str, Word] = field(default_factory=dict)
    # The other values that a variable may have, after branches of which any may have been taken.
    alternatives: dict[str, tuple[Word, ...]] = field(default_factory=dict)
    # With `*` among them, all are exported.
    exported: frozenset[str] = frozenset()
    functions: dict[str, tuple[Syntax, Node]] = field(default_factory=dict)
    # From `$0` on. None if they cannot be told.
    arguments: tuple[Word, ...] | None = None
    earlier_directories: tuple[str, ...] = ()
    is_zsh: bool = False
    # An `exit` or `return` has surely been reached.
    has_ended: bool = False

    def child(self) -> "Scope":
        return replace(
            self,
            variables=dict(self.variables),
            alternatives=dict(self.alternatives),
            functions=dict(self.functions),
        )

    def for_program(self, environment: Mapping[str, Word]) -> "Scope":
        """The scope of a script that is started from here, which sees only what was exported."""
        kept = {
            name: value
            for name, value in self.variables.items()
            if name in self.exported or "*" in self.exported or self.inherited(name) is not None
        }
        variables = kept | dict(environment)
        others = {name: each for name, each in self.alternatives.items() if name in kept.keys() - environment}
        return Scope(self.location, self.inherited, variables, others, frozenset(variables))

    def change_directory(self, path: str) -> None:
        self.earlier_directories = (*self.earlier_directories[-16:], self.location.cwd)
        # With an empty word `cd` stays where it is, and with none it goes home.
        if_empty = (
            (self.location.cwd, self.inherited("HOME") or UNKNOWN) if path == UNKNOWN + MAYBE_EMPTY else ()
        )
        self.location = replace(self.location, cwd=self.location.absolute(path)[:4096], if_empty=if_empty)

    def assign(self, name: str, value: Word | None, alternatives: Sequence[Word] = ()) -> None:
        """None makes it a variable that nothing has set."""
        self.variables.pop(name, None)
        self.alternatives.pop(name, None)
        if value is not None:
            self.variables[name] = value
        if others := [each for each in dict.fromkeys(alternatives) if each != value]:
            beyond = [Word(UNKNOWN)] if others[_MAX_ALTERNATIVES:] else []
            self.alternatives[name] = (*others[:_MAX_ALTERNATIVES], *beyond)

    def values(self, name: str) -> list[Word]:
        """All that a variable which the script has set may hold."""
        return [self.variables[name], *self.alternatives.get(name, ())] if name in self.variables else []

    def lookup(self, name: str) -> Word | None:
        if name == "PWD":
            return Word(self.location.cwd)
        if name == "OLDPWD" and self.earlier_directories:
            return Word(self.earlier_directories[-1])
        if self.arguments is not None and name == "#":
            return Word(UNKNOWN if UNKNOWN in "".join(self.arguments[1:]) else len(self.arguments) - 1)
        if self.arguments is not None and name.isdecimal() and len(name) < 4:
            return self.arguments[int(name)] if int(name) < len(self.arguments) else Word("")
        if name in self.variables:
            return self.variables[name]
        return None if (value := self.inherited(name)) is None else Word(value)

    def merge(self, branches: Sequence["Scope"]) -> None:
        """Becomes what is known after one of these copies of it has run, but not which."""
        going_on = [each for each in branches if not each.has_ended]
        self.has_ended = not going_on
        going_on = going_on or list(branches)
        changed = {
            name
            for each in going_on
            for name, value in each.variables.items()
            if self.variables.get(name) is not value
        }
        for name in changed:
            values = [value for each in reversed(going_on) for value in each.values(name)]
            if any(name not in each.variables for each in going_on):
                values.append(Word(self.inherited(name) or ""))
            self.assign(name, values[0], values[1:])
        start, arguments = self.location, {each.arguments for each in going_on}
        self.arguments = arguments.pop() if len(arguments) == 1 else self._with_untold_arguments()
        for each in going_on:
            self.functions |= each.functions
            self.exported |= each.exported
            if each.location != start:
                self.location, self.earlier_directories = each.location, each.earlier_directories

    def _with_untold_arguments(self) -> tuple[Word, ...]:
        return (self.arguments[0] if self.arguments else Word(UNKNOWN), *[Word(UNKNOWN)] * 9)
