"""Our entries in the JSON settings of an agent that runs commands as hooks."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnback.install.json_text import Address, JsonText
from turnback.protocol.agents import HookFile
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import Edit, read_text
from turnback.system.hook_program import PROGRAM_NAME

# The hook gives up well before this. Only at a stop does it wait longer, while checks are running.
_TIMEOUT_S = 20
_STOP_TIMEOUT_S = 3600
# Agents hold up their own exit for these hooks, and allow them little.
_LEAVING_TIMEOUT_S = 3
_OUR_COMMAND = re.compile(rf"/{PROGRAM_NAME}'? \w+ 2>/dev/null \|\|")


@dataclass(frozen=True, kw_only=True)
class HookSettings(HookFile):
    agent: str

    @property
    def timeouts(self) -> dict[str, int]:
        """Each event that we listen to, and the timeout that we ask for, in the agent's unit."""
        kinds = (self.events, _TIMEOUT_S), (self.stop, _STOP_TIMEOUT_S), (self.leaving, _LEAVING_TIMEOUT_S)
        return {name: limit * self.timeout_units_per_s for names, limit in kinds for name in names.split()}

    def path(self, folder: Path, *, project: bool) -> Path:
        return folder / (self.project_file if project and self.project_file else self.file)

    def command(self, program: Path) -> str:
        """Codex's approval is tied to this text. Gemini would read an error on stderr as our reply."""
        fallback = " || echo {}" if self.never_silent else ""
        return f"{shlex.quote(str(program))} {self.agent} 2>/dev/null{fallback} || true"

    def install(self, path: Path, program: Path) -> list[Edit]:
        before = read_text(path)
        document = self.parse(path, before)
        for key, value in self.required_settings.items():
            if key not in document.value:
                document.add([], value, key)
        if "hooks" not in document.value:
            document.add([], {}, "hooks")
        elif document.value["hooks"] is None:
            document.replace(["hooks"], {})
        for event, timeout in self.timeouts.items():
            handler = {**self.handler_fields, "command": self.command(program), "timeout": timeout}
            self._put(document, event, {**handler, **(self.stop_fields if event == self.stop else {})})
        return [Edit(path, before, document.text)] if document.text != before else []

    def calls(self, path: Path, program: Path) -> bool:
        """Whether all our hooks in this file run that program, whichever release wrote them."""
        document = self.parse(path, read_text(path))
        commands = [str(document.at(address)["command"]) for address in self.our_handlers(document)]
        return all(command.startswith(f"{shlex.quote(str(program))} ") for command in commands)

    def uninstall(self, path: Path) -> list[Edit]:
        before = read_text(path)
        document = self.parse(path, before)
        if not (ours := list(self.our_handlers(document))):
            return []
        for address in reversed(ours):
            self._take_out(document, address)
        if not self.required_settings:
            document.remove_if_empty(["hooks"])
        return [Edit(path, before, document.text)]

    def parse(self, path: Path, text: str | None) -> JsonText:
        try:
            document = JsonText(text or "", comments=self.allows_comments)
        except json.JSONDecodeError as error:
            raise _unusable(f"{path}, line {error.lineno}: {self._explain(error)}") from error
        except (ValueError, RecursionError) as error:
            raise _unusable(f"{path}: not JSON that {self.agent} could read") from error
        if not isinstance(document.value, dict):
            raise _unusable(f"{path}, line {document.line_of([])}: the settings must be a JSON object")
        hooks = document.value.get("hooks")
        if not isinstance(hooks, dict | None):
            raise _unusable(f'{path}, line {document.line_of(["hooks"])}: "hooks" must be an object')
        for event in self.timeouts:
            if hooks and not isinstance(hooks.get(event, []), list):
                raise _unusable(
                    f'{path}, line {document.line_of(["hooks", event])}: "{event}" must be a list'
                )
        return document

    def our_handlers(self, document: JsonText) -> Iterator[Address]:
        for event, entries in (document.value.get("hooks") or {}).items():
            for position, entry in enumerate(_as_list(entries)):
                if _is_ours(entry):
                    yield ["hooks", event, position]
                elif isinstance(entry, dict):
                    handlers = enumerate(_as_list(entry.get("hooks")))
                    yield from (
                        ["hooks", event, position, "hooks", n] for n, one in handlers if _is_ours(one)
                    )

    def _put(self, document: JsonText, event: str, handler: dict[str, Any]) -> None:
        """At the end, or where ours already is: Codex remembers approvals by position."""
        entry = {"hooks": [handler]} if self.grouped else handler
        present = [address for address in self.our_handlers(document) if address[1] == event]
        for address in reversed(present[1:]):
            self._take_out(document, address)
        if present:
            current = document.at(present[0])
            if current | handler != current:
                document.replace(present[0], current | handler)
        elif event in document.value["hooks"]:
            document.add(["hooks", event], entry)
        else:
            document.add(["hooks"], [entry], event)

    @staticmethod
    def _take_out(document: JsonText, handler: Address) -> None:
        is_alone_in_group = len(handler) > 3 and len(document.at(handler[:-1])) == 1
        document.remove(handler[:3] if is_alone_in_group else handler)
        document.remove_if_empty(handler[:2])

    def _explain(self, error: json.JSONDecodeError) -> str:
        before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
        if after.startswith(("//", "/*")) and not self.allows_comments:
            return f"{self.agent} allows no comments in this file"
        if before.endswith(",") and after.startswith(("}", "]")):
            return f"JSON allows no comma before {after[0]}"
        if after[:1] and not after[0].isascii():
            return f"JSON does not allow the character U+{ord(after[0]):04X} here"
        return f"not valid JSON ({error.msg})"


def _is_ours(handler: object) -> bool:
    return isinstance(handler, dict) and bool(_OUR_COMMAND.search(str(handler.get("command"))))


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _unusable(message: str) -> TurnbackError:
    return TurnbackError(ErrorKind.BAD_CONFIG, message, "the file was left alone; mend it and try again")
