"""The paths that a command line is about to change, resolved on the disk as it is now.

Where the text does not tell exactly, more is named rather than less: a needless copy loses nothing.
"""

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from turnbackd.paths import AbsolutePath, is_within, without_symlinks
from turnbackd.shell.analysis import analyse
from turnbackd.shell.archives import members_of
from turnbackd.shell.editing import edited_files, git_in
from turnbackd.shell.finding_files import FINDERS
from turnbackd.shell.git_targets import git_targets
from turnbackd.shell.interpreters import SHELLS, read_source
from turnbackd.shell.model import (
    MAYBE_EMPTY,
    UNKNOWN,
    Command,
    Effect,
    Harm,
    Target,
    Word,
    origins,
)
from turnbackd.shell.network import RSYNC_VALUED
from turnbackd.shell.options import Options, names, only_asks
from turnbackd.shell.places import Places
from turnbackd.shell.reach import others_of

_TIME_LIMIT_S = 1.0
_MAX_MATCHES = 50_000
_MAX_PATTERNS = 8
_MAX_TEXT_BYTES = 64 * 1024
_MAX_SCRIPT_DEPTH = 2
_WILDCARD = re.compile(r"[*?\[]")
_UNKNOWN_PART = re.compile(f"(?:[{UNKNOWN}{MAYBE_EMPTY}]|\\{{[^/{{}}]*\\}})+")
_SHELL_SCRIPT = re.compile(r"#!.*\b(?:ba|da|k|z)?sh\b")
_COPIES = names("cp mv install ln rsync")
_COPY_VALUED = "-t --target-directory -m --mode -o -g -S"
_LISTS_FILES = names("find fd fdfind ls grep egrep rg ag du")


class Targets(NamedTuple):
    paths: tuple[Target, ...] = ()
    # Where it runs commands that may write what they do not name.
    folders: frozenset[str] = frozenset()
    # A pattern had too many matches to list.
    is_partial: bool = False
    as_root: bool = False


def targets_of(text: str, cwd: str, places: Places) -> Targets:
    resolver = _Resolver(places)
    found = list(dict.fromkeys(resolver.of_text(text, cwd, depth=0)))
    # A file that is moved and then written to must be copied: a hard link would change with it.
    written = [target.path for target in found if target.harm != "removes" and not target.deep]
    exposed = {
        source
        for source, destination in (resolver.moves if written else ())
        if any(is_within(path, destination) for path in written[:64])
    }
    paths = (each._replace(harm="rewrites") if each.path in exposed else each for each in found)
    return Targets(tuple(paths), frozenset(resolver.folders), resolver.is_partial, resolver.as_root)


