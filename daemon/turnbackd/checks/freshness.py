"""A digest of the files that a check depends on. A result holds for as long as that is the same.

The digest is a sum over the files, so after one walk of the tree its cost follows the changes.
"""

import hashlib
import itertools
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from turnback.protocol.content import ENVELOPE_FILE, PACK_FILES, is_pack_file
from turnbackd.checks.globs import Globs, can_be_input
from turnbackd.checks.manifest import MAX_CHECKS, Check
from turnbackd.history.net import NetChange
from turnbackd.paths import (
    AbsolutePath,
    WorkspacePath,
    ancestors,
    child_path,
    disk_path,
    split_path,
    workspace_path,
)
from turnbackd.storage.entries import Directory, Entry, File, Reason, Symlink, Unprotected
from turnbackd.storage.records import Logged, Record
from turnbackd.watching.capture import Capture
from turnbackd.watching.records import Change

# Files whose content is not stored. Their size and times stand in for a hash.
_COMPARED_BY_STAT = (Reason.TOO_LARGE, Reason.EXCLUDED, Reason.UNREADABLE)
_FILES_PER_EXCLUDED_FOLDER = 5000


def changed_inputs(nets: Sequence[NetChange]) -> list[str]:
    """The paths among these that a check could depend on."""

    def is_source(entry: Entry | None) -> bool:
        if isinstance(entry, Unprotected):
            return entry.reason in (*_COMPARED_BY_STAT, Reason.FORGOTTEN)
        return isinstance(entry, File | Symlink)

    in_project = (net for net in nets if not (net.ignored or os.path.isabs(net.path)))
    paths = dict.fromkeys(net.path for net in in_project if is_source(net.before) or is_source(net.after))
    return [path for path in paths if not is_pack_file(path, paths)]


class InputFiles(NamedTuple):
    # Each file's part in a digest.
    terms: dict[str, int]
    # Of the committed files that were asked about, those that count for no check, such as git-ignored ones.
    uncounted: set[str]


class InputDigests:
    """Used only on the worker, after its ledger is flushed."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        # None until first asked, so that a project with no checks pays nothing.
        self._terms: dict[str, int] | None = None
        self._sums: dict[tuple[str, ...], tuple[Globs, int]] = {}
        self._changed: set[WorkspacePath] = set()

    def on_records(self, records: Sequence[Logged[Record]]) -> None:
        if self._terms is None:
            return
        for _, _, record in records:
            if isinstance(record, Change):
                self._changed.add(record.path)
                sets_coverage = os.path.basename(record.path) in (".gitignore", ".git", ENVELOPE_FILE)
                if sets_coverage or {type(record.before), type(record.after)} == {Directory, Unprotected}:
                    self._terms = None

    def digests(self, checks: Sequence[Check]) -> list[str]:
        if not checks:
            return []
        terms, unstored = self._current_terms(), dict(self._unstored_terms())
        digests = []
        for check in checks:
            if check.files not in self._sums:
                self._sums[check.files] = check.globs, _sum(terms, check.globs)
            total = self._sums[check.files][1] + _sum(unstored, check.globs)
            digests.append(_digest(total))
        return digests

    def files(self, committed: Collection[str]) -> InputFiles:
        terms, capture = self._current_terms() | dict(self._unstored_terms()), self._capture

        def is_uncounted(path: WorkspacePath) -> bool:
            is_in_part = any(capture.tree.unprotected.get(each) for each in (path, *ancestors(path)))
            return is_in_part or capture.coverage.is_ignored(path)

        return InputFiles(
            terms, {path for path in committed if path not in terms and is_uncounted(WorkspacePath(path))}
        )

    def matches_any(self, check: Check) -> bool:
        return any(map(check.globs.match, self._current_terms()))

    def _current_terms(self) -> dict[str, int]:
        if self._terms is None or len(self._sums) > 2 * MAX_CHECKS:
            paths = (path for path, _ in self._capture.tree.walk())
            self._terms = {path: term for path in paths if (term := self._term_of(path))}
            self._sums, self._changed = {}, set()
        while self._changed:
            path = self._changed.pop()
            old, new = self._terms.pop(path, 0), self._term_of(path)
            if new:
                self._terms[path] = new
            for key, (globs, total) in self._sums.items():
                if globs.match(path):
                    self._sums[key] = globs, total + new - old
        return self._terms

    def _term_of(self, path: WorkspacePath) -> int:
        known = self._capture.tree.get(path) if can_be_input(path) else None
        entry = known.entry if known else None
        if not isinstance(entry, File | Symlink) or self._capture.coverage.is_ignored(path):
            return 0
        folder, name = split_path(path)
        if name in PACK_FILES and self._capture.tree.entry(child_path(folder, ENVELOPE_FILE)):
            return 0
        if isinstance(entry, Symlink):
            return content_term(path, entry.sha256 or entry.target, None)
        return content_term(path, entry.sha256, bool(entry.mode & 0o100))

    def _unstored_terms(self) -> Iterator[tuple[str, int]]:
        root, coverage = self._capture.root, self._capture.coverage
        for top, entry in self._capture.tree.unprotected.items():
            absolute = disk_path(root, top)
            if entry.reason not in _COMPARED_BY_STAT or coverage.is_ignored(top, os.path.isdir(absolute)):
                continue
            for file in itertools.islice(_files_at(absolute), _FILES_PER_EXCLUDED_FOLDER):
                if not coverage.is_ignored(path := workspace_path(root, AbsolutePath(file))):
                    with suppress(OSError):
                        yield path, stat_term(path, os.lstat(file))


def content_term(path: str, content: str, is_executable: bool | None) -> int:
    """A file's part in a digest. `content` is its SHA-256, or a link's target with no `is_executable`."""
    return _term(path, content) if is_executable is None else _term(path, content, 0o100 * is_executable)


def link_terms(path: str, target: bytes) -> tuple[int, int]:
    """A link's part in a digest: by its target, or by the hash of that if it holds a secret."""
    return _term(path, os.fsdecode(target)), _term(path, hashlib.sha256(target).hexdigest())


def stat_term(path: str, status: os.stat_result) -> int:
    return _term(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def digest_of(terms: dict[str, int], check: Check) -> str:
    return _digest(_sum(terms, check.globs))


def _digest(total: int) -> str:
    return hashlib.sha256(str(total).encode()).hexdigest()


def _files_at(top: str) -> Iterator[str]:
    if os.path.islink(top) or not os.path.isdir(top):
        yield top
        return
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {".git", "__pycache__", "node_modules"})
        yield from (os.path.join(folder, name) for name in sorted(names))


def _term(*parts: object) -> int:
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest())


def _sum(terms: dict[str, int], globs: Globs) -> int:
    return sum(term for path, term in terms.items() if globs.match(path))
