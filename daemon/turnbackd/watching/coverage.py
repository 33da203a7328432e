"""Which paths are protected. The rules are the table in docs/limits.md, in its order."""

import os
import re
from collections.abc import Callable, Collection, Set
from pathlib import Path
from typing import NamedTuple

from turnbackd.git.ignore import IgnoreRules, Patterns
from turnbackd.git.index import TrackedPaths
from turnbackd.git.repository import Repository, is_linked_worktree
from turnbackd.git.typed_patterns import usable_lines
from turnbackd.paths import (
    AbsolutePath,
    WorkspacePath,
    ancestors,
    disk_path,
    parent_of,
    without_symlinks,
)
from turnbackd.settings.model import Settings
from turnbackd.storage.entries import Reason
from turnbackd.watching.data_directories import is_runtime_file
from turnbackd.watching.databases import database_of, is_database, is_stored_with_its_database
from turnbackd.watching.names import Names, is_same_path, with_known_root

IGNORED_FILE_BYTES = 10 * 1024 * 1024
IGNORED_FOLDER_BYTES = 200 * 1024 * 1024
IGNORED_FOLDER_FILES = 5000

PACKS_FOLDER = ".turnback/evidence-packs"
# Undo stages files under such names.
TEMPORARY_PREFIX = ".turnback-tmp-"
# A file of one of these names decides how its whole directory is covered.
MARKERS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG", ".git"})
_CONTROL_NAMES = MARKERS | {".gitignore"}

_ALWAYS_DERIVED_FOLDERS = frozenset({"node_modules", "__pycache__"})
_DERIVED_FOLDERS_IF_IGNORED = frozenset(
    {
        "build",
        "dist",
        "target",
        "out",
        "obj",
        "_build",
        "coverage",
        "htmlcov",
        "log",
        "logs",
        "vendor",
        "Pods",
    }
    | {"DerivedData", "bower_components", "zig-out", ".zig-cache", ".next", ".nuxt", ".output", ".svelte-kit"}
    | {".turbo", ".parcel-cache", ".vite", ".angular", ".gradle", ".dart_tool", ".cache", ".tox", ".nox"}
    | {".eggs", ".hypothesis", ".nyc_output", ".pnpm-store", ".stack-work"}
)
_DERIVED_FOLDER_PATTERN = re.compile(r"cmake-build-.*|.*\.egg-info", re.DOTALL)
_DERIVED_SUFFIXES_IF_IGNORED = frozenset(
    {".o", ".obj", ".a", ".so", ".ko", ".lo", ".d", ".dylib", ".dll", ".exe", ".class", ".pyc", ".pyo"}
    | {".gcda", ".gcno", ".log", ".pid", ".tsbuildinfo", ".eslintcache", ".coverage", ".DS_Store"}
)
# Stands for any name in a directory: only a pattern such as `data/*` matches it.
_ANY_NAME = "\x01"
# Vim's swap files; Emacs's lock and auto-save files; Kate's swap files.
_SWAP_FILE = re.compile(r"\..+\.sw[k-px]|\.sw[k-px]|\.#.+|#.+#|\..+\.kate-swp", re.DOTALL)


class Surroundings(NamedTuple):
    """The places outside a workspace that its coverage depends on."""

    home: Path
    config_home: Path
    state_dir: Path
    is_workspace: Callable[[AbsolutePath], bool]


class Context(NamedTuple):
    """What a directory passes down to its children."""

    ignored: bool = False
    # The ignored folder whose limits on size and number apply to the files here.
    limited_by: WorkspacePath | None = None
    # Set if only the tracked or included paths here are covered: the reason for the others.
    rest_is: Reason | None = None
    # The directory is not ignored, but what is ignored in it (`data/*`) is over the limits.
    ignored_over_limit: bool = False
    # It is, or lies in, a server's data directory, which is of use only with all of its files.
    holds_server_data: bool = False


PLAIN = Context()


