"""How each volume compares names, and how a path is spelt on it. Found by looking, never by writing."""

import os
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import cached_property

from turnbackd.paths import (
    ROOT,
    AbsolutePath,
    WorkspacePath,
    ancestors,
    by_parent,
    child_path,
    disk_path,
    parent_of,
    split_path,
    workspace_path,
)
from turnbackd.paths.long_paths import lexists, listdir, lstat
from turnbackd.paths.names import EXACT, LOOSEST, NameRules
from turnbackd.watching.tree import Tree
from turnbackd.watching.volumes import file_system_type

# These ignore case, and on Linux they keep NFC and NFD apart. `fuseblk` is exFAT or NTFS.
_WINDOWS_TYPES = ("exfat", "vfat", "msdos", "ntfs", "fuseblk", "cifs", "smb", "drvfs")


class Names:
    """The name rules in and around one workspace. For any thread."""

    def __init__(self, root: AbsolutePath) -> None:
        self.root = root
        self._by_device: dict[int, NameRules] = {}
        # The rules of the root's volume.
        self.rules = self.rules_in(ROOT)

    @property
    def is_cached_by_spelling(self) -> bool:
        """See `fuse_cache.py`."""
        return not self.rules.is_exact and self._is_fuse

    @cached_property
    def _is_fuse(self) -> bool:
        return file_system_type(self.root).startswith("fuse")

    def refresh(self, *, remounted: bool) -> bool:
        """Returns whether `rules` changed. They are only a guess while the volume has no name to test."""
        if remounted:
            self._by_device = {}
        earlier, self.rules = self.rules, self.rules_in(ROOT)
        return earlier != self.rules

    def rules_in(self, directory: WorkspacePath) -> NameRules:
        """For a directory that does not exist, those of the nearest one above it that does."""
        absolute = disk_path(self.root, directory)
        for existing in (absolute, *ancestors(absolute)):
            with suppress(OSError):
                device = lstat(existing).st_dev
                if rules := self._by_device.get(device) or _try_names(existing, device):
                    self._by_device[device] = rules
                return rules or _guess(existing)
        return EXACT

    def rules_for(self, paths: Iterable[WorkspacePath]) -> NameRules:
        """The loosest among the volumes of `paths`."""
        found = [self.rules, *map(self.rules_in, set(map(parent_of, paths)))]
        return NameRules(any(each.ignores_case for each in found), any(each.ignores_form for each in found))

    def relative(self, absolute: AbsolutePath) -> WorkspacePath:
        """Like `workspace_path`, however the root is spelt in `absolute`."""
        return workspace_path(self.root, with_known_root(absolute, [self.root]))


