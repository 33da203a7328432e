"""Gitignore patterns, and the files of them that apply to a workspace. Paths are relative, with `/`."""

import codecs
import os
import re
from collections.abc import Callable, Container, Iterable
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.content import PathRule
from turnbackd.git.config import Config
from turnbackd.git.files import read_or_empty
from turnbackd.git.layout import Layout
from turnbackd.git.refs import TABLES, current_branch
from turnbackd.git.wildmatch import ANY_DEPTH, expression_of, segments_of
from turnbackd.paths.names import EXACT, NameRules
from turnbackd.paths.small_files import StrPath, stamp

_SYSTEM_CONFIG = Path("/etc/gitconfig")

_Matcher = Callable[[bytes], object]


class _Pattern(NamedTuple):
    segments: list[bytes]
    negated: bool
    anchored: bool
    only_directories: bool


class _Run(NamedTuple):
    """Neighbouring patterns with one verdict. Their order does not matter, so they are tried at once."""

    verdict: bool
    by_name: _Matcher | None
    by_path: _Matcher | None


class Patterns:
    """The lines of one ignore file. The last that matches decides.

    `ignore_case` is git's, which knows only ASCII. Under `rules`, patterns and paths are compared by key.
    """

    def __init__(self, lines: Iterable[str], *, ignore_case: bool = False, rules: NameRules = EXACT) -> None:
        self._key = rules.key
        self._patterns = [pattern for line in lines if (pattern := _parse(os.fsencode(rules.key(line))))]
        self._flags = re.DOTALL | (re.IGNORECASE if ignore_case or rules.ignores_case else re.NOFLAG)

    @classmethod
    def parse(cls, content: bytes, *, ignore_case: bool = False, rules: NameRules = EXACT) -> "Patterns":
        lines = os.fsdecode(content.removeprefix(codecs.BOM_UTF8)).split("\n")
        return cls(
            (line.removesuffix("\r").partition("\0")[0] for line in lines),
            ignore_case=ignore_case,
            rules=rules,
        )

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patterns) and self._patterns == other._patterns

    def match(self, path: str, is_dir: bool) -> bool | None:
        """False where a `!` pattern decides, None where none does. Parents are not looked at."""
        encoded = os.fsencode(self._key(path))
        name = encoded.rpartition(b"/")[2]
        for verdict, by_name, by_path in self._directory_runs if is_dir else self._file_runs:
            if (by_name and by_name(name)) or (by_path and by_path(encoded)):
                return verdict
        return None

    def as_rules(self) -> list[PathRule]:
        return [
            PathRule(expression_of(segments).decode("latin-1"), not negated, anchored, only_directories)
            for segments, negated, anchored, only_directories in self._patterns
        ]

    def covers(self, path: str, is_dir: bool) -> bool:
        """Whether the path or one of its parents matches."""
        while self._patterns and path:
            if self.match(path, is_dir):
                return True
            path, is_dir = path.rpartition("/")[0], True
        return False

    def may_match_under(self, directory: str) -> bool:
        """Whether an anchored pattern, such as `docs/api/*`, could match something inside this directory."""
        names = os.fsencode(self._key(directory)).split(b"/") if directory else []
        return any(
            self._leads_through(pattern.segments, names)
            for pattern in self._patterns
            if pattern.anchored and not pattern.negated and pattern.segments[0] != ANY_DEPTH
        )

    def _leads_through(self, segments: list[bytes], names: list[bytes]) -> bool:
        for segment, name in zip(segments, names, strict=False):
            if segment == ANY_DEPTH:
                return True
            if not re.fullmatch(segment, name, self._flags):
                return False
        return len(segments) > len(names)

    @cached_property
    def _file_runs(self) -> list[_Run]:
        return self._runs([pattern for pattern in self._patterns if not pattern.only_directories])

    @cached_property
    def _directory_runs(self) -> list[_Run]:
        return self._runs(self._patterns)

    def _runs(self, patterns: list[_Pattern]) -> list[_Run]:
        runs = []
        for negated, group in groupby(reversed(patterns), key=lambda pattern: pattern.negated):
            neighbours = list(group)
            by_name = self._any_of(pattern for pattern in neighbours if not pattern.anchored)
            by_path = self._any_of(pattern for pattern in neighbours if pattern.anchored)
            runs.append(_Run(not negated, by_name, by_path))
        return runs

    def _any_of(self, patterns: Iterable[_Pattern]) -> _Matcher | None:
        expressions = [expression_of(pattern.segments) for pattern in patterns]
        return re.compile(b"|".join(expressions), self._flags).fullmatch if expressions else None


def _parse(line: bytes) -> _Pattern | None:
    glob = line.rstrip(b" ")
    if glob != line and (len(glob) - len(glob.rstrip(b"\\"))) % 2:
        glob += b" "
    if glob.startswith(b"#"):
        return None
    negated, only_directories = glob.startswith(b"!"), glob.endswith(b"/")
    glob = glob.removeprefix(b"!").removesuffix(b"/")
    segments = segments_of(glob.removeprefix(b"/")) if glob else None
    return _Pattern(segments, negated, b"/" in glob, only_directories) if segments else None


_NO_PATTERNS = Patterns(())


class _Layer(NamedTuple):
    """An ignore file. Seen from its folder, a workspace's `path` is `prefix + path[skip:]`."""

    patterns: Patterns
    prefix: str = ""
    skip: int = 0


