"""How much of a script is read, so that no command can hold up the hook."""

import time

from tree_sitter import Node

from turnbackd.shell.model import Script
from turnbackd.shell.syntax import Syntax, parse

TIME_LIMIT_S = 0.4
MAX_COMMANDS = 1500
MAX_ARGUMENTS = 1000
TOO_LONG = "it is too long or too deeply nested"


class Budget:
    """Whatever it leaves unread is noted as the script's `gap`."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._deadline = time.monotonic() + TIME_LIMIT_S

    def parse(self, text: str) -> Syntax:
        # The parser gets only a part of the time, so that what it did read is still looked at.
        syntax = parse(text, self._deadline - TIME_LIMIT_S / 3)
        if syntax.cut_short:
            self._script.gap = TOO_LONG
        elif syntax.root.has_error:
            self._script.gap = "it is not shell syntax that Turnback knows"
        return syntax

    def is_spent(self) -> bool:
        if len(self._script.commands) < MAX_COMMANDS and time.monotonic() < self._deadline:
            return False
        self._script.gap = TOO_LONG
        return True

    def trim(self, nodes: list[Node], limit: int = MAX_COMMANDS - 200) -> list[Node]:
        """Keeps both ends of a list that is too long, since what uses a generated list tends to come last."""
        if len(nodes) <= limit:
            return nodes
        self._script.gap = TOO_LONG
        return nodes[: limit // 4] + nodes[-limit // 4 :]
