"""The JavaScript plugins of agents that run no commands as hooks. Each forwards events to the hook."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from turnback.install.receipts import Originals
from turnback.protocol.errors import ErrorKind, TurnbackError
from turnback.system.edits import Edit, left_alone, read_text
from turnback.system.hook_program import MISSING
from turnback.system.shipped import shipped

_SIGNATURE = "// Written by `turnback hooks install`"
_PATCH_FILE = "cordis.patch.yml"
_PATCH_MARK = "# Turnback. `turnback hooks uninstall dsh` removes this line and the next."
_PATCH_ENTRY = r' *- insert: \[\{"id": "turnback", [^{}]*\}\].*\n?'
# The comment is gone if a program has saved the file.
_OUR_PATCH = re.compile(rf"(?:^|(?<=\ufeff))(?:{re.escape(_PATCH_MARK)}\s+)?{_PATCH_ENTRY}", re.MULTILINE)
_EMPTY_LIST = re.compile(r"^\[ *\] *\r?\n?", re.MULTILINE)


@dataclass(frozen=True)
class Shim:
    agent: str
    file: str

    def path(self, folder: Path, *, project: bool) -> Path:
        return folder / self.file

    def install(self, path: Path, program: Path, *, project: bool) -> list[Edit]:
        before = read_text(path)
        if before and _SIGNATURE not in before:
            raise TurnbackError(
                ErrorKind.REFUSED,
                f"{path} was not written by Turnback, and was left alone",
                "rename that file",
            )
        parts = [shipped(f"plugins/shims/{name}.js").read_text("utf-8") for name in ("send", self.agent)]
        source = "\n".join(parts).replace('"@HOOK_PROGRAM@"', json.dumps(str(program)))
        source = source.replace('"@MISSING@"', json.dumps(MISSING))
        return [Edit(path, before, source)] if source != before else []

    def uninstall(self, path: Path, originals: Originals) -> list[Edit]:
        before = read_text(path)
        return [Edit(path, before, None)] if before and _SIGNATURE in before else []


class ListedShim(Shim):
    """DSH loads only the plugins that a patch lists, and does not start if one of them is missing."""

    def install(self, path: Path, program: Path, *, project: bool) -> list[Edit]:
        patches = path.with_name(_PATCH_FILE)
        before = read_text(patches)
        text = before or ""
        _refuse_other_listing(patches, _OUR_PATCH.sub("", text), path)
        newline = "\r\n" if "\r\n" in text else "\n"
        plugin = json.dumps([{"id": "turnback", "name": path.as_uri()}])
        ours = f"{_PATCH_MARK}{newline}{_list_indent(patches, text)}- insert: {plugin}{newline}"
        after, found = _OUR_PATCH.subn(lambda _: ours, text)
        if not found:
            rest = _EMPTY_LIST.sub("", text)
            after = rest + (newline if rest and not rest.endswith("\n") else "") + ours
        plugin_edits = super().install(path, program, project=project)
        return plugin_edits + ([Edit(patches, before, after)] if after != before else [])

    def uninstall(self, path: Path, originals: Originals) -> list[Edit]:
        patches = path.with_name(_PATCH_FILE)
        before = read_text(patches)
        rest, found = _OUR_PATCH.subn("", before or "")
        _refuse_other_listing(patches, rest, path)
        # DSH refuses a file that is not a list.
        after: str | None = rest if _content_lines(rest) else rest + "[]\n"
        if not rest and originals.get(str(patches)) is None:
            after = None
        return ([Edit(patches, before, after)] if found else []) + super().uninstall(path, originals)


def _refuse_other_listing(patches: Path, yaml: str, plugin: Path) -> None:
    """Deleting a plugin that stays listed would keep DSH from starting."""
    for number, line in _content_lines(yaml):
        if plugin.as_uri() in line:
            raise left_alone(f"{patches}, line {number}: Turnback's entry was rewritten; delete that entry")


def _content_lines(yaml: str) -> list[tuple[int, str]]:
    lines = enumerate(yaml.removeprefix("\ufeff").splitlines(), 1)
    return [(number, line) for number, line in lines if line.partition("#")[0].strip() not in ("", "---")]


def _list_indent(path: Path, yaml: str) -> str:
    """How far the file's items are indented. Raises unless one more can be added at its end."""
    lines = [(number, line) for number, line in _content_lines(yaml) if not _EMPTY_LIST.match(line)]
    indent = " " * (len(lines[0][1]) - len(lines[0][1].lstrip(" "))) if lines else ""
    for number, line in lines:
        if not line.startswith((f"{indent}-", f"{indent} ")):
            raise left_alone(f"{path}, line {number}: expected a YAML list whose items start with `- `")
    return indent