class IgnoreRules:
    """What git would ignore under `root`, were it not tracked. `.gitignore`s count without a repository too.

    A directory's file is read when first needed, and on `reload`. `refresh` follows those outside the root.
    """

    def __init__(
        self,
        root: StrPath,
        repository: Layout | None,
        home: Path | None,
        config_home: Path | None,
        rules: NameRules = EXACT,
    ) -> None:
        # In a repository, `core.ignorecase` says whether case counts, whatever the volume does.
        self._rules = rules._replace(ignores_case=False) if repository else rules
        self._root = root
        self._repository = repository
        self._home = home
        self._config_home = config_home
        self._ignore_case = False
        self._own: dict[str, Patterns] = {}
        self._outer: tuple[_Layer, ...] = ()
        self._stamps: dict[Path, object] = {}
        # Both are derived from `_own` and `_outer`, by directory.
        self._layers: dict[str, tuple[_Layer, ...]] = {}
        self._ignored: dict[str, bool] = {}
        self._load_outer()

    def matches(self, path: str, is_dir: bool) -> bool:
        """The verdict on a path whose parents are not ignored."""
        for patterns, prefix, skip in self._layers_in(path.rpartition("/")[0]):
            verdict = patterns.match(prefix + path[skip:], is_dir)
            if verdict is not None:
                return verdict
        return False

    def is_ignored(self, path: str, is_dir: bool = False) -> bool:
        for directory in _missing_ancestry(path.rpartition("/")[0], self._ignored):
            inside_ignored = self._ignored.get(directory.rpartition("/")[0], False)
            self._ignored[directory] = bool(directory) and (inside_ignored or self.matches(directory, True))
        return bool(path) and (self._ignored[path.rpartition("/")[0]] or self.matches(path, is_dir))

    def reload(self, directory: str) -> bool:
        """Reads a directory's `.gitignore` again. Returns whether its patterns changed."""
        return self._replace(directory, self._read_own(directory))

    def forget(self, directory: str) -> None:
        """Notes that a directory has no `.gitignore`."""
        self._replace(directory, _NO_PATTERNS)

    def refresh(self) -> bool:
        """Returns whether the rules that come from outside the root changed."""
        return any(stamp(file) != taken for file, taken in self._stamps.items()) and self._load_outer()

    def _replace(self, directory: str, patterns: Patterns) -> bool:
        if self._own.setdefault(directory, _NO_PATTERNS) == patterns:
            return False
        self._own[directory] = patterns
        self._layers, self._ignored = {}, {}
        return True

    def _layers_in(self, directory: str) -> tuple[_Layer, ...]:
        """Innermost first, which is git's order of precedence."""
        for missing in _missing_ancestry(directory, self._layers):
            if missing not in self._own:
                self._own[missing] = self._read_own(missing)
            above = self._layers[missing.rpartition("/")[0]] if missing else self._outer
            own = _Layer(self._own[missing], skip=len(missing) + 1 if missing else 0)
            self._layers[missing] = (own, *above) if own.patterns else above
        return self._layers[directory]

    def _read_own(self, directory: str) -> Patterns:
        content = read_or_empty(os.path.join(self._root, directory, ".gitignore"), follow_symlinks=False)
        return (
            Patterns.parse(content, ignore_case=self._ignore_case, rules=self._rules)
            if content
            else _NO_PATTERNS
        )

    def _load_outer(self) -> bool:
        repository = self._repository
        if repository is None:
            return False
        config = self._read_config(repository)
        ignore_case = config.is_true("core.ignorecase")
        names = repository.prefix.split("/")[:-1]
        files = [
            (
                repository.work_tree.joinpath(*names[:depth], ".gitignore"),
                "/".join([*names[depth:], ""]),
                False,
            )
            for depth in reversed(range(len(names)))
        ]
        files.append((repository.common_dir / "info/exclude", repository.prefix, True))
        if (configured := config.get("core.excludesfile")) is not None and "\0" not in configured:
            files.append((repository.work_tree / config.expand(configured), repository.prefix, True))
        elif self._config_home:
            files.append((self._config_home / "git/ignore", repository.prefix, True))

        self._stamps = {file: stamp(file) for file in [*config.files, *(file for file, _, _ in files)]}
        outer = tuple(
            _Layer(patterns, prefix)
            for file, prefix, follow in files
            if (
                patterns := Patterns.parse(
                    read_or_empty(file, follow_symlinks=follow), ignore_case=ignore_case, rules=self._rules
                )
            )
        )
        if (outer, ignore_case) == (self._outer, self._ignore_case):
            return False
        if ignore_case != self._ignore_case:
            self._own = {}
        self._outer, self._ignore_case, self._layers, self._ignored = outer, ignore_case, {}, {}
        return True

    def _read_config(self, repository: Layout) -> Config:
        files = [_SYSTEM_CONFIG]
        files += [self._config_home / "git/config"] if self._config_home else []
        files += [self._home / ".gitconfig"] if self._home else []
        files += [repository.common_dir / "config", repository.git_dir / "config.worktree"]
        config = Config(files, repository.git_dir, self._home, lambda: current_branch(repository))
        if config.asks_for_branch:
            config.files += [repository.git_dir / "HEAD", repository.git_dir / TABLES]
        return config


def _missing_ancestry(directory: str, known: Container[str]) -> list[str]:
    """The directory and its parents, up to the first that is known. Outermost first."""
    missing = []
    while directory not in known:
        missing.append(directory)
        if not directory:
            break
        directory = directory.rpartition("/")[0]
    return missing[::-1]
