"""How much is read, so that no command can hold up the hook."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from tree_sitter import Node

from turnbackd.shell.model import Command, Script
from turnbackd.shell.syntax import Syntax, parse

TIME_LIMIT_S = 0.4
MAX_COMMANDS = 1500
MAX_ARGUMENTS = 1000
MAX_SCRIPT_DEPTH = 8
TOO_LONG = "it is too long or too deeply nested"
_NOT_SHELL = "it is not shell syntax that Turnback knows"


class Budget:
    """For a command line's own text. Whatever it leaves unread is noted as the script's `gap`."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._deadline = time.monotonic() + TIME_LIMIT_S
        self._commands = 0
        self._is_forgiving = False

    @cached_property
    def for_scripts(self) -> "ScriptBudget":
        return ScriptBudget(self._script)

    def note(self, gap: str) -> None:
        self._script.gap = gap

    def add(self, command: Command) -> None:
        command.previous = next(reversed(self._script.commands), None)
        self._script.commands.append(command)
        self._commands += 1

    def parse(self, text: str, *, is_zsh: bool = False) -> Syntax:
        # The parser gets only a part of the time, so that what it did read is still looked at.
        syntax = parse(text, self._deadline - TIME_LIMIT_S / 3, is_zsh=is_zsh)
        if syntax.cut_short:
            self.note(TOO_LONG)
        elif syntax.root.has_error and not self._is_forgiving:
            self.note(_NOT_SHELL)
            self._script.garbled += syntax.garbled_lines()
        return syntax

    def is_spent(self) -> bool:
        if self._commands < MAX_COMMANDS and time.monotonic() < self._deadline:
            return False
        self.note(TOO_LONG)
        return True

    def trim(self, nodes: list[Node], limit: int = MAX_COMMANDS - 200) -> list[Node]:
        """Keeps both ends of a list that is too long, since what uses a generated list tends to come last."""
        if len(nodes) <= limit:
            return nodes
        self.note(TOO_LONG)
        return nodes[: limit // 4] + nodes[-limit // 4 :]

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For following a script, whose time is not the command line's."""
        started = time.monotonic()
        yield
        self._deadline += time.monotonic() - started

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        """Meanwhile, text that does not parse is no gap."""
        was_forgiving, self._is_forgiving = self._is_forgiving, True
        yield
        self._is_forgiving = was_forgiving


class ScriptBudget(Budget):
    """For all the scripts that a command line leads to, so that a long one cannot hide what follows it."""

    def __init__(self, script: Script) -> None:
        super().__init__(script)
        self.for_scripts = self

    @contextmanager
    def paused(self) -> Iterator[None]:
        yield  # A script's time counts, whichever script starts it.

    def note(self, gap: str) -> None:
        if (reason := f"a script was not read to its end: {gap}") not in self._script.unread:
            self._script.unread.append(reason)
