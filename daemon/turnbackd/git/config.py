"""Reads git's configuration."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from turnbackd.git.files import read_or_empty
from turnbackd.git.wildmatch import expression_of, segments_of

_MAX_INCLUDE_DEPTH = 10
_LINE = re.compile(
    r"""
    [ \t]*+
    (?: \[ (?P<section>[\w.-]++) (?: \s++ "(?P<subsection>(?:[^"\\\n]|\\.)*+)" )? \] (?: [ \t\r]*+ \n )?
      | (?: (?P<name>[A-Za-z][\w-]*+) [ \t]*+
            (?: = (?P<value>(?: "(?:[^"\\\n]|\\\r?.)*+" | \\\r?. | [^"\\\n\#;] )*+) )?
        )? [^\n]*+ \n
    )
    """,
    re.VERBOSE | re.DOTALL,
)
_QUOTING = re.compile(r'"|\\\r?(.)', re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "b": "\b", "\n": ""}


class Line(NamedTuple):
    """A section's header, a setting, or else a comment or a blank."""

    section: str
    subsection: str
    # In lower case. Only a setting has one.
    name: str
    value: str
    # As it is written, with its line end.
    text: str
    is_header: bool

    @property
    def key(self) -> str:
        return ".".join(filter(None, self[:3]))


class Config:
    """Later files win. `files` is everything that was read, or would have been had it existed."""

    def __init__(
        self,
        files: Iterable[Path],
        git_dir: Path,
        home: Path | None = None,
        branch: Callable[[], str | None] = lambda: None,
    ) -> None:
        self.files: list[Path] = []
        self._values: dict[str, str] = {}
        self._git_dir = git_dir
        self._home = home
        self._branch = branch
        self._urls: set[str] = set()
        self._asks_for_urls = self.asks_for_branch = False
        files = list(files)
        for file in files:
            self._read(file, depth=0)
        if self._asks_for_urls:  # A remote counts even if a later file names it.
            self.files, self._values = [], {}
            for file in files:
                self._read(file, depth=0)

    def get(self, key: str) -> str | None:
        """`key` is in lower case, as `core.excludesfile`."""
        return self._values.get(key)

    def is_true(self, key: str) -> bool:
        return self._values.get(key, "").lower() in ("true", "yes", "on", "1")

    def expand(self, path: str) -> str:
        return f"{self._home}{path[1:]}" if self._home and path.startswith("~/") else path

    def _read(self, file: Path, depth: int) -> None:
        self.files.append(file)
        for section, subsection, name, value, *_ in settings_in(read_or_empty(file)):
            if name == "path" and (
                section == "include" or (section == "includeif" and self._holds(subsection))
            ):
                included = file.parent / self.expand(value)
                if depth < _MAX_INCLUDE_DEPTH and "\0" not in value and included not in self.files:
                    self._read(included, depth + 1)
            elif (section, name) == ("remote", "url"):
                self._urls.add(value)
            elif not subsection:
                self._values[f"{section}.{name}"] = value

    def _holds(self, condition: str) -> bool:
        kind, _, glob = condition.partition(":")
        if kind == "onbranch":
            self.asks_for_branch, branch = True, self._branch()
            return branch is not None and _matches(glob + ("**" if glob.endswith("/") else ""), branch)
        if kind == "hasconfig" and glob.startswith("remote.*.url:"):
            self._asks_for_urls = True
            return any(_matches(glob.partition(":")[2], url) for url in self._urls)
        if kind not in ("gitdir", "gitdir/i"):
            return False
        glob = self.expand(glob)
        glob = ("" if glob.startswith("/") else "**/") + glob + ("**" if glob.endswith("/") else "")
        return _matches(glob, str(self._git_dir), re.IGNORECASE if kind == "gitdir/i" else re.NOFLAG)


def _matches(glob: str, text: str, flags: re.RegexFlag = re.NOFLAG) -> bool:
    segments = segments_of(os.fsencode(glob))
    return bool(segments and re.fullmatch(expression_of(segments), os.fsencode(text), flags))


def lines_in(content: bytes) -> Iterator[Line]:
    section = subsection = ""
    text = os.fsdecode(content.removeprefix(codecs.BOM_UTF8))
    for found in _LINE.finditer(text if text.endswith("\n") else f"{text}\n"):
        if is_header := bool(found["section"]):
            section, subsection = found["section"].lower(), found["subsection"] or ""
        value = "true" if found["value"] is None else _QUOTING.sub(_unquoted, found["value"].strip())
        yield Line(section, subsection, (found["name"] or "").lower(), value, found[0], is_header)


def settings_in(content: bytes) -> list[Line]:
    return [line for line in lines_in(content) if line.name]


def _unquoted(found: re.Match[str]) -> str:
    return _ESCAPES.get(found[1], found[1]) if found[1] else ""