class _Resolver:
    def __init__(self, places: Places) -> None:
        self.folders: set[str] = set()
        self.moves: list[tuple[str, str]] = []
        self.is_partial = self.as_root = False
        self._places = places
        self._deadline = time.monotonic() + _TIME_LIMIT_S

    def of_text(self, text: str, cwd: str, depth: int) -> Iterator[Target]:
        script = analyse(text, cwd=cwd, workspace=self._places.workspace, home=self._places.home)
        for command in script.commands:
            if command.location.machine == "remote":
                continue
            self.as_root |= command.program in ("sudo", "doas")
            folder = git_in(command) if command.program == "git" else command.path(".")
            if UNKNOWN not in folder and "\0" not in folder and others_of(command) != "nothing":
                self.folders.add(os.path.realpath(folder))
            yield from self._of_command(_through_links(command) or command)
            if depth < _MAX_SCRIPT_DEPTH and (code := _script_on_disk(command)):
                yield from self.of_text(code, command.location.cwd, depth + 1)

    def _of_command(self, command: Command) -> Iterator[Target]:
        program = command.program
        redirected = {command.path(word) for word in (*command.overwrites, *command.appends)}
        for effect in command.effects:
            if effect.verb != "read" and (program not in _COPIES or effect.path in redirected):
                yield from self._of_effect(command, effect, effect.path in redirected)
        if only_asks(command.args, command.program):
            return
        if program in _COPIES:
            yield from self._of_copy(command)
        elif program == "git":
            yield from git_targets(command, self._places, self._matches)
        elif program in ("tar", "bsdtar", "unzip"):
            for path in members_of(command, self._deadline):
                yield from self._named(path, "rewrites" if program == "unzip" else "removes")
        for word, harm, deep in edited_files(command):
            yield from self._named(command.path(word), harm, deep=deep)

    def _of_effect(self, command: Command, effect: Effect, is_redirection: bool) -> Iterator[Target]:
        verb, path, deep = effect
        harm: Harm = "removes" if verb in ("delete", "move") else "adds" if verb == "write" else "rewrites"
        if command.program == "sed" and not is_redirection:
            harm = "removes"  # It writes a new file, and gives that the name.
            suffix = next((word[2:] for word in command.args if re.fullmatch(r"-i[.~].*", word)), "")
            for each in self._matches(path) if suffix else ():
                yield Target(AbsolutePath(each + suffix), "removes")
            yield from (
                self._named(os.path.realpath(path), harm) if "--follow-symlinks" in command.args else ()
            )
        if path.startswith(UNKNOWN) or path.endswith(f"/{UNKNOWN}"):
            yield from self._from_sources(command, harm)
        # With a last slash, a link stands for the folder that it leads to.
        if deep and any(word.endswith(("/", "/.")) and command.path(word) == path for word in command.args):
            path = os.path.realpath(path)
        yield from self._named(path, harm, deep=deep or "**/" in path or _comes_from_find(command, path))

    def _named(self, path: str, harm: Harm, *, deep: bool = False) -> Iterator[Target]:
        if path.startswith(UNKNOWN) or "\0" in path:
            return
        is_guess = UNKNOWN in path
        top, is_search, only = path.partition("/**/")
        if is_search:
            for folder in self._matches(top or "/"):
                yield Target(
                    without_symlinks(folder), harm, True, _UNKNOWN_PART.sub("*", only), None, is_guess
                )
            return
        for match in self._matches(path):
            yield Target(AbsolutePath(match), harm, deep, is_guess=is_guess)
            if harm != "removes" and os.path.islink(match):
                yield Target(without_symlinks(match), harm, deep, is_guess=is_guess)

    def _matches(self, path: str) -> list[str]:
        """The paths that `path` may mean. It may have been quoted, so it counts as a name and as a glob."""
        if path.startswith(UNKNOWN) or "\0" in path:
            return []
        found: list[str] = []
        patterns = [each for each in _patterns_of(path) if each != path or _WILDCARD.search(each)]
        for pattern in patterns:
            for match in glob.iglob(pattern.replace("[^", "[!"), include_hidden=UNKNOWN in path):
                if len(found) >= _MAX_MATCHES or time.monotonic() > self._deadline:
                    self.is_partial = True
                    break
                found.append(match)
        if UNKNOWN not in path and (not found or os.path.lexists(path)):
            found.append(path)
        real = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, found))}
        return [os.path.join(real[folder], name) for folder, name in map(os.path.split, found)]

    def _from_sources(self, command: Command, harm: Harm) -> Iterator[Target]:
        """Targets that other commands print: the lines of a list file, or all in the folders searched."""
        for source in origins([command]):
            operands = Options(source.args).operands
            if source.program in _LISTS_FILES and source is not command:
                folders = [path for word in operands for path in self._matches(source.path(word))]
                for folder in list(filter(os.path.lexists, folders)) or self._matches(source.path(".")):
                    yield Target(without_symlinks(folder), harm, deep=True, is_guess=True)
            lists = [*source.reads, *(operands if source.program in ("cat", "head", "tail") else ())]
            for word in lists:
                for line in _text_of(source.path(word)).splitlines():
                    path = command.path(line.strip())
                    yield from self._named(path, harm, deep=True) if line.strip() else ()

    def _of_copy(self, command: Command) -> Iterator[Target]:
        program = command.program
        options = Options(command.args, RSYNC_VALUED if program == "rsync" else _COPY_VALUED)
        sources = list(options.operands)
        into = None if program == "rsync" else options.value("-t --target-directory")
        last = into or (sources.pop() if len(sources) > 1 else Word(".") if program == "ln" else None)
        if last is None or (program == "rsync" and options.has("-n")):
            return
        if program == "mv" or options.has("--remove-source-files"):
            for word in sources:
                yield from self._of_effect(command, Effect("move", command.path(word), True), False)
        if program == "rsync" and ":" in last.partition("/")[0]:
            return
        harm: Harm = "rewrites" if program == "cp" or options.has("--inplace") else "removes"
        harm = "adds" if program != "rsync" and options.has("--no-clobber") else harm
        is_whole = program == "rsync" and any(name.startswith("--del") for name, _ in options.given)
        if UNKNOWN in last:
            # If the folder is unknown too, assume the source's, as in `mv "$f" "${f%.txt}.md"`.
            given = os.path.dirname(command.path(last))
            beside = {os.path.dirname(command.path(word)) for word in sources}
            for folder in beside if not given or UNKNOWN in given else [given]:
                yield from self._named(f"{folder}/{os.path.basename(last)}", harm)
                yield from (
                    Target(without_symlinks(each), "adds", gains_names=True) for each in self._matches(folder)
                )
            return
        for destination in self._matches(command.path(last)):
            is_folder = os.path.isdir(destination) and not options.has("-T --no-target-directory")
            if program == "ln" and options.has("-n -h") and os.path.islink(destination):
                is_folder = False
            for word in sources:
                is_content = word.endswith("/.") or (program == "rsync" and word.endswith("/"))
                for source in self._matches(command.path(word)) or [UNKNOWN]:
                    path = os.path.realpath(destination) if is_folder else destination
                    if is_folder and not is_content:
                        path = os.path.join(path, os.path.basename(source))
                    self.moves += [(source, path)] if program == "mv" else []
                    if is_whole or program in ("mv", "ln") or UNKNOWN in path or ":" in word:
                        yield from self._named(path, harm, deep=True)
                    else:
                        yield from self._overlap(source, path, harm)

    def _overlap(self, source: str, destination: str, harm: Harm) -> Iterator[Target]:
        """A copy onto a folder that exists changes only the names that both have."""
        if os.path.isdir(source) and os.path.isdir(destination) and time.monotonic() < self._deadline:
            with suppress(OSError):
                for name in os.listdir(source):
                    yield from self._overlap(
                        f"{source}/{name}", f"{os.path.realpath(destination)}/{name}", harm
                    )
        else:
            yield Target(AbsolutePath(destination), harm, deep=True)
            if harm == "rewrites" and os.path.islink(destination):
                yield Target(without_symlinks(destination), harm)


