"""Messages that give text ready for showing: `diff.hunks`, `log.file` and `cat.text`."""

from typing import Annotated, Literal

from msgspec import Meta

from turnback.protocol.base import AnyPath, PagedParams, PagedResult, Result, TurnId
from turnback.protocol.history import ChangeInfo, PointName, TurnInfo

# `sensitive`: a file of credentials. `secret`: its lines seem to hold one. `large`: over 4 MiB.
Withheld = Literal["sensitive", "secret", "binary", "large", "damaged"]


class DiffHunk(Result, kw_only=True):
    # The number of its first line on each side.
    old_start: int
    new_start: int
    # Each begins with " ", "-" or "+", or is git's "\ No newline at end of file". Cut at 1,000 characters.
    lines: list[str]


class FileDiff(ChangeInfo, kw_only=True):
    hunks: list[DiffHunk] = []
    withheld: Withheld | None = None
    # How many lines are left out for `max_lines`.
    more_lines: int = 0


class ExcerptParams(PagedParams, kw_only=True):
    """A page also ends once it holds 2,000 lines."""

    limit: Annotated[int, Meta(ge=1, le=200)] = 50
    # For each file.
    max_lines: Annotated[int, Meta(ge=1, le=5000)] = 200
    # Also give what would be withheld as `sensitive` or `secret`.
    reveal: bool = False


class DiffHunksParams(ExcerptParams, kw_only=True):
    turn: TurnId
    # Only this file.
    path: AnyPath | None = None
    # Only paths that hold this text, in any case.
    search: str = ""


class DiffHunksResult(PagedResult, kw_only=True):
    files: list[FileDiff]
    # How many files come before this page, and how many there are in all.
    start: int
    total: int


class LogFileParams(ExcerptParams, kw_only=True):
    path: AnyPath


class Version(Result, kw_only=True):
    turn: TurnInfo
    # Null if the turn changed only what is inside this folder, or left the file as it found it.
    change: FileDiff | None


class LogFileResult(PagedResult, kw_only=True):
    # The newest first.
    versions: list[Version]


class CatTextParams(PagedParams, kw_only=True):
    path: AnyPath
    # Default: as it is now.
    before: PointName | None = None
    reveal: bool = False


class CatTextResult(PagedResult, kw_only=True):
    # Up to 2,000 lines, all unchanged. It has none if the file is withheld.
    hunk: DiffHunk
    withheld: Withheld | None = None
