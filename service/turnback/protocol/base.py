"""What all messages are made of."""

import base64
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

# The longest path that a system call takes. Longer ones can exist, if their folders were made step by step.
LONGEST_PATH = 4096
AbsolutePath = Annotated[str, Meta(max_length=LONGEST_PATH, pattern=r"^/[^\x00]*$")]
# Relative to the workspace's root, or absolute.
AnyPath = Annotated[str, Meta(max_length=4 * LONGEST_PATH, pattern=r"^[^\x00]+$")]
LONGEST_NAME = 256
Name = Annotated[str, Meta(min_length=1, max_length=LONGEST_NAME, pattern=r"^[^\udc80-\udcff]*$")]
# "T12". Requests may also say "t12" or "12".
TurnId = str


class Params(Struct, kw_only=True, forbid_unknown_fields=True):
    """Unknown fields are refused, so that a misspelt `dry_run` cannot write."""


class WorkspaceParams(Params, kw_only=True):
    workspace: AbsolutePath


class PagedParams(WorkspaceParams, kw_only=True):
    cursor: str | None = None


class Result(Struct, kw_only=True):
    pass


class PagedResult(Result, kw_only=True):
    """While `next_cursor` is set, the same call with that `cursor` gives more."""

    next_cursor: str | None = None


class Problem(Result, kw_only=True):
    """Something that the user should know, with its remedy."""

    kind: str
    message: str
    hint: str = ""


class WithPath(Result, kw_only=True):
    """`path` is always readable. `path_b64` is there when the name is not UTF-8, and holds its bytes."""

    path: str
    path_b64: str | UnsetType = UNSET

    @property
    def exact_path(self) -> str:
        return exact_text(self.path, self.path_b64 or None)


def readable(name: str) -> str:
    """A name from the file system, with each byte that is not UTF-8 shown as U+FFFD."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="replace")


def exact_fields(field: str, name: str) -> dict[str, Any]:
    """`name` as JSON can hold it: readable under `field`, and its bytes beside it if that lost any."""
    shown = readable(name)
    if shown == name:
        return {field: name}
    return {field: shown, f"{field}_b64": base64.b64encode(name.encode(errors="surrogateescape")).decode()}


def exact_text(shown: str, encoded: str | None) -> str:
    """The inverse of `exact_fields`."""
    return shown if encoded is None else base64.b64decode(encoded).decode(errors="surrogateescape")
