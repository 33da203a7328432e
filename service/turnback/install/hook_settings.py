"""Our entries in the JSON settings of an agent that runs commands as hooks."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnback.install.json_text import Address, JsonText
from turnback.install.receipts import Originals
from turnback.protocol.agents import HookFile
from turnback.system.edits import Edit, left_alone, read_text
from turnback.system.hook_program import hook_command, is_hook_command, reply_if_missing

# The hook gives up well before this. Only at a stop does it wait longer, while checks are running.
TIMEOUT_S = 20
_STOP_TIMEOUT_S = 3600
# For hooks at an agent's exit, which it waits for and allows only a short timeout.
_LEAVING_TIMEOUT_S = 3
_SIGNATURE = "Written by `turnback hooks install`"
_MANIFEST = json.dumps({"name": "turnback", "version": "1.0.0", "description": _SIGNATURE}, indent=2) + "\n"


@dataclass(frozen=True, kw_only=True)
class HookSettings(HookFile):
    agent: str

    @property
    def timeouts(self) -> dict[str, int]:
        """Each event that we listen to, and the timeout that we ask for, in the agent's unit."""
        kinds = (self.events, TIMEOUT_S), (self.stop, _STOP_TIMEOUT_S), (self.leaving, _LEAVING_TIMEOUT_S)
        return {name: limit * self.timeout_units_per_s for names, limit in kinds for name in names.split()}

    def path(self, folder: Path, *, project: bool) -> Path:
        return folder / (self.project_file if project and self.project_file else self.file)

    def command(self, program: Path, *, project: bool = False, event: str = "") -> str:
        return hook_command(
            program,
            self.agent,
            project=project and self.names_scope,
            never_silent=self.never_silent,
            if_missing=reply_if_missing(self.if_missing, event),
        )

    def install(self, path: Path, program: Path, *, project: bool) -> list[Edit]:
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
            command = {self.command_field: self.command(program, project=project, event=event)}
            handler = {**self.handler_fields, **command, **dict.fromkeys(self.timeout_fields, timeout)}
            self._put(document, event, {**handler, **(self.stop_fields if event == self.stop else {})})
        edits = [Edit(path, before, document.text)] if document.text != before else []
        if (manifest := self._manifest_of(path)) and read_text(manifest) is None:
            edits.insert(0, Edit(manifest, None, _MANIFEST))
        return edits

    def uninstall(self, path: Path, originals: Originals) -> list[Edit]:
        """What the install added around our entries goes too, unless the user has put it to use since."""
        before = read_text(path)
        document = self.parse(path, before)
        ours = list(self.our_handlers(document))
        has_receipt, original = str(path) in originals, originals.get(str(path))
        had = self.parse(path, original).value
        for address in reversed(ours):
            self._take_out(document, address, keep_event=address[1] in (had.get("hooks") or {}))
        if ours and "hooks" not in had:
            document.remove_if_empty(["hooks"])
        # Only a receipt shows that we added a setting such as `"version"`, or made the file.
        if has_receipt and "hooks" not in document.value:
            for key in (self.required_settings.keys() - had.keys()) & document.value.keys():
                document.remove([key])
        is_empty = has_receipt and document.text.strip("\ufeff \t\r\n") == "{}"
        edits = [Edit(path, before, None if is_empty and original is None else document.text)] if ours else []
        manifest = self._manifest_of(path)
        if manifest and "hooks" not in document.value and _SIGNATURE in (text := read_text(manifest) or ""):
            edits.append(Edit(manifest, text, None))
        return edits

    def parse(self, path: Path, text: str | None) -> JsonText:
        try:
            document = JsonText(text or "", comments=self.allows_comments)
        except json.JSONDecodeError as error:
            raise left_alone(f"{path}, line {error.lineno}: {self._explain(error)}") from error
        except (ValueError, RecursionError) as error:
            raise left_alone(f"{path}: not JSON that {self.agent} could read") from error
        if not isinstance(document.value, dict):
            raise left_alone(f"{path}, line {document.line_of([])}: the settings must be a JSON object")
        hooks = document.value.get("hooks")
        if not isinstance(hooks, dict | None):
            raise left_alone(f'{path}, line {document.line_of(["hooks"])}: "hooks" must be an object')
        for event in self.timeouts:
            if hooks and not isinstance(hooks.get(event, []), list):
                raise left_alone(
                    f'{path}, line {document.line_of(["hooks", event])}: "{event}" must be a list'
                )
        return document

    def our_handlers(self, document: JsonText) -> Iterator[Address]:
        for event, entries in (document.value.get("hooks") or {}).items():
            for position, entry in enumerate(_as_list(entries)):
                if self._is_ours(entry):
                    yield ["hooks", event, position]
                elif isinstance(entry, dict):
                    handlers = enumerate(_as_list(entry.get("hooks")))
                    yield from (
                        ["hooks", event, position, "hooks", n] for n, one in handlers if self._is_ours(one)
                    )

    def _is_ours(self, handler: object) -> bool:
        return isinstance(handler, dict) and is_hook_command(handler.get(self.command_field))

    def _manifest_of(self, path: Path) -> Path | None:
        return path.parents[self.file.count("/")] / self.manifest if self.manifest else None

    def _put(self, document: JsonText, event: str, handler: dict[str, Any]) -> None:
        """Adds the handler at the end, or updates ours in place: Codex remembers approvals by position."""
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
    def _take_out(document: JsonText, handler: Address, *, keep_event: bool = False) -> None:
        is_alone_in_group = len(handler) > 3 and len(document.at(handler[:-1])) == 1
        document.remove(handler[:3] if is_alone_in_group else handler)
        if not keep_event:
            document.remove_if_empty(handler[:2])

    def _explain(self, error: json.JSONDecodeError) -> str:
        after = error.doc[error.pos :]
        if after.startswith(("//", "/*")) and not self.allows_comments:
            return f"{self.agent} allows no comments in this file"
        # Python points at the comma since 3.13, and at the bracket before that.
        last_comma = error.doc.rfind(",", 0, error.pos + 1)
        comma = re.match(r",\s*([]}])", error.doc[last_comma:])
        if comma and error.pos < last_comma + comma.end():
            return f"JSON allows no comma before {comma[1]}"
        if after[:1] and not after[0].isascii():
            return f"JSON does not allow the character U+{ord(after[0]):04X} here"
        return f"not valid JSON ({error.msg})"


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
