"""For saving: the paths that a script's effects come to, on the disk as it is now.

Where the text does not tell exactly, more is named rather than less: a needless copy loses nothing.
"""

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from turnbackd.paths import AbsolutePath, is_within, without_symlinks
from turnbackd.shell.finding_files import FINDERS
from turnbackd.shell.model import (
    MAYBE_EMPTY,
    NAME,
    UNKNOWN,
    Command,
    Effect,
    Harm,
    Script,
    Target,
    WriteScope,
    origins,
)
from turnbackd.shell.options import Options, names
from turnbackd.shell.places import Places

_TIME_LIMIT_S = 1.0
_MAX_MATCHES = 50_000
_MAX_PATTERNS = 8
# The audit has time to judge this many of them.
_MAX_LOCATED = 1000
_MAX_TEXT_BYTES = 64 * 1024
_WILDCARD = re.compile(r"[*?\[]")
_UNKNOWN_PART = re.compile(f"(?:[{NAME}{MAYBE_EMPTY}]|\\{{[^/{{}}]*\\}})+")
_LISTS_FILES = names("find fd fdfind ls grep egrep rg ag du git")
_PASSES_LINES = names("cat head tail sort uniq xargs read") | {""}


class Targets(NamedTuple):
    paths: tuple[Target, ...] = ()
    # Where it runs commands that may write what they do not name.
    folders: frozenset[str] = frozenset()
    # A pattern had too many matches to list.
    is_partial: bool = False
    as_root: bool = False


def targets_of(script: Script, places: Places) -> Targets:
    """Also fills in each command's `located` and `untold`, so that the audit judges what is saved."""
    resolver = _Resolver(places)
    found = list(dict.fromkeys(resolver.of_script(script)))
    # A file that is moved and then written to must be copied: a hard link would change with it.
    written = [target.path for target in found if target.harm != "removes" and not target.deep]
    exposed = {
        source
        for source, destination in resolver.moves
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

    def of_script(self, script: Script) -> Iterator[Target]:
        room = _MAX_LOCATED
        for command in script.commands:
            spelled = {effect.path for effect in command.effects}
            for effect, target in self._of_command(command):
                if room and not (
                    target.path in spelled or target.is_guess or target.only or target.gains_names
                ):
                    command.located.append(Effect(effect.verb, target.path, target.harm))
                    room -= 1
                yield target

    def _of_command(self, command: Command) -> Iterator[tuple[Effect, Target]]:
        if command.location.machine == "remote":
            trees = (each for each in command.effects if each.verb == "delete" and each.recursive)
            command.untold += [each for each in trees if each.path.startswith(UNKNOWN)]
            return
        self.as_root |= command.program in ("sudo", "doas")
        folder = command.folder or command.path(".")
        if UNKNOWN not in folder and "\0" not in folder and command.scope is not WriteScope.NAMED:
            self.folders.add(os.path.realpath(folder))
        for effect in command.effects:
            if effect.verb != "read":
                yield from ((effect, target) for target in self._of_effect(command, effect))

    def _of_effect(self, command: Command, effect: Effect) -> Iterator[Target]:
        path, harm = effect.path, effect.harm
        if effect.source:
            yield from self._of_copy(effect)
        elif effect.members:
            if UNKNOWN not in path:
                for name in effect.members(self._deadline):
                    yield from self._named(os.path.normpath(f"{path}/{name}"), harm)
        else:
            if path.startswith(UNKNOWN) or path.endswith(f"/{UNKNOWN}"):
                listed = list(self._from_sources(command, harm))
                yield from listed
                is_listed = any(not each.is_guess for each in listed) and all(
                    each is command or each.program in _PASSES_LINES for each in origins([command])
                )
                is_tree = effect.verb == "delete" and effect.recursive
                if (
                    is_tree
                    and path.startswith(UNKNOWN)
                    and not is_listed
                    and command.location.machine == "local"
                ):
                    command.untold.append(effect)
            deep = effect.recursive or _comes_from_find(command, path)
            if path.startswith(UNKNOWN + MAYBE_EMPTY) and not effect.recursive:
                # A variable that an earlier call set is empty where each call has a shell of its own.
                rest = path.replace(UNKNOWN + MAYBE_EMPTY, "") or UNKNOWN
                for emptied in (rest, *(folder + rest for folder in command.location.if_empty)):
                    yield from (
                        each._replace(is_guess=True) for each in self._named(command.path(emptied), harm)
                    )
            for target in self._named(path, harm, deep=deep):
                yield target._replace(spares=effect.spares, is_pruned=effect.verb == "prune")

    def _of_copy(self, effect: Effect) -> Iterator[Target]:
        (folder, name), source_name = os.path.split(effect.path), os.path.basename(effect.source)
        is_named_after_source = name.startswith(source_name)
        if UNKNOWN in effect.path:
            # If the folder is unknown too, assume the source's, as in `mv "$f" "${f%.txt}.md"`.
            folder = folder if folder and UNKNOWN not in folder else os.path.dirname(effect.source)
            yield from self._named(f"{folder or UNKNOWN}/{name}", effect.harm, deep=is_named_after_source)
            yield from (
                Target(without_symlinks(each), "adds", gains_names=True) for each in self._matches(folder)
            )
            return
        for source in self._matches(effect.source) or [effect.source]:
            path = effect.path
            if is_named_after_source:
                # Each match of a glob keeps its own name.
                path = os.path.join(folder, os.path.basename(source) + name.removeprefix(source_name))
            for destination in self._matches(path):
                if effect.recursive:
                    self.moves.append((source, destination))
                    yield from self._named(destination, effect.harm, deep=True)
                else:
                    yield from self._overlap(source, destination, effect.harm)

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
        if not path.startswith("/") or "\0" in path:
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
                for line in filter(None, map(str.strip, _text_of(source.path(word)).splitlines())):
                    yield from self._named(command.path(line), harm, deep=True)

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


def _comes_from_find(command: Command, path: str) -> bool:
    """Whether this `dir/*` is the output of `find` or `git ls-files`, and so means all depths."""
    return path.endswith("/*") and any(each.program in (*FINDERS, "git") for each in origins([command]))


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