class Spellings:
    """How paths are spelt on disk now. It remembers what it has listed, so use it for one operation."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._rules: dict[WorkspacePath, NameRules] = {}
        self._listings: dict[WorkspacePath, dict[str, list[str]]] = {}
        self._spelt = {top: top for top in (ROOT, WorkspacePath("/"))}

    def rules_in(self, directory: WorkspacePath) -> NameRules:
        if directory not in self._rules:
            self._rules[directory] = self._names.rules_in(directory)
        return self._rules[directory]

    def of(self, path: WorkspacePath) -> WorkspacePath:
        """The parts of `path` that do not exist stay as they are."""
        if path not in self._spelt:
            directory, name = self.of(parent_of(path)), path.rpartition("/")[2]
            self._spelt[path] = child_path(directory, self._listed_name(directory, name))
        return self._spelt[path]

    def _listed_name(self, directory: WorkspacePath, name: str) -> str:
        if self.rules_in(directory).is_exact:
            return name
        absolute = disk_path(self._names.root, directory)
        if directory not in self._listings:
            self._listings[directory] = {}
            with suppress(OSError):
                for listed in listdir(absolute):
                    self._listings[directory].setdefault(LOOSEST.key(listed), []).append(listed)
        alike = self._listings[directory].get(LOOSEST.key(name), [])
        if not alike or name in alike:
            return name
        rules = self.rules_in(directory)
        same = next((listed for listed in alike if rules.key(listed) == rules.key(name)), alike[0])
        if name.isascii() and same.isascii():
            return same if rules.ignores_case else name
        # Volumes differ in the details of Unicode, so ask the volume itself.
        return same if lexists(child_path(absolute, name)) else name


def other_spellings(
    dirty: set[WorkspacePath], tree: Tree, names: Names
) -> tuple[set[WorkspacePath], set[WorkspacePath]]:
    """Two sets: other spellings of `dirty` in the tree or on disk, and all spellings that are not on disk.

    Where names ignore case, a stat of `a` still finds a file that was renamed to `A`, and an event names a
    file as its writer spelt it. Only the directory's listing tells which spelling exists.
    """
    others, unlisted = set(), set()
    for parent, siblings in by_parent(dirty - {ROOT}).items():
        named = {split_path(path)[1] for path in siblings}
        keys = LOOSEST.keys(named)
        # Two dirty names alike may be a rename in a folder with rules of its own, as ext4 allows.
        if len(keys) == len(named) and names.rules_in(parent).is_exact:
            continue
        with suppress(OSError):
            listed = set(listdir(disk_path(names.root, parent)))
            known = listed | tree.children.get(parent, {}).keys()
            alike = {name for name in known if LOOSEST.key(name) in keys}
            others |= {child_path(parent, name) for name in alike - named}
            unlisted |= {child_path(parent, name) for name in (alike | named) - listed}
    return others, unlisted


def real_path(path: str) -> AbsolutePath:
    """With no symlink in it, and spelt as on disk."""
    return AbsolutePath(Spellings(Names(AbsolutePath("/"))).of(WorkspacePath(os.path.realpath(path))))


def is_same_path(one: AbsolutePath, other: AbsolutePath) -> bool:
    """For paths with no symlink in them. They need not exist."""
    if one == other or LOOSEST.key(one) != LOOSEST.key(other):
        return one == other
    directory, names = parent_of(one), (os.path.basename(one), os.path.basename(other))
    is_same_name = names[0] == names[1] or len(set(map(Names(directory).rules.key, names))) == 1
    return is_same_name and is_same_path(directory, parent_of(other))


def with_known_root(absolute: AbsolutePath, roots: Collection[AbsolutePath]) -> AbsolutePath:
    """`absolute`, with the innermost of `roots` that holds it spelt as it is in `roots`.

    It looks at the disk only if the two are spelt differently.
    """
    alike: dict[str, list[AbsolutePath]] = {}
    for root in roots:
        alike.setdefault(LOOSEST.key(root), []).append(root)
    key = LOOSEST.key(absolute)
    if not any(key.startswith(root) for root in alike):
        return absolute
    for directory in (absolute, *ancestors(absolute)):
        if directory in roots:
            break
        for root in alike.get(LOOSEST.key(directory), ()):
            if is_same_path(root, directory):
                return AbsolutePath(root + absolute[len(directory) :])
    return absolute


def _try_names(directory: AbsolutePath, device: int) -> NameRules | None:
    """Finds the rules by looking up a listed name in another spelling. None if no name has letters."""
    # FUSE caches a looked-up spelling, and for a second after its file is deleted that name cannot be
    # created. So test a long name there if possible, which nobody is likely to want in the other case.
    for shortest in (4, 1) if file_system_type(directory).startswith("fuse") else (1,):
        for folder in (directory, *ancestors(directory)):
            with suppress(OSError):
                if lstat(folder).st_dev != device:
                    break
                names = {name for name in listdir(folder) if len(name) >= shortest}
                if (ignores_case := _answers_to(folder, names, _other_case)) is not None:
                    ignores_form = _answers_to(folder, names, _other_form)
                    if ignores_form is None:
                        ignores_form = _usually_ignores_form(folder, ignores_case=ignores_case)
                    return NameRules(ignores_case, ignores_form)
    return None


def _answers_to(folder: AbsolutePath, names: set[str], respell: Callable[[str], str]) -> bool | None:
    for name in names:
        if (other := respell(name)) != name:
            answers = other not in names and lexists(child_path(folder, other))
            # A name that has gone since the listing proves nothing.
            if answers or lexists(child_path(folder, name)):
                return answers
    return None


def _other_case(name: str) -> str:
    """Changes only the last ASCII letter, since all volumes agree on those."""
    return re.sub(r"[A-Za-z](?=[^A-Za-z]*\Z)", lambda letter: letter[0].swapcase(), name)


def _other_form(name: str) -> str:
    decomposed = unicodedata.normalize("NFD", name)
    return unicodedata.normalize("NFC", name) if name == decomposed else decomposed


def _usually_ignores_form(folder: AbsolutePath, *, ignores_case: bool) -> bool:
    """All of macOS's volumes do, and so do Linux's own where they ignore case."""
    on_macos = sys.platform == "darwin"
    return on_macos or (ignores_case and not file_system_type(folder).startswith(_WINDOWS_TYPES))


def _guess(folder: AbsolutePath) -> NameRules:
    on_macos = sys.platform == "darwin"
    return NameRules(on_macos or file_system_type(folder).startswith(_WINDOWS_TYPES), on_macos)
