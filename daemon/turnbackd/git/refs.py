"""Reads the refs of one git directory: from its files, or through git if they are in a reftable."""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from turnback.protocol.errors import TurnbackError
from turnbackd.git.files import read_if_there, read_or_empty
from turnbackd.git.layout import Layout
from turnbackd.git.scratch import scratch_beside

STASH = "refs/stash"
# The value of a ref is an object's id, or this and another ref's name.
SYMBOLIC = "ref: "
TABLES = "reftable/tables.list"
_VALUE = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?|ref: \S+")
_PACKED = re.compile(r"^([0-9a-f]{40,64}) (.+)$", re.MULTILINE)
_LOGGED = re.compile(rb"^[0-9a-f]{40,64} ([0-9a-f]{40,64}) ([^\t\n]*)\t?(.*)", re.MULTILINE)
_LOGGED_BY_GIT = re.compile(rb"^(\w+) (.*) \S*@\{(\d+ [-+]\d+)\}\t(.*)", re.MULTILINE)


class LogEntry(NamedTuple):
    commit: str
    # As git writes it: `Name <address> seconds zone`.
    signature: bytes
    message: bytes


def has_reftable(git_dir: Path) -> bool:
    return os.path.isfile(git_dir / TABLES)


def loose_ref(content: bytes) -> str | None:
    value = os.fsdecode(content.partition(b"\n")[0]).strip()
    return value if _VALUE.fullmatch(value) else None


def packed_refs(git_dir: Path) -> dict[str, str]:
    return {
        name: value for value, name in _PACKED.findall(os.fsdecode(read_if_there(git_dir / "packed-refs")))
    }


def reftable_refs(git_dir: Path, common_dir: Path) -> dict[str, str]:
    """All refs, with HEAD and its like. Raises if git cannot read them, as before version 2.45."""
    return _reftable_refs(git_dir, common_dir, read_or_empty(git_dir / TABLES))


def current_branch(layout: Layout) -> str | None:
    head = visible_refs(layout).get("HEAD") or loose_ref(read_or_empty(layout.git_dir / "HEAD")) or ""
    branch = head.removeprefix(SYMBOLIC).removeprefix("refs/heads/")
    # HEAD's file names `.invalid` in a reftable repository. We get here if git could not read the table.
    return branch if head.startswith(SYMBOLIC) and branch != ".invalid" else None


def visible_refs(layout: Layout) -> dict[str, str]:
    """The refs of a reftable, as one worktree sees them. Empty if there is none, or it cannot be read."""
    if has_reftable(layout.git_dir):
        with suppress(TurnbackError):
            shared = reftable_refs(layout.common_dir, layout.common_dir)
            own = reftable_refs(layout.git_dir, layout.common_dir)
            return {name: value for name, value in shared.items() if name.startswith("refs/")} | own
    return {}


def reflog(git_dir: Path, common_dir: Path, name: str) -> list[LogEntry]:
    """Oldest first."""
    if not has_reftable(git_dir):
        found = _LOGGED.findall(read_or_empty(git_dir / "logs" / name))
        return [LogEntry(commit.decode(), signature, message) for commit, signature, message in found]
    with scratch_beside(common_dir) as scratch:
        (scratch.directory / "reftable").symlink_to(common_dir / "reftable")
        where = {}
        if git_dir != common_dir:
            # HEAD's log is the worktree's own, and the branch that it names is shared.
            (own := scratch.directory / "worktrees/own").mkdir(parents=True)
            (own / "reftable").symlink_to(git_dir / "reftable")
            (own / "commondir").write_text("../..\n")
            (own / "HEAD").write_bytes((scratch.directory / "HEAD").read_bytes())
            where = {"GIT_DIR": str(own)}
        shown = ("--date=raw", "--format=%H %gn <%ge> %gd%x09%gs")
        log = scratch.git("log", "--walk-reflogs", "--ignore-missing", *shown, name, "--", environment=where)
    return [
        LogEntry(commit.decode(), who + b" " + when, message)
        for commit, who, when, message in reversed(_LOGGED_BY_GIT.findall(log))
    ]


@lru_cache(maxsize=32)
def _reftable_refs(git_dir: Path, common_dir: Path, tables: bytes) -> dict[str, str]:
    """`tables` is only the cache's key: a table never changes, so their list stands for their content."""
    with scratch_beside(common_dir) as scratch:
        (scratch.directory / "reftable").symlink_to(git_dir / "reftable")
        listed = scratch.lines(
            "for-each-ref", "--include-root-refs", "--format=%(refname) %(objectname) %(symref)"
        )
        refs = {
            name: SYMBOLIC + target if target else value
            for name, value, target in (line.split(" ") for line in listed)
        }
        if "HEAD" not in refs:  # Its branch has no commit yet, or is in the shared table.
            with suppress(TurnbackError):
                refs["HEAD"] = SYMBOLIC + scratch.lines("symbolic-ref", "HEAD")[0]
    return refs