class Coverage:
    """Used by one thread at a time."""

    def __init__(self, names: Names, settings: Settings, surroundings: Surroundings) -> None:
        self._names = names
        self._root = names.root
        self._surroundings = surroundings
        self.state_dir = AbsolutePath(str(surroundings.state_dir))
        # False for the home folder, which has turns and held paths but is too wide to watch.
        self.covers_a_tree = not is_same_path(self._root, without_symlinks(surroundings.home))
        # Rises whenever the settings change.
        self.revision = 0
        # `exclude` applies to their files as it does to those of the root.
        self.linked_worktrees: set[WorkspacePath] = set()
        self.configure(settings)
        self._use(Repository.discover(self._root))

    def configure(self, settings: Settings) -> None:
        self.revision += 1
        self.max_file_size: int = settings.max_file_size
        self._include = Patterns(usable_lines(settings.include), rules=self._names.rules)
        self._exclude = Patterns(usable_lines(settings.exclude), rules=self._names.rules)
        # A file no larger than this, with a plain name, is protected unless its context says otherwise.
        self.plain_file_bytes = -1 if self._exclude else min(self.max_file_size, IGNORED_FILE_BYTES)

    def follow_name_rules(self, settings: Settings) -> None:
        self.configure(settings)
        self._use(self.repository)

    def control_names(self, names: Collection[str]) -> Set[str]:
        """Those of `MARKERS` and `.gitignore` that would be found among `names`."""
        rules = self._names.rules
        if not rules.ignores_case:
            return _CONTROL_NAMES.intersection(names)
        keys = set(map(rules.key, names))
        return {name for name in _CONTROL_NAMES if rules.key(name) in keys}

    def find_repository_again(self) -> bool:
        """Returns whether it is another one now, as after `git init`."""
        found = Repository.discover(self._root)
        if (found and found.git_dir) == (self.repository and self.repository.git_dir):
            return False
        self._use(found)
        return True

    @staticmethod
    def has_plain_name(name: str) -> bool:
        return name[0] not in ".#" and name[name.rfind(".") :] not in _DERIVED_SUFFIXES_IF_IGNORED

    def of_file(self, path: WorkspacePath, size: int, context: Context) -> Reason | None:
        """Why a file or symlink is left out, or None if it is protected."""
        name = path.rpartition("/")[2]
        if self._is_git(path, name):
            return Reason.GIT
        if name.startswith(TEMPORARY_PREFIX):
            return Reason.TURNBACK
        if database_of(name) and is_stored_with_its_database(disk_path(self._root, path), self.max_file_size):
            return Reason.DERIVED
        included = self._include.covers(path, False)
        if not included and self._exclude.covers(path, False):
            return Reason.EXCLUDED
        reason = None if included else self._reason_unless_tracked(path, name, size, context)
        if reason and not self.tracked.has(path):
            return reason
        return Reason.TOO_LARGE if size > self.max_file_size else None

    def of_directory(self, path: WorkspacePath, names: Collection[str], context: Context) -> Context | Reason:
        """What a directory that holds `names` passes down, or why it is left out whole.

        Only the `MARKERS` among `names` matter. The limits on an ignored folder are the caller's to measure.
        """
        if not path:
            return PLAIN if self.covers_a_tree else Reason.FOLDER
        absolute = disk_path(self._root, path)
        name = path.rpartition("/")[2]
        names = self.control_names(names)
        if self._is_git(path, name):
            return Reason.GIT
        if self._names.rules.key(path) == PACKS_FOLDER or is_same_path(absolute, self.state_dir):
            return Reason.TURNBACK
        if self._surroundings.is_workspace(absolute) or (".git" in names and is_linked_worktree(absolute)):
            return Reason.OTHER_WORKSPACE

        if not context.ignored and self.ignore_rules.matches(path, True):
            over_limit = Reason.IGNORED_FOLDER_TOO_LARGE if context.ignored_over_limit else None
            context = context._replace(ignored=True, rest_is=context.rest_is or over_limit)
        if self._include.covers(path, True):
            return Context(context.ignored)
        if self._exclude.covers(path, True):
            return context if self._include.may_match_under(path) else Reason.EXCLUDED
        if is_derived_folder(name, names, ignored=context.ignored and not context.holds_server_data):
            return self._leave_out(path, context, Reason.DERIVED)
        return self._leave_out(path, context, context.rest_is) if context.rest_is else context

    def starts_limit(self, path: WorkspacePath, context: Context) -> bool:
        """Whether the limits on an ignored folder apply to `path`, and to no directory above it."""
        if not path or context.limited_by or context.rest_is or self._include.covers(path, True):
            return False
        return context.ignored or self.ignore_rules.matches(f"{path}/{_ANY_NAME}", False)

    def over_limit(self, path: WorkspacePath, context: Context) -> Context | Reason:
        if context.ignored:
            return self._leave_out(path, context, Reason.IGNORED_FOLDER_TOO_LARGE)
        return context._replace(ignored_over_limit=True)

    def of_held(self, path: WorkspacePath, size: int) -> Reason | None:
        """Why a file that a call names is not stored. Its path may be absolute."""
        absolute = disk_path(self._root, path)
        if ".git" in self._names.rules_for([path]).key(absolute).split("/"):
            return Reason.GIT
        if self.state_dir in ancestors(with_known_root(absolute, [self.state_dir])):
            return Reason.TURNBACK
        if self.is_excluded(path, is_dir=False):
            return Reason.EXCLUDED
        return Reason.TOO_LARGE if size > self.max_file_size else None

    def is_excluded(self, path: WorkspacePath, *, is_dir: bool) -> bool:
        if not self._exclude:
            return False
        within = [path[len(top) + 1 :] for top in self.linked_worktrees if path.startswith(f"{top}/")]
        return any(
            self._exclude.covers(relative, is_dir) and not self._include.covers(relative, is_dir)
            for relative in (path.lstrip("/"), *within)
        )

    def is_ignored(self, path: WorkspacePath, is_dir: bool = False) -> bool:
        if not path or os.path.isabs(path) or not self.ignore_rules.is_ignored(path, is_dir):
            return False
        return not (self.tracked.has_under(path) if is_dir else self.tracked.has(path))

    def _is_git(self, path: WorkspacePath, name: str) -> bool:
        return name.lower() == ".git" and self._names.rules_in(parent_of(path)).key(name) == ".git"

    def _leave_out(self, path: WorkspacePath, context: Context, reason: Reason) -> Context | Reason:
        """Leaves a directory out, but for what is tracked or included in it."""
        if self._include.may_match_under(path) or self.tracked.has_under(path):
            return context._replace(rest_is=reason)
        return reason

    def _reason_unless_tracked(
        self, path: WorkspacePath, name: str, size: int, context: Context
    ) -> Reason | None:
        if context.rest_is:
            return context.rest_is
        if context.holds_server_data and not is_runtime_file(name):
            return None
        if is_editors_file(name):
            return Reason.DERIVED
        if name[name.rfind(".") :] in _DERIVED_SUFFIXES_IF_IGNORED:
            reason = Reason.DERIVED
        elif size > IGNORED_FILE_BYTES and not is_database(disk_path(self._root, path), size):
            reason = Reason.IGNORED_FILE_TOO_LARGE
        elif context.ignored_over_limit:
            reason = Reason.IGNORED_FOLDER_TOO_LARGE
        else:
            return None
        return reason if context.ignored or self.ignore_rules.matches(path, False) else None

    def _use(self, repository: Repository | None) -> None:
        self.repository = repository
        self.tracked = TrackedPaths(repository, self._names.rules)
        home, config_home = self._surroundings.home, self._surroundings.config_home
        self.ignore_rules = IgnoreRules(self._root, repository, home, config_home, self._names.rules)


def is_editors_file(name: str) -> bool:
    return bool(_SWAP_FILE.fullmatch(name))


def is_derived_folder(name: str, names: Collection[str], *, ignored: bool) -> bool:
    if name in _ALWAYS_DERIVED_FOLDERS or "pyvenv.cfg" in names or "CACHEDIR.TAG" in names:
        return True
    return ignored and (name in _DERIVED_FOLDERS_IF_IGNORED or bool(_DERIVED_FOLDER_PATTERN.fullmatch(name)))
