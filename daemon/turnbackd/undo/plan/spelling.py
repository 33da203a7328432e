"""Plans on a volume where several spellings mean one file, such as `Button.tsx` and `button.tsx`. Pure.

The journal names each path as it was spelt, so a rename in case is a removal and a creation there. The
planner must see one file, or it would restore the one name and then delete the other. So all changes are
moved to the path as it is spelt now, and the name is reversed separately, as permission bits are.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from posixpath import basename
from typing import NamedTuple

from msgspec.structs import replace

from turnbackd.history.queries import PastChange
from turnbackd.paths import ROOT, WorkspacePath, ancestors, child_path, parent_of
from turnbackd.undo.plan.model import Plan, Present, Step, all_below


class Unified(NamedTuple):
    # The changes, with one spelling for each file. Those of one file are oldest first.
    changes: Sequence[PastChange]
    # The earlier name of each path whose spelling the changes altered.
    earlier_names: dict[WorkspacePath, str]


def unify_spellings(changes: Sequence[PastChange], present: Present, *, merges: bool) -> Unified:
    parents = {parent_of(past.change.path) for past in changes}
    directories = parents | {above for parent in parents for above in ancestors(parent)}
    if all(present.name_rules(directory).is_exact for directory in directories):
        return Unified(changes, {})
    paths = _OnePathEach(present)
    by_path: dict[WorkspacePath, list[PastChange]] = {}
    for past in changes:
        by_path.setdefault(paths.of(past.change.path), []).append(past)
    unified, earlier_names = [], {}
    for path, own in by_path.items():
        _put_removals_first(own)
        unified += [past._replace(change=replace(past.change, path=path)) for past in own]
        if (name := _earlier_name(own, merges=merges)) and name != basename(path):
            earlier_names[path] = name
    return Unified(unified, earlier_names)


class Move(NamedTuple):
    """A path that a plan touches, and how it is spelt afterwards."""

    step: Step[WorkspacePath]
    final_path: WorkspacePath


def moves_of(plan: Plan, present: Present) -> list[Move]:
    """The plan's steps, and one for each path inside a folder that is renamed. Parents come first."""
    steps = {step.path: step for step in plan.steps}
    renamed = new_names(steps.values())
    for path in (path for directory in renamed for path in all_below(directory, present)):
        steps.setdefault(path, Step(path, present.entry(path), present.entry(path)))
    return [Move(steps[path], final_path(path, renamed)) for path in sorted(steps)]


def new_names(steps: Iterable[Step[WorkspacePath]]) -> dict[WorkspacePath, str]:
    return {step.path: step.new_name for step in steps if step.new_name}


def final_path(path: WorkspacePath, renamed: dict[WorkspacePath, str]) -> WorkspacePath:
    """`path` once it and its parents have the names in `renamed`."""
    if not renamed or path in ("", "/"):
        return path
    return child_path(final_path(parent_of(path), renamed), renamed.get(path, basename(path)))


class _OnePathEach:
    """Picks one spelling for each file: the one on disk, or for a missing file the first one asked for."""

    def __init__(self, present: Present) -> None:
        self._present = present
        self._paths = {top: top for top in (ROOT, WorkspacePath("/"))}
        self._missing: dict[tuple[WorkspacePath, str], WorkspacePath] = {}

    def of(self, path: WorkspacePath) -> WorkspacePath:
        if path not in self._paths:
            directory, name = self.of(parent_of(path)), basename(path)
            found = self._present.spelling(child_path(directory, name))
            if not self._present.exists(found):
                key = self._present.name_rules(directory).key(name)
                found = self._missing.setdefault((directory, key), found)
            self._paths[path] = found
        return self._paths[path]


def _put_removals_first(changes: list[PastChange]) -> None:
    """Orders each rename as removal and then creation, since two spellings never exist at once."""
    # The spelling that the file has so far: empty while it is absent, None until that is known.
    held_as: str | None = None
    for at in range(len(changes)):
        change, following = changes[at].change, [past.change for past in changes[at + 1 : at + 2]]
        if (
            change.before is None
            and any(other.after is None and other.path != change.path for other in following)
            and held_as in (None, following[0].path)
        ):
            changes[at : at + 2] = changes[at + 1], changes[at]
        held_as = changes[at].change.path if changes[at].change.after else ""


def _earlier_name(changes: list[PastChange], *, merges: bool) -> str | None:
    """The name to give back. An undo that merges reverses only renames made by its own turns."""
    if not merges:
        return basename(changes[0].change.path)
    for first, second in pairwise(past.change for past in changes):
        if first.after is None and basename(first.path) != basename(second.path):
            return basename(first.path)
    return None