def _through_links(command: Command) -> Command | None:
    """The command with each `..` after a symlink resolved on the disk. None if that changes nothing."""
    real = {}
    for word in (*command.args, *command.overwrites, *command.appends):
        above, parent, rest = f"/{word}".rpartition("/../")
        if parent and command.location.machine == "local" and UNKNOWN not in command.path(word):
            folder = os.path.join(command.location.cwd, above[1:], "..")
            if "\0" not in folder and os.path.realpath(folder) != os.path.realpath(os.path.normpath(folder)):
                real[word] = Word(os.path.join(os.path.realpath(folder), rest))
    if not real:
        return None
    paths = {command.path(word): command.path(path) for word, path in real.items()}
    return replace(
        command,
        args=[real.get(word, word) for word in command.args],
        overwrites=[real.get(word, word) for word in command.overwrites],
        appends=[real.get(word, word) for word in command.appends],
        effects=[each._replace(path=paths.get(each.path, each.path)) for each in command.effects],
    )


def _comes_from_find(command: Command, path: str) -> bool:
    """Whether this `dir/*` is the output of `find`, and so means all depths."""
    return path.endswith("/*") and any(each.program in FINDERS for each in origins([command]))


def _script_on_disk(command: Command) -> str:
    if command.code is not None or command.location.machine != "local":
        return ""
    if command.program in SHELLS:
        source = read_source(command)
        return _text_of(command.path(source.file)) if source and source.file else ""
    text = _text_of(command.path(command.name)) if "/" in command.name else ""
    return text if command.name.endswith(".sh") or _SHELL_SCRIPT.match(text) else ""


def _text_of(path: str) -> str:
    with suppress(OSError, ValueError):
        if os.path.isfile(path) and os.path.getsize(path) <= _MAX_TEXT_BYTES:
            with open(path, errors="surrogateescape") as file:
                return file.read()
    return ""


def _patterns_of(path: str) -> list[str]:
    """A folder whose whole name is unknown may be an empty variable, and so no folder at all."""
    *folders, name = path.split("/")
    starts = [""]
    for folder in folders:
        may_be_empty = _UNKNOWN_PART.fullmatch(folder) and len(starts) < _MAX_PATTERNS
        longer = [f"{start}{_UNKNOWN_PART.sub('*', folder)}/" for start in starts]
        starts = list(dict.fromkeys(longer + starts)) if may_be_empty else longer
    return [start + _UNKNOWN_PART.sub("*", name) for start in starts]
