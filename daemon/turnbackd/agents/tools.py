"""From a tool's name and arguments to a call: its kind, and the paths, command or address that it names."""

import re
import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from turnback.protocol.base import LONGEST_NAME, LONGEST_PATH
from turnback.protocol.history import CallKind
from turnbackd.agents.events import CallBegin, Replacement
from turnbackd.agents.payload import Payload

Tools = Mapping[str, CallKind]

_PATH_ARGUMENTS = (
    *("file_path", "filePath", "path", "notebook_path", "target_file", "absolute_path", "relative_path"),
    *("file", "filename", "paths", "files", "source", "destination", "old_path", "new_path"),
    *("dirPath", "replacements"),
)
_SQL_ARGUMENTS = ("sql", "query", "statement", "statements", "queries", "sqlStatements", "sql_query")
# Some servers wrap all of a tool's arguments in one of these.
_WRAPPERS = ("params", "args", "arguments", "input", "request")
_PATCH_ARGUMENTS = ("patchText", "patch", "input", "command")
# A header may be indented, since Codex trims it. A line of context may then match too, which only names a
# file too many.
_PATCH_HEADER = re.compile(r"^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$", re.MULTILINE)
_URL = re.compile(r"https?://[^\s\"'<>]+")


def tool_table(**names: str) -> Tools:
    """`tool_table(write="Write Edit")`.

    `read` is for every tool that changes no file by itself. That includes one that runs a subagent, whose
    calls are reported one by one, and one that waits for the user, whose edits meanwhile are their own.
    """
    kinds: tuple[CallKind, ...] = ("write", "delete", "shell", "http", "read")
    return {name: kind for kind in kinds for name in names.get(kind, "").split()}


def describe_call(tools: Tools, call: str, tool: str, arguments: Payload) -> CallBegin:
    arguments = arguments.unpacked()
    kind = tools.get(tool)
    paths = [path for name in _PATH_ARGUMENTS for path in _paths_in(arguments[name])]
    command = url = None
    if kind in ("write", None):
        headers = _PATCH_HEADER.findall(arguments.text(*_PATCH_ARGUMENTS) or _bare_patch(arguments))
        paths += [path.strip() for _, path in headers]
        if kind and headers and all(action == "Delete File" for action, _ in headers):
            kind = "delete"
    if kind in ("shell", None):
        words = arguments["command"]
        command = shlex.join(words.strings()) if words.items() else arguments.text("command", "cmd") or None
    if command and tool.lower() == "powershell":
        command = shlex.join(["pwsh", "-Command", command])
    if kind in ("http", None) and (address := _URL.search(arguments.text("url", "uri", "prompt"))):
        url = address[0]
    parts = [arguments, *(arguments[name] for name in _WRAPPERS)]
    return CallBegin(
        call=call,
        signature=tool,
        tool=tool[:LONGEST_NAME] or "unknown",
        kind=kind,
        paths=tuple(dict.fromkeys(filter(_could_be_path, paths))),
        command=command,
        workdir=arguments.text("workdir", "working_directory", "dir_path", "cwd") or None,
        url=url,
        statement=""
        if kind
        else ";\n".join(text for part in parts for name in _SQL_ARGUMENTS for text in part[name].strings()),
        replacements=_replacements(arguments) if kind == "write" and len(set(paths)) == 1 else (),
    )


def signed(call: CallBegin, subagent: str = "") -> CallBegin:
    """Gives a call with no id a signature that tells it from calls running beside it.

    The signature is not its whole input, since the user may change an edit's content while approving it.
    """
    return replace(call, signature="\0".join([call.tool + subagent, call.command or "", *call.paths]))


def _replacements(arguments: Payload) -> tuple[Replacement, ...]:
    patch = arguments.text(*_PATCH_ARGUMENTS) or _bare_patch(arguments)
    if "*** Update File:" in patch:
        hunks = re.split(r"^(?:@@|\*\*\* ).*\n?", patch, flags=re.MULTILINE)
        return tuple(Replacement(_side(hunk, " -"), _side(hunk, " +")) for hunk in hunks if hunk.strip())
    edits = [
        Replacement(
            each.text("old_string", "oldString", "oldText", "old_str", "old_text"),
            each.text("new_string", "newString", "newText", "new_str", "new_text"),
            bool(each["replace_all"] or each["replaceAll"] or each["allow_multiple"]),
        )
        for each in arguments["edits"].items() or [arguments]
    ]
    return tuple(edits) if all(each.old for each in edits) else ()


def _side(hunk: str, marks: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.removesuffix("\n").split("\n") if line[:1] in marks)


def _paths_in(argument: Payload) -> list[str]:
    if items := argument.items():
        return [path for item in items for path in _paths_in(item["path"] or item["filePath"] or item)[:1]]
    return argument.strings()[:1]


def _bare_patch(arguments: Payload) -> str:
    """A free-form tool has its text in place of an object of arguments."""
    return next((text for text in arguments.strings()[:1] if text.lstrip().startswith("*** Begin Patch")), "")


def _could_be_path(text: str) -> bool:
    return 0 < len(text) <= LONGEST_PATH and "\0" not in text
