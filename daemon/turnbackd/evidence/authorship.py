"""Who wrote the lines of a diff, from the histories of all worktrees.

A file's versions are replayed in the order in which they were seen. Switching, merging, rebasing and undoing
write files too, but author nothing: a version or a line that returns keeps its first author.
"""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from turnbackd.evidence.lineage import Author, Credit
from turnbackd.git.commits import blob_id
from turnbackd.history.attribution import NAMING_KINDS
from turnbackd.history.queries import History, PastChange
from turnbackd.history.timeline import Timeline
from turnbackd.history.turn_queries import Call, Turn
from turnbackd.paths import WorkspacePath
from turnbackd.storage.entries import Entry, File
from turnbackd.text.diff import hunks
from turnbackd.text.lines import is_text, split_lines

_LARGEST_FILE = 8 * 2**20
# Shorter runs of lines, such as a brace, are often written twice by chance.
_SHORTEST_KNOWN_RUN = 12
_RUNS_GIT = re.compile(r"\b(?:git|gh|jj)\b")


class Checkout(NamedTuple):
    root: str
    timeline: Timeline
    # Paths and blob ids that git wrote there, and nobody typed. A deletion has an empty id.
    brought_in: Collection[tuple[str, str]] = ()


class _Edit(NamedTuple):
    at: str
    past: PastChange
    checkout: Checkout
    author: Author | None
    # It may be putting back what was there before, as git and undo do.
    may_restore: bool


class _Version(NamedTuple):
    lines: list[bytes]
    authors: list[Author | None]
    # Who made the version as a whole.
    author: Author | None = None


