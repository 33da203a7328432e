"""PowerShell's common deletions, moves and writes, as the shell commands that do the same."""

import re
import shlex
from collections.abc import Iterator

from turnbackd.shell.model import UNKNOWN
from turnbackd.shell.options import names

_TOKEN = re.compile(r"""(?:'[^']*'|"[^"]*"|[^\s;|,'"{}&])+|&&|[;|\n{}]""")
_HOME = re.compile(r"(?i)^(?:~|\$HOME|\$env:(?:HOME|USERPROFILE))(?=/|$)")
_VARIABLE = re.compile(r"\$[\w:]+|\$?\(.*")
_PROGRAMS = {
    **dict.fromkeys(names("remove-item ri rm del erase rd rmdir"), "rm"),
    **dict.fromkeys(names("move-item mi move mv rename-item ren"), "mv"),
    **dict.fromkeys(names("copy-item cpi copy cp"), "cp"),
    **dict.fromkeys(names("set-content out-file clear-content clc"), "tee"),
    **dict.fromkeys(names("set-location sl cd chdir push-location"), "cd"),
    **dict.fromkeys(names("get-childitem gci dir ls"), "ls"),
}
_OTHERS = {
    **dict.fromkeys(names("iwr irm invoke-webrequest invoke-restmethod"), "curl"),
    **dict.fromkeys(names("iex invoke-expression"), "sh"),
}
_NOT_PATHS = ("-value", "-encoding", "-erroraction", "-ea", "-filter", "-include", "-exclude", "-inputobject")


def as_shell(code: str, home: str) -> str:
    return " ".join(_translated(code, home))


def _translated(code: str, home: str) -> Iterator[str]:
    words: list[str] = []
    is_piped = False
    for token in [*_TOKEN.findall(code.replace("`\n", " ")), ";"]:
        if token not in (";", "|", "\n", "{", "}", "&&"):
            words.append(token)
        elif words:
            yield _statement(words, home, is_piped)
            yield "|" if token == "|" else ";"
            words, is_piped = [], token == "|"


def _statement(words: list[str], home: str, is_piped: bool) -> str:
    name, *args = words
    program = _PROGRAMS.get(name.lower())
    if program is None:
        rest = (word if word in (">", ">>") else _path(word, home) for word in args)
        return " ".join([_OTHERS.get(name.lower()) or _path(name, home), *rest])
    options = [word.lower() for word in args if word.startswith("-")]
    if "-whatif" in options:
        return ":"
    paths = [
        _path(word, home)
        for before, word in zip(words, args, strict=False)
        if not word.startswith("-") and before.lower() not in _NOT_PATHS
    ]
    is_deep = any("-recurse".startswith(option) or option in ("-rf", "-fr") for option in options)
    if program == "ls":
        # It lists whole paths, where `ls` gives only names.
        return " ".join(["ls", *(f"{path}/*" for path in paths)])
    start = f"{program} -r" if is_deep and program in ("rm", "cp") else program
    if is_piped and program == "rm" and not paths:
        return f"xargs {start}"
    return " ".join([start, *(paths[:1] if program == "tee" else paths)])


def _path(word: str, home: str) -> str:
    text = re.sub("['\"]", "", word).replace("\\", "/")
    return shlex.quote(_VARIABLE.sub(UNKNOWN, _HOME.sub(lambda _: home, text)))
