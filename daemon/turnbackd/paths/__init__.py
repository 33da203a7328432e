"""The two kinds of path, which mypy keeps apart, and the ways from one path to another."""

import os
from collections.abc import Iterable, Iterator
from typing import NewType, TypeVar, cast

# A path as the system is given it.
AbsolutePath = NewType("AbsolutePath", str)
# A path as a workspace's record names it: relative to the root. Only one outside the workspace is absolute.
WorkspacePath = NewType("WorkspacePath", str)
AnyPath = TypeVar("AnyPath", bound=str)

ROOT = WorkspacePath("")


def disk_path(root: AbsolutePath, path: WorkspacePath) -> AbsolutePath:
    if not path:
        return root
    return AbsolutePath(path if path[0] == "/" else child_path(root, path))


def workspace_path(root: AbsolutePath, absolute: AbsolutePath) -> WorkspacePath:
    """The inverse of `disk_path`."""
    return WorkspacePath(absolute[len(root) + 1 :] if is_within(absolute, root) else absolute)


def without_symlinks(path: str | os.PathLike[str]) -> AbsolutePath:
    return AbsolutePath(os.path.realpath(path))


def child_path(directory: AnyPath, name: str) -> AnyPath:
    return cast(AnyPath, f"{directory}/{name}" if directory not in ("", "/") else directory + name)


def parent_of(path: AnyPath) -> AnyPath:
    directory, slash, _ = path.rpartition("/")
    return cast(AnyPath, directory or slash)


def split_path(path: AnyPath) -> tuple[AnyPath, str]:
    """Its parent and its name."""
    directory, slash, name = path.rpartition("/")
    return cast(AnyPath, directory or slash), name


def ancestors(path: AnyPath) -> Iterator[AnyPath]:
    """From the parent up to the root ("" for a relative path, "/" for an absolute one)."""
    while path not in ("", "/"):
        path = parent_of(path)
        yield path


def by_parent(paths: Iterable[AnyPath]) -> dict[AnyPath, list[AnyPath]]:
    grouped: dict[AnyPath, list[AnyPath]] = {}
    for path in paths:
        grouped.setdefault(parent_of(path), []).append(path)
    return grouped


def is_within(path: str, directory: str) -> bool:
    """True for the directory itself too. No absolute path is within a workspace's root, ""."""
    if directory == "":
        return not path.startswith("/")
    return path == directory or path.startswith(directory.rstrip("/") + "/")