class Authorship:
    def __init__(
        self, checkouts: Sequence[Checkout], paths: Collection[str], renames: dict[str, str]
    ) -> None:
        """`renames` gives the old path of each new one."""
        self._renames = dict(renames)
        self._versions: dict[str, dict[bytes | None, _Version]] = defaultdict(dict)
        self._latest: dict[str, _Version] = {}
        self._writers: dict[str, dict[bytes, Author]] = defaultdict(dict)
        self._removers: dict[str, dict[bytes, Author]] = defaultdict(dict)
        self._last_authors: dict[str, Author] = {}
        edits = [
            edit for checkout in checkouts for edit in self._edits(checkout, {*paths, *renames.values()})
        ]
        for edit in sorted(edits, key=lambda edit: edit.at):
            self._replay(edit)

    def credit(self, path: str, before: bytes | None, after: bytes | None) -> Credit:
        old = _lines(before)
        new = self._versions[path].get(_key(after)) or self._unseen(path, after)
        removers = self._removers[self._renames.get(path, path)] | self._removers[path]
        changed = hunks(old, new.lines)
        added = {at + 1: new.authors[at] for hunk in changed for at in range(hunk.new_start, hunk.new_end)}
        removed = [removers.get(line) for hunk in changed for line in old[hunk.old_start : hunk.old_end]]
        # A link, a mode, a name or a file that is too large to read has no line to go by.
        return Credit(path, added, removed, None if changed else new.author or self._last_authors.get(path))

    def _edits(self, checkout: Checkout, paths: set[str]) -> Iterator[_Edit]:
        history, at = checkout.timeline.history, ""
        turns: dict[int, tuple[Turn, dict[int, Call]]] = {}
        for past in self._changes(history, paths):
            if not past.owners:
                yield _Edit(at, past, checkout, None, True)
                continue
            owner = past.owners[-1]
            if owner.turn not in turns:
                turns[owner.turn] = (
                    history.turn(owner.turn),
                    {each.seq: each for each in history.calls(owner.turn)},
                )
            turn, calls = turns[owner.turn]
            call = next((calls[seq] for seq in past.change.open if seq in calls), None)
            at = max(at, call.began_at if call else turn.began_at)
            command = (call.began.command if call else turn.began.command) or ""
            is_direct = turn.kind in ("agent", "run") and (
                owner.call_kind in NAMING_KINDS or not _RUNS_GIT.search(command)
            )
            yield _Edit(at, past, checkout, _author(checkout.root, turn), not is_direct)

    def _changes(self, history: History, paths: set[str]) -> list[PastChange]:
        """The changes to these paths, and to files that were moved to them, which git may never have seen."""
        found: dict[int, PastChange] = {}
        deleted: dict[int, dict[Entry | None, WorkspacePath]] = {}
        waiting, paths = sorted(map(WorkspacePath, paths)), set(paths)
        while waiting:
            changes = [past for past in history.changes_since(0, waiting) if past.change.path in paths]
            found |= {past.seq: past for past in changes}
            waiting = []
            for past in changes:
                if past.change.before is None and isinstance(past.change.after, File) and past.owners:
                    if (turn := past.owners[-1].turn) not in deleted:
                        others = (each.change for each in history.changes_of([turn]))
                        deleted[turn] = {each.before: each.path for each in others if each.after is None}
                    source = deleted[turn].get(past.change.after)
                    if source and source != past.change.path and past.change.after.size:
                        self._renames.setdefault(past.change.path, source)
                        waiting += [] if source in paths else [source]
                        paths.add(source)
        return [found[seq] for seq in sorted(found)]

    def _replay(self, edit: _Edit) -> None:
        change, path = edit.past.change, edit.past.change.path
        before, after = (_content(edit.checkout, entry) for entry in (change.before, change.after))
        versions = self._versions[path]
        if before is not None and _key(before) not in versions:
            versions[_key(before)] = self._unseen(path, before)
        old = _Version([], []) if before is None else versions[_key(before)]
        if before is None and (source := self._renames.get(path)):
            old = self._versions[source].get(_key(after)) or self._latest.get(source, old)
        is_gits = edit.may_restore and any(
            (path, blob) in edit.checkout.brought_in for blob in _blob_ids(after)
        )
        author = None if is_gits else edit.author
        is_known = after is not None and _key(after) in versions
        if author and not (edit.may_restore and is_known and before != after):
            self._last_authors[path] = author
        if not (is_known and (edit.may_restore or before == after)):
            versions[_key(after)] = self._edited(
                path, old, _lines(after), author, may_restore=edit.may_restore
            )
        self._latest[path] = old if after is None else versions[_key(after)]

    def _unseen(self, path: str, content: bytes | None) -> _Version:
        """A version that no recorded change led to, such as one that was committed in part."""
        latest = self._latest.get(path, _Version([], []))
        return self._edited(path, latest, _lines(content), None, may_restore=True)

    def _edited(
        self, path: str, old: _Version, lines: list[bytes], author: Author | None, *, may_restore: bool
    ) -> _Version:
        writers, removers = self._writers[path], self._removers[path]
        authors, at = list[Author | None](), 0
        for old_start, old_end, new_start, new_end in hunks(old.lines, lines):
            authors += old.authors[at:old_start]
            at = old_end
            for is_known, group in itertools.groupby(lines[new_start:new_end], key=writers.__contains__):
                run = list(group)
                returns = (
                    may_restore and is_known and sum(len(line.strip()) for line in run) >= _SHORTEST_KNOWN_RUN
                )
                returns |= is_known and author is None and any(map(bytes.strip, run))
                authors += [writers[line] if returns else author for line in run]
            for line in old.lines[old_start:old_end] if author else ():
                if author and not (may_restore and line in removers):
                    removers[line] = author
        authors += old.authors[at:]
        writers |= {line: each for line, each in zip(lines, authors, strict=True) if each}
        return _Version(lines, authors, author)


def _author(root: str, turn: Turn) -> Author | None:
    began = turn.began
    if turn.kind == "undo":
        return None
    if turn.kind == "outside":
        return Author("user", "user", root, turn.number)
    if began.agent or turn.kind == "apply":
        return Author("agent", began.agent or "task", root, turn.number, began.session)
    program = "".join((began.command or "").split()[:1]).rpartition("/")[2]
    return Author("command", program or turn.kind, root, turn.number)


def _content(checkout: Checkout, entry: Entry | None) -> bytes | None:
    if not isinstance(entry, File) or entry.size > _LARGEST_FILE:
        return None
    return checkout.timeline.store.read(entry.sha256)


def _lines(content: bytes | None) -> list[bytes]:
    """The lines with CRLF as LF, since git may store LF where the worktree has CRLF."""
    is_read = content and len(content) <= _LARGEST_FILE and is_text(content)
    return split_lines(content.replace(b"\r\n", b"\n")) if content and is_read else []


def _key(content: bytes | None) -> bytes | None:
    return None if content is None else hashlib.sha256(content.replace(b"\r\n", b"\n")).digest()


def _blob_ids(content: bytes | None) -> Iterator[str]:
    if content is None:
        yield ""
        return
    for spelling in {content, content.replace(b"\r\n", b"\n")}:
        yield from (blob_id(spelling, name) for name in ("sha1", "sha256"))
